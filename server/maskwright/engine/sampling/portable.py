"""Masking and sampling in torch, on any device. It uses no float64, which MPS lacks."""

from collections.abc import Sequence

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from maskwright.engine.sampling.draws import LOGIT_LIMIT, NO_TOKEN, Draw, uniform

BLOCK_ROWS = 16  # Sampled together. This bounds the temporary tensors, and keeps them in a CPU's cache.
_TRUNCATED_ROWS = 64  # Cut together on CUDA. A whole step's rows would take gigabytes, which the KV pool has.
_LIKELY_NUCLEUS = 256  # Tokens. Top-p looks among this many before it sorts the whole vocabulary.


class TorchSampler:
    def sample(self, logits: torch.Tensor, masks: NDArray[np.int32], draws: Sequence[Draw]) -> list[int]:
        if logits.is_cpu and not any(draw.temperature for draw in draws):
            tokens: list[int] = _best_allowed(logits.float().contiguous().numpy(), masks).tolist()
            return tokens
        blocks = [slice(row, row + BLOCK_ROWS) for row in range(0, len(draws), BLOCK_ROWS)]
        return torch.cat([_sample_block(logits[block], masks[block], draws[block]) for block in blocks]).tolist()


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _best_allowed(logits: NDArray[np.float32], masks: NDArray[np.int32]) -> NDArray[np.int64]:
    """Greedy sampling in one pass, which reads no logit under an empty word of the mask."""
    chosen, limit = np.full(len(logits), NO_TOKEN), np.float32(LOGIT_LIMIT)
    for row in range(len(logits)):
        best = np.float32(-np.inf)
        for word in range(masks.shape[1]):
            if masks[row, word]:
                for token in range(32 * word, min(32 * word + 32, logits.shape[1])):
                    if masks[row, word] >> (token & 31) & 1:
                        score = min(logits[row, token], limit) if logits[row, token] > -limit else -limit
                        if score > best:
                            best, chosen[row] = score, token
    return chosen


def _sample_block(logits: torch.Tensor, masks: NDArray[np.int32], draws: Sequence[Draw]) -> torch.Tensor:
    scores = masked(logits, masks)
    if (floors := truncation_floors(logits, masks, draws)) is not None:
        scores.masked_fill_(scores < floors[:, None], -torch.inf)
    if noisy := [row for row, draw in enumerate(draws) if draw.temperature]:
        keys = torch.tensor([draws[row].key for row in noisy]).view(torch.int32).view(-1, 2).to(scores.device)
        temperatures = scores.new_tensor([[draws[row].temperature] for row in noisy])
        tokens = torch.arange(scores.shape[1], dtype=torch.int32, device=scores.device)
        scores[noisy] -= uniform(tokens, keys[:, :1], keys[:, 1:]).log_().neg_().log_().mul_(temperatures)  # type: ignore[no-untyped-call]
    best, chosen = scores.max(dim=1)
    return chosen.masked_fill_(best == -torch.inf, NO_TOKEN)


def masked(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    """A float32 copy in which masked tokens are -inf, and all others finite."""
    if logits.is_cpu:
        hidden = torch.from_numpy(np.unpackbits(~masks.view(np.uint8), axis=1, bitorder="little").view(np.bool_))
    else:
        bits = torch.tensor([1 << bit for bit in range(8)], dtype=torch.uint8, device=logits.device)
        hidden = (torch.from_numpy(masks.view(np.uint8)).to(logits.device)[:, :, None] & bits).flatten(1) == 0
    scores = logits.float().nan_to_num(-LOGIT_LIMIT).clamp_(-LOGIT_LIMIT, LOGIT_LIMIT)
    return scores.masked_fill_(hidden[:, : scores.shape[1]], -torch.inf)


def truncation_floors(logits: torch.Tensor, masks: NDArray[np.int32], draws: Sequence[Draw]) -> torch.Tensor | None:
    """Each row's lowest logit that survives its mask, then top-k, then top-p. None if no row truncates."""
    width = logits.shape[1]
    rows = [row for row, draw in enumerate(draws) if 0 < draw.top_k < width or draw.top_p < 1]
    if not rows:
        return None
    floors = logits.new_full((len(draws),), -torch.inf, dtype=torch.float32)
    for start in range(0, len(rows), _TRUNCATED_ROWS):
        block = rows[start : start + _TRUNCATED_ROWS]
        floors[block] = _floors(masked(logits[block], masks[block]), [draws[row] for row in block])
    return floors


def _floors(scores: torch.Tensor, draws: Sequence[Draw]) -> torch.Tensor:
    width = scores.shape[1]
    ranks = [draw.top_k if draw.top_k < width else 0 for draw in draws]
    top_k = torch.tensor(ranks, device=scores.device)[:, None]
    temperature, top_p = scores.new_tensor([(draw.temperature, draw.top_p) for draw in draws]).T[:, :, None]

    best = scores.topk(min(width, max(_LIKELY_NUCLEUS, *ranks))).values
    floor = best.gather(1, (top_k - 1).clamp_(min=0)).masked_fill_(top_k == 0, -torch.inf)
    if any(draw.top_p < 1 for draw in draws):
        peak = best[:, :1].clamp(min=-LOGIT_LIMIT)

        def weights(of: torch.Tensor) -> torch.Tensor:
            return torch.exp((of - peak) / temperature).masked_fill_(of < floor, 0)

        wanted = weights(scores).sum(1, keepdim=True) * top_p
        short = weights(best).cumsum(1) < wanted
        if (short[:, -1:] & (top_p < 1)).any():
            best = scores.sort(descending=True).values
            short = weights(best).cumsum(1) < wanted
        nucleus = best.gather(1, short[:, :-1].sum(1, keepdim=True))
        floor = torch.where(top_p < 1, torch.maximum(floor, nucleus), floor)
    return floor[:, 0]
