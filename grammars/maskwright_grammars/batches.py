"""Masks for many matchers at once."""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np

from maskwright_grammars.grammar import Matcher
from maskwright_grammars.machine.batch import MATCHER, TAKEN, Int64s, fill_batch
from maskwright_grammars.machine.memo import MemoFull
from maskwright_grammars.machine.memory import Int32s
from maskwright_grammars.machine.state import ArenaFull
from maskwright_grammars.matcher import ProgramMatcher

_FOREIGN = bytes(24)


def fill_masks(
    matchers: Sequence[Matcher], rows: Int32s, guesses: Sequence[Sequence[int]] | None = None, *, forced_bytes: int = 0
) -> list[bytes]:
    """Fill a row for each matcher, and another after each of its guesses, which it must allow. No matcher moves.

    With `forced_bytes`, gives for each row what `Matcher.forced_bytes` would, up to that limit.
    """
    if guesses is None:
        first_rows, tokens = np.arange(len(matchers) + 1), np.empty(0, np.int64)
    else:
        first_rows = np.fromiter(accumulate([1 + len(path) for path in guesses], initial=0), np.int64)
        tokens = np.fromiter(chain.from_iterable(guesses), np.int64)
    if not (isinstance(rows, np.ndarray) and rows.dtype == np.int32 and rows.ndim == 2 and rows.flags.carray):
        raise TypeError("the rows must be a writable, contiguous, two-dimensional NumPy array of int32")
    if len(first_rows) != len(matchers) + 1 or len(rows) < first_rows[-1]:
        raise ValueError("each matcher needs its list of guesses, a row, and another row for each guess")

    text, spans = np.empty((first_rows[-1], forced_bytes), np.uint8), np.zeros((first_rows[-1], 2), np.int64)
    progress = np.zeros(2, np.int64)
    while True:
        # Read afresh, since a matcher that has moved to make room may stand in the list more than once.
        addresses = [matcher.addresses if type(matcher) is ProgramMatcher else _FOREIGN for matcher in matchers]
        try:
            if fill_batch(_table(addresses), first_rows, tokens, rows, text, spans, progress):
                break
            raise ValueError(f"matcher {progress[MATCHER]} does not allow its guess {progress[TAKEN]}")
        except (ArenaFull, MemoFull, ValueError) as error:
            matcher = matchers[progress[MATCHER]]
            matcher.rollback(progress[TAKEN])
            if isinstance(error, ValueError):
                raise
            assert isinstance(matcher, ProgramMatcher)
            matcher.make_room(error)

    flat = text.tobytes()
    texts = [flat[start:end] for start, end in spans.tolist()] if forced_bytes else []
    for index in range(len(matchers)) if _FOREIGN in addresses else ():
        if addresses[index] is _FOREIGN:
            own = slice(first_rows[index], first_rows[index + 1])
            path = () if guesses is None else guesses[index]
            texts[own] = _fill_in_turn(matchers[index], rows[own], path, forced_bytes)
    return texts


def _table(addresses: list[bytes]) -> Int64s:
    return np.frombuffer(b"".join(addresses), np.int64).reshape(-1, 3)


def _fill_in_turn(matcher: Matcher, rows: Int32s, guesses: Sequence[int], forced_bytes: int) -> list[bytes]:
    texts, taken = [], 0
    try:
        for row in rows:
            matcher.fill_mask(row)
            if forced_bytes:
                texts.append(matcher.forced_bytes(forced_bytes))
            if taken < len(guesses):
                if not matcher.accept(guesses[taken]):
                    raise ValueError(f"a matcher does not allow its guess {taken}")
                taken += 1
    finally:
        if taken:
            matcher.rollback(taken)
    return texts
