"""A scan takes whole subtrees of tokens unread. `accept` reads every byte, so the two must agree."""

import random

import pytest

from maskwright_grammars import Vocabulary, compile_regex, compile_schema
from tests.grammars.walks import allowed

PIECES = [
    *(text.encode() for text in "aabeefgxxzAFZ019  ./-_@:,é\xa0\u2028’あ\u3000🦊\x7f"),
    *(b'"', b'",', b"\\", b"\\n", b"\n", b"\xe2", b"\xe2\x80", b"\x80", b"\xed", b"\xed\xa0", b"\xf4\x90", b"\xc0"),
]
PATTERNS = [
    *("", "a", "[a-f0-9]{6}", r"\d+\.\d+", "^[a-z]+$", "^[a-z]{2,6}$", "^[^/]+/[^/]+$", "^.+$", "^.{1,9}x$", "^[^a]*$"),
    *(r"^(?:\S+\s+){0,3}\S+$", r"^[a-z.]+@[a-z]+\.[a-z]{2}$", r"^[a-z]+:\d+$", r"^\p{L}+$", r"^[\w\s-]+$", "^[^あ]*$"),
    *("^(ab|[g-z])*$", "^[b-z]*a[0-9]", "a.{7}$", "^.{0,700}$"),
]


@pytest.fixture(scope="module")
def words():
    rng = random.Random(0)
    tokens = {bytes([byte]) for byte in range(256)}
    tokens |= {
        start + end for start in (b"", b"a", b"e.", b"\\", b'"') for end in (b'"', b'",', b'","', b'","a', b'"]')
    }
    for _ in range(1500):
        common = rng.random() < 0.7
        tokens.add(b"".join(rng.choices(PIECES[:10] if common else PIECES, k=rng.randint(2, 8))))
    return Vocabulary([*sorted(tokens), None], [len(tokens)])


def accepted(matcher, vocabulary):
    return [token for token in range(vocabulary.size) if matcher.accept(token) and not matcher.rollback(1)]


def walk(rng, grammar, words, opening, steps):
    matcher = grammar.matcher()
    assert all(matcher.accept(words.tokens.index(bytes([byte]))) for byte in opening)
    for _ in range(steps):
        tokens = allowed(matcher, words)
        assert tokens == accepted(matcher, words)
        matcher.accept(rng.choice(tokens))


@pytest.mark.parametrize("seed", range(12))
def test_masks_in_large_enums_agree_with_accept(seed, words):
    rng = random.Random(seed)
    values = ["".join(rng.choices('aaabee."\\\né', k=rng.randrange(7))) for _ in range(rng.choice([20, 300]))]
    items = {"enum": values} if seed % 3 else {"anyOf": [{"enum": values}, {"type": "string", "pattern": "^ab+$"}]}
    schema = {"type": "array", "items": items, "minItems": 4, "uniqueItems": seed % 2 == 0}
    walk(rng, compile_schema(schema, words, layout=rng.choice(["default", "compact"])), words, b"", 30)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_masks_under_patterns_agree_with_accept(pattern, words):
    rng, string = random.Random(pattern), {"type": "string", "pattern": pattern}
    grammars = [
        compile_schema(string, words),
        compile_schema({"items": string | {"minLength": 3, "maxLength": 14}, "uniqueItems": True}, words),
        compile_schema({"type": "object", "propertyNames": string}, words, layout="compact"),
        compile_regex(pattern, words),
    ]
    for grammar, opening in zip(grammars, [b'"', b'["', b'{"', b""], strict=True):
        for _ in range(2):
            walk(rng, grammar, words, opening, 8)
