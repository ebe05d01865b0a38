"""The time of a mask, and of the first mask, on real schemas."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from jsonschema import Draft7Validator, Draft202012Validator

from maskwright_bench.corpus import Case, keywords_of, shuffled, uses_core_keywords
from maskwright_bench.engines import OURS
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.judge import Outcome, Result
from maskwright_bench.report import Report, count_outcomes, make_report, outcome_table, table
from maskwright_bench.runner import Run, Setup, run_cases

FIGURES = {
    "mask_mean_us": "Mask mean, µs",
    "mask_p50_us": "p50",
    "mask_p99_us": "p99",
    "warm_mask_mean_us": "Warm mean",
    "first_mask_p50_ms": "First mask p50, ms",
    "first_mask_p99_ms": "p99",
}
ASSERTIONS = sorted(Draft7Validator.VALIDATORS.keys() | Draft202012Validator.VALIDATORS.keys())
METHOD = """\
A mask's time is fill plus accept, called from Python, for each token of each valid instance. The first mask's is
compile, matcher and first fill. No engine has seen a schema before or reuses a compiled grammar; what an engine
shares between different schemas stays (Maskwright's scans of lexemes, like llguidance's slices). Only "warm" is a
second pass over the same instances. A schema passes when every valid instance is admitted, every invalid one is
rejected, and the masks agree with accept. A peer that ran out of time has run a random sample of the schemas."""


def run(cases: Sequence[Case], setup: Setup, *, core: bool, sample: int | None) -> Report:
    return summarise(run_cases(usable(cases, core=core)[:sample], setup, masks=True), "core" if core else "all")


def usable(cases: Sequence[Case], *, core: bool = False) -> list[Case]:
    """The cases that have a document to time, in a fair order."""
    found = [
        case
        for case in cases
        if any(instance.valid for instance in case.instances) and (not core or uses_core_keywords(case.schema))
    ]
    if not found:
        raise BenchmarkError(f"no schema has a valid instance{' and only core keywords' if core else ''}")
    return shuffled(found)


def summarise(run: Run, keywords: str) -> Report:
    results = {name: engine.results for name, engine in run.engines.items()}
    alone, pairs = {name: figures(of) for name, of in results.items()}, _pairs(results)
    by_keyword = _by_keyword(run.cases, results) if OURS in results else {}
    outcomes = {name: count_outcomes(of) for name, of in results.items()}
    sections = [f"# Masks: {len(run.cases):,} schemas, {keywords} keywords", METHOD]
    if pairs:
        sections += ["## Pairs, on the schemas that both engines pass", _pair_table(pairs)]
    if by_keyword:
        sections += [
            "## By keyword, slowest first",
            "Our masks over the schemas that use a keyword anywhere. Under a peer are its mean and p99 as multiples\n"
            "of ours, and the number of these schemas that both engines pass.",
            _keyword_table(by_keyword, list(pairs)),
        ]
    sections += [
        "## Each engine, on the schemas that it passes",
        table(["Engine", "Schemas", "Masks", *FIGURES.values()], [[name, *of.values()] for name, of in alone.items()]),
        "## Outcomes",
        outcome_table(outcomes),
    ]
    schemas = {
        name: {case.name: _schema_record(result) for case, result in zip(run.cases, of, strict=False)}
        for name, of in results.items()
    }
    data = {"keywords": keywords, "pairs": pairs, "alone": alone, "by_keyword": by_keyword, "outcomes": outcomes}
    return make_report("masks", run, sections, data | {"schemas": schemas})


def _pairs(results: dict[str, list[Result]]) -> dict[str, dict[str, dict[str, Any]]]:
    return {name: compare(results[OURS], of) for name, of in results.items() if name != OURS and OURS in results}


def _by_keyword(cases: Sequence[Case], results: dict[str, list[Result]]) -> dict[str, dict[str, Any]]:
    used = [keywords_of(case.schema) for case in cases]
    found: dict[str, dict[str, Any]] = {}
    for keyword in ASSERTIONS:
        chosen = {name: list(compress(of, (keyword in keys for keys in used))) for name, of in results.items()}
        if (ours := figures(chosen[OURS]))["schemas"]:
            found[keyword] = {"ours": ours, "pairs": _pairs(chosen)}
    return dict(sorted(found.items(), key=lambda item: -item[1]["ours"]["mask_mean_us"]))


def _keyword_table(by_keyword: dict[str, dict[str, Any]], peers: list[str]) -> str:
    def ratios(pair: dict[str, dict[str, Any]]) -> str | None:
        ratio, schemas = pair["ratio"], pair["peer"]["schemas"]
        return f"{ratio['mask_mean_us']:,.1f}x / {ratio['mask_p99_us']:,.1f}x ({schemas:,})" if schemas else None

    own = ("schemas", "mask_mean_us", "mask_p99_us", "first_mask_p50_ms")
    rows = [[name, *map(of["ours"].get, own), *map(ratios, of["pairs"].values())] for name, of in by_keyword.items()]
    return table(["Keyword", "Schemas", "Mask mean, µs", "p99", "First mask p50, ms", *peers], rows)


def compare(ours: Sequence[Result], peer: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """Both engines' figures on the cases that both pass, and the peer's as multiples of ours."""
    both = [(a, b) for a, b in zip(ours, peer, strict=False) if a.outcome is b.outcome is Outcome.PASSED]
    mine, theirs = figures([a for a, _ in both]), figures([b for _, b in both])
    ratio = {figure: theirs[figure] / mine[figure] if both else None for figure in FIGURES}
    return {"ours": mine, "peer": theirs, "ratio": ratio}


def figures(results: Sequence[Result]) -> dict[str, Any]:
    """Over the masks of the cases that passed."""
    results = [result for result in results if result.outcome is Outcome.PASSED]
    if not results:
        return {"schemas": 0, "masks": 0} | dict.fromkeys(FIGURES)
    mask_us = np.concatenate([result.mask_ns for result in results]) / 1e3
    first_mask_ms = np.array([result.first_mask_ns for result in results]) / 1e6
    warm_us = np.concatenate([result.warm_mask_ns for result in results]) / 1e3
    values = [
        mask_us.mean(),
        *np.percentile(mask_us, [50, 99]),
        warm_us.mean(),
        *np.percentile(first_mask_ms, [50, 99]),
    ]
    return {"schemas": len(results), "masks": len(mask_us)} | dict(zip(FIGURES, map(float, values), strict=True))


def _pair_table(pairs: dict[str, dict[str, dict[str, Any]]]) -> str:
    rows: list[list[object]] = []
    for name, pair in pairs.items():
        ratios = (ratio and f"{ratio:,.2f}x" for ratio in pair["ratio"].values())
        rows += [
            [name, pair["peer"]["schemas"], *map(pair["peer"].get, FIGURES)],
            [f"  {OURS}", "", *map(pair["ours"].get, FIGURES)],
            ["  ratio", "", *ratios],
        ]
    return table(["Engine", "Schemas", *FIGURES.values()], rows)


def _schema_record(result: Result) -> dict[str, Any]:
    if result.outcome is not Outcome.PASSED:
        return {"outcome": result.outcome, "detail": result.detail}
    return {
        "outcome": result.outcome,
        "first_mask_ms": result.first_mask_ns / 1e6,
        "masks": len(result.mask_ns),
        "mask_mean_us": round(sum(result.mask_ns) / len(result.mask_ns)) / 1e3,
        "mask_max_us": max(result.mask_ns) / 1e3,
    }
