"""Loads the kernels and makes the commonest scans when a vocabulary is built, so that no request waits for them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from maskwright_grammars.batches import fill_masks
from maskwright_grammars.compiler.programs import schema_program
from maskwright_grammars.machine.program import SPACED
from maskwright_grammars.machine.tokens import roll_back
from maskwright_grammars.machine.walk import fill
from maskwright_grammars.matcher import ProgramGrammar

if TYPE_CHECKING:
    from maskwright_grammars.vocabulary import Vocabulary

_LONGEST = 128  # few tokens have more characters, so a maxLength further off than this rarely changes a mask
_TOURS = {
    "{}": b'{"a": ["a", -10.5e-1, {"": 1}], "b": ""}',
    f'{{"maxLength": {_LONGEST}}}': b'"' + b"a" * _LONGEST,
}


def warm(vocabulary: Vocabulary) -> None:
    by_byte = {text[0]: token for token, text in enumerate(vocabulary.tokens) if len(text) == 1}
    row = np.empty(vocabulary.words, np.int32)
    for schema, text in _TOURS.items():
        matcher = ProgramGrammar(schema_program(schema, False, SPACED), vocabulary).matcher()
        for byte in text:
            matcher.fill_mask(row)
            matcher.accept(by_byte.get(byte, -1))
    matcher.rollback(0)
    fill_masks([matcher], row[None])
    _ = matcher.is_complete, matcher.forced_bytes(), matcher.completion(1)  # or they would compile in mid-request
    for kernel in fill, roll_back:  # from here on an argument of another type is converted or refused
        cast(Any, kernel).disable_compile()
