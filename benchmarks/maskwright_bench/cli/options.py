"""What all the commands share: lists in options, errors and results."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maskwright.failures import Failure
from maskwright_bench.errors import BenchmarkError

if TYPE_CHECKING:
    from maskwright_bench.report import Report

RESULTS = Path("results")
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Scale = Annotated[float, typer.Option(min=0, help="Multiplies every size.")]


def listed(names: str) -> list[str]:
    return list(dict.fromkeys(name.strip().lower() for name in names.split(",") if name.strip()))


def counts(text: str, option: str) -> list[int]:
    if not (parts := listed(text)) or not all(part.isdecimal() and int(part) for part in parts):
        raise BenchmarkError(f"{option} takes whole numbers from 1, such as 1,8, and not {text!r}")
    return list(map(int, parts))


@contextmanager
def results_in(out: Path) -> Iterator[None]:
    """Makes the folder first, so that a bad path does not cost a whole run, and turns an error into one line."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except (BenchmarkError, Failure, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from error


def publish(report: "Report", out: Path) -> None:
    typer.echo(report.markdown)
    for path in report.write(out):
        typer.echo(f"Wrote {path}", err=True)
    for part, failure in report.failures.items():
        typer.echo(f"Error: {part}: {failure}", err=True)
    if report.failures:
        raise typer.Exit(1)
