"""`maskwright batch`."""

from pathlib import Path
from typing import Annotated

import typer

from maskwright.cli.jobs import conclude, count_lines, first_key, progress_bar
from maskwright.cli.options import (
    CataloguePath,
    Contracts,
    Device,
    Drafts,
    MaxConcurrency,
    Model,
    Overwrite,
    RetryFailed,
    Server,
    ServerKey,
)
from maskwright.cli.reporting import reporting_failures, tell
from maskwright.cli.schema_file import load_contracts
from maskwright.engine import DEFAULT_MAX_CONCURRENCY
from maskwright.failures import Failure


@reporting_failures()
def batch(
    source: Annotated[str, typer.Argument(metavar="IN.jsonl", help="An OpenAI Batch file, or - for standard input.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.jsonl", help="Where the responses go.")],
    model: Model = None,
    overwrite: Overwrite = False,
    retry_failed: RetryFailed = False,
    contracts: Contracts = None,
    server: Server = None,
    api_key: ServerKey = None,
    catalogue: CataloguePath = None,
    device: Device = None,
    drafts: Drafts = True,
    max_concurrency: MaxConcurrency = DEFAULT_MAX_CONCURRENCY,
) -> None:
    """Run an OpenAI Batch file on one model, whichever the lines name. The same command resumes.

    Lines that fail go to OUT.errors.jsonl. The exit status is 0 if none failed, 3 if some did, and 1 if all did or
    the job could not finish.
    """
    from maskwright.cli.kernels import announcing_kernels
    from maskwright.extract.batch import open_batch, run_batch
    from maskwright.extract.host import Host
    from maskwright.extract.job import Job

    if contracts and server:
        raise Failure("invalid_option", "With --server, give --contracts to the server itself.")
    known = load_contracts(contracts) if contracts else {}
    with (
        announcing_kernels(),
        open_batch(source) as tasks,
        Job(output, overwrite=overwrite, inputs=filter(None, [Path(source), contracts, catalogue])) as job,
        Host(
            model,
            server=server,
            api_key=first_key(api_key),
            catalogue=catalogue,
            device=device,
            max_concurrency=max_concurrency,
            drafts=drafts,
            tell=tell,
        ) as host,
        progress_bar(count_lines(source)) as progress,
    ):
        summary = run_batch(job, host, tasks, source, contracts=known, retry_failed=retry_failed, progress=progress)
    conclude(job, summary, "Answered")
