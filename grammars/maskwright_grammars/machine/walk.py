"""The mask: a depth-first walk of the token trie that steps the matcher along it.

Outside lexemes only a few bytes can come next, so the walk is short. Inside one, a scan answers for the whole
subtree, on the assumption that the text differs from every name and every earlier member. The walk then follows
just the texts that it might equal, and corrects the scan's answer along them.
"""

from maskwright_grammars.machine import bands, seen
from maskwright_grammars.machine import program as p
from maskwright_grammars.machine import state as s
from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.containers import choose_item
from maskwright_grammars.machine.lexemes import allow, apply_scans, begin_mask
from maskwright_grammars.machine.memory import Int32s, Words, entry, inline, kernel, words
from maskwright_grammars.machine.scalars import begin_scalar
from maskwright_grammars.machine.step import ends_scalar, is_complete, step
from maskwright_grammars.machine.tables import apply_table_scan, is_in_large_table
from maskwright_grammars.machine.tokens import restore
from maskwright_grammars.machine.viability import is_guarded, is_viable, next_cursor

# A visit on the stack: a node, the state before its byte, and whether a scan has answered for its subtree.
_NODE, _STATE, _SCANNED, _BELOW = 0, 1, 2, 3
_VISIT = 4
_SMALL = 4 * t.NODE  # a subtree that is quicker to walk than to look up
_SPACES = tuple(b" \n\t\r")


@entry
def fill(arena_address: int, program_address: int, vocabulary_address: int, row: Int32s) -> None:
    arena, program, vocabulary = words(arena_address), words(program_address), words(vocabulary_address)
    if len(row) < vocabulary[t.WORDS]:
        raise ValueError("the row is too short for the vocabulary")
    state = restore(arena)
    begin_mask(arena, program, vocabulary, row, state)
    if is_complete(arena, program, state):
        for index in range(vocabulary[t.END_COUNT]):
            allow(row, vocabulary[vocabulary[t.ENDS] + index])
    visit = _expand(arena, program, vocabulary, row, vocabulary[t.ROOT], state, False, 0)
    while visit:
        node, state, scanned = arena[visit + _NODE], arena[visit + _STATE], arena[visit + _SCANNED] != 0
        arena[s.TOP] = visit
        visit = arena[visit + _BELOW]
        byte = vocabulary[node + t.BYTE]
        after = step(arena, program, state, byte)
        viable = is_viable(arena, program, after)
        if scanned and (not viable or ends_scalar(arena, state, byte)):
            scanned = False
            for rank in range(vocabulary[node + t.FIRST], vocabulary[vocabulary[node + t.AFTER] + t.FIRST]):
                row[vocabulary[rank] >> 5] &= ~(1 << (vocabulary[rank] & 31))
        if viable:
            for rank in range(vocabulary[node + t.FIRST], vocabulary[node + t.NODE + t.FIRST]):
                allow(row, vocabulary[rank])
            if vocabulary[node + t.AFTER] > node + t.NODE:
                visit = _expand(arena, program, vocabulary, row, node, after, scanned, visit)


@inline
def _push(arena: Words, child: int, state: int, scanned: bool, below: int) -> int:
    if not child:
        return below
    visit = s.allocate(arena, _VISIT)
    arena[visit + _NODE], arena[visit + _STATE] = child, state
    arena[visit + _SCANNED], arena[visit + _BELOW] = scanned, below
    return visit


@kernel
def _try(arena: Words, vocabulary: Words, node: int, byte: int, state: int, scanned: bool, below: int) -> int:
    return _push(arena, t.child_of(vocabulary, node, byte), state, scanned, below)


@kernel
def _try_spaces(arena: Words, vocabulary: Words, node: int, state: int, scanned: bool, visit: int) -> int:
    for byte in _SPACES:
        visit = _try(arena, vocabulary, node, byte, state, scanned, visit)
    return visit


@inline
def _expand(
    arena: Words, program: Words, vocabulary: Words, row: Int32s, node: int, state: int, scanned: bool, visit: int
) -> int:
    """Push the children of the node that the state might allow."""
    phase, closer = arena[state + s.PHASE], arena[state + s.CLOSER]
    if phase < s.IN_KEY:
        if arena[state + s.GAP] == s.OWED:
            return _try(arena, vocabulary, node, p.SPACE, state, False, visit)
        if program[p.SPACING] == p.FLEXIBLE:
            visit = _try_spaces(arena, vocabulary, node, state, False, visit)
        if phase == s.BEFORE_COLON:
            return _try(arena, vocabulary, node, p.COLON, state, False, visit)
        if phase == s.AFTER_VALUE or (phase == s.BEFORE_MEMBER and not arena[state + s.COUNT]):
            visit = _try(arena, vocabulary, node, closer, state, False, visit)
        if phase == s.AFTER_VALUE or phase == s.ENDED:
            return _try(arena, vocabulary, node, p.COMMA, state, False, visit)
        if phase == s.BEFORE_MEMBER:
            if closer == p.CLOSE_OBJECT:
                return _try(arena, vocabulary, node, p.QUOTE, state, False, visit)
            state = choose_item(arena, program, state)
        visit = _expand_openers(arena, program, vocabulary, node, state, visit)
        # Bare text is pushed last and so visited first: its corrections must not undo the openers' tokens.
        state = begin_scalar(arena, program, state, p.BARE)
        if not state:
            return visit
    return _expand_scalar(arena, program, vocabulary, row, node, state, scanned, visit)


