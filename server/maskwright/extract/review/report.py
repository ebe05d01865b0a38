"""The review page: a summary of the whole job, and the records that most need a look."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment

from maskwright.extract.inputs import Id
from maskwright.extract.review.fields import Evidence
from maskwright.extract.review.gold import Accuracy, Gold
from maskwright.extract.review.leaves import leaves

MAX_RECORDS = 1000
MAX_FAILURES_A_CAUSE = 50
MAX_FIELDS = 60  # of one record
MAX_VALUE_CHARACTERS = 400
MAX_SOURCE_CHARACTERS = 3000  # A longer source is shown as the passages around its spans.
CONTEXT_CHARACTERS = 120
BINS = 10


@dataclass(frozen=True, slots=True)
class Reviewed:
    id: Id
    source: str
    data: str  # The JSON that the model wrote.
    evidence: Mapping[str, Evidence]
    offset: int = 0  # Where `source` starts in its document.


@dataclass(frozen=True, slots=True)
class Failed:
    id: Id | None
    location: str
    code: str
    message: str
    hint: str = ""


@dataclass(slots=True)
class _Summary:
    records: int = 0
    unfound: int = 0  # Records with a text that their source lacks.
    bins: list[int] = field(default_factory=lambda: [0] * BINS)
    causes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Failed]] = field(default_factory=dict)


def write_report(
    path: Path, records: Iterable[Reviewed], failures: Iterable[Failed], *, title: str, gold: Gold | None = None
) -> None:
    summary, scores = _Summary(), Accuracy(len(gold or {}))
    kept: list[tuple[float, int, dict[str, Any]]] = []  # a heap, with the most confident on top
    for record in records:
        least = min((of["confidence"] for of in record.evidence.values() if "confidence" in of), default=None)
        unfound = any("found" in of for of in record.evidence.values())
        summary.records += 1
        summary.unfound += unfound
        if least is not None:
            summary.bins[min(int(least * BINS), BINS - 1)] += 1
        wrong = scores.add(record.id, record.data, gold) if gold else {}
        rank = (-least if least is not None else unfound - 2.0, -summary.records)
        if len(kept) < MAX_RECORDS or rank > kept[0][:2]:
            card = {"id": str(record.id), "least": least, "unfound": unfound, "wrong": wrong} | _card(record)
            (heapq.heappush if len(kept) < MAX_RECORDS else heapq.heapreplace)(kept, (*rank, card))
    for failure in failures:
        summary.causes[failure.code] += 1
        if summary.causes[failure.code] <= MAX_FAILURES_A_CAUSE:
            summary.examples.setdefault(failure.code, []).append(failure)
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"clip": _clip, "thousands": "{:,}".format, "percent": "{:.0%}".format}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    cards = [card for *_, card in sorted(kept, reverse=True)]
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(template.generate(title=title, summary=summary, scores=gold and scores, cards=cards))


def _card(record: Reviewed) -> dict[str, Any]:
    found = list(leaves(record.data))
    doubtful = heapq.nsmallest(
        MAX_FIELDS, found, key=lambda leaf: record.evidence.get(leaf.pointer, {}).get("confidence", 1.0)
    )
    fields: list[dict[str, Any]] = [
        {
            "pointer": leaf.pointer,
            "quoted": isinstance(leaf.value, str),
            "value": _clip(leaf.value if isinstance(leaf.value, str) else record.data[leaf.start : leaf.end]),
            **record.evidence.get(leaf.pointer, {}),
        }
        for leaf in sorted(doubtful, key=lambda leaf: leaf.start)
    ]
    spans = {
        number: (of["span"][0] - record.offset, of["span"][1] - record.offset)
        for number, of in enumerate(fields)
        if "span" in of
    }
    passages = list(_passages(record.source, spans))
    return {"fields": fields, "left_out": len(found) - len(fields), "passages": passages, "offset": record.offset}


def _passages(source: str, spans: dict[int, tuple[int, int]]) -> Iterator[tuple[str, list[int]]]:
    """The source cut at the edges of its spans, each piece with the fields that cover it."""
    edges = sorted({0, len(source), *(edge for span in spans.values() for edge in span)})
    keep = CONTEXT_CHARACTERS if spans else MAX_SOURCE_CHARACTERS // 2
    for start, end in pairwise(edges):
        text = source[start:end]
        if len(source) > MAX_SOURCE_CHARACTERS and len(text) > 3 * keep:
            text = f"{text[:keep]}\n[… {len(text) - 2 * keep:,} characters …]\n{text[-keep:]}"
        yield text, [number for number, span in spans.items() if span[0] <= start and end <= span[1]]


def _clip(value: object) -> str:
    text = "null" if value is None else str(value)
    return text if len(text) <= MAX_VALUE_CHARACTERS else text[:MAX_VALUE_CHARACTERS] + "…"
