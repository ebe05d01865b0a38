"""What one state of a lexeme does with the tokens under one trie node, computed once for a vocabulary.

A scan is keyed by the automaton's content, so schemas share it. It holds the tokens that stay inside the lexeme,
and a small trie of how the others go on once it has ended: `."}` and `)"}` both go on with `"}`. Tokens that end
the lexeme at once are left to the walk, which knows the text before them.
"""

from maskwright_grammars.limits import UNBOUNDED
from maskwright_grammars.machine import bands, leeway, memo, seen
from maskwright_grammars.machine import program as p
from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.characters import INVALID, decode, move
from maskwright_grammars.machine.memory import Words, inline, kernel

# A scan.
_REACH = memo.RECORD  # a room, in characters, from which a maximum length no longer matters
ROW = _REACH + 1  # the tokens inside, as a mask, if there are many
INSIDE, INSIDE_END = ROW + 1, ROW + 2  # or as a list
EXITS = ROW + 3  # the root of the exit trie
ACCEPTING = ROW + 4  # some accepting state of the automaton, if that trie has tokens
SCAN = ROW + 5

# An exit node is a node of `seen`, and a range of pairs: a token, and how many characters it adds to the lexeme.
PAIRS, PAIRS_END = seen.NODE, seen.NODE + 1
_EXIT = seen.NODE + 2

# A level of the path, after the bytes down to it.
_STATE, _PARTIAL, _LENGTH, _LEEWAY = range(t.PATH_STEP)
_FEW = 6 * t.NODE  # a subtree that is quicker to read than to look up a leeway for


@inline
def find_scan(vocabulary: Words, program: Words, automaton: int, node: int, state: int, partial: int, room: int) -> int:
    """The scan for a lexeme that has room for so many more characters."""
    scan = _find(vocabulary, program, automaton, node, state, partial, UNBOUNDED - 1)
    if room < vocabulary[scan + _REACH]:
        return _find(vocabulary, program, automaton, node, state, partial, room)
    return scan


@kernel
def _find(vocabulary: Words, program: Words, automaton: int, node: int, state: int, partial: int, room: int) -> int:
    key = memo.key_of(program, automaton, node, state, partial, room)
    scan = memo.look_up(vocabulary, key)
    return scan or memo.enter(vocabulary, key, _scan(vocabulary, program, automaton, node, state, partial, room))


@inline
def _set_level(vocabulary: Words, level: int, state: int, partial: int, length: int, free: int) -> None:
    vocabulary[level + _STATE], vocabulary[level + _PARTIAL] = state, partial
    vocabulary[level + _LENGTH], vocabulary[level + _LEEWAY] = length, free


@inline
def _room_for_subtree(vocabulary: Words, node: int, free: int) -> int:
    """The room in which all the tokens under a node surely stay inside, given the leeway before its byte."""
    if not free or vocabulary[node + t.HEIGHT] > vocabulary[free + leeway.LENGTH]:
        return UNBOUNDED
    if bands.load(vocabulary, node + t.BANDS) & ~bands.load(vocabulary, free + leeway.BANDS):
        return UNBOUNDED
    return vocabulary[node + t.HEIGHT] + vocabulary[free + leeway.NEEDED]


@kernel
def _scan(vocabulary: Words, program: Words, automaton: int, root: int, state: int, partial: int, room: int) -> int:
    scan = memo.allocate(vocabulary, SCAN)
    vocabulary[scan + EXITS] = memo.allocate(vocabulary, _EXIT)
    mode = program[automaton + p.MODE]
    escapes = mode != p.BARE and mode != p.RAW
    path, root_depth = vocabulary[t.PATH], vocabulary[root + t.DEPTH]
    free = 0 if partial else leeway.find_leeway(vocabulary, program, automaton, state)
    _set_level(vocabulary, path + root_depth * t.PATH_STEP, state, partial, 0, free)
    # Ranges of ORDER that are inside fill the scratch from its start, and triples for leaving tokens from its end.
    inside, leaving = no_ranges(vocabulary), vocabulary[t.FOUND_END]
    reach, node, end = 0, root + t.NODE, vocabulary[root + t.AFTER]
    while node < end:
        byte, depth, after = vocabulary[node + t.BYTE], vocabulary[node + t.DEPTH], vocabulary[node + t.AFTER]
        level = path + (depth - 1) * t.PATH_STEP
        state, before = vocabulary[level + _STATE], vocabulary[level + _PARTIAL]
        length, free = vocabulary[level + _LENGTH], vocabulary[level + _LEEWAY]
        needed = UNBOUNDED if before else _room_for_subtree(vocabulary, node, free)
        if length + needed > room:
            if before == 0 and (byte == p.QUOTE if escapes else mode == p.BARE and p.is_delimiter(byte)):
                if depth > root_depth + 1 and program[automaton + state] == 0:
                    vocabulary[scan + ACCEPTING] = state
                    leaving = _add_exits(vocabulary, scan, node, length, leaving)
                node = after
                continue
            partial, character = decode(before, byte, escapes)
            length, needed = length + (before == 0), UNBOUNDED
            if partial != INVALID:
                state, needed = move(program, automaton, state, before, partial, character)
            if length + needed > room:
                node = after
                continue
            if state != vocabulary[level + _STATE] or not free:
                free = leeway.find_leeway(vocabulary, program, automaton, state) if after - node > _FEW else 0
            _set_level(vocabulary, level + t.PATH_STEP, state, partial, length, free)
            after = node + t.NODE
        reach = max(reach, length + needed)
        inside = add_range(vocabulary, inside, node, after)
        node = after
    vocabulary[scan + _REACH] = reach
    _store_leaving(vocabulary, scan, leaving)
    store_inside(vocabulary, scan, inside)
    return scan


