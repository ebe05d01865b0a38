"""The bound by which a token limit is refused is never above what a real reply takes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskwright.chat import ChatRequest, Constraint
from maskwright.chat.formats import HERMES
from maskwright.chat.phases import Alphabet, GraphBuilder, PhaseGrammar
from maskwright.chat.phases.alphabet import symbols_of
from maskwright.chat.shortest import TokenFloor
from tests.server.families import family

WORDS = st.sampled_from(["", "a", "qzxqj", "information", "first name", "城市", '"', ",", "_id"])
DOCUMENTS = st.recursive(
    WORDS | st.integers(0, 99) | st.none(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(WORDS, values, max_size=3),
    max_leaves=8,
)


def schema_of(document):
    if isinstance(document, dict):
        members = {key: schema_of(value) for key, value in document.items()}
        return {"type": "object", "properties": members, "required": list(document)}
    if isinstance(document, list):
        items = {"items": schema_of(document[0])} if len(document) == 1 else {}
        return {"type": "array", "minItems": len(document), **items}
    return {"enum": [document, "zq"]} if document else {"const": document}


@pytest.fixture(scope="module", params=["smollm2", "qwen3", "tekken"])
def floor_and_fewest(request, shared_scripted):
    engine = shared_scripted if request.param == "smollm2" else family(request.param).engine
    alphabet = Alphabet(engine.tokenizer, engine.vocabulary)
    floor = TokenFloor(alphabet)

    def measure(schema, text, layout="default"):
        constraint = Constraint.compile(schema, engine.vocabulary, in_prompt=False, layout=layout)
        phases = PhaseGrammar(alphabet, GraphBuilder(alphabet, HERMES).starts(constraint.grammar, None, None))
        fewest = alphabet.fewest_tokens(symbols_of(text.encode()))
        return floor.of(ChatRequest([], constraint), json.dumps(schema), phases, 0), fewest

    return measure


@settings(max_examples=60, derandomize=True, deadline=None)
@given(DOCUMENTS, st.sampled_from(["default", "compact", "flexible"]))
def test_no_valid_reply_is_below_the_floor(floor_and_fewest, document, layout):
    text = json.dumps(document, ensure_ascii=False, separators=None if layout == "default" else (",", ":"))
    floor, fewest = floor_and_fewest(schema_of(document), text, layout)
    assert 1 <= floor <= fewest


def test_the_floor_counts_keys_through_references_and_lists(floor_and_fewest):
    item = {"name": 1, "city": 1, "total": 1}
    schema = {"type": "array", "minItems": 4, "items": {"$ref": "#/$defs/Item"}, "$defs": {"Item": schema_of(item)}}
    floor, fewest = floor_and_fewest(schema, json.dumps([item] * 4))
    assert fewest / 3 < floor <= fewest
