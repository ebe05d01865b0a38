import csv
import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskwright import Failure
from maskwright.extract.inputs import BadRow, Row, input_files, read_rows

ROWS = [("007", "张三在北京订购了三台咖啡机，用现金付款。"), ("b", 'two\nlines, "quoted"; so')]
OBJECTS = [{"id": row_id, "text": text} for row_id, text in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def read(folder, name, content, **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_rows(path, **options))


def pairs(rows):
    return [(row.id, row.columns["text"]) for row in rows]


def pdf(*pages):
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for text in pages:
        stream = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
        page = "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Resources<</Font<</F1 3 0 R>>>>"
        objects += [
            f"{page}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body, places = "%PDF-1.4\n", ""
    for number, content in enumerate(objects, 1):
        places += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    trailer = f"trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF"
    return f"{body}xref\n0 {size}\n0000000000 65535 f \n{places}{trailer}".encode()


TEXTS = {
    "a.jsonl": LINES,
    "case.jsonl": LINES.replace('"id"', '"ID"').replace('"text"', '"Text "').replace("}\n", "}\n \n"),
    "lines.json": LINES,
    "array.json": json.dumps(OBJECTS, ensure_ascii=False, indent=1),
    "wrapped.json": json.dumps({"rows": OBJECTS}, ensure_ascii=False),
    "a.csv": table([("id", "text"), *ROWS]),
    "titled.CSV": table([("Orders, May",), (), (" ID", "Text", ""), ROWS[0], ("", "", ""), ROWS[1]], ";"),
    "a.tsv": table([("id", "text"), *ROWS], "\t"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("name", TEXTS)
def test_files_as_people_save_them_read_alike(tmp_path, name, encoding):
    assert pairs(read(tmp_path, name, TEXTS[name].replace("\n", "\r\n").encode(encoding))) == ROWS


def test_a_code_page_is_never_guessed(tmp_path):
    content = "id,text\n1,plain\n2,Lars Nyström\n".encode("cp1252")
    assert "--encoding" in read(tmp_path, "a.csv", content)[1].failure.message
    assert pairs(read(tmp_path, "a.csv", content, encoding="cp1252"))[1] == ("2", "Lars Nyström")


@pytest.mark.parametrize("text", ["20°C", "Größe", "coração", "it’s €5"])
def test_a_table_in_a_code_page_gets_one_message(tmp_path, text):
    rows = [("id", "text"), (0, "plain"), *((number, f"We met {text} there") for number in range(1, 6))]
    content = table(rows, ";").encode("cp1252")
    with pytest.raises(Failure, match=r"Line 3 .* --encoding cp1252"):
        read(tmp_path, "a.csv", content)
    assert pairs(read(tmp_path, "a.csv", content, encoding="cp1252"))[1] == ("1", f"We met {text} there")


def test_a_named_code_page_spares_the_files_that_are_unicode(tmp_path):
    for encoding in ("cp1252", "utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / f"{encoding}.txt").write_text("Größe", encoding=encoding)
    (tmp_path / "late.txt").write_text("a " * 40_000 + "Größe", encoding="cp1252")
    assert [row.columns["text"].split()[-1] for row in read_rows(tmp_path, encoding="cp1252")] == ["Größe"] * 5


@pytest.mark.parametrize("encoding", ["no-such", "base64"])
def test_an_encoding_must_be_one_of_text(tmp_path, encoding):
    with pytest.raises(Failure, match="no encoding named"):
        read(tmp_path, "a.csv", "text\na", encoding=encoding)


@pytest.mark.parametrize("first", ['{"id": 1, "text": "a"}\n', '{"tags": [{"a": 1}], "id": 1, "text": "a"}\n'])
def test_a_line_on_a_slow_pipe_is_read_at_once(monkeypatch, first):
    reader, writer = os.pipe()
    with ThreadPoolExecutor() as pool, os.fdopen(reader) as stdin, os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        print(first, end="", file=pipe, flush=True)
        rows = pool.submit(read_rows, "-").result(10)
        print('{"id": 2, torn\n{"id": 3, "text": "c"}', file=pipe)
        pipe.close()
        assert [row.id for row in rows] == [1, None, 3]


def test_a_bad_first_line_on_a_pipe_fails_alone(monkeypatch):
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        pipe.write('{torn}\n{"text": "a"}\n')
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert [row.id for row in read_rows("-")] == [None, 2]


@pytest.mark.parametrize(
    ("declared", "real", "text"),
    [("iso-8859-1", "cp1252", "it’s"), ("gb2312", "gbk", "朱镕基"), ("utf-16", "utf-8", "a")],
)
def test_a_declared_charset_means_what_it_does_to_a_browser(tmp_path, declared, real, text):
    assert pairs(read(tmp_path, "a.html", f'<meta charset="{declared}">{text}'.encode(real))) == [("a.html", text)]


def test_one_column_needs_no_quotes_around_a_comma(tmp_path):
    assert pairs(read(tmp_path, "a.csv", 'text\nHello, world\n"a; b"\n')) == [(1, "Hello, world"), (2, "a; b")]


def test_one_bad_byte_does_not_change_the_encoding(tmp_path):
    *good, bad = read(tmp_path, "a.jsonl", LINES.encode() + b'{"id": 1, "text": "caf\xe9"}')
    assert pairs(good) == ROWS and bad.id == 1 and isinstance(bad, BadRow)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": 1, "text": "a', "not valid JSON"),
        ("[1]", "not a JSON object"),
        ('{"a": ' + "[" * 10**5, "too large"),
        ('{"id": 1, "body": "a"}', "no `text` column (it has ['id', 'body'])"),
        ('{"text": "a"}', "no `id`"),
        ('{"id": Infinity, "text": "a"}', "neither a string nor a number"),
        ('{"id": NaN, "text": "a"}', "neither a string nor a number"),
        ('{"id": 1, "text": "a", "text": "b"}', "more than one `text`"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_fails_alone(tmp_path, line, cause):
    bad, *rest = read(tmp_path, "a.jsonl", f"\n{line}\n{LINES}")
    assert bad.failure.message.startswith("Line 2 ") and cause in bad.failure.message
    assert pairs(rest) == ROWS


def test_a_stray_quote_or_separator_costs_one_row(tmp_path):
    rows = read(tmp_path, "a.csv", 'id,text\n1,"open\n2,b\n3,c,d\n4,e\nTotal\n')
    assert [type(row) for row in rows] == [BadRow, Row, BadRow, Row, BadRow]
    assert [row.location for row in rows] == ["line 2", "line 3", "line 4", "line 5", "line 6"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", "\n", "no rows"),
        ("a.jsonl", "id,text\n1,a\n", "no usable row"),
        ("a.csv", "id;body\n1;a\n", r"it has \['id', 'body'\]"),
        ("a.json", json.dumps(OBJECTS)[:-1], "not valid JSON"),
        ("a.xlsx", "id,text", "Cannot read"),
        ("a.parquet", "id,text", "Cannot read"),
        ("a.pdf", pdf(""), "no text"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_problem_with_the_whole_file_comes_before_any_row(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(Failure, match=cause):
        read_rows(tmp_path / name)


def test_columns_are_named_and_rows_without_ids_numbered(tmp_path):
    [row] = read(tmp_path, "a.jsonl", '{"Body": "b", "price": 1.10}', text_columns=["price", "body"])
    assert (row.id, row.columns) == (1, {"price": "1.10", "body": "b"})
    assert read(tmp_path, "a.jsonl", '{"text": "b", "price": 1.10}', id_column="Price")[0].id == Decimal("1.10")


def test_an_array_longer_than_a_block_is_read_whole(tmp_path):
    objects = [{"id": number, "text": "語" * (number * 997 % 90_000 + 1)} for number in range(0, 300, 17)]
    assert pairs(read(tmp_path, "a.json", json.dumps(objects))) == [tuple(row.values()) for row in objects]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(' a語,;\t"\n|', min_size=1), min_size=1), st.sampled_from(",;\t|"))
def test_any_written_table_reads_back(tmp_path_factory, texts, separator):
    rows = [(str(number), text) for number, text in enumerate(texts)]
    content = table([("id", "text"), *rows], separator)
    assert pairs(read(tmp_path_factory.getbasetemp(), "a.csv", content, encoding="utf-8")) == rows


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("orders")
    for row in [["Orders"], [], ["ID", "Text"], [7, ROWS[0][1]], [], ROWS[1]]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert pairs(read_rows(tmp_path / "a.xlsx")) == ROWS
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(Failure, match="--sheet"):
        read_rows(tmp_path / "a.xlsx")
    assert pairs(read_rows(tmp_path / "a.xlsx", sheet="Orders")) == ROWS


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"x": 1} | row for row in OBJECTS]), tmp_path / "a.parquet")
    assert pairs(read_rows(tmp_path / "a.parquet")) == ROWS


def test_standard_input():
    program = "from maskwright.extract.inputs import read_rows; print([row.id for row in read_rows('-')])"
    done = subprocess.run([sys.executable, "-c", program], input=TEXTS["a.csv"].encode(), capture_output=True)
    assert done.stdout.strip() == b"['007', 'b']"


def test_a_folder_gives_a_row_for_each_document(tmp_path):
    (tmp_path / "sub").mkdir()
    page = '<meta charset="cp1252"><script>x</script><p>Caf<b>é</b>\n &amp; co<table><tr><td>a<td>b</table><!-- c -->'
    contents = {"a.html": page.encode("cp1252"), "b.pdf": pdf("One", "Two"), "c.pdf": b"torn", "sub/d.MD": b"# D"}
    for name, content in (contents | {"out.jsonl": b"{}", ".hidden.txt": b"x"}).items():
        (tmp_path / name).write_bytes(content)
    html, pages, torn, markdown = read_rows(tmp_path)
    assert pairs([html, pages, markdown]) == [
        ("a.html", "Café & co\na\tb"),
        ("b.pdf", "One\n\nTwo"),
        ("sub/d.MD", "# D"),
    ]
    assert pages.pages == (0, 5) and isinstance(torn, BadRow) and torn.id == "c.pdf"
    assert input_files(tmp_path) == [tmp_path / name for name in contents]
    assert [row.id for row in read_rows(tmp_path / "**" / "*.MD")] == ["sub/d.MD"]


@pytest.mark.parametrize("ids", [[5, 6, 7], [30, 20, 10], [1, 2, 4]])
def test_ids_that_pandas_saved_as_an_index_are_kept(tmp_path, ids):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame({"id": ids, "text": list("abc")}).set_index("id").to_parquet(tmp_path / "a.parquet")
    assert pairs(read_rows(tmp_path / "a.parquet")) == list(zip(ids, "abc", strict=True))
