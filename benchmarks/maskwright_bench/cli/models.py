"""The commands that run a model."""

import json
import os
import re
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from maskwright_bench.cli.options import RESULTS, Out, Scale, counts, listed, publish, results_in
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.client import Endpoint

Model = Annotated[str, typer.Option(help="A name in models.yaml, a hub id or a folder.")]
Device = Annotated[str | None, typer.Option(help="cuda, mps or cpu. The default is the best there is.")]
VENUES = typer.Argument(help="The venues: JSON Lines with text and gold.")
Workloads = Annotated[str, typer.Option(help="Some of venues, orders and depth.")]
Documents = Annotated[int, typer.Option(min=1, help="For each workload and concurrency.")]
Concurrency = Annotated[str, typer.Option(help="Requests in flight, with commas between.")]
ENGINES = (
    "With commas between: maskwright, no-drafts, unconstrained (ours with no schema enforced), "
    "unconstrained-no-drafts, outlines, vllm, vllm-ngram, maskwright-vllm."
)
KEY = "MASKWRIGHT_BENCH_API_KEY"


def sampling(out: Out = RESULTS) -> None:
    """Time masking and sampling on a CUDA GPU, beside XGrammar's kernel with torch's sampling."""
    from maskwright_bench.sampling import run

    with results_in(out):
        publish(run(), out)


def decode(
    venues: Annotated[Path | None, VENUES] = None,
    model: Model = "smollm2-135m",
    shape: Annotated[
        str | None, typer.Option(help="Random weights in place of a model, replaying gold outputs: llama-1b, llama-8b.")
    ] = None,
    device: Device = None,
    workloads: Workloads = "venues,orders,depth",
    documents: Documents = 1000,
    concurrency: Concurrency = "1,8,32,256",
    engines: Annotated[
        str | None, typer.Option(help=f"{ENGINES} By default the first five and vllm, or none beside a --server.")
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=URL",
            help=f"A newly started OpenAI-compatible server, up to /v1. Repeat it for several. Its key: ${KEY}.",
        ),
    ] = None,
    server_model: Annotated[str | None, typer.Option(help="The model to ask for, if a server has several.")] = None,
    out: Out = RESULTS,
) -> None:
    """Time whole documents through a model, beside Outlines, vLLM or any OpenAI-compatible server."""
    from maskwright.engine import Catalogue
    from maskwright.engine.devices import choose_device
    from maskwright_bench.decode.run import Plan, run
    from maskwright_bench.decode.subject import Subject
    from maskwright_bench.decode.workloads import choose

    if engines is None:
        engines = "" if server else "maskwright,no-drafts,unconstrained,unconstrained-no-drafts,outlines,vllm"
    with results_in(out), TemporaryDirectory() as folder:
        plan = Plan(
            choose(listed(workloads), venues, documents),
            listed(engines),
            counts(concurrency, "--concurrency"),
            servers=dict(map(_server, server or ())),
            server_model=server_model,
        )
        if shape:
            subject = Subject.of_shape(shape.lower(), choose_device(device), Path(folder))
        else:
            subject = Subject(Catalogue.load().resolve(model), choose_device(device), replays=False)
        publish(run(subject, plan), out)


def gpu(
    venues: Annotated[Path | None, VENUES] = None,
    shapes: Annotated[str, typer.Option(help="Random weights of these shapes replay the gold.")] = "llama-1b,llama-8b",
    workloads: Workloads = "venues,orders",
    documents: Documents = 1000,
    per_client: Annotated[int, typer.Option(min=1, help="The most documents for each request in flight.")] = 32,
    concurrency: Concurrency = "1,8,32,256",
    engines: Annotated[str, typer.Option(help=ENGINES)] = "maskwright,maskwright-vllm,vllm,vllm-ngram",
    vllm_arguments: Annotated[str, typer.Option(metavar="JSON", help="For stock vLLM and our runtime alike.")] = "{}",
    sampling: Annotated[bool, typer.Option(help="Run `bench sampling` first.")] = True,
    out: Out = RESULTS,
) -> None:
    """Run sampling and decoding on a CUDA GPU, and write one report with plots, the hardware and the versions."""
    from maskwright_bench.decode.run import Plan
    from maskwright_bench.decode.workloads import choose
    from maskwright_bench.gpu import require_gpu, run

    with results_in(out):
        device, arguments = require_gpu(), _json_object(vllm_arguments, "--vllm-arguments")
        chosen = choose(listed(workloads), venues, documents)
        plan = Plan(chosen, listed(engines), counts(concurrency, "--concurrency"), per_client)
        publish(run(device, listed(shapes), plan, out, samples=sampling, vllm_arguments=arguments), out)


