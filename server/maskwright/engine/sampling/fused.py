"""Masking and sampling in one Triton pass. A step uploads 32 bytes a row, launches once and reads the tokens back."""

from collections.abc import Sequence
from types import FunctionType

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from maskwright.engine.sampling.draws import LOGIT_LIMIT, Draw, uniform
from maskwright.engine.sampling.mask_pool import MaskPool
from maskwright.engine.sampling.portable import truncation_floors

BLOCK = 4096  # Tokens for one program.

# The columns of a step's table. The kernel leaves the best candidate in the first: the score in the high half, and
# the complement of the token in the low half, so that the lowest token wins a tie and no candidate reads as NO_TOKEN.
_BEST, _SLOT, _KEY, _TEMPERATURE = range(4)
_NO_CANDIDATE = -(1 << 63)

_LIMIT = tl.constexpr(LOGIT_LIMIT)
# Triton wants its language among the globals of whatever it compiles.
_uniform = triton.jit(FunctionType(uniform.__code__, globals()))


@triton.jit  # type: ignore[untyped-decorator]
def mask_and_sample(  # type: ignore[no-untyped-def]
    logits, pool, table, floors, stride, width: tl.constexpr, words: tl.constexpr, block: tl.constexpr
):
    row = tl.program_id(1).to(tl.int64)
    first = tl.program_id(0) * block
    entry = table + row * 4
    word = first // 32 + tl.arange(0, block // 32)
    bits = tl.load(pool + tl.load(entry + 1) * words + word, mask=word < words, other=0)
    # Outside strings nearly every block is wholly masked, and its logits are never read.
    if tl.max((bits != 0).to(tl.int32)) > 0:
        token = first + tl.arange(0, block)
        allowed = (tl.reshape((bits[:, None] >> tl.arange(0, 32)[None, :]) & 1, (block,)) != 0) & (token < width)
        score = tl.load(logits + row * stride + token, mask=token < width, other=0).to(tl.float32)
        score = tl.minimum(tl.where(score > -_LIMIT, score, -_LIMIT), _LIMIT)
        if floors is not None:
            allowed = allowed & (score >= tl.load(floors + row))
        temperature = tl.load(entry + 3).to(tl.int32).to(tl.float32, bitcast=True)
        if temperature > 0:
            key = tl.load(entry + 2)
            score -= tl.log(-tl.log(_uniform(token, key.to(tl.int32), (key >> 32).to(tl.int32)))) * temperature
        best, offset = tl.max(tl.where(allowed, score, -float("inf")), 0, return_indices=True)
        if best > -float("inf"):
            # Floats order as their sign and magnitude do.
            magnitude = best.to(tl.int32, bitcast=True) & 0x7FFFFFFF
            rank = tl.where(best < 0, -magnitude, magnitude).to(tl.int64)
            tl.atomic_max(entry, ((rank + 1) << 32) - 1 - (first + offset), sem="relaxed")


class FusedSampler:
    def __init__(self, device: torch.device, words: int, max_rows: int) -> None:
        self.pool = MaskPool(device, words, max_rows)
        self._staging = torch.zeros((max_rows, 4), dtype=torch.int64, pin_memory=device.type == "cuda")
        self._staged = self._staging.numpy()
        self._table = torch.empty_like(self._staging, device=device)

    def sample(self, logits: torch.Tensor, masks: NDArray[np.int32], draws: Sequence[Draw]) -> list[int]:
        self.stage(masks, draws)
        # Triton launches on the thread's current device, wherever the tensors are.
        with torch.cuda.device_of(logits):  # type: ignore[no-untyped-call]
            table = self.launch(logits.contiguous(), truncation_floors(logits, masks, draws))
        tokens: list[int] = (~table.cpu().numpy()[:, _BEST].astype(np.int32)).tolist()
        return tokens

    def stage(self, masks: NDArray[np.int32], draws: Sequence[Draw]) -> None:
        """The host's part, which overlaps the forward pass."""
        staged = self._staged[: len(draws)]
        staged[:, _SLOT] = self.pool.place(masks)
        staged[:, _BEST] = _NO_CANDIDATE
        staged[:, _KEY] = [draw.key for draw in draws]
        staged.view(np.float32)[:, 2 * _TEMPERATURE] = [draw.temperature for draw in draws]

    def launch(self, logits: torch.Tensor, floors: torch.Tensor | None) -> torch.Tensor:
        """The device's part, which never waits for the host and so fits in a CUDA graph."""
        count, width = logits.shape
        table = self._table[:count].copy_(self._staging[:count], non_blocking=True)
        rows = self.pool.rows
        mask_and_sample[-(-width // BLOCK), count](
            logits, rows, table, floors, logits.stride(0), width, rows.shape[1], BLOCK, num_warps=8
        )
        return table
