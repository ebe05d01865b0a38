"""A state's leeway: bands of characters that an automaton takes in any order, and for how many characters.

Any leeway that holds is right, and a wide one only makes scans quicker. The search is breadth first. Where it must
choose, it keeps the letters.
"""

from maskwright_grammars.limits import UNBOUNDED
from maskwright_grammars.machine import bands, memo
from maskwright_grammars.machine import program as p
from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.memory import Words, inline, kernel

BANDS = memo.RECORD  # two words
LENGTH = BANDS + 2
NEEDED = LENGTH + 1  # the greatest distance to acceptance on the way
_LEEWAY = NEEDED + 1


@inline
def find_leeway(vocabulary: Words, program: Words, automaton: int, state: int) -> int:
    key = memo.key_of(program, automaton, 0, state, 0, 0)
    return memo.look_up(vocabulary, key) or memo.enter(vocabulary, key, _search(vocabulary, program, automaton, state))


@inline
def _bands_of(program: Words, automaton: int, column: int) -> int:
    return bands.load(program, automaton + program[automaton + p.BANDS] + 2 * (column - 1))


@kernel
def _fatal(program: Words, automaton: int, state: int) -> int:
    fatal = 0
    for column in range(1, program[automaton + p.WIDTH]):
        if program[automaton + program[automaton + state + column]] == UNBOUNDED:
            fatal |= _bands_of(program, automaton, column)
    return fatal


@kernel
def _search(vocabulary: Words, program: Words, automaton: int, start: int) -> int:
    queue, slots = vocabulary[t.QUEUE], vocabulary[t.QUEUE] + t.QUEUE_LENGTH
    safe = 0 if program[automaton + p.MODE] == p.BARE else bands.PLAIN & ~_fatal(program, automaton, start)
    vocabulary[queue], count, done = start, 1, 0
    length = needed = 0
    stopped = False
    while done < count and not stopped:
        level, done, length = range(done, count), count, length + 1
        for index in level:
            for column in range(1, program[automaton + p.WIDTH]):
                taken = _bands_of(program, automaton, column) & safe
                if not taken:
                    continue
                state = program[automaton + vocabulary[queue + index] + column]
                slot = slots + state // program[automaton + p.WIDTH] % t.QUEUE_LENGTH  # never cleared, only verified
                if vocabulary[slot] < count and vocabulary[queue + vocabulary[slot]] == state:
                    needed = max(needed, program[automaton + state])
                    continue
                lost = _fatal(program, automaton, state) & safe
                if lost & bands.LETTERS and not taken & bands.LETTERS:
                    safe &= ~taken
                    continue
                needed = max(needed, program[automaton + state])
                if lost & bands.LETTERS or count == t.QUEUE_LENGTH:
                    stopped = True
                else:
                    safe &= ~lost
                    vocabulary[slot], vocabulary[queue + count] = count, state
                    count += 1
    leeway = memo.allocate(vocabulary, _LEEWAY)
    bands.store(vocabulary, leeway + BANDS, safe)
    vocabulary[leeway + LENGTH], vocabulary[leeway + NEEDED] = length if stopped else UNBOUNDED, needed
    return leeway
