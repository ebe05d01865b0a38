"""Mask times on hard cases, each also at a tenth of its size, so that growth shows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from maskwright_bench import hard_cases
from maskwright_bench.corpus import Case, Instance
from maskwright_bench.engines import OURS
from maskwright_bench.judge import Outcome
from maskwright_bench.masks import figures
from maskwright_bench.report import Report, make_report, table
from maskwright_bench.runner import Run, Setup, run_cases
from maskwright_bench.vocabularies import LLAMAS, TENTH, load_tokenizer

VOCABULARY = "vocabulary"  # The case whose documents stay the same while the vocabulary grows.
FIGURES = {
    "mask_mean_us": "Mask mean, µs",
    "mask_p99_us": "p99",
    "warm_mask_mean_us": "Warm mean",
    "first_mask_p50_ms": "First mask, ms",
}
METHOD = """\
Generated schemas, judged and timed as in `bench masks`. Each cell is the figure at a tenth of the size, at the full
size, and their ratio. A mask should cost the same at both (1x), and the first mask at most 10x. Each size has its own
processes, so neither warms the other. "Over ours" is the mean mask at the full size, as a multiple of ours."""

Point = dict[str, Any]  # one engine on one case


def run(setup: Setup, scale: float = 1) -> Report:
    sizes = {kind: 10 * max(round(size * scale / 10), 1) for kind, (_, size, _) in hard_cases.KINDS.items()}
    titles = {kind: f"{size // 10:,} and {size:,} {hard_cases.KINDS[kind][2]}" for kind, size in sizes.items()}
    tenth = _points(run_cases(list(_cases(sizes, 10)), setup, masks=True))
    cases = list(_cases(sizes, 1))
    if (smaller := setup.vocabulary + TENTH) in LLAMAS:
        cases.insert(0, _case(VOCABULARY, hard_cases.records(sizes["long document"] // 50)))
        tenth |= _points(run_cases(cases[:1], replace(setup, vocabulary=smaller), masks=True))
        titles[VOCABULARY] = "{:,} and {:,} tokens".format(
            *(len(load_tokenizer(name).tokens) for name in (smaller, setup.vocabulary))
        )
    measured = run_cases(cases, setup, masks=True)

    sections, kinds = ["# Hard cases", METHOD], {}
    for kind, full in _points(measured).items():
        pairs = {name: (tenth[kind].get(name, {"outcome": "not run"}), point) for name, point in full.items()}
        kinds[kind] = {name: {"tenth": a, "full": b, "growth": _growth(a, b)} for name, (a, b) in pairs.items()}
        ours = full.get(OURS, {}).get("mask_mean_us")
        rows = [_row(name, *pair, ours) for name, pair in pairs.items()]
        header = ["Engine", *FIGURES.values(), "Over ours", "Outcome"]
        sections += [f"## {kind.capitalize()}: {titles[kind]}", table(header, rows)]
    return make_report("stress", measured, sections, {"sizes": titles, "kinds": kinds})


def _cases(sizes: dict[str, int], divisor: int) -> Iterator[Case]:
    return (_case(kind, make(sizes[kind] // divisor)) for kind, (make, _, _) in hard_cases.KINDS.items())


def _case(name: str, made: hard_cases.Made) -> Case:
    schema, valid, invalid = made
    return Case(name, schema, (Instance.of(valid), Instance.of(invalid, valid=False)))


def _points(run: Run) -> dict[str, dict[str, Point]]:
    points = {case.name: {name: {"outcome": "not run"} for name in run.engines} for case in run.cases}
    for name, engine in run.engines.items():
        for case, result in zip(run.cases, engine.results, strict=False):
            points[case.name][name] = {"outcome": result.outcome, "detail": result.detail, **figures([result])}
    return points


def _growth(tenth: Point, full: Point) -> dict[str, float]:
    return {key: full[key] / tenth[key] for key in FIGURES if tenth["outcome"] == full["outcome"] == Outcome.PASSED}


def _row(name: str, tenth: Point, full: Point, ours: float | None) -> list[object]:
    growth = _growth(tenth, full)
    cells = [
        " → ".join(f"{of[key]:,.2f}" if of.get(key) else "-" for of in (tenth, full))
        + (f" ({growth[key]:,.1f}x)" if growth else "")
        for key in FIGURES
    ]
    over = f"{full['mask_mean_us'] / ours:,.1f}x" if ours and full.get("mask_mean_us") else None
    return [name, *cells, over, " → ".join(dict.fromkeys([tenth["outcome"], full["outcome"]]))]
