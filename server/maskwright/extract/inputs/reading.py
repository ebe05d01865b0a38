"""Choosing a source's reader, and refusing an input that has nothing usable in it."""

from __future__ import annotations

import glob
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from maskwright.extract.inputs.documents import DOCUMENT_SUFFIXES, document_rows
from maskwright.extract.inputs.objects import json_rows
from maskwright.extract.inputs.rows import BadRow, Row, Wanted, reading
from maskwright.extract.inputs.sheets import csv_rows, parquet_rows, xlsx_rows
from maskwright.extract.inputs.text import STDIN, open_text
from maskwright.failures import Failure

FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet")
MAX_BAD_START = 1000  # rows; a table that begins with this many bad ones is taken to be of another kind

_OTHER_SUFFIXES = {"ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx", "pq": "parquet"}
_UNREAD_SUFFIXES = {".xls", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".zip", ".gz"}

Rows = Generator[Row | BadRow, None, None]


def read_rows(
    source: str | Path,
    *,
    id_column: str | None = None,
    text_columns: Sequence[str] | None = ("text",),
    encoding: str | None = None,
    format: str | None = None,
    sheet: str | None = None,
) -> Rows:
    """The rows of a file, a folder, a glob or `-`, read as needed. Close the generator to close the file.

    Columns are found in any letter case; `text_columns=None` takes them all. With no `id_column` and no column named
    id, rows are numbered from 1. A document file is one row, with its path as the id and the columns `text` and `name`.
    `format`, one of FORMATS, overrules the suffix. Only damage that cannot be read past raises a Failure later on.
    """
    try:
        "a".encode(encoding or "utf-8")
    except LookupError as error:
        raise Failure("invalid_input", f"There is no encoding named {encoding!r}.") from error
    format = format.lower() if format else None
    if format is not None and format not in FORMATS:
        raise Failure("invalid_input", f"There is no format {format!r}; choose from {', '.join(FORMATS)}.")
    wanted, path = Wanted(id_column, text_columns), Path(source)
    if root := _root(path):
        return document_rows(input_files(path), root, wanted, encoding)
    if format is None and path.suffix.lower() in DOCUMENT_SUFFIXES:
        return _started(document_rows([path], path.parent, wanted, encoding), path)
    return _started(_table_rows(path, format or _format(path), wanted, encoding, sheet), path)


def input_files(source: str | Path) -> list[Path]:
    """The files that a source stands for, in the order that they are read; none for standard input."""
    path = Path(source)
    root = _root(path)
    if root is None:
        return [] if str(source) == STDIN else [path]
    if root == path:
        with reading(path):
            return sorted(filter(_is_document, _walk(path)))
    return sorted(filter(Path.is_file, map(Path, glob.iglob(str(path), recursive=True))))  # noqa: PTH207


def _root(path: Path) -> Path | None:
    """The folder that the ids of a folder's or a glob's files are relative to."""
    with reading(path):
        if path.is_dir():
            return path
        if path.exists() or not glob.has_magic(str(path)):
            return None
    return next(parent for parent in path.parents if not glob.has_magic(str(parent)))


def _walk(folder: Path) -> Iterator[Path]:
    """Unlike `rglob`, it raises at a folder that it may not read, whose documents would otherwise go missing."""
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _walk(path)


def _is_document(path: Path) -> bool:
    return path.suffix.lower() in DOCUMENT_SUFFIXES


def _format(path: Path) -> str | None:
    if path.suffix.lower() in _UNREAD_SUFFIXES:
        raise Failure("invalid_input", f"{path.suffix} files are not read; save {path} as CSV, xlsx, text or PDF.")
    suffix = path.suffix.lower().lstrip(".")
    return suffix if suffix in FORMATS else _OTHER_SUFFIXES.get(suffix)


def _table_rows(path: Path, format: str | None, wanted: Wanted, encoding: str | None, sheet: str | None) -> Rows:
    if format == "xlsx":
        yield from xlsx_rows(path, wanted, sheet)
    elif format == "parquet":
        yield from parquet_rows(path, wanted)
    else:
        with reading(_name(path)), open_text(path, encoding) as (start, text):
            if format in ("json", "jsonl") or (format is None and start.startswith(("{", "["))):
                yield from json_rows(text, start, wanted, _name(path), lines=format == "jsonl")
            else:
                yield from csv_rows(text, wanted, _name(path))


def _started(rows: Rows, path: Path) -> Rows:
    """The same rows, read as far as the first good one."""
    head: list[BadRow] = []
    for row in rows:
        if isinstance(row, Row):
            return _rejoined([*head, row], rows)
        head.append(row)
        if len(head) == MAX_BAD_START:
            rows.close()
    if not head:
        raise Failure("invalid_input", f"{_name(path)} has no rows.")
    among = f" among its first {MAX_BAD_START:,}" if len(head) == MAX_BAD_START else ""
    raise Failure("invalid_input", f"{_name(path)} has no usable row{among}. {head[0].failure}")


def _rejoined(head: list[Row | BadRow], rest: Rows) -> Rows:
    with closing(rest):
        yield from head
        yield from rest


def _name(path: Path) -> str:
    return "Standard input" if str(path) == STDIN else str(path)
