"""Writes a graph as a program."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from hashlib import sha256
from itertools import accumulate
from struct import pack

import numpy as np

from maskwright_grammars.automata.cache import memoised
from maskwright_grammars.automata.dfa import Dfa
from maskwright_grammars.automata.language import Language
from maskwright_grammars.compiler.graph import Container, Run, Value
from maskwright_grammars.compiler.pruning import Reach, member_heights, reach
from maskwright_grammars.limits import MAX_DEPTH, UNBOUNDED
from maskwright_grammars.machine import bands
from maskwright_grammars.machine import program as p
from maskwright_grammars.machine.memory import Int32s
from maskwright_grammars.schema.forms import ANY_TEXT

_A_WORD_A_CHARACTER = f"utf-32-{sys.byteorder[0]}e"


@memoised(32, lambda words, *_: len(words))
def automaton_words(dfa: Dfa, mode: int) -> bytes:
    columns = dfa.classes + 1
    width = 1 + dfa.table.shape[1]
    touched = bands.of_classes(dfa.bounds, dfa.classes, width - 1)
    first_bands = p.BOUNDS + 2 * len(columns)
    first_state = first_bands + len(touched)
    digest = np.frombuffer(dfa.digest[:8], np.int32) ^ mode
    header = [*digest, mode, first_state + width, len(columns), width, first_bands]
    ascii_columns = columns[np.searchsorted(dfa.bounds, np.arange(128), "right") - 1]
    states = np.column_stack((dfa.shortest, first_state + width * dfa.table))
    return np.concatenate(
        (header, ascii_columns, dfa.bounds, columns, touched, states.ravel()), dtype=np.int32
    ).tobytes()


class Writer:
    def __init__(self) -> None:
        self._code = [0] * (p.HEADER + p.EDGE)  # the header, and the edge that takes the document
        self._values: list[int] = []
        self._text = bytearray()
        self._automata: list[bytes] = []
        self._automata_words = 0
        self._offsets: dict[tuple[Dfa, int], int] = {}
        self._lexemes: dict[tuple[Language, int], int] = {}
        self._options: dict[Container, list[int]] = {}
        self._has_large_table = False

    def copy(self) -> Writer:
        copy = Writer()
        copy._code, copy._values, copy._text = self._code.copy(), self._values.copy(), self._text.copy()
        copy._automata, copy._lexemes = self._automata.copy(), self._lexemes.copy()
        copy._offsets, copy._automata_words = self._offsets.copy(), self._automata_words
        return copy

    def write(self, values: Iterable[Value]) -> None:
        """Write the values that come next by index."""
        self._values += [self._value(value) if value.height < UNBOUNDED else 0 for value in values]

    def finish(self, root: Value, spacing: int) -> Int32s:
        code = self._code
        code[p.SPACING], code[p.ROOT], code[p.HEADER + p.VALUE], code[p.VALUES] = (
            spacing,
            p.HEADER,
            root.index,
            len(code),
        )
        code += self._values
        code[p.TEXT] = len(code)
        first_automaton = len(code) + len(self._text)
        for lexeme in self._lexemes.values():
            code[lexeme + p.AUTOMATON] += first_automaton
        words = bytearray(pack(f"{len(code)}i", *code))
        words += self._text.decode("latin-1").encode(_A_WORD_A_CHARACTER)
        if self._has_large_table:
            words[4 * p.IDENTITY : 4 * p.HEADER] = sha256(words).digest()[:8]
        return np.frombuffer(bytearray().join((words, *self._automata)), np.int32)

    def _value(self, value: Value) -> int:
        options: list[int] = []
        for mode, texts in value.scalars:
            opener = mode if mode in (p.BARE, p.RAW) else p.QUOTE
            if isinstance(texts, list):
                self._has_large_table |= len(texts) >= p.LARGE_TABLE
                options += (opener, 0, self._table([(text, 0) for text in texts]))
            else:
                options += (opener, self._lexeme(texts, mode), 0)
        for container in value.containers:
            if container not in self._options:
                self._options[container] = self._container_options(container)
            options += self._options[container]
        address = len(self._code)
        self._code += (address + 1 + len(options), *options)
        return address

    def _lexeme(self, language: Language, mode: int) -> int:
        address = self._lexemes.setdefault((language, mode), len(self._code))
        if address == len(self._code):
            is_endless = language.dfa == ANY_TEXT.dfa and language.max_length == UNBOUNDED
            if (language.dfa, mode) not in self._offsets:
                self._offsets[language.dfa, mode] = self._automata_words
                self._automata.append(automaton_words(language.dfa, mode))
                self._automata_words += len(self._automata[-1]) // 4
            offset = self._offsets[language.dfa, mode]
            self._code += (offset, language.min_length, min(language.max_length, UNBOUNDED - 1), is_endless)
        return address

    def _table(self, entries: list[tuple[bytes, int]]) -> int:
        """Write the entries, which are sorted in place."""
        entries.sort()
        code, text, address = self._code, self._text, len(self._code)
        code.append(address + 1 + p.ENTRY * len(entries))
        for spelling, owner in entries:
            code += (len(text), len(text) + len(spelling), owner)
            text += spelling
        return address

    def _container_options(self, container: Container) -> list[int]:
        if container.height == UNBOUNDED:
            return []
        if container.essential is not None:
            return [container.opener, self._container(container, MAX_DEPTH - 1), container.height]
        # Here any member may turn out to be needed, so none may be too deep. Near the nesting limit, where the
        # tallest no longer fit, a second version has only those that are no taller than it takes.
        options: list[int] = []
        for limit in {container.height - 1, member_heights(container)[-1]}:
            options += (container.opener, self._container(container, limit), limit + 1)
        return options

    def _container(self, container: Container, limit: int) -> int:
        reached = reach(container, limit)
        positions: dict[Run, list[int]] = {}
        closes = [self._run(container, run, reached, positions) for run in reached]
        start = positions[container.runs[0]][0]
        for close in closes:
            self._code[close + p.ORIGIN] = start
        return start

    def _run(self, container: Container, run: Run, reached: dict[Run, Reach], positions: dict[Run, list[int]]) -> int:
        """Write the run's edges and its table of names, and give its closing edge."""
        code, (slots, _, room) = self._code, reached[run]
        lexemes = [-self._lexeme(m.key, p.CANONICAL) for m in slots[-1] if isinstance(m.key, Language)]
        regions = iter(lexemes)
        positions[run] = starts = list(accumulate([p.EDGE * len(slot) for slot in slots], initial=len(code)))
        first, close = starts[0], starts.pop()
        least, most, last = container.least, container.most, len(slots) - 1
        entries = []
        for index, slot in enumerate(slots):
            following, low = (-1, least - room[-1]) if index == last else (index + 1, least - 1 - room[index + 1])
            for member in slot:
                key, value, target, region = member.key, member.value, member.target, 0
                if type(key) is bytes:
                    entries.append((key, len(code)))
                elif key is not None:
                    region = next(regions)
                high = most - 1 - reached[target].needed[following]
                after = positions[target][following]
                code += (region, first, low, high, value.height, value.index, after, member.unique, close)
            if index < last and run.required[index]:
                first = starts[index + 1]
        low = least if run.closes else UNBOUNDED
        code += (close + p.EDGE, first, low, most, 0, 0, code[p.LAST_RUN], starts[0], close)
        code[p.LAST_RUN] = close
        if lexemes:
            entries += [(name, 0) for name in set(container.names).difference([name for name, _ in entries])]
        entry = self._table(entries) + 1
        for _, edge in entries:
            if edge:
                code[edge + p.KEY] = entry
            entry += p.ENTRY
        return close
