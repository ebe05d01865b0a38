"""The masks of a whole decoding step in one kernel call."""

import numpy as np
from numpy.typing import NDArray

from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.lookahead import forced
from maskwright_grammars.machine.memory import Int32s, entry, words
from maskwright_grammars.machine.tokens import accept, roll_back
from maskwright_grammars.machine.walk import fill

Int64s = NDArray[np.int64]

# The progress of a call, which can go on after an exception: the matcher in hand, and how many guesses it has taken.
MATCHER, TAKEN = 0, 1


@entry
def fill_batch(
    addresses: Int64s,  # [matchers, 3]: arena, program and vocabulary; zeros for one to leave out
    first_rows: Int64s,  # [matchers + 1]
    guesses: Int64s,  # one between each two rows of a matcher
    rows: Int32s,
    text: NDArray[np.uint8],  # [rows, limit]: room for forced bytes
    spans: Int64s,  # [rows, 2]: where each row's forced bytes are in the flattened text
    progress: Int64s,
) -> bool:
    """False if a guess is not allowed."""
    limit = text.shape[1]
    for index in range(progress[MATCHER], len(addresses)):
        arena, program, vocabulary = addresses[index, 0], addresses[index, 1], addresses[index, 2]
        if not arena:
            continue
        progress[MATCHER], progress[TAKEN] = index, 0
        start = end = 0
        for row in range(first_rows[index], first_rows[index + 1]):
            if row > first_rows[index]:
                token = guesses[row - index - 1]
                if not accept(arena, program, vocabulary, token):
                    return False
                progress[TAKEN] += 1
                first, last = t.bytes_of(words(vocabulary), token)
                start += last - first
            fill(arena, program, vocabulary, rows[row])
            if limit:
                if start > end or end % limit == 0:  # otherwise it is the rest of the last row's, which was whole
                    start = row * limit
                    end = start + forced(arena, program, text[row])
                spans[row, 0], spans[row, 1] = start, end
        roll_back(arena, progress[TAKEN])
    return True
