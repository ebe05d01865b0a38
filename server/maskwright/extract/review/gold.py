"""Accuracy for each field, against gold labels."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from maskwright.extract.inputs import BadRow, Id, read_rows
from maskwright.extract.inputs.rows import folded
from maskwright.extract.review.leaves import leaves
from maskwright.failures import Failure
from maskwright_grammars.pointers import pointer_of

Values = dict[str, object]  # by pointer
Gold = Mapping[str, Values]  # by id

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,4})?")
_INDEX = re.compile(r"/[0-9]+(?=/|$)")


@dataclass(slots=True)
class Accuracy:
    labelled: int  # Rows of the gold file.
    scored: set[str] = field(default_factory=set)  # The ids among them that have a record.
    right: Counter[str] = field(default_factory=Counter)  # By pointer, with * for a list's indexes.
    total: Counter[str] = field(default_factory=Counter)

    def add(self, row_id: Id, data: str, gold: Gold) -> dict[str, object]:
        """Scores one record, and returns the gold value of each field that it has wrong."""
        if (wanted := gold.get(str(row_id))) is None:
            return {}
        self.scored.add(str(row_id))
        wrong = {}
        for pointer, expected, is_right in compare(data, wanted):
            name = _INDEX.sub("/*", pointer)
            self.total[name] += 1
            self.right[name] += is_right
            if not is_right:
                wrong[pointer] = expected
        return wrong

    def __str__(self) -> str:
        rows = [(json.dumps(name, ensure_ascii=False)[1:-1], self.right[name], n) for name, n in self.total.items()]
        rows += [("all fields", self.right.total(), self.total.total())] if rows else []
        width = max((len(name) for name, *_ in rows), default=0)
        lines = [f"  {name:{width}}  {right / total:6.1%}  ({right:,} of {total:,})" for name, right, total in rows]
        return "\n".join(
            [f"Accuracy on the {len(self.scored):,} of {self.labelled:,} labelled rows with a record:", *lines]
        )


def accuracy(records: Iterable[tuple[Id, str]], gold: Gold) -> Accuracy:
    scores = Accuracy(len(gold))
    for row_id, data in records:
        scores.add(row_id, data, gold)
    return scores


def read_gold(path: Path, *, id_column: str | None = None, encoding: str | None = None) -> Gold:
    """Any input format: an object in a column named gold or data, or else a column for each field."""
    gold: dict[str, Values] = {}
    with closing(read_rows(path, id_column=id_column, text_columns=None, encoding=encoding)) as rows:
        for row in rows:
            if isinstance(row, BadRow):
                raise Failure("invalid_input", f"In the gold labels, {path}: {row.failure}")
            if str(row.id) in gold:
                raise Failure("invalid_input", f"{path} repeats the id {str(row.id)!r} at {row.location}.")
            nested = [text for name, text in row.columns.items() if folded(name) in ("gold", "data")]
            if nested and _is_container(nested[0]):
                gold[str(row.id)] = values(nested[0])
                continue
            labels = gold.setdefault(str(row.id), {})
            for name, text in row.columns.items():
                pointer = pointer_of(*name.removeprefix("data.").split("."))
                inner = values(text) if _is_container(text) else {"": text}
                labels |= {pointer + rest: value for rest, value in inner.items() if folded(name) != "text"}
    return gold


def values(data: str) -> Values:
    return {leaf.pointer: leaf.value for leaf in leaves(data)}


def compare(data: str, wanted: Values) -> Iterable[tuple[str, object, bool]]:
    """Each labelled field with its gold value and whether the record has it. A list's surplus items are wrong."""
    given = {_key(pointer): (pointer, value) for pointer, value in values(data).items()}
    for pointer, expected in wanted.items():
        pointer, value = given.pop(_key(pointer), (pointer, None))
        yield pointer, expected, _comparable(value) == _comparable(expected)
    labelled = {_INDEX.sub("/*", _key(pointer)) for pointer in wanted}
    for key, (pointer, value) in given.items():
        if _INDEX.search(key) and _INDEX.sub("/*", key) in labelled and _comparable(value) is not None:
            yield pointer, None, False


def _key(pointer: str) -> str:
    return folded(pointer).replace(".", "/")


def _comparable(value: object) -> object:
    if value is None or isinstance(value, list | dict):
        return None
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    return Decimal(text) if _NUMBER.fullmatch(text) else text or None


def _is_container(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