@inline
def no_ranges(vocabulary: Words) -> int:
    """Begin the list of ranges with an empty one, and give its address."""
    latest = vocabulary[t.FOUND]
    vocabulary[latest] = vocabulary[latest + 1] = vocabulary[t.ORDER]
    return latest


@inline
def add_range(vocabulary: Words, latest: int, node: int, after: int) -> int:
    """Add the tokens of the nodes from `node` up to `after`, and give the address of the latest range."""
    first, last = vocabulary[node + t.FIRST], vocabulary[after + t.FIRST]
    if first < last:
        if first > vocabulary[latest + 1]:
            latest += 2
            vocabulary[latest] = first
        vocabulary[latest + 1] = last
    return latest


@kernel
def _add_exits(vocabulary: Words, scan: int, node: int, length: int, leaving: int) -> int:
    """Put the tokens under a node that ends the lexeme into the exit trie, which for now only counts them."""
    for rank in range(vocabulary[node + t.FIRST], vocabulary[vocabulary[node + t.AFTER] + t.FIRST]):
        token = vocabulary[rank]
        start, end = t.bytes_of(vocabulary, token)
        start += vocabulary[node + t.DEPTH] - 1
        if vocabulary[start] == p.QUOTE and start + 1 < end:
            follower = vocabulary[start + 1]
            if follower != p.COLON and not p.is_delimiter(follower):
                continue
        parent = vocabulary[scan + EXITS]
        for index in range(start, end):
            child = seen.child_of(vocabulary, parent, vocabulary[index])
            if not child:
                child = memo.allocate(vocabulary, _EXIT)
                vocabulary[child + seen.SYMBOL] = vocabulary[index]
                vocabulary[child + seen.SIBLING] = vocabulary[parent + seen.CHILD]
                vocabulary[parent + seen.CHILD] = child
            parent = child
        vocabulary[parent + PAIRS_END] += 2
        leaving -= 3
        vocabulary[leaving], vocabulary[leaving + 1], vocabulary[leaving + 2] = token, length, parent
    return leaving


@inline
def _store_leaving(vocabulary: Words, scan: int, leaving: int) -> None:
    for found in range(leaving, vocabulary[t.FOUND_END], 3):
        node = vocabulary[found + 2]
        if not vocabulary[node + PAIRS]:
            pairs = memo.allocate(vocabulary, vocabulary[node + PAIRS_END])
            vocabulary[node + PAIRS] = vocabulary[node + PAIRS_END] = pairs
        pair = vocabulary[node + PAIRS_END]
        vocabulary[pair], vocabulary[pair + 1] = vocabulary[found], vocabulary[found + 1]
        vocabulary[node + PAIRS_END] = pair + 2


@inline
def _flip(vocabulary: Words, row: int, first: int, last: int) -> None:
    for rank in range(first, last):
        vocabulary[row + (vocabulary[rank] >> 5)] ^= 1 << (vocabulary[rank] & 31)


@kernel
def store_inside(vocabulary: Words, scan: int, latest: int) -> None:
    ranges, count = range(vocabulary[t.FOUND], latest + 2, 2), 0
    for at in ranges:
        count += vocabulary[at + 1] - vocabulary[at]
    if count <= vocabulary[t.WORDS] // 16:  # beyond this, setting bits costs more than merging a row
        vocabulary[scan + INSIDE] = listed = memo.allocate(vocabulary, count)
        for at in ranges:
            for rank in range(vocabulary[at], vocabulary[at + 1]):
                vocabulary[listed] = vocabulary[rank]
                listed += 1
        vocabulary[scan + INSIDE_END] = listed
        return
    row = vocabulary[scan + ROW] = memo.allocate(vocabulary, vocabulary[t.WORDS])
    if 2 * count < vocabulary[t.TOKENS]:
        for at in ranges:
            _flip(vocabulary, row, vocabulary[at], vocabulary[at + 1])
        return
    every, order_end = vocabulary[t.EVERY], vocabulary[vocabulary[vocabulary[t.ROOT] + t.AFTER] + t.FIRST]
    for index in range(vocabulary[t.WORDS]):
        vocabulary[row + index] = vocabulary[every + index]
    for at in ranges:
        _flip(vocabulary, row, vocabulary[at + 1], vocabulary[at + 2] if at < latest else order_end)
