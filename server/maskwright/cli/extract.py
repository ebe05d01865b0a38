"""`maskwright extract`."""

import json
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maskwright.cli.jobs import conclude, count_lines, first_key, progress_bar
from maskwright.cli.options import (
    CataloguePath,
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
from maskwright.cli.schema_file import load_schema
from maskwright.engine import DEFAULT_MAX_CONCURRENCY, OnLength, Sampling
from maskwright.failures import Failure

if TYPE_CHECKING:
    from maskwright.extract.prompt import Example, Template

_Text = str | None
# Any other name gets JSON Lines, which nobody would expect under these.
_UNWRITTEN_SUFFIXES = {".tsv", ".xls", ".ods", ".feather", ".arrow", ".html", ".xml", ".gz", ".zip"}


@reporting_failures()
def extract(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="JSON Lines, JSON, CSV, TSV, xlsx, Parquet, a folder, a glob or -.")
    ],
    schema: Annotated[str, typer.Option(metavar="FILE.py:Class|FILE.json", help="A Pydantic type or a JSON Schema.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.jsonl", help="Or .json, .csv, .xlsx, .parquet or .sqlite.")
    ],
    model: Model = None,
    overwrite: Overwrite = False,
    retry_failed: RetryFailed = False,
    id_column: Annotated[_Text, typer.Option(metavar="NAME", help="By default id, or else the row's number.")] = None,
    text_column: Annotated[_Text, typer.Option(metavar="NAME", help="By default text.")] = None,
    encoding: Annotated[_Text, typer.Option(metavar="NAME", help="Such as gbk or cp1252, if not Unicode.")] = None,
    input_format: Annotated[_Text, typer.Option("--format", metavar="NAME", help="Overrules the suffix.")] = None,
    sheet: Annotated[_Text, typer.Option(metavar="NAME", help="The sheet of an xlsx file.")] = None,
    template: Annotated[_Text, typer.Option(metavar="TEXT|@FILE", help="The prompt, with {column} in it.")] = None,
    instructions: Annotated[str, typer.Option(metavar="TEXT|@FILE", help="Added to the system message.")] = "",
    examples: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows like the input's, each with its record in `data`.")
    ] = None,
    schema_in_prompt: Annotated[bool, typer.Option(help="Show the model the fields and their descriptions.")] = True,
    chunk: Annotated[bool, typer.Option("--chunk", help="Split a document that does not fit, with overlap.")] = False,
    chunk_size: Annotated[
        int | None, typer.Option(min=50, metavar="N", help="Also split any document of over N characters.")
    ] = None,
    evidence: Annotated[bool, typer.Option("--evidence", help="Add each field's confidence and source span.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a review page. A new job then has --evidence.")
    ] = None,
    gold: Annotated[Path | None, typer.Option(metavar="FILE", help="Gold labels, to print accuracy per field.")] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The token limit of each record; 4,096 by default.")
    ] = None,
    on_length: Annotated[OnLength, typer.Option(help="close finishes a record at the limit, and marks it.")] = "stop",
    temperature: Annotated[float, typer.Option(min=0, max=2, metavar="T", help="0 is greedy.")] = 0.0,
    seed: Annotated[
        int | None, typer.Option(min=-(2**63), max=2**63 - 1, metavar="N", help="Makes sampling repeatable.")
    ] = None,
    backend: Annotated[Literal["maskwright", "xgrammar", "outlines"], typer.Option(help="Whose masks.")] = "maskwright",
    layout: Annotated[Literal["default", "compact", "flexible"], typer.Option(help="JSON's spacing.")] = "default",
    server: Server = None,
    api_key: ServerKey = None,
    ray: Annotated[
        _Text, typer.Option(metavar="ADDRESS", help="Spread the job over a Ray cluster: HOST:PORT, or auto.")
    ] = None,
    catalogue: CataloguePath = None,
    device: Device = None,
    drafts: Drafts = True,
    max_concurrency: MaxConcurrency = DEFAULT_MAX_CONCURRENCY,
) -> None:
    """Extract one valid record from each document. The same command resumes.

    Rows that fail go to OUT.errors.jsonl. The exit status is 0 if no row failed, 3 if some did, and 1 if all did or
    the job could not finish.
    """
    from maskwright.cli.kernels import announcing_kernels
    from maskwright.extract.answers import Decoding
    from maskwright.extract.cluster import Cluster
    from maskwright.extract.extraction import Extraction, score
    from maskwright.extract.host import Host
    from maskwright.extract.inputs import input_files, read_rows
    from maskwright.extract.job import Job
    from maskwright.extract.prompt import Template
    from maskwright.extract.review import read_gold

    if template and text_column:
        raise Failure("invalid_option", "Give --template or --text-column, not both.")
    if server and ray is not None:
        raise Failure("invalid_option", "Give --server or --ray, not both.")
    schema_file = load_schema(schema)
    prompt = Template(_text_or_file(template, encoding)) if template else Template.of_column(text_column or "text")
    labels = read_gold(gold, id_column=id_column, encoding=encoding) if gold else None
    is_table = _is_table(output)
    files = input_files(source)
    named = [Path(text[1:]) for text in (template, instructions) if text and text.startswith("@")]
    inputs = [*files, *named, *filter(None, [schema_file.path, examples, gold, catalogue])]

    with announcing_kernels(), ExitStack() as stack:
        rows = read_rows(
            source,
            id_column=id_column,
            text_columns=prompt.columns,
            encoding=encoding,
            format=input_format,
            sheet=sheet,
        )
        stack.enter_context(closing(rows))
        job = stack.enter_context(Job(output, overwrite=overwrite, inputs=inputs, table=is_table, report=report))
        # Asking for a report, or no longer, must not make another job of one that is under way.
        scored = evidence or bool(job.earlier_settings.get("--evidence", report))
        extraction = Extraction(
            schema_file.schema,
            Decoding(
                max_tokens, Sampling(temperature, seed=seed), schema_in_prompt, on_length, backend, layout, scored
            ),
            prompt,
            _text_or_file(instructions, encoding),
            _read_examples(examples, prompt, encoding) if examples else (),
            chunk or chunk_size is not None,
            chunk_size,
        )
        sources = stack.enter_context(TemporaryFile(dir=output.parent)) if report else None
        open_host = partial(Host, server=server, api_key=first_key(api_key)) if ray is None else partial(Cluster, ray)
        with (
            open_host(
                model, catalogue=catalogue, device=device, max_concurrency=max_concurrency, drafts=drafts, tell=tell
            ) as host,
            progress_bar(len(files) if len(files) > 1 else count_lines(source)) as progress,
        ):
            summary = extraction.run(
                job, host, rows, source, retry_failed=retry_failed, sources=sources, progress=progress
            )
        if is_table and not summary.stopped_by:
            extraction.write_table(job)
        if report and sources and not summary.stopped_by:
            extraction.write_report(job, report, sources, output.name, labels)
            tell(f"Wrote {report}" + ("" if scored else ", without confidences: the job was begun without --evidence"))
        if labels is not None and not summary.stopped_by:
            typer.echo(str(score(job, labels)))
    conclude(job, summary, "Extracted")


