"""A peer's grammar and matcher. End tokens and special tokens are dealt with here, alike for every peer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from maskwright_grammars.backends.peer import Peer
from maskwright_grammars.machine.memory import Int32s
from maskwright_grammars.token_kinds import TokenKinds


@dataclass(frozen=True, slots=True)
class PeerGrammar:
    peer: Peer
    native: Any
    kinds: TokenKinds

    def matcher(self) -> PeerMatcher:
        return PeerMatcher(self)


class PeerMatcher:
    def __init__(self, grammar: PeerGrammar) -> None:
        self._kinds = grammar.kinds
        self._cursor = grammar.peer.cursor(grammar.native)
        self._accepted = 0
        self._ends = 0  # how many of those are end tokens, which the cursor never sees

    def fill_mask(self, row: Int32s) -> None:
        words = len(self._kinds.ends)
        if row.dtype != np.int32 or row.ndim != 1 or len(row) < words or not row.flags.carray:
            raise ValueError(f"a mask needs a writable, contiguous row of at least {words} int32 words")
        row.fill(0)
        mask = row[:words]
        if not self._ends:
            self._cursor.fill_mask(mask)
            mask &= self._kinds.ordinary
        if self._cursor.can_end():
            mask |= self._kinds.ends

    def accept(self, token: int) -> bool:
        tokens = self._kinds.tokens
        if not 0 <= token < len(tokens):
            return False
        if tokens[token]:
            is_allowed = not self._ends and self._cursor.accept(int(token))
        else:
            is_allowed = token in self._kinds.eos_ids and self._cursor.can_end()
            self._ends += is_allowed
        self._accepted += is_allowed
        return is_allowed

    def rollback(self, count: int) -> None:
        if not 0 <= count <= self._accepted:
            raise ValueError(f"cannot take back {count} tokens: not that many were accepted")
        if count > self._ends:
            self._cursor.rollback(count - self._ends)
        self._accepted -= count
        self._ends = max(self._ends - count, 0)

    @property
    def is_complete(self) -> bool:
        return self._cursor.can_end()

    def forced_bytes(self, limit: int = 256) -> bytes:
        return b""

    def completion(self, limit: int) -> bytes | None:
        return b"" if self.is_complete else None
