"""Scans of large tables of literals, such as an enum of thousands, where the walk would follow each in every mask."""

from maskwright_grammars.machine import memo, scans
from maskwright_grammars.machine import program as p
from maskwright_grammars.machine import state as s
from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.lexemes import allow_inside, try_each
from maskwright_grammars.machine.memory import Int32s, Words, inline, kernel
from maskwright_grammars.machine.viability import is_guarded

# Such a scan has no exit trie, but a list of the tokens that end a literal after their first byte.
_LEAVING, _LEAVING_END = scans.SCAN, scans.SCAN + 1
_SCAN = scans.SCAN + 2


@inline
def is_in_large_table(arena: Words, state: int) -> bool:
    thread = state + s.STATE
    return (
        arena[thread + s.TO] - arena[thread + s.FROM] >= p.LARGE_TABLE * p.ENTRY
        and arena[state + s.PHASE] == s.IN_STRING
        and arena[state + s.THREADS] == s.THREAD
        and not is_guarded(arena, state)
    )


@kernel
def apply_table_scan(arena: Words, program: Words, vocabulary: Words, row: Int32s, node: int, state: int) -> None:
    """Allow the tokens under the node, except for those that end the string at once."""
    low, high, offset = arena[state + s.STATE + s.FROM], arena[state + s.STATE + s.TO], arena[state + s.OFFSET]
    key = memo.key_of(program, p.IDENTITY, node, low, high, offset)
    scan = memo.look_up(vocabulary, key)
    scan = scan or memo.enter(vocabulary, key, _scan(vocabulary, program, node, low, high, offset))
    allow_inside(arena, vocabulary, row, scan)
    try_each(arena, program, vocabulary, row, vocabulary[scan + _LEAVING], vocabulary[scan + _LEAVING_END], node, state)


@inline
def _scan(vocabulary: Words, program: Words, root: int, low: int, high: int, offset: int) -> int:
    scan = memo.allocate(vocabulary, _SCAN)
    vocabulary[scan + _LEAVING] = vocabulary[t.FREE]
    path, inside = vocabulary[t.PATH], scans.no_ranges(vocabulary)
    vocabulary[path], vocabulary[path + 1] = low, high
    node = root + t.NODE
    while node < vocabulary[root + t.AFTER]:
        read, after = vocabulary[node + t.DEPTH] - vocabulary[root + t.DEPTH] - 1, vocabulary[node + t.AFTER]
        level = path + read * t.PATH_STEP
        low, high = p.narrow(
            program, vocabulary[level], vocabulary[level + 1], offset + read, vocabulary[node + t.BYTE]
        )
        if low < high and program[low + p.SPELLING_END] - program[low + p.SPELLING] > offset + read + 1:
            vocabulary[level + t.PATH_STEP], vocabulary[level + t.PATH_STEP + 1] = low, high
            after = node + t.NODE
            inside = scans.add_range(vocabulary, inside, node, after)
        elif low < high and read:
            for rank in range(vocabulary[node + t.FIRST], vocabulary[after + t.FIRST]):
                vocabulary[memo.allocate(vocabulary, 1)] = vocabulary[rank]
        node = after
    vocabulary[scan + _LEAVING_END] = vocabulary[t.FREE]
    scans.store_inside(vocabulary, scan, inside)
    return scan
