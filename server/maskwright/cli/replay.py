"""`maskwright replay`."""

from __future__ import annotations

import math
from contextlib import closing
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maskwright.cli.options import CataloguePath, Contracts, Device, RecordFolder
from maskwright.cli.reporting import printable, reporting_failures, tell
from maskwright.cli.schema_file import load_contracts
from maskwright.engine import Catalogue, Engine, load_engine
from maskwright.failures import Failure
from maskwright.telemetry import Trace, tracing

if TYPE_CHECKING:
    from maskwright.api.service import Service
    from maskwright.telemetry.records import Record
    from maskwright.telemetry.replaying import Rerun

_CONTEXT_CHARACTERS = 32


@reporting_failures()
def replay(
    request: Annotated[str, typer.Argument(metavar="ID", help="A request's id, or the path of its record.")],
    record: RecordFolder = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="A model in place of the recorded one.")] = None,
    contracts: Contracts = None,
    catalogue: CataloguePath = None,
    device: Device = None,
) -> None:
    """Run a recorded request again, and show where the mask overrode the model's first choice."""
    import asyncio

    from maskwright.api.service import Service
    from maskwright.chat import ChatModel
    from maskwright.telemetry.records import Record
    from maskwright.telemetry.replaying import ReplayingEngine

    recorded = Record.read((record or Path()) / f"{request}.json" if not request.endswith(".json") else Path(request))
    known = load_contracts(contracts) if contracts else {}
    spec = Catalogue.load(catalogue).resolve(model or recorded.model, device=device)
    tell(f"Loading {printable(spec.name)}")
    with closing(load_engine(spec, device=device)) as loaded:
        engine = ReplayingEngine(loaded, recorded.attempts, same_model=spec.name == recorded.model)
        trace = asyncio.run(_run(Service({spec.name: ChatModel(engine)}, known), spec.name, recorded))

    lines = [f"{recorded.id}: POST {recorded.route} to {recorded.model}, {recorded.time:%Y-%m-%d %H:%M:%S %Z}"]
    for number, rerun in enumerate(engine.reruns, 1):
        lines += ["", f"Attempt {number}: {_compare(rerun)}", *_show(rerun, engine)]
    lines += ["", f"Recorded: {recorded.outcome}. {recorded.message}".strip()]
    lines += [f"Replayed: {trace.outcome}. {trace.failure or ''}".strip()]
    if trace.schema_hash != recorded.schema_hash:
        lines.append("The schema is not the recorded one. A contract needs --contracts, with the server's file.")
    typer.echo("\n".join(map(printable, lines)))


async def _run(service: Service, model: str, recorded: Record) -> Trace:
    with tracing(Trace()) as trace:
        try:
            answer = await service.handle(recorded.route, recorded.body | {"model": model})
            if not isinstance(answer, dict):
                async for _ in answer:
                    pass
        except Failure as failure:
            trace.failure = failure
    return trace


def _compare(rerun: Rerun) -> str:
    figures = f"{len(rerun.request.prompt):,} tokens in, {len(rerun.tokens):,} out, seed {rerun.request.sampling.seed}."
    if not rerun.recorded:
        return figures
    if rerun.tokens == rerun.recorded.tokens:
        return f"{figures} The same tokens as recorded."
    shared = len(commonprefix([rerun.tokens, rerun.recorded.tokens]))  # noqa: RUF071
    return f"{figures} The first {shared:,} are as recorded, of the record's {len(rerun.recorded.tokens):,}."


def _show(rerun: Rerun, engine: Engine) -> list[str]:
    def text(tokens: list[int]) -> str:
        return engine.vocabulary.decode(tokens).decode(errors="backslashreplace")

    def spell(token: int, logprob: float) -> str:
        return f"{text([token]) or engine.tokenizer.decode([token])!r} ({math.exp(logprob):.0%})"

    overrides = rerun.overrides()
    lines = [text(rerun.tokens), f"The mask overrode the model's first choice at {len(overrides):,} of these tokens."]
    for position, wanted, wanted_logprob, taken_logprob in overrides:
        before = text(rerun.tokens[max(position - _CONTEXT_CHARACTERS, 0) : position])[-_CONTEXT_CHARACTERS:]
        choices = f"wanted {spell(wanted, wanted_logprob)}, took {spell(rerun.tokens[position], taken_logprob)}"
        lines.append(f"{position + 1:>6}  {before:>{_CONTEXT_CHARACTERS}} | {choices}")
    return lines
