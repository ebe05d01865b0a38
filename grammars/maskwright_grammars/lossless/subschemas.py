"""Walking the subschemas of a JSON Schema, and never its data: `const`, `default`, `examples` or a field's name."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from maskwright_grammars.lossless.context import Schema
from maskwright_grammars.pointers import pointer_of, unescaped

_NAMED = frozenset({"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"})
_UNNAMED = frozenset(
    {
        *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
        *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    }
)


def children(schema: Schema) -> Iterator[tuple[str, str | int | None, Schema]]:
    """Each direct subschema, after its keyword and its name or index under that keyword."""
    for keyword, value in schema.items():
        members: Any
        if keyword in _NAMED and isinstance(value, dict):
            members = value.items()
        elif keyword in _UNNAMED:
            members = enumerate(value) if isinstance(value, list) else [(None, value)]
        else:
            continue
        yield from ((keyword, place, member) for place, member in members if isinstance(member, dict))


def walk(root: Schema) -> list[Schema]:
    """Every subschema, once."""
    found, seen = [root], {id(root)}
    for schema in found:
        for _, _, child in children(schema):
            if id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


def located(schema: Schema, pointer: str = "") -> Iterator[tuple[str, Schema]]:
    """Every subschema with its JSON pointer, in the order of the text."""
    yield pointer, schema
    for keyword, place, child in children(schema):
        step = "" if place is None else pointer_of(place)
        yield from located(child, f"{pointer}/{keyword}{step}")


def target(root: Schema, ref: Any) -> Any:
    """What a reference to the root or to one of its definitions points at; None for any other."""
    match unquote(ref).split("/") if isinstance(ref, str) else None:
        case ["#"]:
            return root
        case ["#", "$defs" | "definitions" as keyword, name] if isinstance(root.get(keyword), dict):
            return root[keyword].get(unescaped(name))
    return None
