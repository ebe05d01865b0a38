"""The decode benchmark's stock vLLM."""

import json
import os
from contextlib import closing

import torch

from maskwright.engine import ModelSpec
from maskwright_bench.decode.jobs import Job
from maskwright_bench.decode.peers import Vllm
from maskwright_bench.decode.subject import CONTEXT_LENGTH, Subject
from maskwright_bench.decode.workloads import Workload
from tests.engine.tiny import END, ON_A_CPU, byte_tokenizer, tiny_model


def test_it_stays_on_loopback_writes_the_gold_and_owns_to_what_that_costs_it(tmp_path, monkeypatch):
    monkeypatch.delenv("NCCL_SOCKET_IFNAME", raising=False)  # The one such setting that a CPU can do without.
    tokenizer, gold = byte_tokenizer(), "ab"
    tokenizer.save_pretrained(tmp_path)
    tiny_model(max_position_embeddings=CONTEXT_LENGTH).save_pretrained(tmp_path)
    spec = ModelSpec(name="tiny", source=str(tmp_path), dtype="float32")
    with closing(Vllm(Subject(spec, torch.device("cpu"), replays=True, vllm_arguments=ON_A_CPU), 2)) as peer:
        job = Job([1, 2, 3], [*tokenizer.encode(json.dumps(gold)), END])
        [answer] = peer.run(Workload("letters", {"type": "string"}, [""], [gold], 10), [job], 1).answers
    assert json.loads(answer.text) == gold
    assert os.environ["NCCL_SOCKET_IFNAME"] == "lo"
    assert "a cost that our runtimes do not pay" in peer.settings
