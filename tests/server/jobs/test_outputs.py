"""Typed tables, other back ends and model folders, through the command."""

import json
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest

from tests.server.jobs.kit import codes, extract, numbered, read, words, write_rows

BILL = """
from datetime import date
from decimal import Decimal

class Bill(BaseModel):
    word: str
    total: Decimal
    day: date
    serial: int
"""


def table(path):
    if path.endswith(".xlsx"):
        return list(openpyxl.load_workbook(path).active.values)[1:]
    if path.endswith(".parquet"):
        return [tuple(row.values()) for row in pyarrow.parquet.read_table(path).to_pylist()]
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT * FROM records").fetchall()


@pytest.mark.parametrize("output", ["new/folder/out.xlsx", "out.parquet", "out.sqlite"])
def test_a_table_keeps_every_digit_and_is_resumed(echo, output):
    with Path("schemas.py").open("a") as file:
        file.write(BILL)
    write_rows({"007": "a", "008": " "})
    echo.script = lambda text: (
        f'{{"word": "=1+1", "total": 1234567890123456.70, "day": "2024-02-29", "serial": {2**62}}}'
    )
    for _ in range(2):
        assert extract(schema="Bill", output=output).exit_code == 3 and len(echo.texts) == 1
        [(row_id, word, total, day, serial)] = table(output)
        assert (row_id, word, str(Decimal(total)), int(serial)) == ("007", "=1+1", "1234567890123456.70", 2**62)
        assert str(day).startswith(str(date(2024, 2, 29)))


def test_records_that_a_table_cannot_hold_are_not_run_again_for_another(echo, monkeypatch):
    monkeypatch.setattr("maskwright.extract.tables.formats.EXCEL_CHARACTERS", 10)
    write_rows({1: "incomprehensible"})
    result = extract(output="out.xlsx")
    assert result.exit_code == 1 and "out.xlsx.state to out.csv.state" in result.stderr
    Path("out.xlsx.state").rename("out.csv.state")
    assert extract(output="out.csv").exit_code == 0 and len(echo.texts) == 1
    assert "incomprehensible" in Path("out.csv").read_text(encoding="utf-8")


def test_a_failed_write_leaves_the_old_table(echo, monkeypatch):
    monkeypatch.setattr("maskwright.extract.tables.formats.EXCEL_CHARACTERS", 10)
    write_rows({1: "a"})
    assert extract(output="out.xlsx").exit_code == 0
    write_rows({1: "a", 2: "incomprehensible"})
    files = set(Path().iterdir())
    assert extract(output="out.xlsx").exit_code == 1
    assert table("out.xlsx") == [(1, "a")] and set(Path().iterdir()) == files


@pytest.mark.parametrize("texts", [{1: " "}, {1: "a"}, {1: "語", "02": "b", 3: " "}])
def test_a_json_file_is_an_array_of_the_lines(echo, texts):
    write_rows(texts)
    status = extract("--evidence").exit_code
    for _ in range(2):
        assert extract("--evidence", output="out.JSON").exit_code == status
        assert json.loads(Path("out.JSON").read_bytes()) == read()


def test_a_job_that_stops_early_claims_no_table(echo):
    write_rows(numbered(300))
    told = extract("--max-concurrency", "2", output="out.csv", schema="Short").stderr
    assert "into out.csv" in told
    echo.script = lambda text: '{"word": "lengthy"}'
    told = extract("--max-concurrency", "2", output="new.csv", schema="Short").stderr
    assert "Stopped early" in told and "into" not in told and not Path("new.csv").exists()


def test_another_back_ends_replies_are_checked(echo):
    pytest.importorskip("outlines_core")
    write_rows({1: "a", 2: "a", 3: "b"})
    echo.script = lambda text: json.dumps({"word": "a" if text == "a" else 1})
    assert extract("--backend", "outlines").exit_code == 3
    assert words() == [(1, "a"), (2, "a")] and codes() == [(3, "validation_failed")]


def test_a_new_checkpoint_in_a_models_folder_is_another_model(echo):
    write_rows({1: "a"})
    Path("tuned").mkdir()
    Path("tuned/config.json").write_text("{}")
    Path("tuned/model.safetensors").write_bytes(b"a" * 10**6)
    assert extract(model="./tuned").exit_code == 0
    Path("tuned").rename("moved")
    assert "1 from an earlier run" in extract(model="moved").stderr
    Path("moved/model.safetensors").write_bytes(b"b" * 10**6)
    assert "different model" in extract(model="moved").stderr


def test_examples_and_gold_labels_share_the_inputs_code_page_or_are_unicode(echo):
    Path("in.csv").write_text("id;text\n1;Größe\n", encoding="cp1252")
    Path("examples.csv").write_text('text;data\nÜbung;"{""word"": ""Übung""}"\n', encoding="cp1252")
    Path("gold.csv").write_text("id,word\n1,Größe\n", encoding="utf-8")
    result = extract("--encoding", "cp1252", "--examples", "examples.csv", "--gold", "gold.csv", source="in.csv")
    assert "100.0%" in result.stdout and "Übung" in echo.tokenizer.decode(echo.requests[0].prompt)