@inline
def _expand_openers(arena: Words, program: Words, vocabulary: Words, node: int, state: int, visit: int) -> int:
    first = arena[s.TOP]
    for thread in s.threads(arena, state):
        value = p.value_of(program, arena[thread + s.AT])
        for option in range(value + 1, program[value], p.OPTION):
            if program[option + p.OPENER] != p.BARE:
                child = t.child_of(vocabulary, node, program[option + p.OPENER])
                visit = _push_once(arena, vocabulary, first, child, state, False, visit)
    return visit


@inline
def _push_once(arena: Words, vocabulary: Words, first: int, child: int, state: int, scanned: bool, visit: int) -> int:
    """Push the child unless it is among the visits from `first` up. The slots are never cleared, only verified."""
    if not child:
        return visit
    slot = s.SLOTS + vocabulary[child + t.BYTE]
    earlier = arena[slot]
    if first <= earlier < arena[s.TOP] and (earlier - first) % _VISIT == 0 and arena[earlier + _NODE] == child:
        return visit
    arena[slot] = arena[s.TOP]
    return _push(arena, child, state, scanned, visit)


@inline
def _expand_scalar(
    arena: Words, program: Words, vocabulary: Words, row: Int32s, node: int, state: int, scanned: bool, visit: int
) -> int:
    if is_in_large_table(arena, state):
        apply_table_scan(arena, program, vocabulary, row, node, state)
        return visit if arena[state + s.PARTIAL] else _try(arena, vocabulary, node, p.QUOTE, state, False, visit)

    has_lexeme = endless = False
    for thread in s.threads(arena, state):
        lexeme = arena[thread + s.READER]
        has_lexeme |= lexeme != 0
        endless |= lexeme != 0 and program[lexeme + p.ENDLESS] != 0

    if has_lexeme and not scanned:
        if vocabulary[node + t.AFTER] - node <= _SMALL and node != vocabulary[t.ROOT]:
            child = node + t.NODE
            while child < vocabulary[node + t.AFTER]:
                visit = _push(arena, child, state, False, visit)
                child = vocabulary[child + t.AFTER]
            return visit
        apply_scans(arena, program, vocabulary, row, node, state)

    phase = arena[state + s.PHASE]
    if phase == s.IN_BARE and arena[state + s.OFFSET]:
        visit = _try(arena, vocabulary, node, p.COMMA, state, scanned, visit)
        visit = _try(arena, vocabulary, node, arena[state + s.CLOSER], state, scanned, visit)
        if program[p.SPACING] == p.FLEXIBLE:
            visit = _try_spaces(arena, vocabulary, node, state, scanned, visit)
    elif phase <= s.IN_STRING and not arena[state + s.PARTIAL]:
        visit = _try(arena, vocabulary, node, p.QUOTE, state, scanned, visit)

    first, offset = arena[s.TOP], arena[state + s.OFFSET]
    for thread in s.threads(arena, state):
        low, high = arena[thread + s.FROM], arena[thread + s.TO]
        while low < high:
            byte = p.byte_of(program, low, offset)
            visit = _follow(arena, vocabulary, first, node, byte, state, has_lexeme, endless, visit)
            low = p.first_above(program, low + p.ENTRY, high, offset, byte)
    frame = state if has_lexeme and is_guarded(arena, state) else 0
    while frame:
        cursor, frame = next_cursor(arena, state, frame)
        child = arena[cursor + seen.CHILD] if cursor else 0
        while child:
            if arena[child + seen.SYMBOL] < seen.FINISHED:
                visit = _follow(arena, vocabulary, first, node, arena[child + seen.SYMBOL], state, True, endless, visit)
            child = arena[child + seen.SIBLING]
    return visit


@kernel
def _follow(
    arena: Words,
    vocabulary: Words,
    first: int,
    node: int,
    byte: int,
    state: int,
    scanned: bool,
    endless: bool,
    visit: int,
) -> int:
    """Push a byte of a literal, a name or an earlier member."""
    child = t.child_of(vocabulary, node, byte)
    if not child or ends_scalar(arena, state, byte):
        return visit
    if endless and not bands.load(vocabulary, child + t.BANDS) & bands.QUOTING and not arena[state + s.PARTIAL]:
        return visit  # the scan allowed all of it, and no token down there ends the string
    return _push_once(arena, vocabulary, first, child, state, scanned, visit)
