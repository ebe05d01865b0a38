import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from maskwright.engine import Sampling, sampling
from maskwright.engine.sampling.draws import GREEDY, NO_TOKEN, Draws
from maskwright.engine.sampling.portable import TorchSampler, truncation_floors

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# Triton's interpreter computes in NumPy, which warns of the infinities that these tests feed it.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def pack(allowed):
    padded = np.pad(allowed, ((0, 0), (0, -allowed.shape[1] % 32)), constant_values=True)
    return np.packbits(padded, axis=1, bitorder="little").view(np.int32)


def fused(words, max_rows):
    pytest.importorskip("triton", reason="Triton is not installed")
    from maskwright.engine.sampling.fused import FusedSampler

    return FusedSampler(DEVICE, words, max_rows)


@pytest.fixture(params=["torch", "triton"])
def sample(request):
    def sample(logits, allowed, draws):
        masks = pack(allowed)
        sampler = TorchSampler() if request.param == "torch" else fused(masks.shape[1], len(masks))
        return sampler.sample(logits.to(DEVICE), masks, draws)

    return sample


@pytest.mark.parametrize(
    ("width", "dtype"), [(70, torch.float32), (4096, torch.float16), (9001, torch.bfloat16), (12288, torch.float32)]
)
def test_triton_and_torch_pick_the_same_tokens(width, dtype):
    rng, rows = np.random.default_rng(width), 20
    kernel = fused(-(-width // 32), rows)
    allowed = rng.random((rows, width)) < rng.choice([0.97, 0.3, 0.001, 0], (rows, 1))
    for position in range(3):
        logits = torch.from_numpy(rng.normal(rng.choice([-20, 0]), 3, (rows, width))).to(DEVICE, dtype)
        masks = pack(rng.permutation(allowed))
        options = [(rng.choice([0, 0.5, 1, 2]), int(rng.choice([0, 0, 5])), rng.choice([1, 1, 0.8])) for _ in masks]
        draws = [Draws(Sampling(*option, seed=seed)).at(position) for seed, option in enumerate(options)]
        assert kernel.sample(logits, masks, draws) == TorchSampler().sample(logits, masks, draws)
    assert kernel.pool.used == len(np.unique(allowed, axis=0))


def test_greedy_takes_the_lowest_of_the_best_allowed_tokens(sample):
    logits = torch.full((3, 9000), -5.0)
    logits[:, [10, 5000, 8500]] = torch.tensor([9.0, -0.0, 0.0])
    allowed = np.ones((3, 9000), bool)
    allowed[1, 10] = allowed[2] = False
    assert sample(logits, allowed, [GREEDY] * 3) == [10, 5000, NO_TOKEN]


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 3e38, -3e38])
def test_no_logit_or_temperature_yields_a_masked_token(sample, value):
    options = [(heat, *cut) for heat in (0, 1e-300, 1e-6, 1, 1e300) for cut in ((0, 1), (2, 1), (0, 0), (10**30, 0.9))]
    logits = torch.full((len(options), 100), value)
    logits[:, :10] = torch.tensor([torch.nan, torch.inf] * 5)
    allowed = np.zeros(logits.shape, bool)
    allowed[:, [41, 63, 99]] = True
    assert set(sample(logits, allowed, [Draws(Sampling(*option, seed=1)).at(0) for option in options])) <= {41, 63, 99}


@pytest.mark.parametrize("varied", ["seed", "position"])
@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [8, 4, 2, 1, 1]),
        ({"temperature": 0.5}, [64, 16, 4, 1, 1]),
        ({"temperature": 1, "top_k": 2}, [8, 4, 0, 0, 0]),
        ({"temperature": 1, "top_p": 0.8}, [8, 4, 2, 0, 0]),
        ({"temperature": 1, "top_k": 3, "top_p": 0.8}, [8, 4, 0, 0, 0]),
    ],
)
def test_samples_follow_the_softmax_over_the_allowed_tokens(varied, options, weights):
    count = 4000
    logits = torch.tensor([8, 4, 2, 1, 1, 1000.0]).log().expand(count, -1)
    masks = pack(np.tile(np.arange(6) < 5, (count, 1)))
    points = [(n, 0) if varied == "seed" else (0, n) for n in range(count)]
    draws = [Draws(Sampling(**options, seed=seed)).at(position) for seed, position in points]
    found = np.bincount(TorchSampler().sample(logits, masks, draws), minlength=6)
    expected = count * np.array([*weights, 0]) / sum(weights)
    assert (abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected / count))).all()


