"""The CUDA path, less the capture itself: its kernels run in Triton's interpreter where there is no GPU."""

import os
import random
import subprocess
import sys
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch

from maskwright.engine.embedded import check
from maskwright.engine.embedded.check import Probe, choose_runner, with_graphs
from maskwright.engine.embedded.packed import PackedRunner
from maskwright.engine.embedded.pages import PAGE_SIZE, PageTable
from maskwright.engine.embedded.runner import Chunk, Limits
from tests.engine.tiny import WIDTH, tiny_model

pytest.importorskip("triton", reason="Triton is not installed")

from maskwright.engine.embedded.graphs import runner as graphs

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LIMITS = Limits(tokens=40, chunks=3, context=256, pages=24)


def runners(kind="llama", **changes):
    model = tiny_model(kind, **changes).to(DEVICE)
    probe = Probe(model)
    packed = choose_runner(model, probe, 256)
    packed.size_pool((LIMITS.pages + 1) * PAGE_SIZE)
    return with_graphs(model, probe, packed, LIMITS), packed


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("qwen3", {"num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 24}),
        ("mistral", {"sliding_window": 20, "num_hidden_layers": 1}),
    ],
)
def test_padded_steps_give_the_logits_of_the_torch_path(kind, changes, caplog):
    runner, packed = runners(kind, **changes)
    assert isinstance(runner, graphs.GraphRunner), caplog.text
    with torch.inference_mode():
        for layer in packed.layers:
            for pool in layer:
                pool.states.fill_(torch.nan)
    rng = random.Random(0)
    pages = rng.sample(range(LIMITS.pages), LIMITS.pages)
    tables, done = [PageTable(pages[:12]), PageTable(pages[12:18]), PageTable(pages[18:])], [135, 0, 0]
    packed.forward([Chunk(tables[0], 0, rng.choices(range(WIDTH), k=135), 0)])
    for lengths in ([1, 17, 22], [5, 1, 1], [1], [2, 9]):
        chunks = [
            Chunk(table, start, rng.choices(range(WIDTH), k=length), rng.randint(0, length))
            for table, start, length in zip(tables, done, lengths, strict=False)
        ]
        found = runner.forward(chunks)
        torch.testing.assert_close(found, packed.forward(chunks), atol=2e-4, rtol=1e-3)
        done[: len(chunks)] = [chunk.end for chunk in chunks]


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("granite", {"logits_scaling": 1.1}),
        ("gemma3_text", {"final_logit_softcapping": 4.0, "layer_types": ["full_attention"]}),
    ],
)
def test_logits_are_scaled_and_capped_even_where_that_is_within_the_tolerance(kind, changes, monkeypatch, caplog):
    monkeypatch.setitem(check._TOLERANCES, torch.float32, check._TOLERANCES[torch.bfloat16])
    monkeypatch.setattr(Probe, "check_lengths", lambda *_: None)
    runner, packed = runners(kind, num_hidden_layers=1, **changes)
    assert isinstance(runner, graphs.GraphRunner), caplog.text
    chunks = [Chunk(PageTable([0]), 0, [5, 6, 7], 2)]
    torch.testing.assert_close(runner.forward(chunks), packed.forward(chunks), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", ["llama", "qwen3"])
def test_the_default_models_never_wait_for_the_host(kind):
    """That would end a capture. A tensor on the meta device has no value to wait for, and mixes with no other."""
    model = tiny_model(kind).to("meta")
    PackedRunner(model)
    tokens = torch.zeros((1, 8), dtype=torch.int64, device="meta")
    attention = SimpleNamespace(attend=lambda query, *_: query.new_zeros(query.shape))
    output = model.base_model(input_ids=tokens, position_ids=tokens, use_cache=False, paged_pass=attention)
    assert output.last_hidden_state.is_meta


def test_a_failed_capture_falls_back(monkeypatch, caplog):
    monkeypatch.setattr(graphs.GraphRunner, "_body", lambda runner, size: 1 / 0)
    runner, packed = runners()
    assert runner is packed
    assert "division by zero" in caplog.text


@pytest.mark.parametrize("most", [2, 8, 100, 2048, 2500])
def test_buckets_are_few_and_pad_little(most):
    sizes = graphs.bucket_sizes(most)
    assert sizes[-1] == most
    assert len(sizes) < 25
    assert all(small < large <= max(small + 32, small * 1.25) for small, large in pairwise(sizes))


def test_the_kernels_compile_for_a_gpu(tmp_path):
    """The interpreter accepts code that the compiler refuses, and the compiler needs no GPU."""
    script = """
import torch, triton
from triton.backends.compiler import GPUTarget
from maskwright.engine.embedded.graphs.kernels import paged_attention, store_states
from maskwright.engine.embedded.graphs.runner import attention_constants

def build(kernel, constants):
    types = dict.fromkeys(["query", "key", "value", "keys", "values", "result"], "*bf16")
    types |= dict.fromkeys(["tiles", "pages", "slots"], "*i32") | {"scale": "fp32"}
    types |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, {name: types.get(name, "i32") for name in kernel.arg_names}, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_stages": 2})
    assert compiled.asm["cubin"] and compiled.metadata.shared < 99 << 10

build(store_states, {"heads": 8, "size": 128, "block": 1024})
build(paged_attention, attention_constants(None, 8, 4, 128, torch.bfloat16))
build(paged_attention, attention_constants(512, 8, 1, 64, torch.bfloat16))
"""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
