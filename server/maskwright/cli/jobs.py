"""What `extract` and `batch` tell their user while a job runs, and when it ends."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from maskwright.cli.reporting import FAILED, PARTIAL, printable, tell

if TYPE_CHECKING:
    from maskwright.extract.job import Job, Summary

INTERRUPTED = 130
_LOG_INTERVAL = 30  # seconds between progress lines where they go to a file


def first_key(keys: str | None) -> str | None:
    """The variable may hold all of a server's keys."""
    return next(iter((keys or "").split()), None)


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[int], object]]:
    """The bar appears at the first count, which leaves the screen to the model's loading until then."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else _LOG_INTERVAL
    try:
        with ExitStack() as stack:
            bar = cache(lambda: stack.enter_context(tqdm(total=total, unit="row", mininterval=interval, miniters=1)))
            yield lambda count: bar().update(count)
    except KeyboardInterrupt:
        tell("Interrupted. Finished rows are saved; run the command again, without --overwrite, to resume.")
        raise typer.Exit(INTERRUPTED) from None


def count_lines(source: str) -> int | None:
    """Of a JSON Lines file, for the progress bar."""
    path = Path(source)
    if path.suffix.lower() not in (".jsonl", ".ndjson") or not path.is_file():
        return None
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))


def conclude(job: Job, summary: Summary, verb: str) -> None:
    """Exits with the job's status, unless every row gave a whole result."""
    from maskwright.extract.job import Status

    cut, failed = summary.statuses[Status.CUT], summary.statuses[Status.FAILED]
    total = summary.statuses.total()
    resumed = f" ({summary.resumed:,} from an earlier run)" if summary.resumed else ""
    where = (
        f"; {job.output} is written when the job ends" if job.table and summary.stopped_by else f" into {job.output}"
    )
    tell(f"{verb} {total - failed:,} of {total:,} rows{where}{resumed}")
    if summary.dropped:
        tell(f"The files have {summary.dropped:,} fewer lines than before; the job's state keeps what was dropped.")
    if cut:
        tell(f"{cut:,} of them reached the token limit, and are marked so.")
    if failed:
        first = json.loads(summary.first_error)
        error = first["error"] or first["response"]["body"]["error"]
        which = printable(str(first.get("location") or first["custom_id"] or "a line with no id"))
        tell(f"{failed:,} failed, listed in {job.errors}. The first is {which}:")
        tell(printable(error["message"]) + (f"\nHint: {error['hint']}" if "hint" in error else ""))
    if summary.stopped_by:
        tell(f"Stopped early, because many rows in a row failed alike: {printable(summary.stopped_by)}")
        tell("Put that right and add --retry-failed, or run the same command to go on with the rows that are left.")
        raise typer.Exit(FAILED)
    if failed or cut:
        raise typer.Exit(PARTIAL if summary.has_records else FAILED)
