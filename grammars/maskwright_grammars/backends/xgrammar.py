"""The adapter to XGrammar."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import xgrammar

from maskwright_grammars.backends.peer import Source
from maskwright_grammars.machine.memory import Int32s
from maskwright_grammars.machine.program import MAX_GAP

_LAYOUTS: dict[str, dict[str, Any]] = {
    "default": {"any_whitespace": False, "separators": (", ", ": ")},
    "compact": {"any_whitespace": False, "separators": (",", ":")},
    "flexible": {"any_whitespace": True, "max_whitespace_cnt": MAX_GAP},
}
_LOG_PREFIX = re.compile(r"\[[\d:]+\] \S+:\d+: ")  # the time, and the place in its C++ source


class Adapter:
    def __init__(self, tokens: Sequence[bytes], eos_ids: Sequence[int]) -> None:
        self._info = xgrammar.TokenizerInfo(list(tokens), stop_token_ids=list(eos_ids))

    @cached_property
    def _compiler(self) -> Any:
        return xgrammar.GrammarCompiler(self._info, cache_enabled=False)

    def compile(self, source: Source) -> bytes:
        try:
            serialised: str = self._compile(source).serialize_json()
        except RuntimeError as error:
            raise ValueError(_LOG_PREFIX.sub("", str(error))) from error
        except UnicodeDecodeError as error:  # Its message quoted the first byte of a character.
            raise ValueError(_LOG_PREFIX.sub("", error.object.decode(errors="replace"))) from error
        return serialised.encode()

    def _compile(self, source: Source) -> Any:
        match source.kind:
            case "schema":
                layout = _LAYOUTS[source.layout]
                return self._compiler.compile_json_schema(source.text, strict_mode=source.closed, **layout)
            case "regex":
                return self._compiler.compile_regex(source.text)
            case "choice":
                return self._compiler.compile_grammar("root ::= " + " | ".join(map(_literal, json.loads(source.text))))
            case "ebnf":
                return self._compiler.compile_grammar(source.text.removeprefix("\ufeff"))

    def load(self, compiled: bytes) -> tuple[Any, int]:
        grammar = xgrammar.CompiledGrammar.deserialize_json(compiled.decode(), self._info)
        return grammar, grammar.memory_size_bytes

    def cursor(self, grammar: Any) -> "_Cursor":
        return _Cursor(xgrammar.GrammarMatcher(grammar))


class _Cursor:
    def __init__(self, matcher: Any) -> None:
        self._matcher = matcher

    def fill_mask(self, row: Int32s) -> None:
        self._matcher.fill_next_token_bitmask(row)

    def accept(self, token: int) -> bool:
        return bool(self._matcher.accept_token(token))

    def rollback(self, count: int) -> None:
        self._matcher.rollback(count)

    def can_end(self) -> bool:
        return bool(self._matcher.is_completed())


def _literal(text: str) -> str:
    return '"' + "".join(f"\\U{ord(character):08x}" for character in text) + '"'
