"""Applies scans to a mask: the tokens inside a lexeme, and those that leave it and fit what follows."""

import numpy as np

from maskwright_grammars.machine import program as p
from maskwright_grammars.machine import scans, seen
from maskwright_grammars.machine import state as s
from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.containers import can_take
from maskwright_grammars.machine.memory import Int32s, Words, inline, kernel
from maskwright_grammars.machine.step import step
from maskwright_grammars.machine.tokens import feed
from maskwright_grammars.machine.viability import is_viable

# A visit on the stack: an exit node whose later siblings are also still to try, and the state before its byte.
_NODE, _STATE, _BELOW = 0, 1, 2
_VISIT = 3


@inline
def allow(row: Int32s, token: int) -> None:
    row[np.uint64(token >> 5)] |= 1 << (token & 31)


@inline
def _scan_of(arena: Words, program: Words, vocabulary: Words, node: int, state: int, thread: int) -> int:
    lexeme = arena[thread + s.READER]
    automaton, room = program[lexeme + p.AUTOMATON], program[lexeme + p.MAX_LENGTH] - arena[state + s.LENGTH]
    progress, partial = arena[thread + s.PROGRESS], arena[state + s.PARTIAL]
    return scans.find_scan(vocabulary, program, automaton, node, progress, partial, room)


@inline
def begin_mask(arena: Words, program: Words, vocabulary: Words, row: Int32s, state: int) -> None:
    """Inside a lexeme most of the mask is a scan's row, and copying that saves a pass of clearing."""
    inside = copied = 0
    if arena[state + s.PHASE] >= s.IN_KEY and arena[state + s.STATE + s.READER]:
        scan = _scan_of(arena, program, vocabulary, vocabulary[t.ROOT], state, state + s.STATE)
        inside = vocabulary[scan + scans.ROW]
    if inside:
        copied = vocabulary[t.WORDS]
        for index in range(copied):
            row[np.uint64(index)] = vocabulary[inside + index]
    for index in range(copied, len(row)):
        row[np.uint64(index)] = 0
    arena[s.STARTED_FROM] = inside


@inline
def allow_inside(arena: Words, vocabulary: Words, row: Int32s, scan: int) -> None:
    inside = vocabulary[scan + scans.ROW]
    if inside and inside != arena[s.STARTED_FROM]:
        for index in range(vocabulary[t.WORDS]):
            row[np.uint64(index)] |= vocabulary[inside + index]
    for index in range(vocabulary[scan + scans.INSIDE], vocabulary[scan + scans.INSIDE_END]):
        allow(row, vocabulary[index])


@kernel
def apply_scans(arena: Words, program: Words, vocabulary: Words, row: Int32s, node: int, state: int) -> None:
    length, top = arena[state + s.LENGTH], arena[s.TOP]
    for thread in s.threads(arena, state):
        lexeme = arena[thread + s.READER]
        if not lexeme or _first_reader(arena, state, lexeme) != thread:
            continue
        scan = _scan_of(arena, program, vocabulary, node, state, thread)
        allow_inside(arena, vocabulary, row, scan)
        if vocabulary[scan + scans.ACCEPTING]:
            ending = _about_to_end(arena, program, state, lexeme, vocabulary[scan + scans.ACCEPTING])
            missing = program[lexeme + p.MIN_LENGTH] - length
            doubtful = _walk_exits(arena, program, vocabulary, row, scan, ending, missing)
            try_each(arena, program, vocabulary, row, vocabulary[t.FOUND], doubtful, node, state)
            arena[s.TOP] = top


@inline
def _first_reader(arena: Words, state: int, lexeme: int) -> int:
    thread = state + s.STATE
    while arena[thread + s.READER] != lexeme:
        thread += s.THREAD
    return thread


@inline
def _about_to_end(arena: Words, program: Words, state: int, lexeme: int, accepting: int) -> int:
    """The state of the lexeme's threads after some new text that lets it end."""
    new = s.derive(arena, state, arena[state + s.PHASE])
    for thread in s.threads(arena, state):
        if arena[thread + s.READER] == lexeme:
            s.add_reader(arena, new, arena[thread + s.AT], lexeme, accepting, 0, 0)
    arena[new + s.PARTIAL] = 0
    arena[new + s.LENGTH] = program[lexeme + p.MIN_LENGTH]
    s.append(arena, new, seen.UNKNOWN)
    return new


@inline
def _walk_exits(
    arena: Words, program: Words, vocabulary: Words, row: Int32s, scan: int, ending: int, missing: int
) -> int:
    """Allow the leaving tokens that add at least `missing` characters.

    Those that may depend on their own text are only listed in the vocabulary's scratch, up to the address returned.
    """
    doubtful = vocabulary[t.FOUND]
    node, state, visit = vocabulary[vocabulary[scan + scans.EXITS] + seen.CHILD], ending, 0
    doubted = 0  # the visit from which on the tokens are doubtful
    while node or visit:
        if not node:
            node, state, arena[s.TOP] = arena[visit + _NODE], arena[visit + _STATE], visit
            doubted, visit = doubted * (doubted != visit), arena[visit + _BELOW]
            continue
        byte, sibling = vocabulary[node + seen.SYMBOL], vocabulary[node + seen.SIBLING]
        after = step(arena, program, state, byte)
        if not is_viable(arena, program, after):
            node = sibling
            continue
        below, visit = visit, s.allocate(arena, _VISIT)
        arena[visit + _NODE], arena[visit + _STATE], arena[visit + _BELOW] = sibling, state, below
        if not doubted and byte == p.COMMA and arena[after + s.SEEN] > ending:
            doubted = visit  # the unknown text has been remembered, and what it really is may leave fewer members
        is_sure = not doubted or (doubted == visit and _has_endless_items(arena, program, ending, after))
        for pair in range(vocabulary[node + scans.PAIRS], vocabulary[node + scans.PAIRS_END], 2):
            if not is_sure:
                vocabulary[doubtful] = vocabulary[pair]
                doubtful += 1
            elif vocabulary[pair + 1] >= missing:
                allow(row, vocabulary[pair])
        node, state = vocabulary[node + seen.CHILD], after
    return doubtful


@inline
def _has_endless_items(arena: Words, program: Words, ending: int, after: int) -> bool:
    """Whether the string that was ending is an item, and after its comma any other string may be the next."""
    thread = ending + s.STATE
    edge = arena[thread + s.AT]
    return (
        arena[ending + s.CLOSER] == p.CLOSE_ARRAY
        and arena[ending + s.DEPTH] == arena[after + s.DEPTH]
        and program[arena[thread + s.READER] + p.ENDLESS] != 0
        and s.has_thread(arena, after, program[edge + p.NEXT])
        and can_take(arena, program, after, program[edge + p.NEXT], edge)
    )


@inline
def try_each(
    arena: Words, program: Words, vocabulary: Words, row: Int32s, start: int, end: int, node: int, state: int
) -> None:
    """Allow those of a list of tokens under the node whose remaining bytes the state takes."""
    top = arena[s.TOP]
    for index in range(start, end):
        first, last = t.bytes_of(vocabulary, vocabulary[index])
        if feed(arena, program, vocabulary, state, first + vocabulary[node + t.DEPTH], last):
            allow(row, vocabulary[index])
        arena[s.TOP] = top
