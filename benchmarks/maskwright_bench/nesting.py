"""The depth benchmark's workload: the same records, under more and more open objects and arrays."""

import json
import random
from itertools import accumulate, pairwise
from typing import Any

from maskwright_bench.vocabularies import Tokenizer

SHAPES = ("recursive", "declared")

WORDS = ("amber", "harbour", "quiet", "lantern", "north", "café", "granite", "willow", "market", "seven")
_STATES = ("open", "closed", "on hold")


def closed_object(properties: dict[str, Any], *, required: bool = True) -> dict[str, Any]:
    keys = list(properties) if required else []
    return {"type": "object", "properties": properties, "required": keys, "additionalProperties": False}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def record(rng: random.Random) -> dict[str, Any]:
    return {
        "name": " ".join(rng.sample(WORDS, 4)),
        "count": rng.randrange(100_000),
        "state": rng.choice(_STATES),
        "scores": [rng.randrange(1000) / 10 for _ in range(2)],
        "checked": rng.random() < 0.5,
    }


RECORD_SCHEMA = closed_object(
    {
        "name": {"type": "string"},
        "count": {"type": "integer"},
        "state": {"enum": list(_STATES)},
        "scores": _array({"type": "number"}),
        "checked": {"type": "boolean"},
    }
)
_RECORDS = [record(random.Random(seed)) for seed in range(24)]


def document(depth: int) -> Any:
    """The records inside `depth` containers. Objects and arrays alternate, and depth 1 is `{"records": [...]}`."""
    value: Any = {"records": _RECORDS}
    for level in range(1, depth):
        value = [value] if level % 2 else {"child": value}
    return value


def schema(shape: str, depth: int) -> dict[str, Any]:
    """A recursive schema is the same at every depth. A declared one spells each level out, so needs no stack."""
    if shape == "recursive":
        node = {"$ref": "#/$defs/node"}
        branches = [_array(node), closed_object({"child": node, "records": _array(RECORD_SCHEMA)}, required=False)]
        return {"$defs": {"node": {"anyOf": branches}}, **node}
    nested = closed_object({"records": _array(RECORD_SCHEMA)})
    for level in range(1, depth):
        nested = _array(nested) if level % 2 else closed_object({"child": nested})
    return nested


def record_tokens(text: str, tokenizer: Tokenizer) -> slice:
    """Where the records are among a document's tokens, less those at each end that could merge with the nesting."""
    inside = json.dumps(_RECORDS, ensure_ascii=False).strip('[{"}]').encode()
    start = text.encode().index(inside)
    offsets = accumulate((len(tokenizer.tokens[token] or b"") for token in tokenizer.encode(text)), initial=0)
    within = [i for i, (left, right) in enumerate(pairwise(offsets)) if start <= left and right <= start + len(inside)]
    return slice(within[0], within[-1] + 1)
