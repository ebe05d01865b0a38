"""What a matcher written in Python starts its masks from."""

import numpy as np

from maskwright_grammars.machine.memory import Int32s
from maskwright_grammars.vocabulary import Vocabulary


class TokenKinds:
    """Which tokens have bytes and which end a text, each also as a mask. It does not keep the vocabulary alive."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.tokens, self.eos_ids = vocabulary.tokens, vocabulary.eos_ids
        self.ordinary = _mask([token for token, text in enumerate(self.tokens) if text], vocabulary.words)
        self.ends = _mask(list(self.eos_ids), vocabulary.words)


def _mask(tokens: list[int], words: int) -> Int32s:
    bits = np.zeros(32 * words, np.bool_)
    bits[tokens] = True
    return np.packbits(bits, bitorder="little").view(np.int32)
