"""What is extracted: short real texts, long generated ones, and one document at several depths."""

import json
import random
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

from maskwright_bench import nesting
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.nesting import closed_object

DEPTHS = (1, 8, 32)


@dataclass(frozen=True)
class Workload:
    name: str
    schema: dict[str, Any]
    texts: list[str]
    golds: list[Any]
    max_tokens: int
    depth: int = 0  # If set, the gold is always replayed, so that every variant writes the same tokens.


def choose(names: list[str], venues_file: Path | None, count: int) -> list[Workload]:
    chosen = []
    for name in names:
        if name == "venues":
            if venues_file is None:
                raise BenchmarkError("give the venues' file, or leave them out with --workloads orders,depth")
            chosen.append(venues(venues_file, count))
        elif name == "orders":
            chosen.append(orders(count))
        elif name == "depth":
            chosen += map(nested, DEPTHS)
        else:
            raise BenchmarkError(f"there is no workload {name!r}; choose from venues, orders, depth")
    return chosen


_TEXT = {"type": "string"}
_VENUE = closed_object(
    {
        "name": _TEXT,
        "eatType": {"enum": ["coffee shop", "pub", "restaurant", None]},
        "food": {"enum": ["Chinese", "English", "Fast food", "French", "Indian", "Italian", "Japanese", None]},
        "priceRange": {"enum": ["cheap", "moderate", "high", "less than £20", "£20-25", "more than £30", None]},
        "customer rating": {"enum": ["low", "average", "high", "1 out of 5", "3 out of 5", "5 out of 5", None]},
        "area": {"enum": ["city centre", "riverside", None]},
        "familyFriendly": {"enum": ["yes", "no", None]},
        "near": {"anyOf": [_TEXT, {"type": "null"}]},
    }
)


def venues(path: Path, count: int) -> Workload:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            rows = [json.loads(line) for line in islice(filter(str.strip, lines), count)]
        texts = [row["text"] for row in rows]
        golds = [{key: row["gold"][key] for key in _VENUE["properties"]} for row in rows]
    except (ValueError, KeyError, TypeError) as error:
        raise BenchmarkError(f"{path} is not UTF-8 JSON Lines of venues with text and gold: {error!r}") from error
    validator = Draft202012Validator(closed_object({"text": _TEXT, "gold": _VENUE}))
    for number, (text, gold) in enumerate(zip(texts, golds, strict=True), 1):
        for problem in validator.iter_errors({"text": text, "gold": gold}):
            raise BenchmarkError(f"{path}, venue {number}: {problem.message}")
    if not rows:
        raise BenchmarkError(f"{path} holds no venues")
    return Workload("venues", _VENUE, texts, golds, 128)


_NAMES = ("Okafor", "Lindqvist", "Moreau", "Tanaka", "Brennan", "Alvarez", "Kowalski", "Haddad", "Whitlock", "Nakamura")
_TRADES = ("Joinery", "Marine Supply", "Instruments", "Textiles", "Foundry", "Glassworks", "Electrical", "Packaging")
_FINISHES = ("brushed", "galvanised", "matt black", "heavy duty", "recycled", "folding", "sealed", "narrow", "spare")
_MATERIALS = ("oak", "steel", "copper", "nylon", "ceramic", "birch plywood", "rubber", "aluminium", "canvas", "glass")
_GOODS = ("hinge", "shelf bracket", "cable reel", "valve", "tray", "door handle", "gasket set", "lamp housing", "clamp")
_ACTORS = ("The driver", "Our warehouse", "The carrier", "Your site manager", "The night shift", "A second courier")
_ACTIONS = ("will collect", "has checked", "could not unload", "must sign for", "has relabelled", "will return")
_OBJECTS = ("the empty pallets", "two damaged cartons", "the back order", "the customs papers", "all loose parts")
_TIMES = ("before noon on Friday", "after the stocktake", "at the north gate", "within ten days", "on the next visit")
_LINES = (
    "{quantity} x {description} (code {code}) at {price}",
    "{code} | {description} | {quantity} | {price}",
    "- {description}, ref. {code}: {quantity} units, {price} each",
)
_ITEM = closed_object(
    {"code": _TEXT, "description": _TEXT, "quantity": {"type": "integer"}, "price": {"type": "number"}}
)
_ORDER = closed_object(
    {
        "supplier": _TEXT,
        "number": _TEXT,
        "items": {"type": "array", "items": _ITEM, "maxItems": 12},
        "special_instruction": _TEXT,
    }
)


def orders(count: int) -> Workload:
    """Confirmations in three layouts, each with a list of items and a sentence to quote, amid other prose."""
    texts, golds = zip(*(_order(random.Random(seed)) for seed in range(count)), strict=True)
    return Workload("orders", _ORDER, list(texts), list(golds), 640)


def _order(rng: random.Random) -> tuple[str, dict[str, Any]]:
    def phrase(*parts: tuple[str, ...]) -> str:
        return " ".join(map(rng.choice, parts))

    def prose(sentences: int) -> str:
        return " ".join(f"{phrase(_ACTORS, _ACTIONS, _OBJECTS, _TIMES)}." for _ in range(sentences))

    items = [
        {
            "code": f"{''.join(rng.choices('ABCDEFGHKMNPRSTW', k=2))}-{rng.randrange(100, 10_000)}",
            "description": phrase(_FINISHES, _MATERIALS, _GOODS),
            "quantity": rng.randint(1, 60),
            "price": rng.randrange(100, 50_000) / 100,
        }
        for _ in range(rng.randint(4, 10))
    ]
    supplier, number, instruction = phrase(_NAMES, _TRADES), f"PO-{rng.randrange(10**5, 10**6)}", prose(1)
    line = rng.choice(_LINES)
    text = "\n\n".join(
        [
            f"{supplier} confirms order {number}.",
            prose(20),
            "\n".join(line.format(**item) for item in items),
            f"{prose(10)}\nSpecial instruction: {instruction}",
            prose(20),
        ]
    )
    return text, {"supplier": supplier, "number": number, "items": items, "special_instruction": instruction}


def nested(depth: int) -> Workload:
    schema, gold = nesting.schema("declared", depth), nesting.document(depth)
    return Workload(f"depth {depth}", schema, ["List the records."], [gold], 256, depth)


def field_accuracy(workload: Workload, replies: list[str]) -> float:
    """The share of the gold's leaves that the replies have, in the same place. A reply that is no JSON has none."""
    right = total = 0
    for gold, reply in zip(workload.golds, replies, strict=True):
        try:
            found = _leaves(json.loads(reply))
        except ValueError:
            found = {}
        wanted = _leaves(gold)
        right += len(wanted.items() & found.items())
        total += len(wanted)
    return right / total


def _leaves(value: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, child in children for place, leaf in _leaves(child, f"{path}/{key}").items()}