def http(
    venues: Annotated[Path | None, typer.Argument(help="The venues. Without them, generated orders.")] = None,
    model: Model = "smollm2-135m",
    device: Device = None,
    documents: Annotated[int, typer.Option(min=1, help="In each trial.")] = 32,
    concurrency: Annotated[int, typer.Option(min=1, help="Requests in flight.")] = 8,
    rounds: Annotated[int, typer.Option(min=1, help="Trials of each way in.")] = 3,
    out: Out = RESULTS,
) -> None:
    """Time the same documents through the engine alone and through HTTP, streamed and not."""
    from maskwright.engine import Catalogue, load_engine
    from maskwright_bench.decode.workloads import choose
    from maskwright_bench.http.run import run

    with results_in(out):
        [workload] = choose(["venues" if venues else "orders"], venues, documents)
        with closing(
            load_engine(Catalogue.load().resolve(model), device=device, max_concurrency=concurrency)
        ) as engine:
            publish(run(engine, model, workload, concurrency, rounds), out)


def interfaces(
    model: Model = "smollm2-135m",
    only: Annotated[
        str, typer.Option(help="With commas between.")
    ] = "matcher,python,http,tools,extract,batch,start-up",
    scale: Scale = 1,
    rounds: Annotated[int, typer.Option(min=1, help="Trials at each size.")] = 3,
    out: Out = RESULTS,
) -> None:
    """Time each way in, with no model, on a small, a usual and a tenfold input; and start-up, with the model."""
    from maskwright_bench.interfaces.run import run

    with results_in(out):
        publish(run(model, listed(only), scale, rounds), out)


def pipeline(
    model: Model = "smollm2-135m",
    device: Device = None,
    rows: Annotated[str, typer.Option(help="The scripted jobs' sizes, with commas between.")] = "100000,1000000",
    documents: Annotated[int, typer.Option(min=0, help="Rows for the real model; 0 leaves it out.")] = 256,
    rounds: Annotated[int, typer.Option(min=1, help="Of the comparison with the real model.")] = 3,
    out: Out = RESULTS,
) -> None:
    """Time extract alone, with a scripted engine, and against a real engine's own throughput."""
    from maskwright.engine import Catalogue
    from maskwright_bench.pipeline import run

    with results_in(out):
        publish(run(Catalogue.load().resolve(model), device, counts(rows, "--rows"), documents, rounds), out)


def confidence(
    data: Annotated[Path, VENUES],
    model: Model = "smollm2-360m",
    documents: Annotated[int, typer.Option(min=1, help="How many, from the first.")] = 100,
    out: Out = RESULTS,
) -> None:
    """Measure how well confidence tells right fields from wrong ones (AUROC)."""
    from maskwright.engine import Catalogue, load_engine
    from maskwright_bench.confidence import run
    from maskwright_bench.decode.workloads import venues

    with results_in(out):
        workload = venues(data, documents)
        with closing(load_engine(Catalogue.load().resolve(model))) as engine:
            publish(run(engine, model, workload), out)


def _server(option: str) -> tuple[str, Endpoint]:
    if not (match := re.fullmatch(r"([\w.-]+)=(https?://[^@?\s]+?)/?", option)):
        raise BenchmarkError("--server takes NAME=URL, such as llama.cpp=http://127.0.0.1:8080/v1, with no key in it")
    return match[1], Endpoint(match[2], os.environ.get(KEY, "").strip())


def _json_object(text: str, option: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(found := json.loads(text), dict):
            return found
    raise BenchmarkError(f"{option} takes a JSON object, and not {text!r}")
