"""The host's time for a whole step's masks, through each engine's own batch call."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskwright_bench.corpus import Case
from maskwright_bench.engines import ENGINES, ONE_THREAD, OURS, Batch, Engine
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.judge import Outcome
from maskwright_bench.masks import usable
from maskwright_bench.processes import apart
from maskwright_bench.report import Report, make_report, table
from maskwright_bench.runner import Setup, run_cases
from maskwright_bench.vocabularies import load_tokenizer

TURN = 16  # steps that an engine takes before the next one has its turn
METHOD = """\
{sequences:,} sequences share the {schemas:,} sampled schemas that every engine here passes. Each starts at a random
place in one of its schema's valid instances, moves on a token a step for {steps:,} steps, and begins again at the end.
The grammars are in use: each matcher has been through its document once before. A mask's time is the step's one batch
call, on one thread, over the number of sequences; every mask must allow the next token. Accepting that token is a
call from Python for each sequence, timed apart."""


@dataclass
class _Sequence:
    matcher: Any
    tokens: list[int]
    position: int = 0


class _Times(NamedTuple):
    fill_ns: int
    accept_ns: int


def run(cases: Sequence[Case], setup: Setup, *, schemas: int, sequences: int, steps: int) -> Report:
    if others := [name for name in setup.engines if ENGINES[name].batch is Engine.batch]:
        raise BenchmarkError(f"{others[0]} has no call that fills a batch's masks")
    judged = run_cases(usable(cases)[:schemas], setup, masks=True)
    verdicts = zip(judged.cases, *(engine.results for engine in judged.engines.values()), strict=False)
    passed = [case for case, *results in verdicts if all(result.outcome is Outcome.PASSED for result in results)]
    if not (passed := passed[:sequences]):
        raise BenchmarkError("no schema of the sample is passed by every engine")
    measure = partial(_measure, list(judged.engines), setup.vocabulary, passed, sequences, steps)
    times = apart(measure, ONE_THREAD)

    found = {}
    for name, of in times.items():
        fill_us, accept_us = np.array(of).T / 1e3 / sequences
        p50, p99 = np.percentile(fill_us, [50, 99])
        found[name] = {"mask_us": fill_us.mean(), "p50_us": p50, "p99_us": p99, "accept_us": accept_us.mean()}
    rows = [
        [name, *of.values(), f"{of['mask_us'] / found[OURS]['mask_us']:,.1f}x" if OURS in found else None]
        for name, of in found.items()
    ]
    sizes = {"sequences": sequences, "schemas": len(passed), "steps": steps}
    header = ["Engine", "Mask mean, µs", "In the median step", "In the p99 step", "Accept, µs", "Mask over ours"]
    sections = ["# A step's masks", METHOD.format(**sizes), table(header, rows)]
    return make_report("steps", judged, sections, sizes | {"figures": found})


def _measure(names: list[str], vocabulary: str, cases: list[Case], size: int, steps: int) -> dict[str, list[_Times]]:
    tokenizer = load_tokenizer(vocabulary)
    steppers = {name: _stepper(ENGINES[name](tokenizer), cases, size) for name in names}
    times: dict[str, list[_Times]] = {name: [] for name in names}
    for done in range(0, steps, TURN):
        for name, step in steppers.items():
            step()  # This brings its memory back into the processor's caches, which the others have had.
            times[name] += [step() for _ in range(min(TURN, steps - done))]
    return times


def _stepper(engine: Engine, cases: list[Case], size: int) -> Callable[[], _Times]:
    batch, rng = engine.batch(), random.Random(0)
    rows = np.zeros((size, engine.tokenizer.words), np.int32)
    grammars = [engine.compile(engine.cold_source(case.schema, json.dumps(case.schema))) for case in cases]
    sequences = []
    for index in range(size):
        instance = rng.choice([each for each in cases[index % len(cases)].instances if each.valid])
        sequence = _Sequence(batch.matcher(grammars[index % len(cases)]), engine.tokenizer.encode(instance.text))
        warm = partial(_step, batch, [sequence], rows[:1], batch.bind([sequence.matcher], rows[:1]))
        for _ in range(len(sequence.tokens) + rng.randrange(len(sequence.tokens))):
            warm()
        sequences.append(sequence)
    return partial(_step, batch, sequences, rows, batch.bind([each.matcher for each in sequences], rows))


def _step(batch: Batch, sequences: list[_Sequence], rows: NDArray[np.int32], fill: Callable[[], object]) -> _Times:
    matchers, tokens = [each.matcher for each in sequences], [each.tokens[each.position] for each in sequences]
    started = perf_counter_ns()
    fill()
    filled = perf_counter_ns()
    accepted = all(map(batch.accept, matchers, tokens))
    times = _Times(filled - started, perf_counter_ns() - filled)
    if not accepted or not all(rows[row, token >> 5] >> (token & 31) & 1 for row, token in enumerate(tokens)):
        raise BenchmarkError("a batch's mask forbade a token of a valid document")
    for sequence in sequences:
        sequence.position = (sequence.position + 1) % len(sequence.tokens)
        if not sequence.position:
            batch.restart(sequence.matcher, len(sequence.tokens))
    return times
