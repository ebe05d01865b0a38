"""Bytes to characters, and characters through an automaton.

Automata read code points, so that one automaton serves every spelling of a character. Between the bytes of a
character the decoder's state is a *partial*: a stage in the low bits and the bits read so far above them.
"""

from maskwright_grammars.limits import UNBOUNDED
from maskwright_grammars.machine.memory import Words, inline, kernel
from maskwright_grammars.machine.program import ASCII, BACKSLASH, BOUNDS, CANONICAL, INTERVALS, MODE, QUOTE, SPARING

INVALID = -1
# Stages 1 to 3 count the UTF-8 bytes still to come.
_ESCAPE = 4  # after a backslash; _ESCAPE + n while n hex digits are to come
_PAIR = 9  # after a high surrogate
_LOW = 10  # after the backslash that follows it; _LOW + n while n hex digits are to come
_STAGE_BITS = 4
_STAGE = (1 << _STAGE_BITS) - 1
_ESCAPE_LETTERS = tuple(b'"\\bfnrt/')
_ESCAPED = tuple(b'"\\\b\f\n\r\t/')
_SLASH, _LETTER_U = b"/u"


@inline
def decode(partial: int, byte: int, escapes: bool) -> tuple[int, int]:
    """The next partial, which is 0 when a character is complete, and that character."""
    if partial == 0 and byte < 0x80:
        if escapes and byte == BACKSLASH:
            return _ESCAPE, 0
        return (INVALID if escapes and (byte < 0x20 or byte == QUOTE) else 0), byte
    if partial & _STAGE < _ESCAPE:
        return _decode_utf8(partial & _STAGE, partial >> _STAGE_BITS, byte)
    return _decode_escape(partial & _STAGE, partial >> _STAGE_BITS, byte)


@kernel
def _decode_utf8(stage: int, bits: int, byte: int) -> tuple[int, int]:
    if stage == 0:
        if byte < 0xC2 or byte > 0xF4:
            return INVALID, 0
        stage = 1 if byte < 0xE0 else 2 if byte < 0xF0 else 3
        return stage | (byte & (0x3F >> stage)) << _STAGE_BITS, 0
    lowest = 0x80 if bits else 0xA0 if stage == 2 else 0x90  # anything lower is an overlong form
    if byte < lowest or byte > 0xBF:
        return INVALID, 0
    bits = bits << 6 | byte & 0x3F
    return (0, bits) if stage == 1 else (stage - 1 | bits << _STAGE_BITS, 0)


@inline
def utf8_range(partial: int) -> tuple[int, int]:
    """The first and the last code point that the UTF-8 so far may become."""
    stage, bits = partial & _STAGE, partial >> _STAGE_BITS
    lowest = 0x80 if stage == 1 else 0x800 if stage == 2 else 0x10000
    return max(bits << 6 * stage, lowest), ((bits + 1) << 6 * stage) - 1


@kernel
def _decode_escape(stage: int, bits: int, byte: int) -> tuple[int, int]:
    if stage == _PAIR:
        return (_LOW | bits << _STAGE_BITS if byte == BACKSLASH else INVALID), 0
    if stage == _ESCAPE:
        for index in range(len(_ESCAPED)):
            if byte == _ESCAPE_LETTERS[index]:
                return 0, _ESCAPED[index]
    if stage == _ESCAPE or stage == _LOW:
        return (stage + 4 | bits << _STAGE_BITS if byte == _LETTER_U else INVALID), 0
    if 0x30 <= byte <= 0x39:
        bits = bits << 4 | byte - 0x30
    elif 0x61 <= byte | 0x20 <= 0x66:
        bits = bits << 4 | (byte | 0x20) - 0x57
    else:
        return INVALID, 0
    if stage == _ESCAPE + 1:
        return (_PAIR | (bits & 0x3FF) << _STAGE_BITS, 0) if bits >> 10 == 0xD800 >> 10 else (0, bits)
    if stage == _LOW + 1:
        return (0 if bits >> 10 & 0x3F == 0xDC00 >> 10 else INVALID), 0x10000 + (bits >> 16 << 10) + (bits & 0x3FF)
    return stage - 1 | bits << _STAGE_BITS, 0


@inline
def _may_escape(mode: int, before: int, partial: int, character: int) -> bool:
    if mode == QUOTE or (before == _ESCAPE and partial == 0 and character != _SLASH):
        return True
    return mode == SPARING and (partial != 0 or not 0x20 <= character < 0x7F)


@inline
def move(program: Words, automaton: int, state: int, before: int, partial: int, character: int) -> tuple[int, int]:
    """Follow one result of `decode`: the state, and the fewest characters needed after the current one."""
    if before & _STAGE >= _ESCAPE and not _may_escape(program[automaton + MODE], before, partial, character):
        return state, UNBOUNDED
    if partial:
        return state, needed_after_partial(program, automaton, state, partial)
    if character < 0x80:
        column = program[automaton + ASCII + character]
    else:
        column = program[_interval(program, automaton, character) + program[automaton + INTERVALS]]
    state = program[automaton + state + column]
    return state, program[automaton + state]


@kernel
def _interval(program: Words, automaton: int, character: int) -> int:
    low = automaton + BOUNDS
    high = low + program[automaton + INTERVALS]
    while high - low > 1:
        middle = (low + high) >> 1
        if program[middle] <= character:
            low = middle
        else:
            high = middle
    return low


@kernel
def _needed_after(program: Words, automaton: int, state: int, first: int, last: int) -> int:
    """The least distance to acceptance after any character from `first` to `last`."""
    best = UNBOUNDED
    if first <= min(last, 0x10FFFF):
        intervals = program[automaton + INTERVALS]
        floor = max(program[automaton + state] - 1, 0)
        at = _interval(program, automaton, first)
        while best > floor and at < automaton + BOUNDS + intervals and program[at] <= last:
            best = min(best, program[automaton + program[automaton + state + program[at + intervals]]])
            at += 1
    return best


@kernel
def needed_after_partial(program: Words, automaton: int, state: int, partial: int) -> int:
    stage, bits = partial & _STAGE, partial >> _STAGE_BITS
    if stage < _ESCAPE:
        first, last = utf8_range(partial)
        return _needed_after(program, automaton, state, first, last)
    mode, best = program[automaton + MODE], UNBOUNDED
    if stage == _ESCAPE and mode != QUOTE:
        for character in _ESCAPED[:-1]:
            best = min(best, _needed_after(program, automaton, state, character, character))
        if mode == CANONICAL:
            return best
    if stage < _PAIR:
        shift = 16 if stage == _ESCAPE else 4 * (stage - _ESCAPE)
        first, last = bits << shift, ((bits + 1) << shift) - 1
        astral_first = 0x10000 + (max(first, 0xD800) - 0xD800 << 10)
        astral_last = 0x10000 + (min(last, 0xDBFF) - 0xD800 << 10) + 0x3FF
        if mode == SPARING:
            best = min(best, _needed_after(program, automaton, state, first, min(last, 0x1F)))
            first = max(first, 0x7F)
        return min(
            best,
            _needed_after(program, automaton, state, first, last),
            _needed_after(program, automaton, state, astral_first, astral_last),
        )
    shift = 16 if stage <= _LOW else 4 * (stage - _LOW)
    first, last = bits << shift, ((bits + 1) << shift) - 1
    base = 0x10000 + (first >> 16 << 10) - 0xDC00
    return _needed_after(
        program, automaton, state, base + max(first & 0xFFFF, 0xDC00), base + min(last & 0xFFFF, 0xDFFF)
    )
