"""Tokens as strings of symbols. A symbol below 256 is a byte, and a special token is the one symbol 256 + its id."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from functools import cache
from typing import TYPE_CHECKING

from maskwright_grammars import Vocabulary
from maskwright_grammars.token_kinds import TokenKinds

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_CONTROL = re.compile(r"(<[^<>\s]+>|\[/?[A-Z_]+\])")
_LAST_SYMBOL = chr(0x10FFFF)


def is_byte(symbol: str) -> bool:
    return symbol <= "\xff"


def symbols_of(text: bytes) -> str:
    return text.decode("latin-1")


def bytes_of(symbols: str) -> bytes:
    """Special tokens have none."""
    return symbols.encode("latin-1", errors="ignore")


class Alphabet:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, vocabulary: Vocabulary) -> None:
        self.spellings = [symbols_of(text) or chr(256 + token) for token, text in enumerate(vocabulary.tokens)]
        self.longest = max(map(len, self.spellings))
        self.singles = {spelling: token for token, spelling in enumerate(self.spellings) if len(spelling) == 1}
        self.kinds = TokenKinds(vocabulary)
        self._tokenizer = tokenizer
        self._tokens = sorted(range(vocabulary.size), key=self.spellings.__getitem__)
        self._sorted = [self.spellings[token] for token in self._tokens]
        # Both are asked only about the formats' few texts.
        self.spell = cache(self._spell)
        self.containing = cache(self._containing)

    def _spell(self, text: str) -> str:
        """The symbols of a format's text, in which the name of a special token stands for that token."""
        return "".join(self._special(piece) or symbols_of(piece.encode()) for piece in _CONTROL.split(text))

    def _special(self, piece: str) -> str:
        token = self._tokenizer.convert_tokens_to_ids(piece) if _CONTROL.fullmatch(piece) else None
        if not isinstance(token, int) or token >= len(self.spellings):
            return ""
        return self.spellings[token] if self._tokenizer.convert_ids_to_tokens(token) == piece else ""

    def _containing(self, symbols: str) -> list[int]:
        return [token for token, spelling in enumerate(self.spellings) if symbols in spelling]

    def begins_a_token(self, symbols: str) -> bool:
        index = bisect_left(self._sorted, symbols)
        return index < len(self._sorted) and self._sorted[index].startswith(symbols)

    def spelled(self, symbols: str) -> list[int]:
        return self._tokens[bisect_left(self._sorted, symbols) : bisect_right(self._sorted, symbols)]

    def starting_with(self, symbols: str) -> list[int]:
        return self._tokens[bisect_left(self._sorted, symbols) : bisect_left(self._sorted, symbols + _LAST_SYMBOL)]

    def fewest_tokens(self, symbols: str, begun: int = 0) -> int:
        """No spelling of the text has fewer, even if an earlier token holds up to `begun` of its symbols."""
        count, start, reach = 0, 0, begun
        while reach < len(symbols):
            furthest = reach + 1
            for position in range(start, reach + 1):
                while furthest < len(symbols) and self.begins_a_token(symbols[position : furthest + 1]):
                    furthest += 1
            count, start, reach = count + 1, reach + 1, furthest
        return count
