import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from maskwright.cli import app

BILL = """
from decimal import Decimal
from pydantic import BaseModel, Field
print("loading")

class Bill(BaseModel):
    total: Decimal = Field(max_digits=4)
"""
CONTROLS = "\x1b[2J\x07\x9b\x7f\r\u202e"


@pytest.fixture
def check(tmp_path):
    def run(schema, *options):
        (path := tmp_path / "schema.json").write_text(json.dumps(schema))
        return CliRunner().invoke(app, ["check", str(path), *options], color=True)

    return run


def test_an_accepted_schema(check):
    schema = {"properties": {"tags": {"type": "array", "items": {"type": "string"}, "maxitems": 3}}}
    result = check(schema)
    assert result.exit_code == 0
    assert "Did you mean 'maxItems'?\n      at #/properties/tags/maxitems" in result.stdout
    assert json.loads(result.stdout.partition("Sample\n")[2]) == {"tags": ["text"]}
    assert json.loads(check(schema, "--json").stdout)["sample"] == '{"tags": ["text"]}'


@pytest.mark.parametrize("options", [(), ("--json",), ("--export",)])
def test_a_refused_schema_fails(check, options):
    result = check({"properties": {"a": {"$ref": "#/nowhere"}}}, *options)
    assert result.exit_code == 1
    assert "/properties/a/$ref" in result.output


@pytest.mark.parametrize("options", [(), ("--json",), ("--export",)])
@pytest.mark.parametrize("member", [{"const": CONTROLS, CONTROLS: 1, "format": CONTROLS}, {"$ref": "#/" + CONTROLS}])
def test_control_characters_are_escaped(check, member, options):
    output = check({"properties": {CONTROLS: member}}, *options).output
    assert output.replace("\n", "").isprintable()
    assert "\\x1b" in output or "\\u001b" in output


def test_a_large_schema_gets_a_short_report(check):
    fields = {f"field_{index}": {"type": "string", f"note_{index % 50}": "x" * 300} for index in range(3000)}
    result = check({"properties": {"k" * 5000: {}, **fields}})
    assert result.exit_code == 0
    assert len(result.stdout) < 6000


def test_a_class_is_exported_without_torch(tmp_path):
    (tmp_path / "bill.py").write_text(BILL)
    code = "import sys; from maskwright.cli import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "check", f"{tmp_path}/bill.py:Bill", "--export"]
    schema = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert all("pattern" in each for each in schema["properties"]["total"]["anyOf"] if each["type"] == "string")


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("s.json", '{"properties": {"a": {}, "a": {}}}', 1, "the key 'a' twice"),
        ("s.json", '{"type": "json_schema", "json_schema": {"schema": {}}}', 1, "OpenAI's wrapper"),
        ("s.json", '{"const": "名\u3000前"}', 0, '"名\\u3000前"'),
        ("s.py:Sample", 'Sample = {"name": "Ada"}', 1, "not a record's JSON Schema"),
        ("s.py:Plain", "class Plain: pass", 1, "Plain'>\n"),
        ("s.py:Outer.Inner", "class Outer: Inner = list[int]", 0, "accepted"),
    ],
)
def test_files_as_people_write_them(tmp_path, monkeypatch, name, content, status, words):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / name.partition(":")[0]).write_text(content, encoding="utf-8")
    result = CliRunner().invoke(app, ["check", f"{tmp_path}/{name}"])
    assert result.exit_code == status and words in result.output
