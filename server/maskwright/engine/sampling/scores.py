"""What some requests want done with the logits: penalties and bias before sampling, log-probabilities after it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine.guide import Wanted
from maskwright.engine.interface import Logprobs, Sampling
from maskwright.engine.sampling.draws import LOGIT_LIMIT
from maskwright.engine.sampling.portable import BLOCK_ROWS, masked
from maskwright.engine.sequence import Turn


class Shifts(NamedTuple):
    """What is added to which logits."""

    rows: list[int]
    tokens: list[int]
    amounts: list[float]


def shifts(turns: Iterable[Turn]) -> Shifts:
    found = Shifts([], [], [])
    for turn in turns:
        sampling = turn.sequence.request.sampling
        if not turn.rows or not (sampling.logit_bias or sampling.penalises):
            continue
        uses = turn.sequence.uses.copy()
        shift = {token: _shift(sampling, token, uses[token]) for token in (*sampling.logit_bias, *uses)}
        for row, guess in zip(turn.rows, [None, *turn.guesses], strict=True):
            if guess is not None:
                uses[guess] += 1
                shift[guess] = _shift(sampling, guess, uses[guess])
            found.rows.extend([row] * len(shift))
            found.tokens.extend(shift)
            found.amounts.extend(shift.values())
    return found


def adjusted(logits: torch.Tensor, shifts: Shifts) -> torch.Tensor:
    """The logits themselves if no request has a penalty or a bias, else a copy."""
    if not shifts.rows:
        return logits
    scores = logits.to(torch.float32, copy=True)
    scores[torch.tensor(shifts.rows), torch.tensor(shifts.tokens)] += scores.new_tensor(shifts.amounts)
    return scores


def _shift(sampling: Sampling, token: int, uses: int) -> float:
    penalty = sampling.presence_penalty + sampling.frequency_penalty * uses if uses else 0.0
    return min(max(sampling.logit_bias.get(token, 0.0) - penalty, -LOGIT_LIMIT), LOGIT_LIMIT)


def logprobs(logits: torch.Tensor, masks: NDArray[np.int32], wanted: Wanted) -> list[Logprobs]:
    records = []
    for start in range(0, len(wanted), BLOCK_ROWS):
        rows, tokens, sizes = map(list, zip(*wanted[start : start + BLOCK_ROWS], strict=True))
        scores = logits[rows].float().nan_to_num(-LOGIT_LIMIT).log_softmax(1).clamp_(min=-LOGIT_LIMIT)
        chosen = scores[list(range(len(rows))), tokens]
        among_allowed = (chosen - masked(scores, masks[rows]).logsumexp(1)).clamp_(max=0)
        top = scores.topk(min(max(sizes), scores.shape[1]))
        columns = chosen.tolist(), among_allowed.tolist(), top.indices.tolist(), top.values.tolist(), sizes
        records += [
            Logprobs(logprob, masked_logprob, list(zip(ids[:size], values[:size], strict=True)))
            for logprob, masked_logprob, ids, values, size in zip(*columns, strict=True)
        ]
    return records
