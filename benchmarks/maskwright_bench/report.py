"""What the reports share: the conditions of a run, tables, plots and the files."""

import json
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from statistics import median
from time import perf_counter_ns
from typing import Any

import psutil

from maskwright_bench.engines import ENGINES
from maskwright_bench.judge import Outcome, Result
from maskwright_bench.runner import Run
from maskwright_bench.vocabularies import load_tokenizer

_PACKAGES = ("maskwright", "torch", "transformers", "triton", "numba", "outlines", "vllm", "xgrammar")


@dataclass(frozen=True)
class Report:
    name: str
    markdown: str
    data: dict[str, Any]
    failures: dict[str, str] = field(default_factory=dict)  # The parts that broke off, and why.

    def write(self, folder: Path) -> list[Path]:
        markdown, data = folder / f"{self.name}.md", folder / f"{self.name}.json"
        markdown.write_text(self.markdown + "\n", encoding="utf-8")
        data.write_text(json.dumps(self.data | {"failures": self.failures}, indent=1) + "\n", encoding="utf-8")
        return [markdown, data]


def make_report(name: str, run: Run, sections: Iterable[str], data: dict[str, Any]) -> Report:
    """A benchmark's own sections and data, followed by the conditions that they were measured under."""
    vocabulary, limits = run.setup.vocabulary, run.setup.limits
    size, clock_ns = len(load_tokenizer(vocabulary).tokens), _clock_ns()
    load = psutil.getloadavg()[0]
    engines = {
        name: {"version": of.version, "preparation_seconds": of.preparation_seconds, "settings": ENGINES[name].settings}
        for name, of in run.engines.items()
    }
    conditions = [
        "## Conditions",
        f"{machine()}.\n"
        f"Load average at the end: {load:.1f}, of which the run is 1. Vocabulary: {vocabulary}, {size:,} tokens.\n"
        f"One thread, one engine at a time, in turns. Limits: {limits.schema_seconds:g} s a schema, "
        f"{limits.memory_gb:g} GB, {limits.peer_minutes:g} min a peer.\n"
        f"Each time includes {clock_ns:.0f} ns for reading the clock; Python's garbage collector is on.\n"
        "Preparation is once per vocabulary, and includes one small schema that is not in the workload.",
        table(
            ["Engine", "Version", "Preparation, s", "Settings"], [[name, *of.values()] for name, of in engines.items()]
        ),
        *(f"Absent: {name} ({reason})." for name, reason in run.absent.items()),
    ]
    shared = {
        "machine": machine(),
        "load": load,
        "vocabulary": {"name": vocabulary, "size": size},
        "limits": asdict(limits),
        "clock_ns": clock_ns,
        "engines": engines,
        "absent": run.absent,
    }
    return Report(name, "\n\n".join([*sections, *conditions]), shared | data)


def machine() -> str:
    return f"{platform.platform()}, {_processor()}, {os.cpu_count()} CPUs, Python {platform.python_version()}"


def versions() -> dict[str, str]:
    """Of the installed packages that decoding rests on."""
    return {name: found.version for name in _PACKAGES for found in distributions(name=name)}


def log_axes(axes: Any, ticks: Sequence[int]) -> None:
    from matplotlib.ticker import LogLocator

    axes.set(xscale="log", yscale="log", xticks=ticks)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)


def count_outcomes(results: Sequence[Result]) -> dict[str, int]:
    return {"run": len(results)} | {outcome: sum(r.outcome is outcome for r in results) for outcome in Outcome}


def outcome_table(counts: dict[str, dict[str, int]], outcomes: Sequence[Outcome] = tuple(Outcome)) -> str:
    """A row for each engine, from its `count_outcomes`."""
    rows = [
        [name, of["run"], f"{of[Outcome.PASSED] / of['run']:.1%}" if of["run"] else None, *map(of.get, outcomes)]
        for name, of in counts.items()
    ]
    return table(["Engine", "Run", "Pass rate", *map(str.capitalize, outcomes)], rows)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown, padded so that it reads in a terminal too."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:,.2f}"
        case int():
            return f"{value:,}"
    return str(value)


def _clock_ns() -> float:
    clock = perf_counter_ns
    return median(-clock() + clock() for _ in range(1001))


def _processor() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, `platform` does not know the model
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.processor())