def test_noise_favours_no_part_of_a_vocabulary():
    count, width = 8000, 256
    draws = Draws(Sampling(1, seed=0))
    tokens = TorchSampler().sample(
        torch.zeros(count, width), pack(np.ones((count, width), bool)), [draws.at(n) for n in range(count)]
    )
    chi_square = ((np.bincount(tokens, minlength=width) - count / width) ** 2).sum() / (count / width)
    assert abs(chi_square - (width - 1)) < 4 * np.sqrt(2 * width)


def test_a_wide_nucleus_is_cut_where_a_full_sort_cuts_it():
    logits = torch.from_numpy(np.random.default_rng(0).normal(size=(1, 3000))).float()
    floor = truncation_floors(logits, pack(np.ones((1, 3000), bool)), [Draws(Sampling(1, top_p=0.9)).at(0)])
    below = logits[0].double().softmax(0).sort(descending=True).values.cumsum(0) < 0.9
    assert (logits >= floor).sum() == below.sum() + 1 > 1000


def test_every_integer_is_a_seed_of_its_own():
    seeds = [0, 1, -1, 255, -256, 2**63, 2**64, 2**64 + 1, -(10**5000)]
    assert len({Draws(Sampling(1, seed=seed)).at(0) for seed in seeds}) == len(seeds)
    assert Draws(Sampling(1)).at(0) != Draws(Sampling(1)).at(0)


def test_the_pool_gives_the_right_rows_as_it_fills_and_starts_again(monkeypatch):
    from maskwright.engine.sampling import mask_pool

    monkeypatch.setattr(mask_pool, "POOL_BYTES", 40 * 5 * 4)
    pool, rng = mask_pool.MaskPool(DEVICE, 5, 16), np.random.default_rng(0)
    one_bit = pack(np.eye(160, dtype=bool))
    known = np.concatenate([one_bit, ~one_bit, np.zeros((1, 5), np.int32)])
    for _ in range(200):
        slots = pool.place(masks := rng.choice(known, 16))
        assert (pool.rows.cpu().numpy()[slots] == masks).all()


def test_a_wide_step_is_cut_as_each_row_would_be_alone():
    logits = torch.from_numpy(np.random.default_rng(0).normal(size=(150, 40))).float()
    masks, draws = pack(np.ones((150, 40), bool)), [Draws(Sampling(1, row % 9, 0.9)).at(0) for row in range(150)]
    alone = [truncation_floors(logits[[row]], masks[[row]], [draw]) for row, draw in enumerate(draws)]
    assert torch.equal(truncation_floors(logits, masks, draws), torch.cat(alone))


class Elsewhere(str):
    """Passes for CUDA on any machine."""

    type = "cuda"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, "FusedSampler"),
        (lambda logits, draws: logits.dtype == torch.bfloat16 and 1 / 0, "TorchSampler"),
        (lambda logits, draws: draws[-1].top_p < 1 and 1 / 0, "TorchSampler"),
        (lambda logits, draws: draws[-1].temperature and [0, 0], "TorchSampler"),
    ],
)
def test_a_kernel_that_fails_on_any_kind_of_request_is_left_out(monkeypatch, fault, expected):
    kernel = fused(4, 2)
    right = kernel.sample
    kernel.sample = lambda logits, masks, draws: (fault and fault(logits, draws)) or right(logits, masks, draws)
    monkeypatch.setattr(sampling, "_fused", lambda *_: kernel)
    assert type(sampling.make_sampler(Elsewhere(DEVICE), torch.bfloat16, 100, 2)).__name__ == expected


def test_a_device_that_cannot_sample_leaves_it_to_the_cpu(caplog):
    assert isinstance(sampling.make_sampler(torch.device("meta"), torch.bfloat16, 100, 2), sampling.HostSampler)
    assert "torch does not work on meta" in caplog.text


def test_the_kernel_compiles_for_a_gpu(tmp_path):
    """The interpreter accepts code that the compiler refuses, and the compiler needs no GPU."""
    pytest.importorskip("triton", reason="Triton is not installed")
    script = """
import triton
from triton.backends.compiler import GPUTarget
from maskwright.engine.sampling.fused import BLOCK, mask_and_sample

for floors in ({}, {"floors": None}):
    constants = {"width": 128256, "words": 4008, "block": BLOCK, **floors}
    types = {"logits": "*bf16", "pool": "*i32", "table": "*i64", "floors": "*fp32", "stride": "i32"}
    source = triton.compiler.ASTSource(mask_and_sample, types | dict.fromkeys(constants, "constexpr"), constants)
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": 8}).asm["cubin"]
"""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
