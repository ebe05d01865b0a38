import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import torch
from typer.testing import CliRunner

from maskwright.api import create_app
from maskwright.api.running import in_background
from maskwright.chat import ChatModel
from maskwright.engine import ModelSpec, load_engine
from maskwright_bench import cli
from maskwright_bench.decode import workloads
from maskwright_bench.decode.jobs import make_jobs
from maskwright_bench.decode.ours import count_drafts, embedded
from maskwright_bench.decode.run import Plan, run
from maskwright_bench.decode.subject import Subject
from maskwright_bench.http import client
from maskwright_bench.http.client import Endpoint
from tests.engine.tiny import byte_tokenizer, tiny_model

VENUES = Path(__file__).parents[3] / "shared" / "data" / "venues.jsonl"
needs_venues = pytest.mark.skipif(not VENUES.exists(), reason="the venues data is not at hand")


def bench(*arguments):
    return CliRunner().invoke(cli.app, ["decode", *map(str, arguments)])


@needs_venues
def test_gold_outputs_take_five_tokens_a_step_or_more(engine):
    for workload in (workloads.venues(VENUES, 100), workloads.orders(20)):
        for gold in workload.golds:
            jsonschema.validate(gold, workload.schema)
        counts = count_drafts(engine, workload, make_jobs(engine, workload), floor=0.3)
        assert counts.tokens / counts.sequence_steps >= 5
        assert counts.drafted_tokens < 2 * counts.tokens


@needs_venues
def test_random_weights_write_the_gold_and_the_drafter_does_not_see_it(tmp_path):
    pytest.importorskip("llama_models", reason="the Llama 3 tokenizer is not installed")
    ours = embedded(Subject.of_shape("llama-tiny", torch.device("cpu"), tmp_path), 2, drafts=True, constrained=True)
    workload = workloads.venues(VENUES, 3)
    jobs = make_jobs(ours.engine, workload)
    trial = ours.run(workload, jobs, 2)
    ours.close()
    assert [json.loads(ours.engine.vocabulary.decode(answer.tokens)) for answer in trial.answers] == workload.golds
    assert 0 < trial.stats.accepted_tokens < trial.stats.tokens - 20


SCHEMA = {"type": "object", "properties": {"a": {"const": "x"}}, "required": ["a"], "additionalProperties": False}
LETTERS = workloads.Workload("letters", SCHEMA, ["one", "two"], [{"a": "x"}, {"a": "y"}], 20)


@pytest.fixture
def subject(tmp_path, monkeypatch):
    """A tiny model, whose engines run in this process to save their imports."""
    monkeypatch.setattr("maskwright_bench.decode.run.apart", lambda work: work())
    tiny_model(max_position_embeddings=2048).save_pretrained(tmp_path)
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}<turn>{% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    return Subject(ModelSpec(name="tiny", source=str(tmp_path)), torch.device("cpu"), replays=False)


def test_our_server_is_a_peer_with_the_same_prompts_and_a_wrong_key_fails_alone(subject):
    with (
        closing(load_engine(subject.spec, device="cpu")) as engine,
        in_background(create_app({"tiny": ChatModel(engine)}, api_keys=["right"])) as port,
    ):
        servers = {key: Endpoint(f"http://127.0.0.1:{port}/v1", key) for key in ("wrong", "right")}
        report = run(subject, Plan([LETTERS], ["maskwright"], [2], servers=servers))
    direct, served = report.data["rows"]
    assert served["engine"] == "right"
    for same in ("prompt_tokens", "reply_tokens", "accuracy_percent"):
        assert served[same] == direct[same]
    assert 0 < served["first_token_ms"] <= served["p50_ms"]
    assert list(report.failures) == ["wrong"]
    assert "answered 401" in report.markdown


def test_the_first_token_is_the_first_with_text_however_the_stream_is_cut():
    stream = b"".join(
        b"data: %s\r\n\r\n" % json.dumps({"choices": [{"delta": delta}]}, ensure_ascii=False).encode()
        for delta in ({"role": "assistant", "content": None}, {"content": "é"}, {"content": "b"})
    )
    reply = client._reply([(place, bytes([byte])) for place, byte in enumerate(stream + b"data: [DONE]\n\n")])
    assert (reply.text, reply.first_token_seconds) == ("éb", stream.index(b"\n", stream.index("é".encode())))


def test_the_report_sets_our_engine_beside_outlines(subject):
    pytest.importorskip("outlines", reason="Outlines is not installed")
    engines = ["maskwright", "no-drafts", "unconstrained-no-drafts", "outlines"]
    with torch.compiler.set_stance("force_eager"):  # Outlines would spend a quarter of a minute compiling.
        report = run(subject, Plan([LETTERS, replace(workloads.nested(2), max_tokens=30)], engines, [1, 8]))
    assert not report.failures
    accuracies = {
        (row["engine"], row["concurrency"]): row["accuracy_percent"]
        for row in report.data["rows"]
        if row["workload"] == "letters"
    }
    assert accuracies == {(name, level): 0 if "unconstrained" in name else 50 for name in engines for level in (1, 2)}
    assert "x outlines" in report.markdown
    assert "Cost of the constraint" in report.markdown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give the venues' file"),
        ([__file__], "is not UTF-8 JSON Lines of venues"),
        (["--workloads", "poems"], "no workload 'poems'"),
        (["--workloads", "depth", "--concurrency", "0"], "whole numbers"),
        (["--workloads", "depth", "--engines", "other"], "no engine 'other'"),
        (["--workloads", "depth", "--shape", "round"], "no shape 'round'"),
        (["--workloads", "depth", "--server", "http://127.0.0.1/v1"], "takes NAME=URL"),
        (["--workloads", "depth", "--server", "a=http://127.0.0.1/v1"], "give one --concurrency"),
    ],
)
def test_a_bad_option_is_named(arguments, message, tmp_path):
    result = bench(*arguments, "--out", tmp_path)
    assert result.exit_code == 1
    assert message in result.output


@needs_venues
def test_a_gold_that_the_schema_cannot_give_is_refused(tmp_path):
    path = tmp_path / "venues.jsonl"
    path.write_text(VENUES.read_text(encoding="utf-8").replace('"Chinese"', '"chinese"', 1), encoding="utf-8")
    assert "venue 1: 'chinese' is not one of" in bench(path, "--out", tmp_path).output
