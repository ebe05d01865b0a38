import random

import numpy as np
import pytest

from maskwright_grammars import Vocabulary, compile_schema, fill_masks, vocabulary
from tests.grammars.generated import CROSSING
from tests.grammars.walks import BYTES, allowed

SCHEMAS = [
    True,
    {"properties": {"a rather long name": {"enum": ["only", "other"]}, "b": True}, "required": ["a rather long name"]},
    {"const": {"a": ["a", "a", {"a": "a"}]}},
    {"type": "array", "items": {"type": "string", "pattern": "^a{1,30}b"}, "uniqueItems": True, "minItems": 9},
]


class Foreign:
    """A matcher of another back end."""

    def __init__(self, matcher):
        self._matcher = matcher

    def __getattr__(self, name):
        return getattr(self._matcher, name)


def guess(rng, matcher, words, count, limit):
    """Some guesses, with the masks and the forced bytes before and after each."""
    guesses, rows, texts = [], np.empty((count + 1, words.words), np.int32), []
    for row in rows:
        matcher.fill_mask(row)
        texts.append(matcher.forced_bytes(limit))
        guesses.append(rng.choice(allowed(matcher, words)))
        matcher.accept(guesses[-1])
    matcher.rollback(len(guesses))
    return guesses[:-1], rows, texts


@pytest.mark.parametrize("limit", [1, 4, 64])
def test_a_batch_gives_what_single_calls_give_and_moves_no_matcher(limit, monkeypatch):
    monkeypatch.setattr(vocabulary, "MEMO_BYTES", 1 << 14)
    cramped, rng = Vocabulary(CROSSING.tokens, CROSSING.eos_ids), random.Random(limit)
    schemas = rng.choices(SCHEMAS, k=24)
    counts = [rng.choice([0, 1, 12, 12, 900]) for _ in schemas]  # the longest outgrow a new matcher's memory
    singles = [compile_schema(schema, CROSSING).matcher() for schema in schemas]
    guesses, expected, texts = zip(
        *(guess(rng, matcher, CROSSING, count, limit) for matcher, count in zip(singles, counts, strict=True)),
        strict=True,
    )
    matchers = [compile_schema(schema, cramped).matcher() for schema in schemas]
    matchers = [Foreign(matcher) if index % 5 == 0 else matcher for index, matcher in enumerate(matchers)]
    rows = np.empty_like(np.concatenate(expected))
    assert fill_masks(matchers, rows, guesses, forced_bytes=limit) == [text for own in texts for text in own]
    assert (rows == np.concatenate(expected)).all()
    assert fill_masks(matchers, rows) == []
    assert (rows[: len(matchers)] == [own[0] for own in expected]).all()


def test_a_matcher_may_come_twice_even_if_it_outgrows_its_memory():
    matcher, guesses = compile_schema({"type": "string"}, BYTES).matcher(), b'"' + b"a" * 2000
    rows = np.empty((2, 1 + len(guesses), BYTES.words), np.int32)
    fill_masks([matcher] * 2, rows.reshape(-1, BYTES.words), [guesses] * 2)
    assert (rows[0] == rows[1]).all() and allowed(matcher) == [ord('"')]


@pytest.mark.parametrize("wrap", [Foreign, lambda matcher: matcher])
def test_guesses_may_be_an_array(wrap):
    matchers = [wrap(compile_schema({"const": 12}, BYTES).matcher()) for _ in range(2)]
    rows, guesses = np.empty((4, BYTES.words), np.int32), np.full((2, 1), ord("1"))
    assert fill_masks(matchers, rows, guesses, forced_bytes=4) == [b"12", b"2"] * 2


@pytest.mark.parametrize("wrap", [Foreign, lambda matcher: matcher])
def test_a_guess_that_is_not_allowed_is_refused_and_moves_no_matcher(wrap):
    matcher = wrap(compile_schema({"type": "array"}, BYTES).matcher())
    with pytest.raises(ValueError, match="does not allow its guess 2"):
        fill_masks([matcher], np.empty((4, BYTES.words), np.int32), [b"[1x"])
    assert allowed(matcher) == [ord("[")]


def test_rows_of_another_shape_or_type_are_refused():
    matchers, rows = [compile_schema(True, BYTES).matcher()] * 2, np.empty((2, BYTES.words), np.int32)
    for wrong in rows[0], rows.astype(np.int64), rows[:, ::2], rows.tolist():
        with pytest.raises(TypeError, match="two-dimensional"):
            fill_masks(matchers, wrong)
    for arguments in (rows[:1],), (rows[:, :2].copy(),), (rows, [[]]), (rows, [[], [49]]):
        with pytest.raises(ValueError, match="row"):
            fill_masks(matchers, *arguments)
    assert fill_masks([], rows) == []
