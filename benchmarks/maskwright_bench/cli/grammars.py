"""The commands that measure masks, with no model."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maskwright_bench.cli.options import RESULTS, Out, Scale, listed, publish, results_in

if TYPE_CHECKING:
    from maskwright_bench.runner import Setup


class Keywords(StrEnum):
    CORE = "core"
    ALL = "all"


Data = Annotated[Path, typer.Argument(help="MaskBench or the JSON Schema Test Suite: a folder or a tar archive.")]
Engines = Annotated[
    str,
    typer.Option(
        help="all, or some of these with commas between: maskwright, llguidance, xgrammar, xgrammar-dynamic, "
        "outlines-core, glrmask, glrmask-fast-compile."
    ),
]
VOCABULARY = typer.Option(
    help="llama3, llama4 (200k), tekken, bytes, or the hub id or folder of a Hugging Face tokenizer."
)
Sample = Annotated[int | None, typer.Option(min=1, help="Run only this many schemas, the same ones each time.")]
SchemaSeconds = Annotated[float, typer.Option(min=0, help="The time limit for one schema and its instances.")]
MemoryGB = Annotated[float, typer.Option(min=0, help="The memory limit of each engine's process.")]
PeerMinutes = Annotated[float, typer.Option(min=0, help="A peer that has used this much time gets no more schemas.")]


def masks(
    data: Data,
    keywords: Annotated[
        Keywords, typer.Option(help="core leaves out patterns, bounds, oneOf and such.")
    ] = Keywords.ALL,
    sample: Sample = None,
    engines: Engines = "all",
    vocabulary: Annotated[str, VOCABULARY] = "llama3",
    out: Out = RESULTS,
    schema_seconds: SchemaSeconds = 20,
    memory_gb: MemoryGB = 4,
    peer_minutes: PeerMinutes = 3,
) -> None:
    """Time each token's mask, and the first mask, on real schemas."""
    from maskwright_bench.corpus import read_cases
    from maskwright_bench.masks import run

    with results_in(out):
        setup = _setup(engines, vocabulary, schema_seconds, memory_gb, peer_minutes)
        publish(run(read_cases(data), setup, core=keywords is Keywords.CORE, sample=sample), out)


def stress(
    engines: Engines = "all",
    vocabulary: Annotated[str, VOCABULARY] = "llama4",
    scale: Scale = 1,
    out: Out = RESULTS,
    schema_seconds: SchemaSeconds = 20,
    memory_gb: MemoryGB = 4,
    peer_minutes: PeerMinutes = 3,
) -> None:
    """Time masks on huge enums, many keys, long strings and such, each also at a tenth of the size."""
    from maskwright_bench.stress import run

    with results_in(out):
        publish(run(_setup(engines, vocabulary, schema_seconds, memory_gb, peer_minutes), scale), out)


def steps(
    data: Data,
    sequences: Annotated[int, typer.Option(min=1, help="In the batch.")] = 256,
    schemas: Annotated[int, typer.Option(min=1, help="To sample; those that an engine fails are left out.")] = 80,
    steps: Annotated[int, typer.Option(min=1, help="How many are timed.")] = 400,
    engines: Engines = "maskwright,llguidance,xgrammar",
    vocabulary: Annotated[str, VOCABULARY] = "llama3",
    out: Out = RESULTS,
    schema_seconds: SchemaSeconds = 5,
    memory_gb: MemoryGB = 4,
    peer_minutes: PeerMinutes = 3,
) -> None:
    """Time the one call that fills a whole step's masks, for grammars that are already in use."""
    from maskwright_bench.corpus import read_cases
    from maskwright_bench.steps import run

    with results_in(out):
        setup = _setup(engines, vocabulary, schema_seconds, memory_gb, peer_minutes)
        publish(run(read_cases(data), setup, schemas=schemas, sequences=sequences, steps=steps), out)


def depth(
    engines: Engines = "all",
    vocabulary: Annotated[str | None, VOCABULARY] = None,
    out: Out = RESULTS,
    schema_seconds: SchemaSeconds = 10,
    memory_gb: MemoryGB = 4,
    peer_minutes: PeerMinutes = 1,
) -> None:
    """Time masks at nesting depths from 1 to 64, cold and warm. The vocabulary is llama3 if it is installed."""
    from maskwright_bench.depth import plot, run
    from maskwright_bench.vocabularies import is_installed

    if vocabulary is None and not is_installed("llama3"):
        _say_missing("llama-models", "the vocabulary is a token for each byte, far smaller than a model's")
        vocabulary = "bytes"
    with results_in(out):
        report = run(_setup(engines, vocabulary or "llama3", schema_seconds, memory_gb, peer_minutes))
        publish(report, out)
        if find_spec("matplotlib"):
            plot(report, out / "depth.png")
            typer.echo(f"Wrote {out / 'depth.png'}", err=True)
        else:
            _say_missing("matplotlib", "there is no plot")


def coverage(
    data: Data,
    sample: Sample = None,
    engines: Engines = "all",
    vocabulary: Annotated[str, VOCABULARY] = "llama3",
    out: Out = RESULTS,
    schema_seconds: SchemaSeconds = 20,
    memory_gb: MemoryGB = 4,
    peer_minutes: PeerMinutes = 3,
) -> None:
    """Count the schemas that each engine passes, refuses or gets wrong."""
    from maskwright_bench.corpus import read_cases
    from maskwright_bench.coverage import run

    with results_in(out):
        setup = _setup(engines, vocabulary, schema_seconds, memory_gb, peer_minutes)
        publish(run(read_cases(data), setup, sample=sample), out)


def _setup(engines: str, vocabulary: str, seconds: float, memory_gb: float, minutes: float) -> "Setup":
    from maskwright_bench.engines import ENGINES
    from maskwright_bench.runner import Setup
    from maskwright_bench.worker import Limits

    names = list(ENGINES) if engines == "all" else listed(engines)
    return Setup(names, vocabulary, Limits(seconds, memory_gb, minutes))


def _say_missing(package: str, consequence: str) -> None:
    typer.echo(f"{package} is not installed, so {consequence}. It comes with maskwright[bench].", err=True)
