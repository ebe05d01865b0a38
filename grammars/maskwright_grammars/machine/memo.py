"""The hash table in which a vocabulary keeps what it has worked out about automata."""

from maskwright_grammars.machine import program as p
from maskwright_grammars.machine import trie as t
from maskwright_grammars.machine.memory import SIZE, Words, inline

Key = tuple[int, int, int, int, int, int]

# A record starts with its key.
_KEY = _CHAIN = 6
RECORD = 7


class MemoFull(Exception):
    """The vocabulary must forget its records to make room."""


@inline
def key_of(program: Words, automaton: int, node: int, state: int, partial: int, room: int) -> Key:
    return program[automaton + p.DIGEST], program[automaton + p.DIGEST + 1], node, state, partial, room


@inline
def _bucket(vocabulary: Words, key: Key) -> int:
    mixed = key[0] + key[2] * 0x9E3779B1 + key[3] * 0x85EBCA77 + key[4] * 0xC2B2AE3D + key[5] * 0x27D4EB2F
    return vocabulary[t.BUCKETS] + (mixed >> 13 & t.BUCKET_COUNT - 1)


@inline
def look_up(vocabulary: Words, key: Key) -> int:
    record = vocabulary[_bucket(vocabulary, key)]
    while record:
        matches = True
        for index in range(_KEY):
            matches &= vocabulary[record + index] == key[index]
        if matches:
            break
        record = vocabulary[record + _CHAIN]
    return record


@inline
def enter(vocabulary: Words, key: Key, record: int) -> int:
    bucket = _bucket(vocabulary, key)
    for index in range(_KEY):
        vocabulary[record + index] = key[index]
    vocabulary[record + _CHAIN], vocabulary[bucket] = vocabulary[bucket], record
    return record


@inline
def allocate(vocabulary: Words, size: int) -> int:
    address = vocabulary[t.FREE]
    if address + size > vocabulary[SIZE]:
        raise MemoFull
    vocabulary[t.FREE] = address + size
    for index in range(address, address + size):
        vocabulary[index] = 0
    return address
