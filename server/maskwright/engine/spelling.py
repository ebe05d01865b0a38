"""Bytes back to tokens, for text that the grammar dictates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from maskwright_grammars import fill_masks

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from maskwright_grammars import Matcher, Vocabulary

# The forced tokens known to come next: where a matcher stands, and then after each row. So a run is spelt only once.
Pending = list[tuple[int, ...]]

_REMEMBERED_TEXTS = 4096
_FORCED_BYTES = 128  # Looked at in one go.
# SentencePiece puts a space before a text. A control character, which merges with nothing, takes that space.
_LEAD = "\x02"
_BITS = (1 << np.arange(32, dtype=np.uint32)).view(np.int32)


class Speller:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, vocabulary: Vocabulary) -> None:
        self.ids = {text: token for token, text in enumerate(vocabulary.tokens) if text}
        self._longest = max(map(len, self.ids))  # Bytes in a token.
        self.canonical = lru_cache(_REMEMBERED_TEXTS)(self._canonical)
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary
        self._lead = len(tokenizer.encode(_LEAD, add_special_tokens=False))

    def forced(self, matcher: Matcher) -> tuple[int, ...]:
        """The tokens of the text that must come next, less the last, which could merge with what follows."""
        return self._settled(matcher.forced_bytes(_FORCED_BYTES))

    def fill_masks(
        self,
        matchers: Sequence[Matcher],
        rows: NDArray[np.int32],
        guesses: Sequence[Sequence[int]],
        pendings: Sequence[Pending | None],
    ) -> None:
        """The grammars' `fill_masks`, but where the text is forced, only the token that the tokenizer would choose.

        Left to itself, a model that did not expect a key spells it out in pieces. A matcher's `Pending` gains an
        entry for each of its rows; one that has None keeps its whole masks.
        """
        texts = fill_masks(matchers, rows, guesses, forced_bytes=_FORCED_BYTES)
        narrowed, chosen, end = [], [], 0
        for path, pending in zip(guesses, pendings, strict=True):
            start, end = end, end + 1 + len(path)
            if pending is not None:
                del pending[1:]
                for row in range(start, end):
                    if tokens := pending[-1] or self._settled(texts[row]):
                        narrowed.append(row)
                        chosen.append(tokens[0])
                    pending.append(tokens[1:])
        if narrowed:
            _narrow(rows, np.array(narrowed), np.array(chosen))

    def greedy(self, text: bytes) -> list[int] | None:
        """The longest token that fits, again and again. None if the vocabulary lacks one of the bytes."""
        tokens, start = [], 0
        while start < len(text):
            ends = range(min(len(text), start + self._longest), start, -1)
            if (end := next((end for end in ends if text[start:end] in self.ids), None)) is None:
                return None
            tokens.append(self.ids[text[start:end]])
            start = end
        return tokens

    def _canonical(self, text: bytes) -> tuple[int, ...]:
        """As the tokenizer spells its whole characters. Nothing if it gives other bytes, or a special token."""
        whole = text.decode(errors="ignore")
        tokens = tuple(self._tokenizer.encode(_LEAD + whole, add_special_tokens=False)[self._lead :])
        if not text.startswith(whole.encode()) or any(token >= self._vocabulary.size for token in tokens):
            return ()
        return tokens if self._vocabulary.decode(tokens) == whole.encode() else ()

    def _settled(self, text: bytes) -> tuple[int, ...]:
        return self.canonical(text)[:-1] if len(text) > 1 else ()


def _narrow(masks: NDArray[np.int32], rows: NDArray[np.int64], tokens: NDArray[np.int64]) -> None:
    """Leave each row its token alone, if it allows it: after a wrong guess it may not."""
    bits = masks[rows, tokens >> 5] & _BITS[tokens & 31]
    masks[rows[bits != 0]] = 0
    masks[rows, tokens >> 5] |= bits
