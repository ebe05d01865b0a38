"""What decides a sampled token. Its noise depends on the seed, the position and the token, and on nothing else.

A draw picks the allowed token with the highest logit + temperature * Gumbel noise, which is an exact sample from the
softmax. Nothing is divided by the temperature, so a small one cannot overflow.
"""

import hashlib
import secrets
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine.interface import Sampling

NO_TOKEN = -1  # Drawn from an empty mask.
# Logits are clamped to this, and NaN counts as the lowest, so every allowed token beats every masked one.
LOGIT_LIMIT = 1e30
_TEMPERATURES = (1e-6, 1e6)  # A lower one is greedy, and a higher one would change nothing.
_UINT64 = (1 << 64) - 1


class Draw(NamedTuple):
    temperature: float
    top_k: int
    top_p: float
    key: int  # A signed 64-bit hash of the seed and the position.


GREEDY = Draw(0.0, 0, 1.0, 0)


class Sampler(Protocol):
    def sample(self, logits: torch.Tensor, masks: NDArray[np.int32], draws: Sequence[Draw]) -> list[int]:
        """One token for each row of logits, mask and draw."""


class Draws:
    """One request's draw at each position."""

    def __init__(self, sampling: Sampling) -> None:
        seed = secrets.randbits(64) if sampling.seed is None else sampling.seed
        digest = hashlib.blake2b(seed.to_bytes(seed.bit_length() // 8 + 1, signed=True), digest_size=8).digest()
        self._seed = int.from_bytes(digest)
        self._sampling = sampling

    def at(self, position: int) -> Draw:
        sampling = self._sampling
        if sampling.temperature < _TEMPERATURES[0]:
            return GREEDY
        # SplitMix64, by Steele, Lea and Flood.
        key = (self._seed + position * 0x9E3779B97F4A7C15) & _UINT64
        key = ((key ^ (key >> 30)) * 0xBF58476D1CE4E5B9) & _UINT64
        key = ((key ^ (key >> 27)) * 0x94D049BB133111EB) & _UINT64
        key = (key ^ (key >> 31)) - (1 << 63)
        return Draw(min(sampling.temperature, _TEMPERATURES[1]), sampling.top_k, sampling.top_p, key)


def uniform(token, key_low, key_high):  # type: ignore[no-untyped-def]
    """A float32 strictly between 0 and 1, from int32 tensors whose products wrap around.

    Triton compiles this very function, so it holds only operators that torch and Triton share. Their shifts keep the
    sign, hence the masks.
    """
    bits = (token ^ key_low) * 0x7FEB352D
    bits = ((bits ^ ((bits >> 16) & 0xFFFF)) + key_high) * 0x21F0AAAD
    bits = (bits ^ ((bits >> 15) & 0x1FFFF)) * 0x735A2D97
    bits = bits ^ ((bits >> 15) & 0x1FFFF)
    return ((bits & 0x7FFFFF) + 0.5) * 1.1920928955078125e-07
