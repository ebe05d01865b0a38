"""What a reply must be: the grammar that enforces it, the words that ask for it, and the check that follows."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from maskwright.chat.outline import MAX_PATTERN_LENGTH, MAX_SHOWN_CHOICES, outline
from maskwright.compiling import derived
from maskwright.failures import Failure
from maskwright.telemetry import note_schema, stage
from maskwright_grammars import (
    Backend,
    Grammar,
    Layout,
    SchemaError,
    Vocabulary,
    compile_choice,
    compile_ebnf,
    compile_regex,
    compile_schema,
    json_schema,
    validate_document,
)
from maskwright_grammars.lossless import tighten

Schema = Any  # A JSON Schema, or any type that Pydantic takes.

ANY_OBJECT = {"type": "object"}
MAX_PROBLEMS = 10  # in one failure's message, which is also what the model is told


@dataclass(frozen=True, slots=True)
class Constraint:
    """The constructors block while they compile, so keep them off the event loop. `param` is named in a refusal."""

    grammar: Grammar
    instruction: str
    definition: object  # As JSON data, for the hash and for records.
    is_json: bool = True
    layout: Layout = "default"
    recheck: Schema | None = None  # The schema to hold the reply to, where a back end's masks cannot be trusted.
    adapter: TypeAdapter[Any] | None = None  # The contract.

    @classmethod
    def compile(
        cls,
        schema: Schema,
        vocabulary: Vocabulary,
        *,
        in_prompt: bool = True,
        purpose: str = "",
        layout: Layout = "default",
        backend: Backend = "maskwright",
        param: str = "response_format",
    ) -> Constraint:
        """`purpose` goes into the prompt above the schema."""
        is_type = not isinstance(schema, dict | bool)
        with compiling(param):
            definition = json_schema(schema)
            note_schema(definition)
            enforced = definition if is_type else derived(tighten, definition)
            grammar = compile_schema(enforced, vocabulary, closed=True, layout=layout, backend=backend)
            instruction = f"{purpose}\n{derived(outline, definition)}".lstrip() if in_prompt else ""
        recheck = None if backend == "maskwright" else enforced
        constraint = cls(grammar, instruction, definition, layout=layout, recheck=recheck)
        return constraint.with_contract(schema) if is_type else constraint

    @classmethod
    def regex(
        cls, pattern: str, vocabulary: Vocabulary, *, backend: Backend = "maskwright", param: str = "regex"
    ) -> Constraint:
        text = cls._text({"regex": pattern}, lambda: compile_regex(pattern, vocabulary, backend=backend), param)
        instruction = f"Reply with only text that matches {pattern}" if len(pattern) <= MAX_PATTERN_LENGTH else ""
        recheck = None if backend == "maskwright" else {"pattern": f"^(?:{pattern})$"}
        return replace(text, instruction=instruction, recheck=recheck)

    @classmethod
    def choice(
        cls, choices: Sequence[str], vocabulary: Vocabulary, *, backend: Backend = "maskwright", param: str = "choice"
    ) -> Constraint:
        text = cls._text({"choice": choices}, lambda: compile_choice(choices, vocabulary, backend=backend), param)
        is_short = len(choices) <= MAX_SHOWN_CHOICES
        instruction = "\n".join(["Reply with only one of these:", *choices]) if is_short else ""
        recheck = None if backend == "maskwright" else {"enum": list(choices)}
        return replace(text, instruction=instruction, recheck=recheck)

    @classmethod
    def ebnf(cls, rules: str, vocabulary: Vocabulary, *, param: str = "grammar") -> Constraint:
        return cls._text({"grammar": rules}, lambda: compile_ebnf(rules, vocabulary), param)

    @classmethod
    def _text(cls, definition: object, build: Callable[[], Grammar], param: str) -> Constraint:
        note_schema(definition)
        with compiling(param):
            return cls(build(), "", definition, is_json=False)

    def with_contract(self, contract: Schema) -> Constraint:
        """The same masks, followed by the validators of a Pydantic type."""
        return replace(self, adapter=contract if isinstance(contract, TypeAdapter) else TypeAdapter(contract))

    @property
    def can_refuse(self) -> bool:
        """Whether a reply that the masks allowed may still fail `validate`."""
        return self.adapter is not None or self.recheck is not None

    def validate(self, text: str) -> Any:
        """The value of a finished reply."""
        if self.recheck is not None:
            with compiling("backend"):
                problems = validate_document(self.recheck, text if self.is_json else json.dumps(text))
            if problems:
                raise _refused([f"#{pointer}: {message}" for pointer, message in problems])
        if self.adapter is None:
            return json.loads(text) if self.is_json else text
        try:
            return self.adapter.validate_json(text)
        except ValidationError as error:
            found = error.errors()
            raise _refused([f"{'.'.join(map(str, p['loc'])) or error.title}: {p['msg']}" for p in found]) from error
        except Exception as error:  # Validators are the user's code, and may raise anything.
            raise Failure("validation_failed", f"A validator raised {error!r}.") from error


@contextmanager
def compiling(param: str) -> Iterator[None]:
    with stage("schema"):
        try:
            yield
        except SchemaError as error:
            message = f"The schema cannot be enforced: {error}"
            raise Failure("invalid_schema", message, param=param, pointer=error.pointer) from error


def _refused(problems: list[str]) -> Failure:
    return Failure("validation_failed", f"The reply failed validation. {'; '.join(problems[:MAX_PROBLEMS])}")
