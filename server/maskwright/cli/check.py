"""`maskwright check`: what becomes of a schema, without a model."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from maskwright.cli.reporting import FAILED, printable, reporting_failures
from maskwright.cli.schema_file import load_schema
from maskwright.failures import Failure

if TYPE_CHECKING:
    from maskwright_grammars.advice import Finding, Report

_MESSAGES = 12  # shown in a section
_POINTERS = 3  # shown under a message
_SAMPLE_LINES = 50
_LONGEST_LINE = 300


def check(
    schema: Annotated[str, typer.Argument(metavar="SCHEMA", help="FILE.py:Class or FILE.json.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report as JSON.")] = False,
    export: Annotated[bool, typer.Option("--export", help="Print the lossless JSON Schema instead.")] = False,
) -> None:
    """Say what a schema enforces, show a sample document and give design advice. Fails if the schema is refused."""
    from maskwright_grammars import json_schema
    from maskwright_grammars.advice import review

    with reporting_failures(), redirect_stdout(sys.stderr):  # A Python file may print.
        if export and as_json:
            raise Failure("invalid_option", "Give --json or --export, not both.")
        try:
            loaded = load_schema(schema).schema
        except Failure as failure:
            raise Failure(failure.code, _short_line(failure.message)) from failure
        report = review(loaded)
        if export and report.refused:
            raise Failure(
                "invalid_schema", _short_line(f"{report.refused[0].message} (at #{report.refused[0].pointer})")
            )
    if export or as_json:
        typer.echo(json.dumps(json_schema(loaded) if export else asdict(report), indent=2))
    else:
        typer.echo("\n".join(_lines(report)))
    if report.refused:
        raise typer.Exit(FAILED)


def _lines(report: Report) -> list[str]:
    sections = {
        "Refused": _findings(report.refused),
        "Enforced": _enforced(report.enforced),
        "Narrowed (valid, but never generated)": _findings(report.narrowed),
        "Left to validators": _findings(report.left_to_validators),
        "Without effect": _findings(report.without_effect),
        "Advice": _findings(report.advice),
        "Sample": [] if report.refused else _sample(report.sample),
    }
    verdict = "The schema is refused." if report.refused else "The schema is accepted."
    return [verdict, *(line for title, lines in sections.items() if lines for line in ("", title, *lines))]


def _enforced(keywords: dict[str, list[str]]) -> list[str]:
    width = max(map(len, keywords), default=0)
    return [f"  {keyword:{width}}  {_some(pointers)}" for keyword, pointers in keywords.items()]


def _findings(findings: list[Finding]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for finding in findings:
        groups.setdefault(finding.message, []).append(finding.pointer)
    lines = []
    for message, pointers in list(groups.items())[:_MESSAGES]:
        lines.append(fill(_short_line(message), 110, initial_indent="  - ", subsequent_indent="    "))
        lines.append(f"      at {_some(pointers)}")
    return lines + _more(len(groups) - _MESSAGES, "messages")


def _some(pointers: list[str]) -> str:
    shown = ", ".join(_short_line(f"#{pointer}") for pointer in pointers[:_POINTERS])
    return shown if len(pointers) <= _POINTERS else f"{shown} and {len(pointers) - _POINTERS:,} more"


def _sample(text: str | None) -> list[str]:
    if text is None:
        return ["  None: no document is short enough to show."]
    lines = json.dumps(json.loads(text), indent=2, ensure_ascii=False).split("\n")
    return [f"  {_short_line(line)}" for line in lines[:_SAMPLE_LINES]] + _more(len(lines) - _SAMPLE_LINES, "lines")


def _more(count: int, things: str) -> list[str]:
    return [f"  ... and {count:,} more {things}; --json has them all"] if count > 0 else []


def _short_line(text: str) -> str:
    """One short line, in which a terminal finds no command."""
    if len(text) > _LONGEST_LINE:
        text = f"{text[: _LONGEST_LINE // 2]} ... {text[-_LONGEST_LINE // 2 :]}"
    return printable(text)
