"""A table's columns, from a JSON Schema."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

from maskwright_grammars.pointers import unescaped

Kind = Literal["text", "integer", "float", "decimal", "boolean", "date", "timestamp", "instant", "json"]
Subschema = dict[str, Any]

MAX_DEPTH = 4  # objects nested deeper stay whole, as JSON
MAX_REFERENCES = 32  # followed in a row

_FORMATS: dict[str, Kind] = {"date": "date", "date-time": "instant"}
_TYPES: dict[str, Kind] = {"string": "text", "integer": "integer", "number": "float", "boolean": "boolean"}
_CONSTANTS: dict[type, Kind] = {str: "text", int: "integer", float: "float", bool: "boolean"}
_NAIVE_DATETIME = re.compile(r"-02-29\)\[Tt\]")  # in the pattern that a datetime with no zone is exported as


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    kind: Kind
    path: tuple[str, ...] = ()


def field_columns(root: Subschema) -> list[Column]:
    """One for each field, with those of nested objects as `outer.inner`."""
    return list(_columns(root, [root], ()))


def branches(root: Subschema, schemas: Sequence[object], depth: int = 0) -> Iterator[Subschema]:
    """Every subschema that may describe a value, through references and combinators."""
    for schema in schemas:
        if not isinstance(schema, dict) or depth > MAX_REFERENCES:
            yield {"type": "any"}
            continue
        inner = [member for keyword in ("anyOf", "oneOf", "allOf") for member in schema.get(keyword, ())]
        inner += [schema[keyword] for keyword in ("then", "else") if isinstance(schema.get(keyword), dict)]
        if isinstance(schema.get("$ref"), str):
            inner.append(_target(root, schema["$ref"]))
        yield schema
        yield from branches(root, inner, depth + 1)


def _target(root: Any, reference: str) -> object:
    if reference != "#" and not reference.startswith("#/"):
        return None
    for step in unquote(reference).split("/")[1:]:
        root = root.get(unescaped(step)) if isinstance(root, dict) else None
    return root


def _columns(root: Subschema, schemas: Sequence[object], path: tuple[str, ...]) -> Iterator[Column]:
    found = list(branches(root, schemas))
    fields: dict[str, list[object]] = {}
    for schema in found:
        for name, field in schema.get("properties", {}).items():
            fields.setdefault(name, []).append(field)
    if not fields or len(path) == MAX_DEPTH or not all(_has_only_fields(schema, fields) for schema in found):
        yield Column(".".join(path) if path else "data", _kind(found), path)
        return
    for name, described in fields.items():
        yield from _columns(root, described, (*path, name))


def _has_only_fields(schema: Subschema, fields: dict[str, list[object]]) -> bool:
    """Whether columns for the fields lose nothing of a value."""
    others = ("additionalProperties", "patternProperties", "unevaluatedProperties", "minProperties", "enum", "const")
    return (
        _types(schema) <= {"object", "null"}
        and all(schema.get(keyword, False) is False for keyword in others)
        and set(schema.get("required") or ()) <= fields.keys()
    )


def _types(schema: Subschema) -> set[str]:
    named = schema.get("type", ())
    return {named} if isinstance(named, str) else set(named)


def _kind(found: list[Subschema]) -> Kind:
    kinds: set[Kind] = set()
    for schema in found:
        constants = [schema["const"]] if "const" in schema else schema.get("enum")
        if constants:
            kinds |= {_CONSTANTS.get(type(value), "json") for value in constants if value is not None}
        else:
            kinds |= {_typed_kind(schema, name) for name in _types(schema) - {"null"}}
    if "decimal" in kinds and kinds <= {"decimal", "integer", "float"}:
        return "decimal"
    if "text" in kinds and "decimal" in kinds and all("pattern" in s for s in found if "string" in _types(s)):
        return "decimal" if kinds <= {"text", "decimal", "integer"} else "json"  # A Decimal may come as a string.
    if kinds == {"integer", "float"}:
        return "float"
    return kinds.pop() if len(kinds) == 1 else "json" if "json" in kinds or not kinds else "text"


def _typed_kind(schema: Subschema, name: str) -> Kind:
    if name == "number" and "multipleOf" in schema:
        return "decimal"
    if name == "string" and _NAIVE_DATETIME.search(schema.get("pattern", "")):
        return "timestamp"
    if name == "string":
        return _FORMATS.get(schema.get("format", ""), "text")
    return _TYPES.get(name, "json")
