"""Our own grammar and matcher: the owners of the memory that the kernels work on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from operator import index
from struct import Struct
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numba import int64

from maskwright_grammars.machine.distances import measure
from maskwright_grammars.machine.lookahead import complete, forced
from maskwright_grammars.machine.memo import MemoFull
from maskwright_grammars.machine.memory import Int32s, address_of
from maskwright_grammars.machine.program import TEXT
from maskwright_grammars.machine.state import TEXT_SHARE, TOP, ArenaFull
from maskwright_grammars.machine.tokens import accept, can_end, roll_back, start
from maskwright_grammars.machine.walk import fill

if TYPE_CHECKING:
    from maskwright_grammars.vocabulary import Vocabulary

_T = TypeVar("_T")
_FIRST_ARENA = 1 << 14  # words; enough for a few hundred tokens
_pack = Struct("3q").pack


@cache
def _compiled_accept() -> Callable[[int, int, int, int], bool]:
    """Without Numba's choice among signatures, which is a third of the call and has only integers to tell apart."""
    return cast("Callable[..., bool]", cast(Any, accept).compile((int64,) * 4))


class ProgramGrammar:
    def __init__(self, program: Int32s, vocabulary: Vocabulary) -> None:
        self.program = program
        self.vocabulary = vocabulary
        self.address = address_of(program)

    def matcher(self) -> ProgramMatcher:
        return ProgramMatcher(self)

    @cached_property
    def distances(self) -> Int32s:
        distances = np.empty(self.program[TEXT], np.int32)
        measure(self.address, address_of(distances))
        return distances

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.vocabulary)


class ProgramMatcher:
    __slots__ = ("_accept", "_arena", "_grammar", "_memory", "_program", "_vocabulary", "addresses")

    def __init__(self, grammar: ProgramGrammar) -> None:
        self._grammar = grammar
        self._program, self._vocabulary = grammar.address, grammar.vocabulary.address
        self._use(np.empty(_FIRST_ARENA, np.int32))
        self._accept = _compiled_accept()
        start(self._arena, self._program)

    def fill_mask(self, row: Int32s) -> None:
        while True:
            try:
                return fill(self._arena, self._program, self._vocabulary, row)
            except (ArenaFull, MemoFull) as error:
                self.make_room(error)
            except TypeError:
                raise TypeError(
                    "the row must be a writable, contiguous, one-dimensional NumPy array of int32"
                ) from None

    def accept(self, token: int) -> bool:
        while True:
            try:
                return self._accept(self._arena, self._program, self._vocabulary, token)
            except ArenaFull as error:
                self.make_room(error)
            except OverflowError:
                return False

    def rollback(self, count: int) -> None:
        if not roll_back(self._arena, index(count)):
            raise ValueError(f"cannot take back {count} tokens: not that many were accepted")

    @property
    def is_complete(self) -> bool:
        return self._run(can_end)

    def forced_bytes(self, limit: int = 256) -> bytes:
        text = np.empty(limit, np.uint8)
        return text[: self._run(forced, text)].tobytes()

    def completion(self, limit: int) -> bytes | None:
        text = np.empty(max(limit, 0), np.uint8)
        length = self._run(complete, address_of(self._grammar.distances), text)
        return None if length < 0 else text[:length].tobytes()

    def _run(self, kernel: Callable[..., _T], *arguments: Any) -> _T:
        """`fill_mask` and `accept` spell this out, since the call would be a tenth of their time."""
        while True:
            try:
                return kernel(self._arena, self._program, *arguments)
            except ArenaFull as error:
                self.make_room(error)

    def make_room(self, cause: ArenaFull | MemoFull) -> None:
        if isinstance(cause, MemoFull):
            self._grammar.vocabulary.forget_memo()
            return
        old, text = self._memory, len(self._memory) // TEXT_SHARE
        new = np.empty(2 * len(old), np.int32)
        new[: old[TOP]], new[-text:] = old[: old[TOP]], old[-text:]
        self._use(new)

    def _use(self, memory: Int32s) -> None:
        self._memory, self._arena = memory, address_of(memory)
        self.addresses = _pack(self._arena, self._program, self._vocabulary)  # as a row of a batch's table

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a matcher cannot be copied; make another, or use rollback")
