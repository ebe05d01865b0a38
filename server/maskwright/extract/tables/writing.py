"""Records into rows, and rows into a file."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from maskwright.extract.inputs import Id
from maskwright.extract.inputs.extras import require
from maskwright.extract.tables.cells import Cell, cell, parse
from maskwright.extract.tables.columns import Column, field_columns
from maskwright.extract.tables.formats import write_csv, write_parquet, write_sqlite, write_xlsx
from maskwright_grammars import json_schema

_WRITERS = {".csv": write_csv, ".xlsx": write_xlsx, ".parquet": write_parquet} | dict.fromkeys(
    (".sqlite", ".sqlite3", ".db"), write_sqlite
)
TABLE_SUFFIXES = tuple(_WRITERS)
_LIBRARIES = {".xlsx": ("xlsxwriter", "xlsx"), ".parquet": ("pyarrow", "parquet")}


@dataclass(frozen=True, slots=True)
class Record:
    id: Id
    data: str  # The JSON that the model wrote.
    extras: Mapping[str, object] = field(default_factory=dict)  # A dict or a list is written as JSON.


def require_writer(path: Path) -> None:
    """So that a missing library is found before the job, and not after it."""
    if library := _LIBRARIES.get(path.suffix.lower()):
        require(*library)


def write_table(
    path: Path, schema: Any, records: Iterable[Record], *, extra_columns: Mapping[str, type] | None = None
) -> None:
    """`path` must not exist. `records` is read once."""
    exported = json_schema(schema)
    fields = field_columns(exported if isinstance(exported, dict) else {})
    extras = [Column(name, "integer" if type_ is int else "text") for name, type_ in (extra_columns or {}).items()]
    count, id_kind = 0, "integer"
    # The rows wait on disk, because a column's type depends on its widest value.
    with TemporaryFile(dir=path.parent) as spool:
        for record in records:
            data = parse(record.data)
            row = [
                cell(record.id, "integer"),
                *(cell(_at(data, column.path), column.kind) for column in fields),
                *(cell(record.extras.get(column.name), column.kind) for column in extras),
            ]
            pickle.dump(row, spool)
            count += 1
            id_kind = id_kind if isinstance(record.id, int) else "text"

        def rows() -> Iterator[Sequence[Cell]]:
            spool.seek(0)
            return (pickle.load(spool) for _ in range(count))

        ids = Column("id", "integer" if count and id_kind == "integer" else "text")
        _WRITERS[path.suffix.lower()](path, [ids, *_distinct(fields, [ids, *extras]), *extras], rows)


def _at(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _distinct(fields: Iterable[Column], others: Iterable[Column]) -> Iterator[Column]:
    """A field whose name is taken, in any letter case, gets the prefix `data.`."""
    taken = {"", *(column.name.casefold() for column in others)}
    for column in fields:
        name = column.name
        while name.casefold() in taken:
            name = f"data.{name}"
        taken.add(name.casefold())
        yield replace(column, name=name)
