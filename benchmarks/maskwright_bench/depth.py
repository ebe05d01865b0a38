"""Whether a mask costs more when the text is nested more deeply."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import Any

from maskwright_bench import nesting
from maskwright_bench.corpus import Case, Instance
from maskwright_bench.engines import ENGINES, OURS
from maskwright_bench.judge import Outcome, Result
from maskwright_bench.report import Report, log_axes, make_report, table
from maskwright_bench.runner import Setup, run_cases
from maskwright_bench.vocabularies import load_tokenizer

DEPTHS = (1, 2, 4, 8, 16, 32, 64)
ROUNDS = 9
PASSES = ("cold", "warm")
METHOD = """\
The same records sit inside {depths[0]} to {depths[1]} open objects and arrays, and the same {tokens:,} tokens
are timed at each depth: fill plus accept, in µs. "Cold" is the first pass after compiling, "warm" the second;
what an engine shares between schemas stays. A figure is the mean of each token's median in up to {rounds} rounds.
"Whole" is the ratio for the whole document, with the tokens that open and close the levels."""

Point = dict[str, Any]  # one engine on one schema at one depth


def run(setup: Setup, depths: Sequence[int] = DEPTHS, rounds: int = ROUNDS) -> Report:
    tokenizer = load_tokenizer(setup.vocabulary)
    instances = {depth: Instance.of(nesting.document(depth)) for depth in depths}
    spans = {depth: nesting.record_tokens(instance.text, tokenizer) for depth, instance in instances.items()}
    grid = list(product(nesting.SHAPES, depths))
    cases = [Case(f"{shape}/{d}", nesting.schema(shape, d), (instances[d],)) for shape, d in grid]
    measured = run_cases(cases * rounds, setup, masks=True)

    series: dict[str, dict[str, list[Point]]] = {shape: {} for shape in nesting.SHAPES}
    for name, engine in measured.engines.items():
        for index, (shape, depth) in enumerate(grid):
            point = _point(engine.results[index :: len(grid)], spans[depth])
            series[shape].setdefault(name, []).append({"depth": depth, **point})
    ratios = {shape: {name: _ratios(points) for name, points in of.items()} for shape, of in series.items()}

    tokens = spans[depths[0]].stop - spans[depths[0]].start
    sections = ["# Depth", METHOD.format(depths=(depths[0], depths[-1]), tokens=tokens, rounds=rounds)]
    for shape, of in series.items():
        header = ["Engine", "Pass", *map(str, depths), f"{depths[-1]} / {depths[0]}", "Whole"]
        rows = [
            [name, kind, *(p.get(f"{kind}_us") for p in points), *map(ratios[shape][name].get, (kind, f"whole_{kind}"))]
            for (name, points), kind in product(of.items(), PASSES)
        ]
        sections += [f"## A {shape} schema, by depth", table(header, rows), *_gaps(of)]
    return make_report("depth", measured, sections, {"tokens": tokens, "series": series, "ratios": ratios})


def _point(rounds: Sequence[Result], span: slice) -> Point:
    if not rounds:
        return {"outcome": "not run"}
    if failed := [result for result in rounds if result.outcome is not Outcome.PASSED]:
        return {"outcome": failed[0].outcome, "detail": failed[0].detail}
    point: Point = {
        "outcome": Outcome.PASSED,
        "rounds": len(rounds),
        "first_mask_ms": median(result.first_mask_ns for result in rounds) / 1e6,
    }
    for kind in PASSES:
        documents = [result.mask_ns if kind == "cold" else result.warm_mask_ns for result in rounds]
        # A token that is slow in every round still counts in full. One that the system interrupted once does not.
        token_us = [median(times) / 1e3 for times in zip(*documents, strict=True)]
        point[f"{kind}_us"] = fmean(token_us[span])
        point[f"whole_{kind}_us"] = fmean(token_us)
    return point


def _ratios(points: Sequence[Point]) -> dict[str, float]:
    shallow, deep = points[0], points[-1]
    return {key.removesuffix("_us"): deep[key] / shallow[key] for key in shallow if key.endswith("_us") and key in deep}


def _gaps(series: dict[str, list[Point]]) -> list[str]:
    gaps: dict[tuple[str, str], list[str]] = {}
    for name, points in series.items():
        for point in points:
            if point["outcome"] != Outcome.PASSED:
                gaps.setdefault((name, point["outcome"]), []).append(str(point["depth"]))
    return [f"{name}: {outcome} at depth {', '.join(depths)}." for (name, outcome), depths in gaps.items()]


def plot(report: Report, path: Path) -> None:
    from matplotlib.figure import Figure

    series = report.data["series"]
    figure = Figure(figsize=(10, 7), layout="constrained")
    grid = figure.subplots(len(series), len(PASSES), sharex=True, sharey=True, squeeze=False)
    for axes, (shape, kind) in zip(grid.flat, product(series, PASSES), strict=True):
        for name, points in series[shape].items():
            depths = [point["depth"] for point in points]
            times = [point.get(f"{kind}_us", float("nan")) for point in points]
            colour = f"C{list(ENGINES).index(name)}"
            axes.plot(depths, times, "o-", label=name, color=colour, linewidth=3 if name == OURS else 1.3, markersize=4)
        axes.set(title=f"{shape.capitalize()} schema, {kind}", xlabel="Nesting depth", ylabel="Mean mask, µs")
        log_axes(axes, depths)
        axes.label_outer()
    figure.suptitle(
        f"Fill plus accept by nesting depth, {report.data['vocabulary']['name']} vocabulary (lower is faster)"
    )
    note = "Where a point is missing, the engine failed or ran out of time."
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, title=note
    )
    figure.savefig(path, dpi=130)
