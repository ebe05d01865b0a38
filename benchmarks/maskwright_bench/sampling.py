"""Masking and sampling on a GPU: our one pass, beside uploading the masks, XGrammar's kernel and torch's sampling."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from time import perf_counter

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine import Sampling
from maskwright.engine.sampling.draws import Draws
from maskwright_bench.errors import BenchmarkError
from maskwright_bench.report import Report, log_axes, table

WIDTH = 128_256  # Llama 3's vocabulary.
MODES = ("greedy", "sampled")
RECURRING_MASKS = 64
NEW_SHARE = 0.05  # Of a step's masks, on average: never seen before, so we must upload them too.
_WARM_UP_STEPS = 10
_BUSY_CYCLES = 10_000_000  # Several milliseconds, which stand in for the forward pass.


class Step:
    """One step's inputs, and each side's way to queue the work that leaves the tokens on the device."""

    def __init__(self, device: torch.device, batch: int, width: int, sampled: bool) -> None:
        import xgrammar

        from maskwright.engine.sampling.fused import FusedSampler

        self._apply_mask = xgrammar.apply_token_bitmask_inplace
        self._sampled = sampled
        self._logits = torch.randn(batch, width, device=device, dtype=torch.bfloat16)
        self._pinned = torch.empty((batch, width // 32), dtype=torch.int32, pin_memory=device.type == "cuda")
        self._uploaded = torch.empty_like(self._pinned, device=device)
        self._stream = _masks(batch, width)
        self._sampler = FusedSampler(device, width // 32, batch)
        self._draws = [Draws(Sampling(float(sampled), seed=row)).at(0) for row in range(batch)]
        self.masks = self._pinned.numpy()

    def advance(self) -> None:
        self.masks[:] = next(self._stream)
        self._logits.normal_()

    def ours(self) -> torch.Tensor:
        self._sampler.stage(self.masks, self._draws)
        return self._sampler.launch(self._logits, None)

    def peer(self) -> torch.Tensor:
        self._apply_mask(self._logits, self._uploaded.copy_(self._pinned, non_blocking=True))
        if not self._sampled:
            return self._logits.argmax(-1)
        # The exponential race, which is faster than torch.multinomial and does not wait for the device.
        chances = self._logits.softmax(-1, dtype=torch.float32)
        return chances.div_(torch.empty_like(chances).exponential_()).argmax(-1)

    def agree(self) -> bool:
        """Both sides pick allowed tokens, and equally good ones when greedy."""
        ours, peer = self._sampler.sample(self._logits, self.masks, self._draws), self.peer().tolist()
        our_logits, peer_logits = (self._logits[range(len(ours)), tokens] for tokens in (ours, peer))
        return bool(our_logits.isfinite().all()) and (self._sampled or torch.equal(our_logits, peer_logits))


def run(batches: Sequence[int] = (1, 32, 256), steps: int = 200) -> Report:
    if not torch.cuda.is_available():
        raise BenchmarkError("The sampling benchmark needs a CUDA GPU, and torch finds none.")
    for package in ("triton", "xgrammar"):
        if not find_spec(package):
            raise BenchmarkError(f"The sampling benchmark needs {package}, which is not installed.")

    rows: list[dict[str, object]] = []
    for batch in batches:
        for mode in MODES:
            step = Step(torch.device("cuda"), batch, WIDTH, mode == "sampled")
            step.advance()
            if not step.agree():
                raise BenchmarkError(f"Maskwright and XGrammar disagree at batch {batch}, {mode}. Please report it.")
            row: dict[str, object] = {"batch": batch, "mode": mode}
            for name, clock in (("device", _device_us), ("wall", _wall_us)):
                ours, peer = (_mean_us(step, partial(clock, side), steps) for side in (step.ours, step.peer))
                row |= {f"{name}_us": ours, f"peer_{name}_us": peer, f"{name}_ratio": peer / ours}
            rows.append(row)

    gpu = torch.cuda.get_device_name()
    header = ["Batch", "Mode", "Device, µs", "Peer, µs", "Ratio", "Wall, µs", "Peer, µs", "Ratio"]
    conditions = (
        f"{gpu}, torch {torch.__version__}. Means of {steps} steps on {WIDTH:,} random bfloat16 logits a row.\n"
        f"The masks are synthetic: half dense, half sparse, and {NEW_SHARE:.0%} new in each step.\n"
        "The peer uploads its masks from pinned memory, applies XGrammar's kernel and samples in torch.\n"
        "Device: the GPU's time, uploads included, with the host's work hidden behind a forward pass.\n"
        "Wall: from masks on the host to tokens on the host with the GPU idle, so our hashing of the masks counts."
    )
    markdown = f"# Sampling\n\n{table(header, [list(row.values()) for row in rows])}\n\n{conditions}"
    return Report("sampling", markdown, {"gpu": gpu, "width": WIDTH, "new_share": NEW_SHARE, "rows": rows})


def plot(report: Report, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    for axes, mode in zip(figure.subplots(1, len(MODES), sharey=True), MODES, strict=True):
        rows = [row for row in report.data["rows"] if row["mode"] == mode]
        batches = [row["batch"] for row in rows]
        axes.plot(batches, [row["device_us"] for row in rows], "o-", label="maskwright")
        axes.plot(batches, [row["peer_device_us"] for row in rows], "s--", label="XGrammar and torch")
        axes.set(title=mode.capitalize(), xlabel="Batch", ylabel="The GPU's time for a step, µs")
        log_axes(axes, batches)
        axes.legend(frameon=False)
    figure.suptitle(f"Masking and sampling, {report.data['gpu']} (lower is faster)")
    figure.savefig(path, dpi=130)


def _masks(batch: int, width: int) -> Iterator[NDArray[np.int32]]:
    """Dense masks are like a string's interior, and sparse ones like the place of a key."""
    rng = np.random.default_rng(0)
    allowed = rng.random((RECURRING_MASKS, width)) < np.resize([0.97, 2e-4], (RECURRING_MASKS, 1))
    allowed[:, 0] = True
    recurring = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    while True:
        masks = rng.choice(recurring, batch)
        new = rng.random(batch) < NEW_SHARE
        masks[new, -1] = rng.integers(1 << 31, size=new.sum())
        yield masks


def _mean_us(step: Step, measure: Callable[[], float], steps: int) -> float:
    times = []
    for _ in range(_WARM_UP_STEPS + steps):
        step.advance()
        torch.cuda.synchronize()
        times.append(measure())
    return mean(times[_WARM_UP_STEPS:])


def _device_us(side: Callable[[], torch.Tensor]) -> float:
    start, end = (torch.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(_BUSY_CYCLES)  # type: ignore[no-untyped-call]
    start.record()
    side()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1e3


def _wall_us(side: Callable[[], torch.Tensor]) -> float:
    start = perf_counter()
    side().cpu()
    return (perf_counter() - start) * 1e6
