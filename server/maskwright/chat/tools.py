"""The tools that a request offers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from maskwright.chat.constraint import compiling
from maskwright.compiling import derived
from maskwright.telemetry import note_schema
from maskwright_grammars import Grammar, SchemaError, Vocabulary, compile_schema
from maskwright_grammars.lossless import tighten

_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    grammar: Grammar

    @classmethod
    def compile(
        cls,
        name: str,
        description: str,
        parameters: dict[str, Any] | None,
        vocabulary: Vocabulary,
        param: str = "tools",
    ) -> Tool:
        """Blocks while it compiles. The schema stands alone: it is its own `$ref` root, and is cached by itself."""
        parameters = parameters or _NO_PARAMETERS
        note_schema(parameters)
        with compiling(param):
            grammar = compile_schema(derived(tighten, parameters), vocabulary, closed=True)
            if not grammar.matcher().accept(vocabulary.tokens.index(b"{")):
                raise SchemaError("a tool's arguments are an object, and this schema admits none")
        return cls(name, description, parameters, grammar)

    @property
    def definition(self) -> dict[str, Any]:
        """As chat templates take it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True, slots=True)
class Toolset:
    tools: Sequence[Tool]  # At least one, and no two of the same name.
    required: bool = False  # The reply is calls and nothing else.
    parallel: bool = True
