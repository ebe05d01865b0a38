"""The command line. Each command imports what is heavy only when it runs, so that help comes at once."""

import gc

import typer

import maskwright_bench.cli
from maskwright.cli.batch import batch
from maskwright.cli.check import check
from maskwright.cli.extract import extract
from maskwright.cli.failures import failures
from maskwright.cli.replay import replay
from maskwright.cli.serve import serve

app = typer.Typer(
    help="A local inference server whose JSON always fits the schema.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serve)
app.command()(extract)
app.command()(batch)
app.command()(check)
app.command()(failures)
app.command()(replay)
app.add_typer(maskwright_bench.cli.app, name="bench")


def main() -> None:
    # Torch and transformers hold a million objects, and each pass over them all stalls the start or a step.
    gc.set_threshold(20_000)
    app(prog_name="maskwright")
