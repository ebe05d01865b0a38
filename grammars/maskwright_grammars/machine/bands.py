"""Sets of characters, coarse enough to fit in one integer: bit i stands for the code points of band i.

A trie node knows the bands of the tokens under it, and an automaton's state the bands that cannot kill it. Where the
first are among the second, a scan takes the whole subtree without reading it.
"""

import numpy as np

from maskwright_grammars.machine.memory import Int32s, Words, inline

# The first code point of each band. They part what patterns part: each sign, hex digits, scripts and white space.
BOUNDS = np.array(
    [
        *b"\0 !\"#$%&'()*+,-./01:;<=>?@AG[\\]^_`ag{|}~\x7f",
        *(0xA0, 0xA1, 0xC0, 0x100, 0x370, 0x530, 0x1680, 0x1681, 0x2000, 0x200B, 0x2028, 0x2060, 0x3000, 0x3001),
        *(0xD800, 0xE000, 0xFEFF, 0xFF00, 0x110000),
    ]
)
_HALF = 31  # bits in each of the two words that store a set
_HALF_MASK, _SHIFTS = (1 << _HALF) - 1, np.array([0, _HALF])
ALL = (1 << len(BOUNDS)) - 1
assert len(BOUNDS) <= 2 * _HALF
_ASCII = BOUNDS.searchsorted(np.arange(128), "right") - 1


def _of(characters: str) -> int:
    return sum(1 << int(BOUNDS.searchsorted(ord(character), "right") - 1) for character in characters)


QUOTING = _of('"\\')
PLAIN = ALL >> 1 & ~_of("\0\ud800") & ~QUOTING  # those that stand for themselves in a JSON string
LETTERS = _of("ag")  # most of any vocabulary


def of_classes(bounds: Int32s, classes: Int32s, count: int) -> Int32s:
    """The stored sets of the bands that each class touches, given its intervals' first code points."""
    first = BOUNDS.searchsorted(bounds, "right") - 1
    after = np.append(BOUNDS.searchsorted(bounds[1:]), len(BOUNDS))
    touched = np.zeros(count, np.int64)
    np.bitwise_or.at(touched, classes, (1 << after) - (1 << first))
    return np.array(touched[:, None] >> _SHIFTS & _HALF_MASK, np.int32).ravel()


@inline
def _band(character: int) -> int:
    if character < 0x80:
        return int(_ASCII[character])
    band = len(BOUNDS) - 1
    while BOUNDS[band] > character:
        band -= 1
    return band


@inline
def between(first: int, last: int) -> int:
    return (2 << _band(last)) - (1 << _band(first))


@inline
def load(memory: Words, address: int) -> int:
    return memory[address] | memory[address + 1] << _HALF


@inline
def store(memory: Words, address: int, bands: int) -> None:
    memory[address], memory[address + 1] = bands & _HALF_MASK, bands >> _HALF
