"""`maskwright bench`. Commands import what they need when they run, so that help answers at once."""

import typer

from maskwright_bench.cli.grammars import coverage, depth, masks, steps, stress
from maskwright_bench.cli.models import confidence, decode, gpu, http, interfaces, pipeline, sampling

app = typer.Typer(help="Measure Maskwright beside its peers.", no_args_is_help=True)
for command in (masks, stress, steps, depth, coverage, decode, interfaces, http, pipeline, confidence, sampling, gpu):
    app.command()(command)
