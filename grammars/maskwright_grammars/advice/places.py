"""The subschemas that a document can be judged by, each with what its dialect makes of it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from maskwright_grammars.errors import Refusal
from maskwright_grammars.lossless.subschemas import children
from maskwright_grammars.pointers import pointer_of
from maskwright_grammars.schema.applicators import REFERENCES
from maskwright_grammars.schema.dialects import SHAPES, Dialect
from maskwright_grammars.schema.references import Scope

_TESTS = frozenset(("not", "if", "contains", "propertyNames"))
_MEMBERS = frozenset(
    {
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
        *("items", "prefixItems", "additionalItems", "unevaluatedItems"),
    }
)
_MOST_BRANCHES = 64  # looked at for one value, so that many references to a large union stay cheap


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    pointer: str
    message: str


@dataclass(slots=True, eq=False)
class Place:
    pointer: str
    schema: dict[str, Any]
    dialect: Dialect
    keywords: dict[str, Any]  # those that the compiler reads, with well-formed values
    depth: int  # the fewest arrays and objects around its value
    is_test: bool  # whether it only tells values apart, as under `not`, and describes none
    properties: dict[str, Place] = field(default_factory=dict)
    branches: list[Place] = field(default_factory=list)  # targets of references, and members of allOf, anyOf, oneOf

    @property
    def types(self) -> list[str]:
        names = self.keywords.get("type", [])
        return [names] if isinstance(names, str) else list(names)

    def with_branches(self) -> list[Place]:
        """The places that describe the same value."""
        found = [self]
        for place in found:
            found += [branch for branch in place.branches[: _MOST_BRANCHES - len(found)] if branch not in found]
        return found

    def finding(self, code: str, message: str, keyword: str | None = None) -> Finding:
        return Finding(code, self.pointer if keyword is None else self.pointer + pointer_of(keyword), message)


def places(root: dict[str, Any]) -> list[Place]:
    """In the order of the text. Unused definitions are left out, as the compiler never reads them."""
    pointers = dict(_pointers(root))
    found: dict[int, Place] = {}
    links: list[tuple[Place, str, object, int]] = []
    waiting = deque([(root, Scope.of_root(root, False), 0, False)])
    while waiting:
        schema, scope, depth, is_test = waiting.popleft()
        if id(schema) in found or id(schema) not in pointers:
            continue
        keywords = _keywords(schema, scope.dialect)
        place = found[id(schema)] = Place(pointers[id(schema)], schema, scope.dialect, keywords, depth, is_test)
        for keyword, name, child, inner in _subschemas(keywords, scope):
            links.append((place, keyword, name, id(child)))
            if keyword in _MEMBERS:
                waiting.append((child, inner, depth + 1, is_test))
            else:
                waiting.appendleft((child, inner, depth, is_test or keyword in _TESTS))
    for place, keyword, key, identity in links:
        if identity in found and keyword == "properties":
            place.properties[str(key)] = found[identity]
        elif identity in found and keyword in (*REFERENCES, "allOf", "anyOf", "oneOf"):
            place.branches.append(found[identity])
    return [found[identity] for identity in pointers if identity in found]


def _keywords(schema: dict[str, Any], dialect: Dialect) -> dict[str, Any]:
    names = ["$ref"] if "$ref" in schema and dialect.is_legacy else schema
    return {name: schema[name] for name in names if name in dialect.keywords and SHAPES[name][0](schema[name])}


def _subschemas(keywords: dict[str, Any], scope: Scope) -> Iterator[tuple[str, object, dict[str, Any], Scope]]:
    """What cannot be followed is passed over: the compiler says why, if it matters."""
    for keyword, name, child in children(keywords):
        with suppress(Refusal):
            yield keyword, name, child, scope.around(child)
    for keyword in REFERENCES:
        if keyword in keywords:
            with suppress(Refusal):
                yield keyword, None, *scope.resolve(keyword, keywords[keyword])


def _pointers(root: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """Of every object, since a reference may lead anywhere."""
    stack: list[tuple[Any, str]] = [(root, "")]
    while stack:
        value, pointer = stack.pop()
        if isinstance(value, dict):
            yield id(value), pointer
        members = list(value.items() if isinstance(value, dict) else enumerate(value))
        stack += ((child, pointer + pointer_of(key)) for key, child in members[::-1] if isinstance(child, dict | list))
