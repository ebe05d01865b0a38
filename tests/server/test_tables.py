import csv
import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow.parquet
import pytest
from pydantic import BaseModel, NaiveDatetime

from maskwright import Failure
from maskwright.extract.tables import Record, formats, write_table


class Place(BaseModel):
    city: str


class Sale(BaseModel):
    ID: str
    price: Decimal
    count: int
    paid: bool
    day: date | None
    at: datetime
    local: NaiveDatetime
    place: Place | None
    parts: list[Decimal]


TIMES = '"at": "2024-03-01T10:00:00.5+01:00", "local": "2024-03-01T10:00:00"'
RECORDS = [
    Record(
        "007",
        f'{{"ID": "=1+1", "price": 19.90, "count": -3, "paid": true, "day": "2024-03-01", {TIMES}, '
        '"place": {"city": "北京"}, "parts": [1.50]}',
        {"start": 0},
    ),
    Record(
        "@b",
        f'{{"ID": "<r>x</r>", "price": "12345678901234567.89", "count": {2**70}, "paid": false, "day": null, {TIMES}, '
        '"place": null, "parts": []}',
        {"start": 9},
    ),
]
HEADER = ["id", "data.ID", "price", "count", "paid", "day", "at", "local", "place.city", "parts", "start"]
TEXT = {"properties": {"=a": {"type": "string"}}}


def written(path):
    write_table(path, Sale, iter(RECORDS), extra_columns={"start": int})
    assert list(path.parent.iterdir()) == [path]
    return path


def csv_rows(path):
    return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_csv_keeps_digits_and_holds_no_formula(tmp_path):
    header, first, second = csv_rows(written(tmp_path / "a.csv"))
    assert header == HEADER
    assert first[:6] + first[8:] == ["007", "'=1+1", "19.90", "-3", "true", "2024-03-01", "北京", "[1.50]", "0"]
    assert second[:4] == ["'@b", "<r>x</r>", "12345678901234567.89", str(2**70)]
    write_table(tmp_path / "a.csv", TEXT, [])
    assert csv_rows(tmp_path / "a.csv") == [["id", "'=a"]]


def test_xlsx_has_numbers_only_where_excel_keeps_them(tmp_path):
    header, first, second = openpyxl.load_workbook(written(tmp_path / "a.xlsx")).active.rows
    assert [cell.value for cell in header] == HEADER
    assert [cell.value for cell in first[:6]] == ["007", "=1+1", 19.9, -3, True, datetime(2024, 3, 1)]
    assert (first[1].data_type, first[2].number_format) == ("s", "0.00")
    assert [cell.value for cell in second[1:4]] == ["<r>x</r>", "12345678901234567.89", str(2**70)]


def test_parquet_is_typed(tmp_path):
    first, second = pyarrow.parquet.read_table(written(tmp_path / "a.parquet")).to_pylist()
    assert (str(first["price"]), first["day"], first["paid"]) == ("19.90", date(2024, 3, 1), True)
    assert (first["at"], first["local"]) == (datetime(2024, 3, 1, 9, 0, 0, 500_000, UTC), datetime(2024, 3, 1, 10))
    assert (second["price"], second["count"], second["start"]) == (Decimal("12345678901234567.89"), 2**70, 9)


def test_sqlite_rounds_nothing(tmp_path):
    with closing(sqlite3.connect(written(tmp_path / "a.sqlite"))) as database:
        rows = database.execute("SELECT id, price, count, paid, start FROM records").fetchall()
    assert rows == [("007", "19.90", "-3", 1, 0), ("@b", "12345678901234567.89", str(2**70), 0, 9)]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".db"])
@pytest.mark.parametrize(
    ("schema", "data"),
    [
        (True, '{"a": "\\ud800"}'),
        ({"type": "number"}, "1e999"),
        ({"type": "integer"}, "9" * 60),
        ({"type": "string", "format": "date-time"}, '"2016-12-31T23:59:60Z"'),
        ({"type": "string"}, '"\\u0000\\u001b"'),
        ({"type": ["string", "boolean"]}, "true"),
        ({"properties": {"next": {"$ref": "#"}, "": {"type": "null"}}}, '{"next": {}}'),
    ],
)
def test_odd_values_are_written(tmp_path, suffix, schema, data):
    write_table(path := tmp_path / f"a{suffix}", schema, [Record(2**64, data)])
    assert path.stat().st_size


def test_rows_past_a_sheet_go_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "EXCEL_ROWS", 3)
    write_table(tmp_path / "a.xlsx", TEXT, [Record(number, '{"=a": "x"}') for number in range(3)])
    sheets = [list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "a.xlsx")]
    assert sheets == [[("id", "=a"), (0, "x"), (1, "x")], [("id", "=a"), (2, "x")]]


def test_a_text_too_long_for_excel_is_refused(tmp_path):
    with pytest.raises(Failure, match="32,767"):
        write_table(tmp_path / "a.xlsx", TEXT, [Record(1, json.dumps({"=a": "😀" * 17_000}))])
