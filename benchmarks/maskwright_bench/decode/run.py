"""Each engine in a process of its own, on each workload."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec

from maskwright.engine.vllm import prepare
from maskwright_bench.decode.jobs import Contender, Job, Trial, make_jobs
from maskwright_bench.decode.ours import count_drafts, embedded
from maskwright_bench.decode.peers import Outlines, Server, Vllm
from maskwright_bench.decode.results import EMBEDDED, Measured, Row, make_row, report
from maskwright_bench.decode.subject import Subject
from maskwright_bench.decode.workloads import Workload
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.client import Endpoint
from maskwright_bench.processes import apart
from maskwright_bench.report import Report
from maskwright_bench.scripted import ScriptedEngine

Start = Callable[[Subject, int], Contender]  # Given the most requests in flight.


def _on_vllm(subject: Subject, max_concurrency: int) -> Contender:
    prepare(subject.spec)
    from maskwright_bench.decode.vllm_loop import start  # It imports vLLM.

    return start(subject, max_concurrency)


ENGINES: dict[str, Start] = {
    "maskwright": partial(embedded, drafts=True, constrained=True),
    "no-drafts": partial(embedded, drafts=False, constrained=True),
    "unconstrained": partial(embedded, drafts=True, constrained=False),
    "unconstrained-no-drafts": partial(embedded, drafts=False, constrained=False),
    "maskwright-vllm": _on_vllm,
    "outlines": Outlines,
    "vllm": Vllm,
    "vllm-ngram": partial(Vllm, ngram=True),
}
PACKAGES = {"outlines": "outlines"} | dict.fromkeys(("maskwright-vllm", "vllm", "vllm-ngram"), "vllm")
FLOORS = (0.05, 0.3, 0.6)  # From an idle GPU to a busy CPU.


@dataclass(frozen=True)
class Plan:
    workloads: Sequence[Workload]
    engines: Sequence[str]
    levels: Sequence[int]
    per_client: int | None = None  # The most documents for each request in flight, which keeps low levels short.
    servers: Mapping[str, Endpoint] = field(default_factory=dict)  # More contenders, by name.
    server_model: str | None = None

    def __post_init__(self) -> None:
        if unknown := [name for name in self.engines if name not in ENGINES]:
            raise BenchmarkError(f"there is no engine {unknown[0]!r}; choose from {', '.join(ENGINES)}")
        if taken := self.servers.keys() & ENGINES.keys():
            raise BenchmarkError(f"{taken.pop()!r} is an engine's name; give the server another")
        if self.servers and len(self.levels) > 1:
            raise BenchmarkError(
                "a server would remember the documents from one concurrency to the next; "
                "give one --concurrency, and restart the server for each"
            )


def run(subject: Subject, plan: Plan) -> Report:
    """An engine that fails keeps the rows that it finished, and the rest go on."""
    prompter = ScriptedEngine(subject.spec)
    jobs = [make_jobs(prompter, workload) for workload in plan.workloads]
    flat = [(workload, of) for workload, of in zip(plan.workloads, jobs, strict=True) if not workload.depth]
    drafts = [(w.name, floor, count_drafts(prompter, w, of, floor)) for w, of in flat for floor in FLOORS]

    starts = {name: ENGINES[name] for name in plan.engines}
    starts |= {name: partial(Server, endpoint, plan.server_model) for name, endpoint in plan.servers.items()}
    absent = {name: reason for name in starts if (reason := _why_absent(name, subject))}
    measured: dict[str, Measured] = {}
    for name in (name for name in starts if name not in absent):
        try:
            measured[name] = apart(partial(_measure, name, starts[name], subject, plan, jobs))
        except BenchmarkError as error:
            measured[name] = Measured(failure=str(error))
    return report(subject, plan.workloads, measured, drafts, absent)


def _why_absent(name: str, subject: Subject) -> str | None:
    if name in PACKAGES and find_spec(PACKAGES[name]) is None:
        return f"{PACKAGES[name]} is not installed"
    return "it cannot replay gold outputs" if subject.replays and (name == "outlines" or name not in ENGINES) else None


def _measure(name: str, start: Start, subject: Subject, plan: Plan, jobs: Sequence[Sequence[Job]]) -> Measured:
    rows: list[Row] = []
    settings = ""
    try:
        with closing(start(subject, max(plan.levels))) as contender:
            settings = contender.settings
            for workload, of in zip(plan.workloads, jobs, strict=True):
                if workload.depth and name not in EMBEDDED:
                    continue
                for level, part, trial in _trials(contender, workload, of, plan):
                    replayed = subject.replays or bool(workload.depth)
                    if replayed:
                        _require_gold(of, trial, workload.max_tokens)
                    rows.append(row := make_row(part, of, level, name, trial, scored=not replayed))
                    print(f"{workload.name}, {name} at {level}: {row.documents_a_second:.2f} a second", file=sys.stderr)
    except Exception as error:  # A peer may raise anything.
        if not isinstance(error, BenchmarkError):
            traceback.print_exc()
        return Measured(rows, settings, " ".join(f"{type(error).__name__}: {error}".split())[:500])
    return Measured(rows, settings)


def _trials(
    contender: Contender, workload: Workload, jobs: Sequence[Job], plan: Plan
) -> Iterator[tuple[int, Workload, Trial]]:
    levels = sorted({min(level, len(jobs)) for level in plan.levels})
    for size in sorted({1, levels[-1]}):  # One request and a batch can compile apart.
        contender.warm_up(workload, jobs[:size])
    for level in levels:
        count = plan.per_client and level * plan.per_client
        part = replace(workload, texts=workload.texts[:count], golds=workload.golds[:count])
        yield level, part, contender.run(part, jobs[:count], level)


def _require_gold(jobs: Sequence[Job], trial: Trial, max_tokens: int) -> None:
    for job, answer in zip(jobs, trial.answers, strict=False):
        if answer.tokens != job.gold[:-1][:max_tokens]:
            raise BenchmarkError("a replayed reply is not the gold output, so its time means nothing")
