"""The layout of a vocabulary's memory: the tokens, their trie, and room for the memo."""

from collections.abc import Sequence

import numpy as np

from maskwright_grammars.machine import bands
from maskwright_grammars.machine.characters import INVALID, decode, utf8_range
from maskwright_grammars.machine.memory import Int32s, Words, address_of, entry, inline, words

# The header: counts, then the addresses of the sections.
TOKENS, WORDS, END_COUNT = 1, 2, 3
ENDS = 4  # the end tokens
OFFSETS = 5  # for each token, and one more, the address of its bytes
ORDER = 6  # the tokens that have bytes, sorted by them
ROOT = 7  # the nodes in preorder, so that a subtree is a range of nodes and a range of ORDER
PATH = 8  # scratch: PATH_STEP words for each byte of the longest token
FOUND = 9  # scratch: three words a token
QUEUE = FOUND_END = 10  # scratch: twice QUEUE_LENGTH words
EVERY = 11  # the mask of the tokens in ORDER
BUCKETS = 12  # the memo's hash table, which its records follow
FREE = 13  # the end of the records
_HEADER = 14
PATH_STEP = 4
QUEUE_LENGTH = 512
BUCKET_COUNT = 1 << 16

# A node.
BYTE, DEPTH = 0, 1
AFTER = 2  # the node after its subtree
FIRST = 3  # its first token in ORDER; its own tokens end where the next node's begin
TABLE = 4  # its children by byte, if it has many
HEIGHT = 5  # the most characters that a token has from this byte on
BANDS = 6  # the bands of those characters, in two words; all of them if some token is not UTF-8 from here on
NODE = 8
_MANY = 12


def lay_out(tokens: Sequence[bytes], ends: Sequence[int], memo_words: int) -> Int32s:
    order = sorted((token for token, text in enumerate(tokens) if text), key=tokens.__getitem__)
    lengths = np.fromiter(map(len, tokens), np.int64, len(tokens))
    text = np.frombuffer(b"".join(tokens), np.uint8)
    most_nodes = len(text) + 2
    sizes = {
        ENDS: len(ends),
        OFFSETS: len(tokens) + 1 + len(text),
        ORDER: len(order),
        PATH: PATH_STEP * (int(lengths.max()) + 1),
        FOUND: 3 * len(tokens) + 2,
        QUEUE: 2 * QUEUE_LENGTH,
        EVERY: -(-len(tokens) // 32),
        ROOT: most_nodes * NODE + (len(order) // (_MANY - 1) + 1) * 256,
        BUCKETS: BUCKET_COUNT + memo_words,
    }
    memory = np.zeros(_HEADER + sum(sizes.values()), np.int32)  # pages cost nothing until they are written
    memory[[TOKENS, WORDS, END_COUNT]] = len(tokens), sizes[EVERY], len(ends)
    memory[list(sizes)] = np.cumsum([_HEADER, *sizes.values()])[:-1]
    offsets = memory[OFFSETS] + len(tokens) + 1 + np.concatenate(([0], lengths.cumsum()))
    for section, content in (ENDS, ends), (OFFSETS, np.concatenate((offsets, text))), (ORDER, order):
        memory[memory[section] :][: len(content)] = content
    forget_memo(memory)
    _build(address_of(memory), len(order))
    return memory


def forget_memo(memory: Int32s) -> None:
    memory[memory[BUCKETS] :][:BUCKET_COUNT] = 0
    memory[FREE] = memory[BUCKETS] + BUCKET_COUNT


@inline
def bytes_of(vocabulary: Words, token: int) -> tuple[int, int]:
    return vocabulary[vocabulary[OFFSETS] + token], vocabulary[vocabulary[OFFSETS] + token + 1]


@inline
def child_of(vocabulary: Words, node: int, byte: int) -> int:
    if vocabulary[node + TABLE]:
        return vocabulary[vocabulary[node + TABLE] + byte]
    child = node + NODE
    while child < vocabulary[node + AFTER] and vocabulary[child + BYTE] <= byte:
        if vocabulary[child + BYTE] == byte:
            return child
        child = vocabulary[child + AFTER]
    return 0


@entry
def _build(address: int, count: int) -> None:
    vocabulary = words(address)
    root, path, order = vocabulary[ROOT], vocabulary[PATH], vocabulary[ORDER]
    vocabulary[path] = root
    vocabulary[root + FIRST] = order
    free, depth = root + NODE, 0
    for rank in range(order, order + count + 1):
        start, end = bytes_of(vocabulary, vocabulary[rank]) if rank < order + count else (0, 0)
        shared = 0
        while shared < min(depth, end - start):
            if vocabulary[vocabulary[path + shared + 1] + BYTE] != vocabulary[start + shared]:
                break
            shared += 1
        for level in range(shared + 1, depth + 1):
            vocabulary[vocabulary[path + level] + AFTER] = free
        depth = end - start
        for level in range(shared + 1, depth + 1):
            vocabulary[free + BYTE] = vocabulary[start + level - 1]
            vocabulary[free + DEPTH], vocabulary[free + FIRST] = level, rank
            vocabulary[path + level] = free
            free += NODE
        if depth:
            vocabulary[vocabulary[EVERY] + (vocabulary[rank] >> 5)] |= 1 << (vocabulary[rank] & 31)
            _note_characters(vocabulary, start, end)
    vocabulary[root + AFTER] = free
    vocabulary[free + FIRST] = order + count
    _index_children(vocabulary, free + NODE)


@inline
def _note_characters(vocabulary: Words, start: int, end: int) -> None:
    """Add a token to the heights and bands of the nodes on the path."""
    height = below = 0
    following = end  # where the next character starts
    for index in range(end - 1, start - 1, -1):
        node = vocabulary[vocabulary[PATH] + 1 + index - start]
        if vocabulary[index] & 0xC0 == 0x80:
            bands.store(vocabulary, node + BANDS, bands.ALL)
            continue
        below |= _bands_of_character(vocabulary, index, following, end)
        height, following = height + 1, index
        vocabulary[node + HEIGHT] = max(vocabulary[node + HEIGHT], height)
        bands.store(vocabulary, node + BANDS, bands.load(vocabulary, node + BANDS) | below)


@inline
def _bands_of_character(vocabulary: Words, start: int, following: int, end: int) -> int:
    partial = character = 0
    for index in range(start, following):
        partial, character = decode(partial, vocabulary[index], False)
        if partial == INVALID:
            return bands.ALL
    first, last = utf8_range(partial) if partial else (character, character)
    return bands.ALL if partial and following < end else bands.between(first, last)


@inline
def _index_children(vocabulary: Words, table: int) -> None:
    root = vocabulary[ROOT]
    for node in range(root, vocabulary[root + AFTER], NODE):
        children, child = 0, node + NODE
        while child < vocabulary[node + AFTER]:
            children, child = children + 1, vocabulary[child + AFTER]
        if children >= _MANY:
            vocabulary[node + TABLE], child = table, node + NODE
            while child < vocabulary[node + AFTER]:
                vocabulary[table + vocabulary[child + BYTE]] = child
                child = vocabulary[child + AFTER]
            table += 256
