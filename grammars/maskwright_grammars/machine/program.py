"""The layout of a program: what the compiler writes and the kernels read. Names are offsets within a record.

JSON's syntax lives in the kernels, so a program only says which members may follow which, and what their values
may be. It is a list of edges, each a way to take one member of an array or object. A *position* is the address of
an edge: from there the matcher may take that edge or skip to a later one, up to the closing edge of its run.
"""

from maskwright_grammars.machine.memory import Words, inline, kernel

# The header.
SPACING, ROOT, TEXT, VALUES = 1, 2, 3, 4
LAST_RUN = 5  # its closing edge
IDENTITY = 6  # two words, like an automaton's DIGEST, if the program has a large table
HEADER = 8
COMPACT, SPACED, FLEXIBLE = 0, 1, 2
MAX_GAP = 32  # whitespace bytes in a row under FLEXIBLE

# An edge.
KEY = 0  # an entry in the table of names; minus a lexeme for the keys that are not in it; 0 in an array
FIRST = 1  # the first position that can reach this edge without skipping a required key
LOW, HIGH = 2, 3  # how many members may come before, such that the container can still be finished
HEIGHT = 4  # the least nesting that the value needs
VALUE = 5  # an index into the table at VALUES
NEXT = 6  # the position after the member
UNIQUE = 7  # whether the key, or the item, must differ from the earlier ones
CLOSE = 8  # the closing edge of this run
EDGE = 9
# A closing edge has no member, and puts those fields to other use.
NAMES, ORIGIN, PREVIOUS_RUN, RUN_START = KEY, VALUE, NEXT, UNIQUE  # ORIGIN is the container's first position

# A value is the address of its end, then options.
OPENER = 0  # QUOTE, BARE, RAW, OPEN_ARRAY or OPEN_OBJECT
TARGET = 1  # a scalar's lexeme, or a container's first position
DETAIL = 2  # a scalar's table of literals, where it has no lexeme, or the least nesting that a container needs
OPTION = 3

# A table is the address of its end, then entries sorted by text. A string's text has its closing quote and not its
# opening one; a bare word's text ends in a space.
SPELLING, SPELLING_END = 0, 1  # offsets from TEXT
OWNER = 2  # the edge that a name belongs to, or 0
ENTRY = 3
LARGE_TABLE = 16  # entries

# A lexeme.
AUTOMATON, MIN_LENGTH, MAX_LENGTH = 0, 1, 2
ENDLESS = 3  # whether every text can go on in it
LEXEME = 4

# An automaton over code points. After ASCII come the intervals' first code points, their columns, each column's
# bands, and the states. A state is an offset from the automaton: its distance to acceptance, then its successor for
# each column.
DIGEST = 0  # two words that identify it across programs
MODE, START, INTERVALS = 2, 3, 4
WIDTH = 5  # of a state
BANDS = 6  # their offset
ASCII = 7  # the column of each ASCII character
BOUNDS = ASCII + 128

QUOTE, BACKSLASH, COMMA, COLON, SPACE = b'"\\,: '
OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
# The modes of an automaton; QUOTE, a JSON string with any escape, is one too.
BARE = 1  # a number or a word, which ends where a delimiter starts
RAW = 2  # text that is not JSON, which only an end token ends
CANONICAL = 3  # a JSON string without \u and \/, so that equal strings have equal bytes
# A JSON string that escapes no printable ASCII but the quote and the backslash. Under a pattern, the needless
# escapes would leave no character forced, and a model whose first choice is masked would run into them.
SPARING = 4


@inline
def is_space(byte: int) -> bool:
    return byte == SPACE or byte == 10 or byte == 9 or byte == 13


@inline
def is_delimiter(byte: int) -> bool:
    return byte == COMMA or byte == CLOSE_OBJECT or byte == CLOSE_ARRAY or is_space(byte)


@inline
def value_of(program: Words, edge: int) -> int:
    return program[program[VALUES] + program[edge + VALUE]]


@inline
def is_option(program: Words, edge: int, inner: int) -> bool:
    """Whether the container that the inner edge belongs to is one of the options of the edge's value."""
    value, origin = value_of(program, edge), program[program[inner + CLOSE] + ORIGIN]
    found = False
    for option in range(value + 1, program[value], OPTION):
        found |= program[option + TARGET] == origin
    return found


@inline
def byte_of(program: Words, entry: int, offset: int) -> int:
    return program[program[TEXT] + program[entry + SPELLING] + offset]


@kernel
def first_above(program: Words, low: int, high: int, offset: int, byte: int) -> int:
    """The first entry in [low, high) whose byte at `offset` is above `byte`."""
    while low < high:
        middle = low + (high - low) // (2 * ENTRY) * ENTRY
        if byte_of(program, middle, offset) > byte:
            high = middle
        else:
            low = middle + ENTRY
    return low


@inline
def narrow(program: Words, low: int, high: int, offset: int, byte: int) -> tuple[int, int]:
    """Of entries that agree before `offset`, those that have `byte` there."""
    if high - low <= ENTRY:
        return (low, high) if low < high and byte_of(program, low, offset) == byte else (0, 0)
    low = first_above(program, low, high, offset, byte - 1)
    return low, first_above(program, low, high, offset, byte)
