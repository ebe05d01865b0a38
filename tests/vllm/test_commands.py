"""The real commands, with the vLLM runtime."""

import json
import re
import subprocess
import sys

import httpx
import jsonschema
import openai
import pytest

from maskwright.engine import Catalogue
from tests.engine.tiny import ON_A_CPU, byte_tokenizer, tiny_model

MASKWRIGHT = [sys.executable, "-m", "maskwright"]
CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]}


@pytest.fixture(autouse=True)
def catalogue(tmp_path, monkeypatch):
    entry = Catalogue.load().resolve("smollm2-135m").model_dump(include={"source", "revision"})
    entry |= {"runtime": "vllm", "dtype": "float32", "context_length": 1024, "vllm_arguments": ON_A_CPU}
    (tmp_path / "own.yaml").write_text(json.dumps({"models": {"small": entry}}))
    monkeypatch.setenv("MASKWRIGHT_MODELS", str(tmp_path / "own.yaml"))
    monkeypatch.chdir(tmp_path)


def test_serve_answers_under_a_schema_and_calls_a_tool():
    command = [*MASKWRIGHT, "serve", "--model", "small", "--port", "0", "--max-concurrency", "4"]
    ask = {"model": "small", "messages": [{"role": "user", "content": "The capital of France?"}], "temperature": 0}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(match[1] for line in server.stderr if (match := re.search(r"Serving .* (http://\S+)", line)))
            with openai.OpenAI(base_url=url, api_key="none", http_client=httpx.Client(trust_env=False)) as client:
                schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
                [answer] = client.chat.completions.create(**ask, response_format=schema, logprobs=True).choices
                tools = [{"type": "function", "function": {"name": "show", "parameters": CITY}}]
                [call] = client.chat.completions.create(
                    **ask, tools=tools, tool_choice="required", parallel_tool_calls=False
                ).choices
            server.terminate()
            server.communicate(timeout=60)
        finally:
            server.kill()
    assert json.loads(answer.message.content) == {"city": "Paris"}
    assert "".join(entry.token for entry in answer.logprobs.content) == answer.message.content
    jsonschema.validate(json.loads(call.message.tool_calls[0].function.arguments), CITY)


def test_extract_writes_rows_with_their_evidence(tmp_path):
    cities = ["Oslo", "Lima"]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": f"Ann lives in {city}."}) + "\n" for city in cities))
    (tmp_path / "city.json").write_text(json.dumps(CITY))
    options = "extract in.jsonl --schema city.json --model small -o out.jsonl --evidence --max-concurrency 4"
    done = subprocess.run([*MASKWRIGHT, *options.split()], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [row["data"]["city"] for row in rows] == cities
    assert all(row["evidence"] for row in rows)


def test_batch_gives_a_reasoning_model_with_a_sliding_window_the_embedded_runtimes_replies(tmp_path):
    tiny_model("mistral", sliding_window=24, max_position_embeddings=1024).save_pretrained("thinker")
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}<turn>{% endfor %}<think>\n"
    tokenizer.save_pretrained("thinker")
    entry = {"source": "./thinker", "dtype": "float32"}
    models = {"embedded": entry, "vllm": entry | {"runtime": "vllm", "vllm_arguments": ON_A_CPU}}
    (tmp_path / "own.yaml").write_text(json.dumps({"models": models}))
    body = {
        "messages": [{"role": "user", "content": "Which city?"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}},
        "thinking_token_budget": 12,
        "max_tokens": 200,
        "temperature": 0.3,
    }
    line = {"method": "POST", "url": "/v1/chat/completions"}
    lines = [json.dumps(line | {"custom_id": str(seed), "body": body | {"seed": seed}}) for seed in range(4)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))

    def messages(model):
        options = f"batch in.jsonl --model {model} -o {model}.jsonl --max-concurrency 2"
        done = subprocess.run([*MASKWRIGHT, *options.split()], capture_output=True, text=True, timeout=600)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        rows = map(json.loads, (tmp_path / f"{model}.jsonl").read_bytes().splitlines())
        return [row["response"]["body"]["choices"][0]["message"] for row in rows]

    found = messages("vllm")
    assert len(found) == len(lines)
    for message in found:
        assert message["reasoning_content"]
        jsonschema.validate(json.loads(message["content"]), CITY)
    assert found == messages("embedded")
