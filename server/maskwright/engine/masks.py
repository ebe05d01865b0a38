"""A step's masks: a row for each token that is to be sampled."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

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
    for turn in turns:
        rows = masks[turn.rows.start : turn.rows.stop]
        with alone(turn.sequence):
            if (matcher := turn.sequence.matcher) is None:
                rows[:] = unconstrained
            elif len(rows):
                _fill_rows(turn, matcher, rows, speller)


def _fill_rows(turn: Turn, matcher: Matcher, rows: NDArray[np.int32], speller: Speller) -> None:
    pending, closing = turn.sequence.pending, turn.sequence.closing
    del pending[1:]
    for row, guess in zip(rows, [*turn.guesses, None], strict=True):
        if closing is None:
            pending.append(speller.fill_mask(matcher, row, pending[-1]))
        else:
            matcher.fill_mask(row)
        if guess is not None:
            matcher.accept(guess)
    if turn.guesses:
        matcher.rollback(len(turn.guesses))


def mask_of(tokens: list[int], words: int) -> NDArray[np.int32]:
    allowed = np.zeros(words * 32, np.bool_)
    allowed[tokens] = True
    return np.packbits(allowed, bitorder="little").view(np.int32)
