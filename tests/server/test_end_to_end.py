"""The real model, through the real masks, server, SDK, command line and examples."""

import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field
from typer.testing import CliRunner

from maskwright.cli import app
from tests.server.scripted import serving

EXAMPLES = Path(__file__).parents[2] / "examples"
ASK = {"model": "local", "messages": [{"role": "user", "content": "Ada is 36 years old and has a cat."}]}


class Owner(BaseModel):
    name: str = Field(description="The person's name", max_length=12)
    age: int
    pet: Literal["猫", "犬"]


@pytest.fixture(scope="module")
def chat(engine):
    with serving(engine) as url, openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as sdk:
        yield sdk.chat.completions


def test_parse_and_stream_agree(chat):
    parsed = chat.parse(**ASK, response_format=Owner).choices[0].message.parsed
    assert (parsed.name, parsed.age) == ("Ada", 36)
    with chat.stream(**ASK, response_format=Owner) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        assert stream.get_final_completion().choices[0].message.parsed == parsed
    assert len(deltas) > 2 and Owner.model_validate_json("".join(deltas)) == parsed


def test_a_cut_off_reply_is_no_result(chat):
    with pytest.raises(openai.LengthFinishReasonError):
        chat.parse(**ASK, response_format=Owner, max_completion_tokens=12)


def test_json_object(chat):
    content = chat.create(**ASK, response_format={"type": "json_object"}, max_tokens=80).choices[0].message.content
    assert isinstance(json.loads(content), dict)


def test_a_seed_repeats_plain_text(chat):
    texts = [
        chat.create(**ASK, seed=seed, temperature=1.5, max_tokens=6).choices[0].message.content for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_bad_requests_disturb_no_other(chat):
    bad_schema = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"$ref": "#/nowhere"}}}
    with ThreadPoolExecutor(4) as pool:
        good = pool.submit(chat.parse, **ASK, response_format=Owner)
        bad = [
            pool.submit(chat.create, **ASK | fields)
            for fields in (
                {"response_format": bad_schema},
                {"model": "other"},
                {"messages": [{"role": "user", "content": "word " * 9000}]},
            )
        ]
    assert [call.exception().code for call in bad] == ["invalid_schema", "model_not_found", "context_length_exceeded"]
    assert good.result().choices[0].message.parsed.age == 36


def test_the_demo(one_engine, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    output = tmp_path / "orders.jsonl"
    job = [f"{EXAMPLES}/orders.jsonl", "--schema", f"{EXAMPLES}/orders.py:Order", "-o", str(output)]
    result = CliRunner().invoke(app, ["extract", *job, "--model", "smollm2-135m"])
    assert result.exit_code == 0, result.stderr
    order = runpy.run_path(EXAMPLES / "orders.py")["Order"]
    rows = [json.loads(line) for line in output.read_bytes().splitlines()]
    assert [row["id"] for row in rows] == [f"m-00{number}" for number in range(1, 7)]
    assert 12 in [order(**row["data"]).quantity for row in rows]


def run_example(name, argument, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name, argument])
    runpy.run_path(EXAMPLES / name)
    return capsys.readouterr().out.splitlines()


def test_the_python_example(one_engine, monkeypatch, capsys):
    printed = run_example("python_api.py", "smollm2-135m", monkeypatch, capsys)
    assert [line.partition("(")[0] for line in printed] == ["Order", "Order"]
    assert "quantity=3," in printed[0] and "quantity=40," in printed[1]


def test_the_sdk_example_against_the_serve_command(monkeypatch, capsys):
    command = [sys.executable, "-m", "maskwright", "serve", "--model", "smollm2-135m", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+/v1", line)))
            parsed, streamed = run_example("openai_sdk.py", url, monkeypatch, capsys)
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()
    assert parsed.startswith("Order(") and json.loads(streamed)["quantity"] == 12
