"""Rows from tables with a header: CSV, xlsx and Parquet."""

from __future__ import annotations

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from maskwright.extract.inputs.extras import require
from maskwright.extract.inputs.rows import BadRow, Places, Row, RowError, Wanted, checked, reading
from maskwright.failures import Failure

MAX_TITLE_ROWS = 50  # rows with something in them that may stand above the header
MAX_CELL_CHARACTERS = 1 << 26
PARQUET_BATCH_ROWS = 256
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"

Cells = Sequence[object]
Numbered = tuple[int, Cells]


def csv_rows(text: Iterable[str], wanted: Wanted, name: str) -> Iterator[Row | BadRow]:
    """The separator is the one under which the header has the wanted columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = iter(text)
    top = list(islice(lines, 4 * MAX_TITLE_ROWS))
    _require_decoded(top, name)
    top[:1] = [line.lstrip("\ufeff") for line in top[:1]]
    if top and re.fullmatch(r'"?sep=."?\s*', top[0]):  # Excel's note to itself
        top[0] = "\n"
    splits = {
        separator: _filled(enumerate(csv.reader(top, delimiter=separator, skipinitialspace=True), 1))
        for separator in _SEPARATORS
    }
    separator, header_number, header, places = _find_header(splits, wanted, name)
    if len(header) == 1 and separator == ",":  # Where Excel separates by semicolons, it leaves commas unquoted.
        separator = _NO_SEPARATOR
    records = _records(chain(top, lines), separator, padded=_is_padded(top, header, separator))
    width, number = len(header), 0
    # Trailing cells are often left off when they are empty; but a row that lacks them all is no part of the table.
    cut_short = RowError(f"has one cell under a header of {width}")
    for location, cells in islice(records, header_number, None):
        if isinstance(cells, RowError):
            number += 1
            yield cells.at(location)
        elif any(map(str.strip, cells)) and cells != header:  # Files joined end to end repeat their header.
            number += 1
            row = places.row(location, number, [*cells, *[cut_short if len(cells) == 1 else ""] * (width - len(cells))])
            if len(cells) > width and any(map(str.strip, cells[width:])):
                problem = f"has {len(cells)} cells under a header of {width}; quote any cell with {separator!r} in it"
                row = RowError(problem).at(location, row.id if places.id == 0 else None)
            yield row


def _require_decoded(top: list[str], name: str) -> None:
    """Where several lines go beyond ASCII and none of them decodes, the file is at fault and not its rows."""
    bad = []
    for number, line in enumerate(top, 1):
        try:
            if not checked(line).isascii():
                return
        except RowError as problem:
            bad.append(problem.at(f"line {number}"))
    if len(bad) > 1:
        raise Failure("invalid_input", f"{name}: {bad[0].failure}")


def _is_padded(top: list[str], header: Cells, separator: str) -> bool:
    """Whether the header has a space after each separator, which is then no part of the cells below."""
    return len(header) > 1 and any(f"{separator} {header[1]}" in line.replace('"', "") for line in top)


def _records(lines: Iterator[str], separator: str, *, padded: bool) -> Iterator[tuple[str, list[str] | RowError]]:
    """Each record with its first line. A stray quote fails that line, and reading resumes at the next."""
    number = 1
    taken: list[str] = []
    again: list[str] = []  # last line first

    def feed() -> Iterator[str]:
        while (line := again.pop() if again else next(lines, None)) is not None:
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=padded, strict=True):
                yield f"line {number}", cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if separator == "\t":  # Plain TSV has no quoting, so there a quote is text.
                yield f"line {number}", taken[0].rstrip("\n").split(separator)
            else:
                yield f"line {number}", RowError(f"has a quote that is not closed or not doubled ({error})")
            number += 1
            again += taken[:0:-1]
            taken.clear()


def xlsx_rows(path: Path, wanted: Wanted, sheet: str | None) -> Iterator[Row | BadRow]:
    openpyxl = require("openpyxl", "xlsx")
    # A damaged workbook raises anything from KeyError to BadZipFile.
    with reading(path, Exception), path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which we do not write back.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            chosen, header_number, header, places = _find_sheet(book.worksheets, wanted, sheet, path)
            rows = _filled_lazily(islice(_sheet_cells(chosen), header_number, None))
            for count, (number, cells) in enumerate(rows, 1):
                yield places.row(f"row {number}", count, [*cells, *[None] * (len(header) - len(cells))])


def _find_sheet(sheets: list[Any], wanted: Wanted, name: str | None, path: Path) -> tuple[Any, int, Cells, Places]:
    if name is None:
        candidates = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    elif not (candidates := [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]):
        raise Failure("invalid_input", f"{path} has no sheet {name!r} (it has {[sheet.title for sheet in sheets]}).")
    tops = {sheet: _filled(_sheet_cells(sheet)) for sheet in candidates}
    usable = []
    for sheet, top in tops.items():
        with suppress(Failure):
            usable.append(_find_header({sheet: top}, wanted, path))
    if len(usable) > 1:
        titles = [sheet.title for sheet, *_ in usable]
        raise Failure("invalid_input", f"{path} has the columns on several sheets, {titles}; name one with --sheet.")
    return usable[0] if usable else _find_header(tops, wanted, path)


def _sheet_cells(sheet: Any) -> Iterator[Numbered]:
    sheet.reset_dimensions()  # Some programs record too small a range, which would hide rows.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_shown(cell) for cell in cells]


def _shown(cell: Any) -> object:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e":
        return RowError(f"has the error {value} in cell {cell.coordinate}")
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # 7, shown as 007
        return str(value).zfill(len(cell.number_format))
    return value


def parquet_rows(path: Path, wanted: Wanted) -> Iterator[Row | BadRow]:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    # Opened here, since Arrow would take a name such as s3://... to the network.
    with reading(path, arrow.ArrowException), path.open("rb") as file:
        table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        # pandas keeps an index of evenly spaced integers, as ids often are, in the metadata and not in a column.
        ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (table.schema_arrow.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and index["name"] not in (None, *table.schema_arrow.names)
        }
        ranges = {name: steps for name, steps in ranges.items() if len(steps) == table.metadata.num_rows}
        names = [*table.schema_arrow.names, *ranges]
        *_, places = _find_header({"": [(1, names)]}, wanted, path)
        names = [name for place, name in enumerate(names) if place == places.id or place in places.columns.values()]
        places = wanted.places(names)
        batches = table.iter_batches(
            PARQUET_BATCH_ROWS, columns=[name for name in names if name not in ranges], use_threads=False
        )
        for number, values in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            values |= {name: steps[number - 1] for name, steps in ranges.items()}
            yield places.row(f"row {number}", number, [values[name] for name in names])


def _filled_lazily(rows: Iterable[Numbered]) -> Iterator[Numbered]:
    return (row for row in rows if any(cell is not None and str(cell).strip() for cell in row[1]))


def _filled(rows: Iterable[Numbered]) -> list[Numbered]:
    return list(islice(_filled_lazily(rows), MAX_TITLE_ROWS))


def _find_header(tops: dict[Any, list[Numbered]], wanted: Wanted, name: object) -> tuple[Any, int, Cells, Places]:
    """Among several readings of a table's top, the row that has the wanted columns: with ids if any has, and first."""
    found, problems = [], []
    for key, top in tops.items():
        for number, cells in top:
            names = ["" if cell is None else str(cell) for cell in cells]
            width = sum(1 for cell in names if cell.strip())
            try:
                places = wanted.places(names)
                if places.problem:
                    raise places.problem
            except RowError as problem:
                problems.append(((min(width, 2), -number, width), problem))
            else:
                found.append(((places.id is not None, min(width, 2), -number, width), (key, number, cells, places)))
    if found:
        return max(found, key=lambda pair: pair[0])[1]
    if not problems:
        raise Failure("invalid_input", f"{name} has no rows.")
    raise Failure("invalid_input", f"{name} {max(problems, key=lambda pair: pair[0])[1]}.")
