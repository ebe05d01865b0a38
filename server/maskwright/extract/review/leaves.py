"""The values of a JSON text that hold no others, each with its pointer and its place in the text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from maskwright_grammars.pointers import pointer_of

_PIECE = re.compile(r'"(?:[^"\\]++|\\.)*+"|\[\s*\]|\{\s*\}|[\[\]{},]|[^\s\[\]{},:"]+', re.DOTALL)
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, strict=False)


class Leaf(NamedTuple):
    path: tuple[str | int, ...]
    start: int
    end: int
    value: object  # Every number is a Decimal.

    @property
    def pointer(self) -> str:
        return pointer_of(*self.path)


def leaves(text: str) -> Iterator[Leaf]:
    """`text` is valid JSON. An empty array or object is a leaf."""
    path: list[str | int] = []
    wants_key = False
    for match in _PIECE.finditer(text):
        piece = match[0]
        if piece in ("{", "["):
            wants_key = piece == "{"
            path.append("" if wants_key else 0)
        elif piece in ("}", "]"):
            path.pop()
        elif piece == ",":
            if isinstance(path[-1], int):
                path[-1] += 1
            else:
                wants_key = True
        elif wants_key:
            path[-1], wants_key = _DECODER.decode(piece), False
        else:
            yield Leaf(tuple(path), match.start(), match.end(), _DECODER.decode(piece))
