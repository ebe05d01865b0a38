"""One way through a reply's graph."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskwright.chat.phases.alphabet import Alphabet, is_byte, symbols_of
from maskwright.chat.phases.graph import Node, Part
from maskwright_grammars import Matcher

Span = tuple[Part, str]  # Symbols, except that a name is the tool's own.


class Step(NamedTuple):
    """What one token wrote, and how to take it back."""

    spans: list[Span]
    node: Node
    inner: Matcher | None
    inner_tokens: int


class Walk:
    def __init__(self, alphabet: Alphabet, start: Node, budget: int) -> None:
        self.steps: list[Step] = []
        self.node = start
        self._alphabet = alphabet
        self._budget = budget  # Tokens of thought.
        self._inner = self._enter(start)  # The matcher of the document that the walk is in.
        self._ended = Node(final=True)

    @property
    def is_complete(self) -> bool:
        return self._inner.is_complete if self._inner else self.node.final

    def accept(self, token: int) -> bool:
        if not 0 <= token < len(self._alphabet.spellings):
            return False
        node, inner, spelling = self.node, self._inner, self._alphabet.spellings[token]
        spans: list[Span] = []
        inner_tokens, allowed = 0, True
        if token in self._alphabet.kinds.eos_ids:
            allowed = self.is_complete
            spans += self.held
            self.node, self._inner = self._ended, None
        elif node.otherwise is node and node.part and is_byte(spelling[0]) and node.edges.keys().isdisjoint(spelling):
            spans.append((node.part, spelling))
        elif inner and self._write(token, spelling, spans):
            inner_tokens = 1
        elif inner and not node.after:
            return False
        else:
            for symbol in spelling:
                inside = inner is not None and self._inner is inner
                if not (allowed := self._read(symbol, spans)):
                    break
                inner_tokens += inside
        self.steps.append(Step(spans, node, inner, inner_tokens))
        if not allowed:
            self.rollback(1)
        elif self.node.cutoff and self._is_spent(spans):
            self.node = self.node.cutoff
        return allowed

    def _is_spent(self, spans: list[Span]) -> bool:
        if self.node.part == "aside":
            return any(part == "aside" for part, _ in spans)
        return len(self.steps) >= self._budget

    def rollback(self, tokens: int) -> None:
        for _ in range(tokens):
            _, self.node, self._inner, inner_tokens = self.steps.pop()
            if self._inner and inner_tokens:
                self._inner.rollback(inner_tokens)

    def _read(self, symbol: str, spans: list[Span]) -> bool:
        if self._inner:
            return is_byte(symbol) and self._write(self._alphabet.singles.get(symbol, -1), symbol, spans)
        node = self.node
        if symbol not in node.edges and node.otherwise:
            spans += self.held
            node = self.node = node.otherwise
            if symbol not in node.edges and node.part and is_byte(symbol):
                spans.append((node.part, symbol))
                return True
        if symbol not in node.edges:
            return False
        node = self.node = node.edges[symbol]
        self._inner = self._enter(node)
        if node.after:
            spans += [("name", node.tool), ("arguments", symbol)]
        return True

    def _write(self, token: int, spelling: str, spans: list[Span]) -> bool:
        assert self._inner and self.node.part
        if token < 0 or not self._inner.accept(token):
            return False
        spans.append((self.node.part, spelling))
        if self.node.after and self._inner.is_complete:
            self.node, self._inner = self.node.after, None
        return True

    @property
    def held(self) -> list[Span]:
        """Text that would have been the start of a marker, if the reply had gone on."""
        return [(self.node.part, self.node.held)] if self.node.part and self.node.held else []

    def _enter(self, node: Node) -> Matcher | None:
        inner = node.grammar.matcher() if node.grammar else None
        if inner and node.after:
            inner.accept(self._alphabet.singles["{"])
        return inner

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        node = self.node
        if self._inner:
            self._inner.fill_mask(row)
            if node.after:
                self._allow_leaving(self._inner, node.after, row.view(np.uint32))
            return
        if node.mask is None:
            node.mask = self._mask_of(node)
        row[: len(node.mask)], row[len(node.mask) :] = node.mask, 0

    def _allow_leaving(self, inner: Matcher, after: Node, bits: NDArray[np.uint32]) -> None:
        """Add the tokens that finish a tool's arguments and go on."""
        if after.entrances is None:
            after.entrances = self._entrances(after)
        for ending, tokens in after.entrances.items():
            # Nearly always the mask settles it: the ending cannot begin here, or it stays inside a string.
            if _has(bits, ending[0]) and not _has(bits, tokens[0]):
                taken = sum(1 for _ in takewhile(inner.accept, ending))
                if taken == len(ending) and inner.is_complete:
                    for token in tokens:
                        bits[token >> 5] |= 1 << (token & 31)
                inner.rollback(taken)

    def _entrances(self, after: Node) -> dict[tuple[int, ...], list[int]]:
        alphabet = self._alphabet
        found: dict[tuple[int, ...], list[int]] = {}
        for token in {token for symbol in after.edges for token in alphabet.containing("}" + symbol)}:
            spelling = alphabet.spellings[token]
            for end in (brace.end() for brace in re.finditer("}(?=.)", spelling, re.DOTALL)):
                walk = Walk(alphabet, after, self._budget)
                ending = tuple(alphabet.singles.get(symbol, -1) for symbol in spelling[:end])
                if -1 not in ending and all(walk._read(symbol, []) for symbol in spelling[end:]):
                    found.setdefault(ending, []).append(token)
        return found

    def _mask_of(self, node: Node) -> NDArray[np.int32]:
        """Start from what is right for nearly every token, and try those that reach a boundary."""
        kinds = self._alphabet.kinds
        mask = kinds.ordinary.copy() if node.otherwise else np.zeros_like(kinds.ordinary)
        if node.final:
            mask |= kinds.ends
        bits = mask.view(np.uint32)
        for token in set(self._candidates(node)):
            if self.accept(token):
                self.rollback(1)
                bits[token >> 5] |= 1 << (token & 31)
            else:
                bits[token >> 5] &= 0xFFFFFFFF ^ 1 << (token & 31)
        return mask

    def _candidates(self, node: Node) -> Iterator[int]:
        if node.marker:
            yield from self._alphabet.containing(node.marker)
        paths = [("", node)]
        while paths:
            text, place = paths.pop()
            for symbol, target in place.edges.items():
                if not self._alphabet.begins_a_token(text + symbol):
                    continue
                if target.is_fixed if node.is_fixed else target.held:
                    paths.append((text + symbol, target))
                    yield from self._alphabet.spelled(text + symbol)
                else:
                    yield from self._alphabet.starting_with(text + symbol)

    def forced(self, limit: int) -> str:
        """The symbols that must come next."""
        text, node, inner = "", self.node, self._inner
        while len(text) < limit:
            if inner:
                forced = inner.forced_bytes(limit - len(text))
                text += symbols_of(forced)
                if not forced or not node.after or inner.completion(len(forced)) != forced:
                    break
                node, inner = node.after, None
            elif node.is_fixed and not node.final and len(node.edges) == 1:
                [(symbol, node)] = node.edges.items()
                text, inner = text + symbol, self._enter(node)
            else:
                break
        return text

    def ending(self, limit: int) -> str | None:
        """The fewest symbols that finish the reply."""
        order = count()
        queue = [(0, next(order), "", self.node)]
        seen = set()
        while queue:
            length, _, text, node = heapq.heappop(queue)
            if length > limit:
                break
            if node.final:
                return text
            if node in seen:
                continue
            seen.add(node)
            moves = [(" ", node.cutoff)] if node.part == "aside" and node.cutoff else list(node.edges.items())
            if inner := self._inner if node is self.node else self._enter(node):
                rest = inner.completion(limit - length)
                moves = [] if rest is None else [(symbols_of(rest), node.after or self._ended)]
            for symbols, target in moves:
                heapq.heappush(queue, (length + len(symbols), next(order), text + symbols, target))
        return None


def _has(bits: NDArray[np.uint32], token: int) -> bool:
    return bool(bits.item(token >> 5) >> (token & 31) & 1)
