"""A number of tokens that no valid reply can do without.

The reply with the fewest bytes need not have the fewest tokens, so only what every reply holds is counted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import Any

from cachetools import LRUCache

from maskwright.chat.phases import Alphabet, PhaseGrammar
from maskwright.chat.phases.alphabet import symbols_of
from maskwright.chat.request import ChatRequest

MAX_SHORTEST_BYTES = 256 << 10  # How far to look for a shortest reply, when it is longer than the token limit.
_MAX_VALUES = 10_000  # Counting fewer only makes the bound more lenient.
_MAX_REMEMBERED = 4096  # constraints


class TokenFloor:
    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self._enough: LRUCache[Hashable, int] = LRUCache(_MAX_REMEMBERED)  # A limit that is known to be.
        self._lock = Lock()

    def of(self, chat: ChatRequest, topic: str, phases: PhaseGrammar, limit: int) -> int:
        """0 where a reply plainly fits in `limit`, or nothing can be told."""
        layout, required = chat.constraint and chat.constraint.layout, chat.toolset and chat.toolset.required
        key = topic, layout, required, phases.budget > 0
        with self._lock:
            if self._enough.get(key, limit + 1) <= limit:
                return 0
        matcher = phases.matcher()
        if endings := matcher.endings(limit):
            with self._lock:
                self._enough[key] = min(map(len, endings))
            return 0
        endings = matcher.endings(MAX_SHORTEST_BYTES)
        if len(endings) < len(phases.starts):
            return 0
        documents = [self._document(tool.parameters, True) for tool in chat.toolset.tools] if chat.toolset else []
        if (constraint := chat.constraint) and not required:
            is_spaced = constraint.layout == "default"
            documents.append(self._document(constraint.definition, is_spaced) if constraint.is_json else 0)
        return max(
            -(-min(map(len, endings)) // self._alphabet.longest),
            self._alphabet.fewest_tokens(symbols_of(matcher.forced_bytes(MAX_SHORTEST_BYTES))),
            min(documents, default=0),
        )

    def _document(self, schema: object, is_spaced: bool) -> int:
        """The first token and those that begin inside required keys and constants; or else those for the commas."""
        tokens, commas = 1, 0
        has_const = not (isinstance(schema, dict) and re.search("draft-0[0-4]", str(schema.get("$schema"))))
        for value, times in islice(_required_values(schema), _MAX_VALUES):
            keys = _required_keys(value)
            texts = [_quoted(key) + (": " if is_spaced else "") for key in keys]
            texts += [_quoted(value["const"])] if has_const and isinstance(value.get("const"), str) else []
            tokens += times * sum(map(self._begun_inside, texts))
            commas += times * max(len(keys) - 1, _least_items(value) - 1, 0)
        return max(tokens, commas // self._most_commas)

    def _begun_inside(self, text: str) -> int:
        """The tokens that must begin after its opening quote. The one that holds the quote may hold more."""
        held = max(end for end in range(1, self._alphabet.longest + 1) if end == 1 or text[:end] in self._from_quotes)
        return self._alphabet.fewest_tokens(text, begun=min(held, len(text)))

    @cached_property
    def _from_quotes(self) -> frozenset[str]:
        """Every part of a token that begins with a quote."""
        spellings = (self._alphabet.spellings[token] for token in self._alphabet.containing('"'))
        tails = {text[quote.start() :] for text in spellings for quote in re.finditer('"', text)}
        return frozenset(tail[:end] for tail in tails for end in range(1, len(tail) + 1))

    @cached_property
    def _most_commas(self) -> int:
        """In one token, each between two values."""
        spellings = (self._alphabet.spellings[token] for token in self._alphabet.containing(","))
        return max((len(re.findall(",+", text)) for text in spellings), default=1)


def _required_values(root: Any) -> Iterator[tuple[dict[str, Any], int]]:
    """The schemas of values that every document has, and how many it has of each. No choice is looked into."""
    stack = [(root, 1)]
    while stack:
        schema, times = stack.pop()
        if not isinstance(schema, dict) or (schema is not root and ("$id" in schema or "id" in schema)):
            continue
        if "$ref" in schema:  # Older drafts ignore what stands beside it.
            place = re.fullmatch(r"#/(\$defs|definitions)/([\w.-]+)", str(schema["$ref"]))
            stack.append((place and root.get(place[1], {}).get(place[2]), times))
            continue
        yield schema, times
        stack += [(schema.get("properties", {}).get(key), times) for key in _required_keys(schema)]
        if _least_items(schema) and "prefixItems" not in schema:
            stack.append((schema.get("items"), times * _least_items(schema)))


def _required_keys(schema: dict[str, Any]) -> set[str]:
    keys = schema.get("required") if schema.get("type") == "object" else None
    return set(keys) if isinstance(keys, list) else set()


def _least_items(schema: dict[str, Any]) -> int:
    return int(schema.get("minItems", 0)) if schema.get("type") == "array" else 0


def _quoted(text: str) -> str:
    return symbols_of(json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace"))
