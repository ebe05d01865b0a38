"""Generated schemas that are hard by their size. Each maker gives a schema, a valid document and an invalid one."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from maskwright_bench.nesting import RECORD_SCHEMA, WORDS, closed_object, record

Made = tuple[dict[str, Any], Any, Any]

_VALUES = ({"type": "string"}, "quiet harbour"), ({"type": "integer"}, 1204), ({"type": "boolean"}, True)
_PICKS = 100  # Values or calls in a document whose schema is what grows.
_TOKENS_A_RECORD = 40  # A little under what a model's vocabulary takes.


def names(count: int) -> list[str]:
    """Distinct, and with beginnings in common, as real keys and codes have."""
    rng = random.Random(count)
    plain = [word for word in WORDS if word.isascii()]
    return [f"{'_'.join(rng.sample(plain, 2))}_{number}" for number in rng.sample(range(10 * count), count)]


def prose(characters: int) -> str:
    return " ".join(random.Random(characters).choices(WORDS, k=characters))[:characters]


def enum(size: int) -> Made:
    values = names(size)
    picks = random.Random(0).choices(values, k=_PICKS)
    return {"type": "array", "items": {"enum": values}}, picks, [f"{values[0]}x"]


def optional_keys(size: int) -> Made:
    kinds = {key: _VALUES[index % len(_VALUES)] for index, key in enumerate(names(size))}
    schema = closed_object({key: kind for key, (kind, _) in kinds.items()}, required=False)
    return schema, {key: kinds[key][1] for key in list(kinds)[::4]}, {"other": 1}


def bounded_string(size: int, **keywords: str) -> Made:
    """The text runs right up to the bound, where long tokens no longer fit."""
    schema = closed_object({"text": {"type": "string", "minLength": size // 2, "maxLength": size, **keywords}})
    return schema, {"text": prose(size)}, {"text": prose(size + 1)}


def tools(size: int) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Each tool's parameters and a call's arguments, by its name."""
    keys, made = names(4 * size), {}
    for index, name in enumerate(names(size)):
        kinds = dict(zip(keys[index::size], [*_VALUES, ({"enum": [name, *WORDS]}, name)], strict=True))
        made[name] = closed_object({key: of[0] for key, of in kinds.items()}), {key: of[1] for key, of in kinds.items()}
    return made


def tool_calls(size: int) -> Made:
    made = tools(size)
    branches = [closed_object({"name": {"const": name}, "arguments": of[0]}) for name, of in made.items()]
    calls = [{"name": name, "arguments": made[name][1]} for name in random.Random(0).choices(list(made), k=_PICKS)]
    return {"type": "array", "items": {"anyOf": branches}}, calls, [calls[0] | {"arguments": {}}]


def records(tokens: int) -> Made:
    rng = random.Random(0)
    document = [record(rng) for _ in range(-(-tokens // _TOKENS_A_RECORD))]
    return {"type": "array", "items": RECORD_SCHEMA}, document, [document[0] | {"count": "many"}]


def unique_items(size: int) -> Made:
    values = names(size)
    return {"type": "array", "items": {"type": "string"}, "uniqueItems": True}, values, [*values, values[0]]


def open_object(size: int) -> Made:
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "additionalProperties": {"type": "integer"}}
    return schema, {"id": "a"} | {key: len(key) for key in names(size)}, {"id": "a", "other": "b"}


# Each kind's maker, its full size, and what the size counts.
KINDS: dict[str, tuple[Callable[[int], Made], int, str]] = {
    "enum": (enum, 10_000, "values"),
    "optional keys": (optional_keys, 1000, "keys"),
    "bounded string": (bounded_string, 10_000, "characters"),
    "bounded pattern": (partial(bounded_string, pattern="^[a-zé]+( [a-zé]*)*$"), 10_000, "characters"),
    "tools": (tool_calls, 100, "tools"),
    "long document": (records, 100_000, "tokens"),
    "unique items": (unique_items, 2000, "items"),
    "open object": (open_object, 2000, "keys"),
}
