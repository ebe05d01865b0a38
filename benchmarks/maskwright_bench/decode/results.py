"""The decode benchmark's figures, report and plot."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import psutil
import torch

from maskwright.engine import Stats
from maskwright_bench.decode.jobs import Job, Trial
from maskwright_bench.decode.subject import Subject
from maskwright_bench.decode.workloads import Workload, field_accuracy
from maskwright_bench.engines import OURS
from maskwright_bench.report import Report, log_axes, machine, table, versions

EMBEDDED = (OURS, "no-drafts", "unconstrained", "unconstrained-no-drafts")
RUNTIMES = (OURS, "maskwright-vllm")  # Each is set against every other engine.
HEADER = [
    *("Concurrency", "Engine", "Documents", "Documents/s", "Tokens/s", "Prompt tokens", "Reply tokens"),
    *("First token p50, ms", "Latency p50, ms", "p99, ms", "Tokens a step", "In masks, %", "Field accuracy, %"),
]


@dataclass(frozen=True)
class Row:
    workload: str
    concurrency: int
    engine: str
    documents: int
    documents_a_second: float
    tokens_a_second: float
    prompt_tokens: float
    reply_tokens: float
    first_token_ms: float | None
    p50_ms: float
    p99_ms: float
    tokens_a_step: float | None
    mask_percent: float | None
    accuracy_percent: float | None


class Measured(NamedTuple):
    rows: Sequence[Row] = ()
    settings: str = ""
    failure: str = ""


def make_row(workload: Workload, jobs: Sequence[Job], level: int, engine: str, trial: Trial, *, scored: bool) -> Row:
    answers, stats = trial.answers, trial.stats
    p50, p99 = np.percentile([1000 * answer.seconds for answer in answers], [50, 99]).tolist()
    firsts = [1000 * answer.first_token_seconds for answer in answers if answer.first_token_seconds]
    return Row(
        workload.name,
        level,
        engine,
        documents=len(answers),
        documents_a_second=len(answers) / trial.seconds,
        tokens_a_second=sum(len(answer.tokens) for answer in answers) / trial.seconds,
        prompt_tokens=fmean(a.prompt_tokens or len(job.prompt) for a, job in zip(answers, jobs, strict=False)),
        reply_tokens=fmean(len(answer.tokens) for answer in answers),
        first_token_ms=float(np.median(firsts)) if firsts else None,
        p50_ms=p50,
        p99_ms=p99,
        tokens_a_step=stats.tokens / stats.sequence_steps if stats and stats.sequence_steps else None,
        mask_percent=100 * stats.mask_seconds / trial.seconds if stats else None,
        accuracy_percent=100 * field_accuracy(workload, [answer.text for answer in answers]) if scored else None,
    )


def report(
    subject: Subject,
    workloads: Sequence[Workload],
    measured: Mapping[str, Measured],
    counts: Sequence[tuple[str, float, Stats]],
    absent: Mapping[str, str],
) -> Report:
    rows = [row for of in measured.values() for row in of.rows]
    failures = {name: of.failure for name, of in measured.items() if of.failure}
    drafts = [
        [name, floor, c.tokens / c.sequence_steps, (c.sequence_steps + c.drafted_tokens) / c.tokens]
        for name, floor, c in counts
    ]
    conditions = _conditions(subject, measured, absent)
    sections = [
        f"# Decoding: {subject.spec.name}",
        *(f"FAILED: {name} ({failure})" for name, failure in failures.items()),
        *(section for workload in workloads for section in _workload_sections(workload, rows)),
        *_depth_sections(workloads, rows),
        "## Drafts on gold outputs",
        "Counts, with no model: one document at a time, from an empty history, at a fixed floor on a draft's chance.",
        table(["Workload", "Floor", "Tokens a step", "Tokens fed for each token"], drafts),
        "## Conditions",
        conditions,
    ]
    data = {"model": subject.spec.name, "conditions": conditions, "replayed": subject.replays, "absent": absent}
    return Report("decode", "\n\n".join(sections), data | {"rows": list(map(asdict, rows)), "drafts": drafts}, failures)


def _workload_sections(workload: Workload, rows: Sequence[Row]) -> list[str]:
    own = sorted((row for row in rows if row.workload == workload.name), key=lambda row: row.concurrency)
    if workload.depth or not own:
        return []
    speeds: dict[str, dict[int, float]] = {}
    for row in own:
        speeds.setdefault(row.engine, {})[row.concurrency] = row.documents_a_second
    runtimes = [name for name in RUNTIMES if name in speeds]

    def ratios(row: Row) -> list[float | None]:
        return [(ours := speeds[name].get(row.concurrency)) and ours / row.documents_a_second for name in runtimes]

    lines = [[*astuple(row)[1:], *ratios(row)] for row in own]
    bests = [
        f"Each at its best concurrency, {name} is {max(speeds[name].values()) / max(of.values()):.2f}x {peer}."
        for name in runtimes
        for peer, of in speeds.items()
        if peer not in (*EMBEDDED, *RUNTIMES) and len(of) > 1
    ]
    header = [*HEADER, *(f"{name} over this" for name in runtimes)]
    return [f"## {workload.name.capitalize()}", table(header, lines), *bests]


def _depth_sections(workloads: Sequence[Workload], rows: Sequence[Row]) -> list[str]:
    found = {(row.workload, row.engine): row for row in rows}
    lines = []
    for workload in workloads:
        if workload.depth:
            speeds = [row.tokens_a_second if (row := found.get((workload.name, name))) else None for name in EMBEDDED]
            cost = 100 * (speeds[3] / speeds[1] - 1) if speeds[1] and speeds[3] else None
            masks = row.mask_percent if (row := found.get((workload.name, "no-drafts"))) else None
            lines.append([workload.depth, *speeds, cost, masks])
    header = ["Depth", *EMBEDDED, "Cost of the constraint, %", "In masks, %"]
    note = "Tokens a second for one replayed document. The last two columns are without drafts."
    return ["## Depth", note, table(header, lines)] if lines else []


def _conditions(subject: Subject, measured: Mapping[str, Measured], absent: Mapping[str, str]) -> str:
    weights = "RANDOM WEIGHTS, with gold outputs replayed" if subject.replays else "real weights, greedy"
    lines = [
        f"{subject.spec.name} ({weights}; dtype {subject.spec.dtype}) on {subject.device.type}.",
        f"{machine()}, {torch.get_num_threads()} torch threads. Load average at the end: {psutil.getloadavg()[0]:.1f}.",
        ", ".join(f"{name} {version}" for name, version in versions().items()) + ".",
        "Each engine has its own process, and gets the same prompts. Loading and a warm-up are not timed, nor, except",
        "at a server, are tokenising and compiling the schema. Each row starts with no prefix cached or reply learnt.",
        "",
        *(f"- {name}: {of.settings}" for name, of in measured.items() if of.settings),
        *(f"- Absent: {name} ({reason})" for name, reason in absent.items()),
    ]
    return "\n".join(lines)


def plot(report: Report, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = report.data["rows"]
    workloads, engines = (list(dict.fromkeys(row[key] for row in rows)) for key in ("workload", "engine"))
    figure = Figure(figsize=(1 + 5 * len(workloads), 4.5), layout="constrained")
    for axes, workload in zip(figure.subplots(1, len(workloads), squeeze=False).flat, workloads, strict=True):
        own = [row for row in rows if row["workload"] == workload]
        for index, engine in enumerate(engines):
            points = {row["concurrency"]: row["documents_a_second"] for row in own if row["engine"] == engine}
            style = "o-" if engine in RUNTIMES else "s--"
            axes.plot(list(points), list(points.values()), style, label=engine, color=f"C{index}")
        axes.set(title=workload.capitalize(), xlabel="Requests in flight", ylabel="Documents a second")
        log_axes(axes, sorted({row["concurrency"] for row in own}))
        axes.legend(frameon=False)
    weights = ", random weights replaying gold outputs" if report.data["replayed"] else ""
    figure.suptitle(f"{report.data['model']}{weights} (higher is faster)")
    figure.savefig(path, dpi=130)
