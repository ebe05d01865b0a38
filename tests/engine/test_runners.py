import random

import numpy as np
import pytest
import torch

from maskwright.engine.embedded import attention, check, linear, tuning
from maskwright.engine.embedded.batch import Batch
from maskwright.engine.embedded.packed import PackedRunner
from maskwright.engine.embedded.pages import PageAllocator, PageTable
from maskwright.engine.embedded.runner import Chunk
from maskwright.engine.embedded.stock import StockRunner
from tests.engine.tiny import WIDTH, fed, tiny_model

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
MIXED = ["sliding_attention", "full_attention"]
LINEAR = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
PACKED = {
    "llama": {},
    "qwen2": {},
    "qwen3": {},
    "qwen3_moe": EXPERTS,
    "mistral": {"sliding_window": 8},
    "gemma3_text": {"sliding_window": 50, "layer_types": MIXED},
    "phi3": {},
    "gpt2": {},
}
STRETCHED = {"rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCHED}
VARIANTS = [  # Of the layers that a CPU fuses.
    ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True, "rope_parameters": LLAMA3}),
    ("mistral", {"head_dim": 6, "num_key_value_heads": 1, "sliding_window": None, "hidden_act": "gelu"}),
    ("qwen2", {"use_sliding_window": True, "sliding_window": 50, "layer_types": MIXED, "head_dim": 6}),
    ("qwen3", {"attention_bias": True, "head_dim": 20, "rope_parameters": {"rope_type": "yarn", **STRETCHED}}),
]
STOCK = {
    "gemma2": {"attn_logit_softcapping": 0.5, "sliding_window": 8},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"], **LINEAR},
    "gpt_oss": {"num_local_experts": 2, "num_experts_per_tok": 1, "sliding_window": 8},
    "llama4_text": {"attention_chunk_size": 50, "intermediate_size_mlp": 48, "num_local_experts": 2},
    "mamba": {},
    "bloom": {},
}


def choose_runner(model):
    return check.choose_runner(model, check.Probe(model), 256)