def _is_table(output: Path) -> bool:
    """Whether it is written whole when the job ends. Raises if it cannot be written."""
    from maskwright.extract.lines import ARRAY_SUFFIX
    from maskwright.extract.tables import TABLE_SUFFIXES, require_writer

    suffix, whole = output.suffix.lower(), [ARRAY_SUFFIX, *TABLE_SUFFIXES]
    if suffix in _UNWRITTEN_SUFFIXES:
        formats = ", ".join([".jsonl", *whole])
        raise Failure("invalid_option", f"{output.suffix} files are not written; end the name in one of {formats}.")
    require_writer(output)
    return suffix in whole


def _text_or_file(value: str, encoding: str | None) -> str:
    if not value.startswith("@"):
        return value
    from maskwright.extract.inputs.rows import RowError, checked, reading
    from maskwright.extract.inputs.text import open_text

    name = value[1:]
    try:
        with reading(name, LookupError), open_text(Path(name), encoding) as (_, text):
            return checked(text.read()).lstrip("\ufeff").strip()
    except RowError as problem:
        raise problem.at(name).failure from None


def _read_examples(path: Path, template: "Template", encoding: str | None) -> list["Example"]:
    from maskwright.extract.inputs import BadRow, read_rows

    examples: list[Example] = []
    for row in read_rows(path, text_columns=[*template.columns, "data"], encoding=encoding):
        if isinstance(row, BadRow):
            raise Failure("invalid_prompt", f"{path}: {row.failure}")
        try:
            examples.append((template.frame(template.document(row.columns)), json.loads(row.columns["data"])))
        except ValueError as error:
            raise Failure("invalid_prompt", f"{path}: the `data` of {row.location} is not JSON ({error}).") from error
    return examples
