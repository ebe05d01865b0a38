"""The graph of what can be generated: values, their containers, and the members that lead to further values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from maskwright_grammars.automata.language import Language
from maskwright_grammars.limits import UNBOUNDED
from maskwright_grammars.schema.forms import Arrays, Conjunction, Form, Objects


class Spelling(IntEnum):
    """Inside the items of a unique array, equal values must have equal text."""

    FREE = 0
    CANONICAL = 1  # one spelling of each scalar, and at most one undeclared key in an object
    SHARED = 2  # as other alternatives describe the same place: keys in one order for all, and none undeclared


class ScalarOption(NamedTuple):
    mode: int  # of a program's automata
    texts: Language | list[bytes]


@dataclass(slots=True, eq=False)
class Value:
    index: int
    source: Conjunction
    form: Form
    spelling: Spelling
    scalars: Sequence[ScalarOption] = ()
    containers: Sequence[Container] = ()
    height: int = UNBOUNDED  # the least nesting of any value; UNBOUNDED if there is none


@dataclass(slots=True, eq=False)
class Member:
    key: bytes | Language | None  # a name as it is written, the keys that are no name, or None for an item
    value: Value
    target: Run  # continued at the next slot, or from a last slot at its last
    unique: bool = False
    room: int = 1  # how many members this adds to what the container can hold


@dataclass(slots=True, eq=False)
class Run:
    """Slots that are taken or skipped in order, then a last one that is taken any number of times."""

    closes: bool
    slots: list[list[Member]] = field(default_factory=list)
    required: list[bool] = field(default_factory=list)  # of each slot but the last


@dataclass(slots=True, eq=False)
class Container:
    opener: int
    source: Arrays | Objects
    runs: list[Run]  # the first is the start, and members lead only to their own run or a later one
    least: int
    most: int
    # The values without which it cannot be finished, if nothing else can keep it from being finished.
    essential: list[Value] | None
    names: list[bytes] = field(default_factory=list)  # keys that a Language never stands for
    distinct: list[tuple[Value, int]] = field(default_factory=list)  # how many different values these must have
    height: int = UNBOUNDED
