"""A model's tokens as bytes, prepared for masks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import index
from typing import Any

from maskwright_grammars.machine import trie
from maskwright_grammars.machine.memory import address_of
from maskwright_grammars.tokenizers import token_bytes
from maskwright_grammars.warming import warm

MEMO_BYTES = 256 << 20  # the most that a vocabulary keeps of scans; beyond it they are forgotten and made again


class Vocabulary:
    """Build it once for a model: what it learns about strings and numbers serves every schema.

    `tokens` holds each token's bytes, or None for a special token, which is never allowed inside a document.
    `size` is the width of the logits, if that is not the number of tokens.
    """

    def __init__(self, tokens: Sequence[bytes | None], eos_ids: Iterable[int], size: int | None = None) -> None:
        self.size = len(tokens) if size is None else size
        self.words = -(-self.size // 32)
        self.eos_ids = tuple(dict.fromkeys(map(index, eos_ids)))
        if not self.eos_ids or not all(0 <= token < self.size for token in self.eos_ids):
            raise ValueError(f"a vocabulary of {self.size} tokens needs end tokens within it, not {list(self.eos_ids)}")
        self.tokens = [token or b"" for token in tokens[: self.size]] + [b""] * (self.size - len(tokens))
        for token in self.eos_ids:
            self.tokens[token] = b""
        self._memory = trie.lay_out(self.tokens, self.eos_ids, MEMO_BYTES // 4)
        self.address = address_of(self._memory)
        warm(self)

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Any, size: int | None = None, eos_ids: int | Iterable[int] | None = None
    ) -> Vocabulary:
        """From a Hugging Face tokenizer. `eos_ids` adds to the tokenizer's own end token."""
        own = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        return cls(token_bytes(tokenizer), [*own, *([] if eos_ids is None else _as_list(eos_ids))], size)

    def decode(self, tokens: Iterable[int]) -> bytes:
        return b"".join([self.tokens[token] for token in tokens])

    def forget_memo(self) -> None:
        trie.forget_memo(self._memory)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not keep this one's address."""
        return type(self), (self.tokens, self.eos_ids)


def _as_list(tokens: int | Iterable[int]) -> list[int]:
    return list(tokens) if isinstance(tokens, Iterable) else [tokens]
