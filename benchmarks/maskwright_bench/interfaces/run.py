"""Each probe at three sizes, start-up, and their report."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from tqdm import tqdm

from maskwright.chat import ChatModel
from maskwright.engine import Catalogue, ModelSpec
from maskwright.extract import Extractor
from maskwright.extract.host import Host
from maskwright.failures import Failure
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.serving import serving
from maskwright_bench.interfaces import start_up
from maskwright_bench.interfaces.probes import MAX_TOKENS, PROBES, Probe, Ways
from maskwright_bench.report import Report, machine, table
from maskwright_bench.scripted import TOKENS_AN_OUTPUT, ScriptedEngine

START_UP = "start-up"
INTERFACES = [*dict.fromkeys(probe.interface for probe in PROBES), START_UP]
METHOD = """\
A scripted engine, with the tokenizer of {model}, fills a mask for each token of a fixed reply and gives {tokens} tokens
a step, so the time is our own. Each is the median of {rounds} rounds, after one that is not timed. The small input is a
hundredth of the usual one. Growth is the time at ten times the usual size over the time at the usual size: above 10x,
it grows faster than the input. A new schema or tool has never been sent before; a known one has."""


def run(model: str, interfaces: Sequence[str], scale: float, rounds: int) -> Report:
    if unknown := [name for name in interfaces if name not in INTERFACES]:
        raise BenchmarkError(f"there is no interface {unknown[0]!r}; choose from {', '.join(INTERFACES)}")
    spec = Catalogue.load().resolve(model)
    sections: list[str] = ["# Interfaces"]
    data: dict[str, Any] = {"model": spec.name, "machine": machine()}
    failures: dict[str, str] = {}
    if probes := [probe for probe in PROBES if probe.interface in interfaces]:
        data["rows"], failures = _rows(spec, probes, scale, rounds)
        lines = [
            [of["interface"], of["input"], f"{of['sizes'][1]:,} {of['unit']}", *of["ms"], f"{of['growth']:.1f}x"]
            for of in data["rows"]
        ]
        sections += [
            METHOD.format(model=spec.name, tokens=TOKENS_AN_OUTPUT, rounds=rounds),
            table(["Interface", "Input", "Usual size", "Small, ms", "Usual, ms", "Ten times, ms", "Growth"], lines),
            *(f"FAILED: {name} ({failure})" for name, failure in failures.items()),
        ]
    if START_UP in interfaces:
        times = {way.__name__: [way(model) for _ in range(rounds)] for way in (start_up.extract, start_up.serve)}
        data["start_up_seconds"] = times
        sections += [
            "## Start-up",
            f"From the command to its first record or reply, with {spec.name} itself. Only the first start after an\n"
            "install downloads the model and compiles kernels, and that would show as the most.",
            table(["Command", "Seconds", "Least", "Most"], [[n, median(t), min(t), max(t)] for n, t in times.items()]),
        ]
    return Report("interfaces", "\n\n".join([*sections, f"{machine()}."]), data, failures)


def _rows(spec: ModelSpec, probes: list[Probe], scale: float, rounds: int) -> tuple[list[Any], dict[str, str]]:
    engine, rows, failures = ScriptedEngine(spec, masks=True), [], {}
    with (
        Extractor(engine, max_tokens=MAX_TOKENS) as extractor,
        Host(engine) as host,
        serving(ChatModel(engine), [], 1) as post,
    ):
        ways = Ways(engine, extractor, host, post)
        for probe in tqdm(probes, unit="probe", leave=False, disable=None):
            try:
                rows.append(_row(probe, ways, scale, rounds))
            except (BenchmarkError, Failure, ImportError) as error:
                failures[f"{probe.interface}, {probe.input}"] = str(error)
    return rows, failures


def _row(probe: Probe, ways: Ways, scale: float, rounds: int) -> dict[str, Any]:
    usual = max(round(probe.usual * scale), 1)
    sizes = [max(usual // 100, 1), usual, 10 * usual]
    _, *timed = ([probe.seconds(ways, size) for size in sizes] for _ in range(1 + rounds))
    ms = [1000 * median(seconds) for seconds in zip(*timed, strict=True)]
    named = {"interface": probe.interface, "input": probe.input, "unit": probe.unit}
    return named | {"sizes": sizes, "ms": ms, "growth": ms[2] / ms[1]}
