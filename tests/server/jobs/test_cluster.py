"""`extract --ray`, on a real cluster of two workers with a tiny real model."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.engine.tiny import byte_tokenizer, tiny_model
from tests.server.jobs.kit import arguments, codes, extract, read, write_rows
from tests.server.jobs.loopback import ENVIRONMENT

ROWS = 120
# Workers can import neither file. The validator notes who runs it, and holds up workers while `gate` exists.
SCHEMAS = """
from __future__ import annotations
import os, pathlib, time
from dataclasses import dataclass
from typing import Annotated
from pydantic import BaseModel, Field, field_validator
from neighbour import Size, is_welcome

FOLDER = pathlib.Path(__file__).parent

@dataclass
class Part:
    size: Size

class Note(BaseModel):
    word: Annotated[str, Field(pattern="^[a-z]{3}$")]
    part: Part

    @field_validator("word")
    @classmethod
    def _welcome(cls, word):
        (FOLDER / "callers" / str(os.getpid())).touch()
        while (FOLDER / "gate").exists() and "RAY_JOB_ID" in os.environ:
            time.sleep(0.02)
        assert is_welcome(word), "not welcome"
        return word
"""
NEIGHBOUR = """
import enum
Size = enum.Enum("Size", {"small": "s", "large": "l"})
def is_welcome(word):
    return sum(word.encode()) % 2
"""


@pytest.fixture(scope="module")
def address():
    with tempfile.TemporaryDirectory() as folder:  # Short, since it holds sockets.
        command = [sys.executable, "-m", "tests.server.jobs.loopback", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
            yield cluster.stdout.readline().strip()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{% for each in messages %}{{ each.content }}<turn>{% endfor %}"
    tokenizer.save_pretrained(tmp_path / "tiny")
    tiny_model(max_position_embeddings=1024).save_pretrained(tmp_path / "tiny")
    (tmp_path / "models.yaml").write_text("models: {mine: {source: tiny, dtype: float32}}")
    (tmp_path / "own/callers").mkdir(parents=True)
    (tmp_path / "own/schemas.py").write_text(SCHEMAS)
    (tmp_path / "own/neighbour.py").write_text(NEIGHBOUR)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    rows = [{"id": number, "text": f"{number} is row {number * 7919}"} for number in range(ROWS)]
    write_rows([*rows, {"id": 3, "text": "again"}, {"id": "empty", "text": ""}, {"id": "long", "text": "x" * 2000}])
    return tmp_path


JOB = "--schema", "own/schemas.py:Note", "--max-concurrency", "4", "--no-schema-in-prompt"


@contextmanager
def driver(address, *options):
    command = [sys.executable, "-m", "maskwright", *arguments(*JOB, "--ray", address, *options, model="mine")]
    with subprocess.Popen(command, env=os.environ | ENVIRONMENT, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def callers():
    return [int(path.name) for path in Path("own/callers").iterdir()]


def test_killing_the_driver_and_then_a_worker_leaves_a_local_jobs_files(address, folder):
    assert extract(*JOB, "--report", "here.html", model="mine", output="here.jsonl").exit_code == 3
    assert len({str(row["data"]) for row in read("here.jsonl")}) > 5
    causes = {"validation_failed", "duplicate_id", "invalid_document", "context_length_exceeded"}
    assert {code for _, code in codes("here.errors.jsonl")} == causes
    gate, job = Path("own/gate"), ("--report", "out.html")

    with driver(address, *job) as process:
        wait_for(lambda: Path("out.jsonl").exists() and Path("out.jsonl").stat().st_size, process)
        gate.touch()
    assert len(read()) < len(read("here.jsonl"))

    with driver(address, *job) as process:
        earlier = {process.pid, *callers()}
        victim = wait_for(lambda: set(callers()) - earlier, process).pop()
        os.kill(victim, signal.SIGKILL)
        gate.unlink()
        told = process.communicate(timeout=180)[1]
    assert process.returncode == 3 and "in 2 engines" in told and "from an earlier run" in told, told
    assert read("out.errors.jsonl") == read("here.errors.jsonl")
    for there, here in zip(read(), read("here.jsonl"), strict=True):
        assert (there["id"], there["data"]) == (here["id"], here["data"])
        assert there["evidence"].keys() == here["evidence"].keys()
        for pointer, found in there["evidence"].items():
            assert found == pytest.approx(here["evidence"][pointer], abs=0.01)
    assert Path("out.html").stat().st_size


def test_killing_the_process_that_hands_out_batches_loses_no_row(address, folder):
    gate = Path("own/gate")
    gate.touch()
    with driver(address) as process:
        wait_for(callers, process)
        [reader] = [each for each in psutil.Process().children(recursive=True) if each.name().startswith("ray::Read")]
        reader.kill()
        gate.unlink()
        told = process.communicate(timeout=180)[1]
    assert process.returncode == 3 and "Starting the engines again" in told and "deprecated" not in told, told
    assert len(read()) + len(read("out.errors.jsonl")) == ROWS + 3
    assert "worker_died" not in {code for _, code in codes("out.errors.jsonl")}


def test_a_model_that_workers_cannot_load_ends_the_job_and_leaves_the_old_output(address, folder):
    (folder / "tiny/model.safetensors").write_text("torn")
    Path("out.jsonl").write_text("old\n")
    with driver(address, "--overwrite") as process:
        told = process.communicate(timeout=180)[1]
    assert process.returncode == 1 and "Error: On 127.0.0.1: " in told and "Traceback" not in told
    assert Path("out.jsonl").read_text() == "old\n"


def test_an_address_with_no_cluster_is_refused(folder):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with driver(f"127.0.0.1:{unheard.getsockname()[1]}") as process:
            told = process.communicate(timeout=90)[1]
    assert process.returncode == 1 and "Cannot join a Ray cluster" in told and "Traceback" not in told


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--ray", "127.0.0.1:1"], "`ray` extra"),
        (["--ray", "127.0.0.1:65537"], "HOST:PORT"),
        (["--ray", "local"], "HOST:PORT"),
        (["--ray", "ray://127.0.0.1:1"], "HOST:PORT"),
        (["--ray", "auto", "--device", "cuda:1"], "Ray chooses"),
        (["--ray", "auto", "--server", "127.0.0.1:1"], "not both"),
    ],
)
def test_what_cannot_work_is_refused_before_ray_starts(echo, monkeypatch, options, told):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setitem(sys.modules, "ray.data", None)
    write_rows({1: "a"})
    result = extract(*options)
    assert result.exit_code == 1 and told in result.stderr
