"""Masking and sampling: one Triton pass on CUDA, and torch elsewhere. Both pick the same tokens."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine.sampling.draws import GREEDY, Draw, Sampler
from maskwright.engine.sampling.portable import TorchSampler

logger = logging.getLogger(__name__)

_PLAIN_DRAWS = [GREEDY, Draw(1.0, 0, 1.0, -(3**39))]
_TRUNCATED_DRAWS = [Draw(0.7, 20, 0.8, 5**27), Draw(2.0, 0, 0.9, 7**22)]


class HostSampler(TorchSampler):
    """Samples on the CPU, wherever the logits are."""

    def sample(self, logits: torch.Tensor, masks: NDArray[np.int32], draws: Sequence[Draw]) -> list[int]:
        return super().sample(logits.cpu(), masks, draws)


def make_sampler(device: torch.device, dtype: torch.dtype, width: int, max_rows: int) -> Sampler:
    """The fastest one that picks the same tokens as the CPU. Trying it also compiles all that a request could need."""
    words = -(-width // 32)
    ways: dict[str, Callable[[], Sampler]] = {}
    if device.type == "cuda":
        ways["Triton"] = partial(_fused, device, words, max_rows)
    if device.type != "cpu":
        ways["torch"] = TorchSampler
    random = np.random.default_rng(0)
    logits = torch.from_numpy(random.normal(0, 2, (2, width)))
    logits[0, width // 2] = 20  # Devices break a tie differently.
    masks = random.integers(1 << 32, size=(2, words), dtype=np.uint32).view(np.int32)
    masks[0, width // 2 // 32] = -1
    host = HostSampler()
    host.sample(logits, masks, [GREEDY, GREEDY])
    for name, make in ways.items():
        try:
            sampler = make()
            # Penalties and bias turn logits into float32.
            for kind, draws in product({dtype, torch.float32}, (_PLAIN_DRAWS, _TRUNCATED_DRAWS)):
                rounded = logits.to(kind)
                if sampler.sample(rounded.to(device), masks, draws) != host.sample(rounded, masks, draws):
                    raise ArithmeticError("it picks other tokens than the CPU does")
        except Exception as error:  # Triton is absent on Windows, and needs a C compiler, which slim images lack.
            logger.warning("Sampling takes a slower way, because %s does not work on %s: %s", name, device, error)
        else:
            return sampler
    return host


def _fused(device: torch.device, words: int, max_rows: int) -> Sampler:
    from maskwright.engine.sampling.fused import FusedSampler

    return FusedSampler(device, words, max_rows)
