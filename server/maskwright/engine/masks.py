"""A step's masks: a row for each token that is to be sampled."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from maskwright.engine.sequence import Turn, alone
from maskwright.engine.spelling import Speller

if TYPE_CHECKING:
    from maskwright_grammars import Matcher


def fill_masks(
    turns: Iterable[Turn], masks: NDArray[np.int32], speller: Speller, unconstrained: NDArray[np.int32]
) -> None:
    """Write each turn's rows: the mask where its sequence stands, and then the one after each guess.

    Every matcher is left where it stood, and `pending` gains the forced tokens that follow each row.
    """
    runs: list[list[Turn]] = []  # Of constrained turns whose rows adjoin.
    for turn in turns:
        if turn.sequence.request.grammar is None:
            masks[turn.rows.start : turn.rows.stop] = unconstrained
        elif turn.rows and runs and runs[-1][-1].rows.stop == turn.rows.start:
            runs[-1].append(turn)
        elif turn.rows:
            runs.append([turn])
    for run in runs:
        try:
            _fill_run(run, masks, speller)
        except Exception:  # Only the turn that is at fault must fail.
            for turn in run:
                with alone(turn.sequence):
                    _fill_run([turn], masks, speller)


def _fill_run(run: list[Turn], masks: NDArray[np.int32], speller: Speller) -> None:
    sequences = [turn.sequence for turn in run]
    speller.fill_masks(
        [cast("Matcher", sequence.matcher) for sequence in sequences],
        masks[run[0].rows.start : run[-1].rows.stop],
        [turn.guesses for turn in run],
        [sequence.pending if sequence.closing is None else None for sequence in sequences],
    )


def mask_of(tokens: list[int], words: int) -> NDArray[np.int32]:
    allowed = np.zeros(words * 32, np.bool_)
    allowed[tokens] = True
    return np.packbits(allowed, bitorder="little").view(np.int32)