@pytest.mark.parametrize(("kind", "changes"), [*PACKED.items(), *VARIANTS, *STOCK.items()])
def test_any_schedule_gives_the_logits_of_the_plain_forward_pass(kind, changes, caplog):
    model, rng = tiny_model(kind, **changes), random.Random(kind)
    texts = [rng.choices(range(WIDTH), k=length) for length in (3, 17, 70, 140)]
    for weights in model.parameters():
        if weights.ndim == 1:  # Norms start as ones and biases as zeros, which would hide a mix-up.
            weights.data += torch.randn_like(weights) / 4
    with torch.inference_mode():
        expected = [model(input_ids=torch.tensor([text]), use_cache=False).logits[0] for text in texts]
    runner = choose_runner(model)
    assert type(runner) is (PackedRunner if kind in PACKED else StockRunner)
    assert "keeps its own" not in caplog.text

    pages, tables, done = PageAllocator(32), [PageTable() for _ in texts], [0] * len(texts)
    while live := [index for index, text in enumerate(texts) if done[index] < len(text)]:
        chunks, wanted = [], []
        for index in rng.sample(live, len(live)):
            start, text = done[index], texts[index]
            if runner.rolls_back:
                tokens = text[start : start + rng.choice([1, 2, 9, 40])]
                wrong = rng.choices(range(WIDTH), k=rng.choice([0, 3]))
                samples = 0 if wrong else rng.randint(0, len(tokens))
            else:
                prompt = max(1, len(text) - 4)
                tokens, wrong = text[start : min(start + 40, prompt) if start < prompt else start + 1], []
                samples = int(start + len(tokens) >= prompt)
            chunks.append(Chunk(tables[index], start, tokens + wrong, samples))
            assert pages.grow(tables[index], chunks[-1].end)
            wanted += [expected[index][position] for position in chunks[-1].sampled]
            done[index] += len(tokens)
        for found, row in zip(runner.forward(chunks), wanted, strict=True):
            torch.testing.assert_close(found, row, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounding_in_half_precision_passes_the_check(dtype):
    assert isinstance(choose_runner(tiny_model("qwen3", dtype)), PackedRunner)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_wrong_attention_fails_the_check(monkeypatch, caplog, dtype):
    right = attention.scaled_dot_product_attention
    monkeypatch.setattr(attention, "scaled_dot_product_attention", lambda q, k, v, _, **how: right(q, k, v, **how))
    assert isinstance(choose_runner(tiny_model("qwen3", dtype)), StockRunner)
    assert "differ from the stock forward pass" in caplog.text


def test_attention_off_a_cpu_passes_the_check(monkeypatch):
    monkeypatch.setattr(attention, "_attention", attention.folded_attention)
    assert isinstance(choose_runner(tiny_model("mistral", sliding_window=8)), PackedRunner)


def test_a_window_that_attention_is_not_told_of_is_noticed_however_long(monkeypatch, caplog):
    attend = attention.TorchPass.attend
    monkeypatch.setattr(attention.TorchPass, "attend", lambda *arguments: attend(*arguments[:-1], None))
    assert isinstance(choose_runner(tiny_model("mistral", sliding_window=100)), StockRunner)
    assert "sliding window" in caplog.text


@pytest.mark.parametrize(
    "fails", [lambda chunks: not any(chunk.samples for chunk in chunks), lambda chunks: fed([chunks]) == [1]]
)
def test_a_device_that_fails_on_an_empty_or_a_single_row_is_noticed(monkeypatch, fails):
    forward = PackedRunner.forward
    monkeypatch.setattr(PackedRunner, "forward", lambda self, chunks: 1 / 0 if fails(chunks) else forward(self, chunks))
    assert isinstance(choose_runner(tiny_model()), StockRunner)


def test_stale_nans_in_the_pool_reach_no_other_sequence():
    runner = choose_runner(tiny_model())
    chunks = [Chunk(PageTable([1]), 0, [5, 6], 1), Chunk(PageTable([2]), 0, [7, 8, 9, 10, 11], 1)]
    clean = runner.forward(chunks)
    with torch.inference_mode():
        for keys, values in runner.layers:
            keys.states.fill_(torch.nan)
            values.states.fill_(torch.nan)
    assert torch.equal(runner.forward(chunks), clean)


@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 2e-4), (torch.bfloat16, 0.2)])
def test_chunks_that_share_a_prefix_read_it_once(dtype, atol):
    model, rng = tiny_model("qwen3", dtype), random.Random(0)
    one, other = rng.choices(range(WIDTH), k=100), rng.choices(range(WIDTH), k=70)
    starts = [one, one[:85], one, other, other, []]
    texts = [start + rng.choices(range(WIDTH), k=rng.randint(1, 40)) for start in starts]
    with torch.inference_mode():
        expected = torch.cat([model(input_ids=torch.tensor([text])).logits[0, -1:] for text in texts])
    runner, pages, chunks = choose_runner(model), PageAllocator(64, 64), []
    for text in texts:
        table = pages.look_up("", text, len(text) - 1)
        start = table.published * 16
        pages.grow(table, len(text))
        pages.publish(table, "", text, len(text))
        chunks.append(Chunk(table, start, text[start:], 1))
    torch.testing.assert_close(runner.forward(chunks), expected, atol=atol, rtol=1e-3)

    last = [Chunk(chunk.table, chunk.end - 1, chunk.tokens[-1:], 1) for chunk in chunks]
    assert [prefix.slots.shape[1] for prefix in Batch.pack(last, model.device, True).prefixes] == [80, 64]
    torch.testing.assert_close(runner.forward(last), expected, atol=atol, rtol=1e-3)


@pytest.mark.parametrize("kind", ["llama", "phi"])
def test_masks_change_no_logit_that_they_allow(monkeypatch, kind):
    monkeypatch.setattr(linear, "_SPARSE_TOKENS", 20)
    runner, chunks = choose_runner(tiny_model(kind, head_dim=8)), [Chunk(PageTable([0]), 0, list(range(9)), 5)]
    expected = runner.forward(chunks)
    for shares in ([0.02, 0.9, 0, 0.03, 0.5], [0.02] * 5, [0.9] * 5):
        allowed = np.random.default_rng(0).random((5, 320)) < np.array(shares)[:, None]
        masks = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
        allowed = torch.from_numpy(allowed[:, :WIDTH])
        torch.testing.assert_close(runner.forward(chunks, masks.copy)[allowed], expected[allowed])


def test_tuned_layers_that_fail_the_check_are_put_back(monkeypatch, caplog):
    model = tiny_model()
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    monkeypatch.setattr(tuning.RMSNorm, "forward", lambda norm, states: states)
    assert isinstance(choose_runner(model), PackedRunner)
    assert "keeps its own" in caplog.text
    torch.testing.assert_close(dict(model.state_dict()), weights, atol=0, rtol=0)


def test_a_layer_that_cannot_be_packed_whole_keeps_all_its_weights(monkeypatch, caplog):
    model, pack = tiny_model(), linear.PackedLinear.__init__
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}

    def until_memory_ends(packed, *linears):
        if model.model.layers[1].mlp.down_proj in linears:
            raise MemoryError
        pack(packed, *linears)

    monkeypatch.setattr(linear.PackedLinear, "__init__", until_memory_ends)
    assert isinstance(choose_runner(model), PackedRunner)
    assert "keeps its own" in caplog.text
    torch.testing.assert_close(dict(model.state_dict()), weights, atol=0, rtol=0)
