"""Generated orders in each format that extract reads, and the clock on a job."""

import csv
import json
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from pydantic import BaseModel, Field

from maskwright.extract.batch import open_batch, run_batch
from maskwright.extract.extraction import Extraction
from maskwright.extract.host import Host
from maskwright.extract.inputs import input_files, read_rows
from maskwright.extract.inputs.extras import require
from maskwright.extract.job import Job, Status, Summary
from maskwright.extract.prompt import INSTRUCTION
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.http.client import chat_body

_PEOPLE = ("Maria Lopez", "Hannah Okafor", "Tomás Ferreira", "Kenji Mori", "Ingrid Lund", "Samir Haddad")
_GOODS = ("garden benches", "folding chairs", "oak bookshelves", "desk lamps", "linen curtains")
_CITIES = ("Valencia", "Dublin", "Porto", "Osaka", "Bergen", "Lyon")
REPLY = '{"customer": "Maria Lopez", "product": "garden benches", "quantity": 6, "city": "Valencia"}'

Rows = Iterable[dict[str, str]]


class Order(BaseModel):
    customer: str = Field(description="Who orders", max_length=40)
    product: str = Field(description="What they order", max_length=40)
    quantity: int = Field(description="How many they order", ge=1, le=999)
    city: str = Field(description="The city to deliver to", max_length=40)


def orders(size: int) -> Iterator[dict[str, str]]:
    rng = random.Random(size)
    for number in range(size):
        text = (
            f"Reference {rng.randrange(10**6)}: {rng.choice(_PEOPLE)} called this morning and would like "
            f"{rng.randint(1, 99)} {rng.choice(_GOODS)} delivered to {rng.choice(_CITIES)} by the end of the month."
        )
        yield {"id": f"row-{number}", "text": text}


def time_extract(host: Host, size: int, read: str = "jsonl", written: str = "jsonl") -> tuple[float, int]:
    """The seconds that a new job of `size` rows takes, and its input's bytes."""
    with TemporaryDirectory() as folder:
        source, is_table = Path(folder, f"in.{read}"), written != "jsonl"
        (TABLES | DOCUMENTS)[read](source, orders(size))
        start, files = perf_counter(), input_files(source)
        with (
            Job(Path(folder, f"out.{written}"), overwrite=False, inputs=files, table=is_table) as job,
            closing(read_rows(source)) as rows,
        ):
            extraction = Extraction(Order)
            _require_done(extraction.run(job, host, rows, str(source)), size)
            if is_table:
                extraction.write_table(job)
        return perf_counter() - start, sum(file.stat().st_size for file in files)


def time_batch(host: Host, size: int) -> float:
    def line(row: dict[str, str]) -> dict[str, object]:
        body = chat_body("bench", INSTRUCTION, row["text"], schema, 256, stream=False)
        return {"custom_id": row["id"], "url": "/v1/chat/completions", "body": body}

    with TemporaryDirectory() as folder:
        source, schema = Path(folder, "in.jsonl"), Order.model_json_schema()
        write_jsonl(source, map(line, orders(size)))
        start = perf_counter()
        with open_batch(str(source)) as tasks, Job(Path(folder, "out.jsonl"), overwrite=False, inputs=[source]) as job:
            summary = run_batch(job, host, tasks, str(source), contracts={}, retry_failed=False, progress=int)
        _require_done(summary, size)
        return perf_counter() - start


def _require_done(summary: Summary, size: int) -> None:
    if summary.statuses[Status.DONE] != size:
        raise BenchmarkError(f"a row failed, so the time means nothing: {summary.first_error.decode()}")


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _write_json(path: Path, rows: Rows) -> None:
    path.write_text(json.dumps(list(rows)), encoding="utf-8")


def _write_separated(separator: str, path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["id", "text"], delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)


def _write_xlsx(path: Path, rows: Rows) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for cells in [["id", "text"], *(list(row.values()) for row in rows)]:
        sheet.append(cells)
    book.save(path)


def _write_parquet(path: Path, rows: Rows) -> None:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    parquet.write_table(arrow.Table.from_pylist(list(rows)), path)


def _write_folder(write: Callable[[Path, str], object], folder: Path, rows: Rows) -> None:
    folder.mkdir()
    for row in rows:
        write(folder / f"{row['id']}{folder.suffix}", row["text"])


def _write_pdf(path: Path, text: str) -> None:
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def entries(**values: object) -> DictionaryObject:
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = PdfWriter()
    page, content = writer.add_blank_page(842, 595), ContentStream(None, writer)
    font = entries(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page.update(entries(Resources=entries(Font=entries(F1=font))))
    content.set_data(f"BT /F1 10 Tf 20 500 Td ({text}) Tj ET".encode("latin-1"))
    page.replace_contents(content)
    writer.write(path)


Write = Callable[[Path, Rows], None]
TABLES: dict[str, Write] = {
    "jsonl": write_jsonl,
    "json": _write_json,
    "csv": partial(_write_separated, ","),
    "tsv": partial(_write_separated, "\t"),
    "xlsx": _write_xlsx,
    "parquet": _write_parquet,
}
DOCUMENTS: dict[str, Write] = {
    "txt": partial(_write_folder, lambda path, text: path.write_bytes(text.encode())),
    "html": partial(_write_folder, lambda path, text: path.write_bytes(f"<body><p>{text}</p></body>".encode())),
    "pdf": partial(_write_folder, _write_pdf),
}
