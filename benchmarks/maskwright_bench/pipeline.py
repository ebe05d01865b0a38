"""What `maskwright extract` costs around the engine: alone, with a scripted one, and beside a real one."""

import resource
import sys
from collections.abc import AsyncGenerator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, cast

from maskwright.engine import DEFAULT_MAX_CONCURRENCY, Engine, ModelSpec, Output, Request, load_engine
from maskwright.extract.host import Host
from maskwright_bench.decode.jobs import send_requests
from maskwright_bench.interfaces.files import REPLY, time_extract
from maskwright_bench.processes import apart
from maskwright_bench.report import Report, machine, table
from maskwright_bench.scripted import ScriptedEngine

_WARM_UP_ROWS = 4


class Alone(NamedTuple):
    rows: int
    input_mb: float
    seconds: float
    rows_a_second: float
    start_mb: float
    peak_mb: float


class _Recording:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.requests: list[Request] = []

    def generate(self, request: Request) -> AsyncGenerator[Output, None]:
        self.requests.append(request)
        return self._engine.generate(request)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def run(spec: ModelSpec, device: str | None, sizes: Sequence[int], documents: int, rounds: int) -> Report:
    alone = [apart(partial(_alone, spec, size)) for size in sizes]  # Each has a peak of its own.
    sections = [
        "# Extraction",
        "## The pipeline alone",
        table(["Rows", "Input, MB", "Seconds", "Rows a second", "Memory before, MB", "Peak memory, MB"], alone),
        "A scripted engine answers at once. The time covers reading JSON Lines, finding duplicate ids, tokenising\n"
        f"with the tokenizer of {spec.name}, validating with Pydantic, saving the state and writing the output.",
    ]
    data: dict[str, Any] = {"machine": machine(), "model": spec.name, "alone": [each._asdict() for each in alone]}
    if documents:
        pairs = [_beside_engine(spec, device, documents) for _ in range(rounds)]
        rates = [[documents / own, documents / whole, f"{own / whole:.1%}"] for own, whole in pairs]
        share = median(own / whole for own, whole in pairs)
        sections += [
            "## Beside the engine",
            table(["Engine alone, rows a second", "Extract, rows a second", "Share kept"], rates),
            f"Extract keeps {share:.1%} of the engine's throughput: the median of these rounds, each of {documents:,}\n"
            f"rows through {spec.name}. The engine alone is handed the same requests, already tokenised, all at\n"
            "once. Each side has a newly loaded engine, so neither inherits cached prefixes or drafts.",
        ]
        data |= {"documents": documents, "seconds": [{"engine": a, "extract": b} for a, b in pairs], "share": share}
    return Report("pipeline", "\n\n".join([*sections, "## Conditions", f"{machine()}."]), data)


def _alone(spec: ModelSpec, size: int) -> Alone:
    with Host(ScriptedEngine(spec, REPLY)) as host:
        time_extract(host, _WARM_UP_ROWS)
        before = _peak_mb()
        seconds, input_bytes = time_extract(host, size)
    return Alone(size, input_bytes / 1e6, seconds, size / seconds, before, _peak_mb())


def _beside_engine(spec: ModelSpec, device: str | None, documents: int) -> tuple[float, float]:
    """The seconds that the engine takes by itself, and that extract takes."""
    with closing(load_engine(spec, device=device, max_concurrency=DEFAULT_MAX_CONCURRENCY)) as engine:
        recording = _Recording(engine)
        with Host(cast(Engine, recording)) as host:
            time_extract(host, _WARM_UP_ROWS)
            warm_up, recording.requests = recording.requests, []
            whole, _ = time_extract(host, documents)
    with closing(load_engine(spec, device=device, max_concurrency=DEFAULT_MAX_CONCURRENCY)) as engine:
        send_requests(engine, warm_up, len(warm_up))
        return send_requests(engine, recording.requests, documents).seconds, whole


def _peak_mb() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux a child's `ru_maxrss` starts from its parent's.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
