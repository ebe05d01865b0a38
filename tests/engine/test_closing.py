import json

import jsonschema
import pytest

from maskwright.engine import Request, Sampling
from maskwright.engine.closing import REVIEW_INTERVAL
from maskwright_grammars import compile_regex, compile_schema
from tests.engine.tiny import outputs, replies, tiny_model

ROW = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "n": {"type": "integer"}},
    "required": ["text", "n"],
}
SCHEMA = {"type": "array", "items": ROW, "minItems": 1}
SHORTEST = len('[{"text": "", "n": 0}]')


def tokens_of(found):
    return [token for output in found for token in output.tokens]


@pytest.mark.parametrize(("kind", "drafts"), [(None, False), (None, True), ("gemma2", False)])
def test_any_limit_that_can_hold_a_document_gets_one(start, kind, drafts):
    engine = start(kind and tiny_model(kind), drafts=drafts)
    grammar = compile_schema(SCHEMA, engine.vocabulary, closed=True)
    limits = [SHORTEST, SHORTEST + 1, 31, 32, 33, 48, 70]
    free, closed = (
        replies(engine, [Request([1], n, grammar, Sampling(1.0, seed=n), on_length=how) for n in limits], outputs)
        for how in ("stop", "close")
    )
    for limit, unsteered, found in zip(limits, free, closed, strict=True):
        tokens, last = tokens_of(found), found[-1]
        jsonschema.validate(json.loads(engine.vocabulary.decode(tokens)), SCHEMA)
        own = len(tokens) - last.closing_tokens
        assert len(tokens) <= limit
        assert tokens[:own] == tokens_of(unsteered)[:own]
        assert last.finish_reason == unsteered[-1].finish_reason == ("length" if last.closing_tokens else "stop")
    assert any(found[-1].closing_tokens for found in closed)


def test_a_branch_too_long_to_finish_is_taken_back_however_far_off_the_limit(start):
    engine = start()
    bias = {engine.vocabulary.tokens.index(b"b"): 100.0}
    grammar = compile_regex("aaa(b{300}|c)", engine.vocabulary)
    [found] = replies(engine, [Request([1], 200, grammar, Sampling(logit_bias=bias), on_length="close")], outputs)
    assert engine.vocabulary.decode(tokens_of(found)) == b"aaac"
    assert (found[-1].finish_reason, found[-1].closing_tokens) == ("length", 1)


def test_a_limit_below_the_shortest_document_just_stops(start):
    engine = start()
    grammar = compile_schema(SCHEMA, engine.vocabulary, closed=True)
    [found] = replies(engine, [Request([1], SHORTEST - 1, grammar, on_length="close")], outputs)
    assert (len(tokens_of(found)), found[-1].finish_reason, found[-1].closing_tokens) == (SHORTEST - 1, "length", 0)


class Wrapped:
    """A grammar, which is also its matcher, that cannot tell how to finish where `blind` holds."""

    def __init__(self, grammar, blind=lambda completion: False):
        self.inner, self.blind, self.looks = grammar.matcher(), blind, 0

    def matcher(self):
        return self

    def completion(self, limit):
        self.looks += 1
        text = self.inner.completion(limit)
        return None if self.blind(text) else text

    def __getattr__(self, name):
        return getattr(self.inner, name)


def test_completions_are_looked_for_only_now_and_then(start):
    engine = start(drafts=True)
    grammar = Wrapped(compile_regex("[a-z]{160}", engine.vocabulary))
    [(tokens, reason)] = replies(engine, [Request([1], 200, grammar, on_length="close")])
    assert (len(tokens), reason, grammar.looks) == (160, "stop", 160 // REVIEW_INTERVAL)


@pytest.mark.parametrize(("limit", "length", "reason"), [(100, 52, "stop"), (45, 3, "length")])
def test_a_stretch_where_the_grammar_cannot_tell_is_given_up_only_at_the_limit(start, limit, length, reason):
    engine = start()
    grammar = Wrapped(compile_regex("aa(b[x-z]{48};|c)", engine.vocabulary), lambda text: text.endswith(b";"))
    sampling = Sampling(logit_bias={engine.vocabulary.tokens.index(b"b"): 100.0})
    [(tokens, found)] = replies(engine, [Request([1], limit, grammar, sampling, on_length="close")])
    assert (len(tokens), found) == (length, reason)
