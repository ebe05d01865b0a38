"""`maskwright serve`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from maskwright.cli.options import CataloguePath, Contracts, Device, Drafts, MaxConcurrency, RecordFolder
from maskwright.cli.reporting import reporting_failures, tell
from maskwright.cli.schema_file import load_contracts
from maskwright.engine import DEFAULT_MAX_CONCURRENCY, Catalogue, ModelSpec, load_engine
from maskwright.failures import Failure
from maskwright.limits import DEFAULT_MAX_QUEUE, DEFAULT_REQUEST_SECONDS

_Texts = list[str] | None


@reporting_failures()
def serve(
    model: Annotated[
        _Texts,
        typer.Option(
            metavar="NAME",
            help="A name in models.yaml, a hub id or a folder. Repeat it for several. By default, one for the device.",
        ),
    ] = None,
    alias: Annotated[_Texts, typer.Option(metavar="NAME=MODEL", help="One more name for a served model.")] = None,
    host: Annotated[str, typer.Option(help="Any address but a loopback one needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    api_key: Annotated[
        _Texts,
        typer.Option(
            envvar="MASKWRIGHT_API_KEY", metavar="KEY", help="A key that clients may send. Each is its own tenant."
        ),
    ] = None,
    contracts: Contracts = None,
    catalogue: CataloguePath = None,
    device: Device = None,
    drafts: Drafts = True,
    max_concurrency: MaxConcurrency = DEFAULT_MAX_CONCURRENCY,
    max_queue: Annotated[
        int, typer.Option(min=0, metavar="N", help="The most replies that wait their turn. Any more get a 429.")
    ] = DEFAULT_MAX_QUEUE,
    request_timeout: Annotated[
        int, typer.Option(min=1, max=10**6, metavar="SECONDS", help="The longest that a request may take.")
    ] = DEFAULT_REQUEST_SECONDS,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append the log here, not to standard error.")
    ] = None,
    record: RecordFolder = None,
) -> None:
    """Serve models over OpenAI's API."""
    keys = api_key or []
    if not all(key and key == key.strip() and key.isprintable() for key in keys):
        raise Failure("invalid_option", "An API key is empty, has a space at one end or holds a control character.")
    specs = _by_name(Catalogue.load(catalogue), model or [], alias or [], device)

    from maskwright.api import bind, create_app
    from maskwright.api.running import run
    from maskwright.chat import ChatModel
    from maskwright.cli.kernels import announcing_kernels, warm_kernels
    from maskwright.telemetry.logs import logging_to
    from maskwright.telemetry.records import Recorder
    from maskwright.telemetry.spans import exporting

    with ExitStack() as stack:
        listener = stack.enter_context(bind(host, port, keys))
        stack.enter_context(logging_to(log))
        stack.enter_context(announcing_kernels())
        spans = stack.enter_context(exporting())
        known = load_contracts(contracts) if contracts else {}
        recorder = Recorder(record) if record else None
        loaded = {}
        for spec in dict.fromkeys(specs.values()):
            tell(f"Loading {spec.name}")
            engine = load_engine(spec, device=device, max_concurrency=max_concurrency, drafts=drafts)
            loaded[spec] = ChatModel(stack.enter_context(closing(engine)))
        warm_kernels(engine.vocabulary)
        app = create_app(
            {name: loaded[spec] for name, spec in specs.items()},
            contracts=known,
            api_keys=keys,
            max_requests=max_concurrency * len(loaded) + max_queue,
            request_seconds=request_timeout,
            spans=spans,
            recorder=recorder,
        )
        if record:
            tell(f"Recording requests, with their text, in {record}")
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/v1"
        run(app, listener, request_timeout, lambda: tell(f"Serving {', '.join(specs)} at {url}"))


def _by_name(catalogue: Catalogue, models: list[str], aliases: list[str], device: str | None) -> dict[str, ModelSpec]:
    """By every name that a request may use, each model's own first."""
    specs: dict[str, ModelSpec] = {}
    for spec in [catalogue.resolve(name) for name in models] or [catalogue.resolve(None, device=device)]:
        specs |= dict.fromkeys([spec.name, *spec.aliases], spec)
    for alias in aliases:
        name, _, target = (part.strip() for part in alias.partition("="))
        if not name or target not in specs:
            message = f"--alias takes NAME=MODEL, where MODEL is one of {', '.join(specs)}, and not {alias!r}."
            raise Failure("invalid_option", message)
        if specs.setdefault(name, specs[target]) != specs[target]:
            raise Failure("invalid_option", f"--alias {alias}: {name!r} already names {specs[name].name}.")
    return specs
