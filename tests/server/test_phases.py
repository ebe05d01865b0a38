"""A phased matcher keeps the whole Matcher protocol, which drafts and closing rely on."""

import json
import random

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskwright.chat import Constraint, Tool, Toolset
from maskwright.chat.closed import closed_values
from maskwright.chat.formats import CALL_FORMATS, THOUGHT_FORMATS
from maskwright.chat.phases import GraphBuilder, PhaseGrammar
from maskwright.chat.phases.walk import Walk
from tests.server.families import allowed, family

TREE = {"properties": {"n": {"enum": [1, "}}"]}, "next": {"$ref": "#"}}, "required": ["n"], "type": "object"}
SCHEMAS = {"tree": TREE, "tr": {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"s": {"maxLength": 3}}}}}}
NAMED = {"type": "object", "properties": {"name": {"enum": ["tr", "x"]}}, "required": ["name"]}
FAMILIES = ["qwen3", "deepseek_r1_distill", "mistral_nemo", "mistral_medium_3_5", "llama3_1"]
FORMATS = dict(zip(FAMILIES, [CALL_FORMATS[index] for index in (0, 0, 1, 3, 4)], strict=True))


def phased(name, mode, budget):
    engine = family(name).engine
    tools = [Tool.compile(tool, "", schema, engine.vocabulary) for tool, schema in SCHEMAS.items()]
    answer = Constraint.compile(NAMED, engine.vocabulary).grammar if mode == "document" else None
    thoughts = THOUGHT_FORMATS[name.startswith("mistral")] if budget else None
    starts = GraphBuilder(engine.alphabet, FORMATS[name]).starts(answer, Toolset(tools, mode == "required"), thoughts)
    return PhaseGrammar(engine.alphabet, starts, budget)


def takes(matcher, tokens):
    taken = next((count for count, token in enumerate(tokens) if not matcher.accept(token)), len(tokens))
    complete = matcher.is_complete
    matcher.rollback(taken)
    return taken == len(tokens), complete


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("mode", ["auto", "required", "document"])
@pytest.mark.parametrize("seed", range(3))
def test_random_walks(name, mode, seed):
    engine, rng = family(name).engine, random.Random(f"{name}{mode}{seed}")
    vocabulary, alphabet = engine.vocabulary, engine.alphabet
    grammar = phased(name, mode, budget=[0, 3, 30][seed])
    matcher, masks, tokens = grammar.matcher(), [], []
    luring = alphabet.spell(("</think>\n\n" if seed == 2 else "") + FORMATS[name].marker)
    while len(tokens) < 70 and not (tokens and tokens[-1] in vocabulary.eos_ids):
        mask = allowed(matcher, vocabulary)
        assert mask == [token for token in range(vocabulary.size) if takes(matcher, [token])[0]] != []
        assert (vocabulary.eos_ids[0] in mask) == matcher.is_complete
        forced, completion = matcher.forced_bytes(), matcher.completion(200)
        assert takes(matcher, [alphabet.singles[chr(byte)] for byte in forced])[0]
        assert not forced or all(vocabulary.tokens[token][:1] == forced[:1] for token in mask)
        if completion is not None or not name.startswith("mistral"):
            assert takes(matcher, [alphabet.singles[chr(byte)] for byte in completion]) == (True, True)
        lured = [token for token in mask if luring.startswith(alphabet.spellings[token])]
        token = rng.choices(lured or mask, [len(alphabet.spellings[token]) ** 3 for token in lured or mask])[0]
        luring = luring.removeprefix(alphabet.spellings[token])
        assert matcher.accept(token)
        masks.append(mask)
        tokens.append(token)

    reader, calls = grammar.matcher(), []
    assert all(map(reader.accept, tokens))
    for part, text in reader.settle(last=True):
        if part == "name":
            calls.append([text, ""])
        elif part == "arguments":
            calls[-1][1] += text
    for tool, arguments in calls if reader.is_complete else calls[:-1]:
        jsonschema.validate(json.loads(arguments.encode("latin-1")), SCHEMAS[tool])

    while masks:
        count = rng.randint(1, min(len(masks), 5))
        matcher.rollback(count)
        assert allowed(matcher, vocabulary) == masks[-count]
        del masks[-count:]


def test_a_whole_call_is_forced_once_its_name_is_known():
    engine = family("qwen3").engine
    tool = Tool.compile("f", "", {"properties": {"a": {"const": 1}}, "required": ["a"]}, engine.vocabulary)
    starts = GraphBuilder(engine.alphabet, CALL_FORMATS[0]).starts(None, Toolset([tool], required=True), None)
    call = b'<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>'
    matcher = PhaseGrammar(engine.alphabet, starts).matcher()
    assert matcher.forced_bytes() == matcher.completion(len(call)) == call
    assert matcher.forced_bytes(5) == call[:5] and matcher.completion(len(call) - 1) is None


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 300), min_size=1, max_size=12))
def test_no_spelling_has_fewer_tokens_than_the_fewest(picks):
    alphabet = family("qwen3").engine.alphabet
    assert 1 <= alphabet.fewest_tokens("".join(alphabet.spellings[-pick] for pick in picks)) <= len(picks)


@pytest.mark.parametrize(
    ("document", "pointers"),
    [
        ('{"a": "cu|", "b": {"c": 0}, "d/~": []}', ["/a", "/b", "/d~1~0"]),
        ('{"a": "wh}ole"|, "b": null}', ["/b"]),
        ('{"a": 12|}', ["/a"]),
        ('{"a": true|}', [""]),
        ('{"a": [{"b": "x"}, {"b": "\\"|"}]}', ["/a", "/a/1/b"]),
        ('{"a": ["x"|], "b": 0}', ["/a", "/b"]),
        ('{"a": 1, "ke|y": 0}', ["/key"]),
        ('|{"a": 0}', [""]),
    ],
)
def test_the_values_that_were_cut_or_filled_in(document, pointers):
    assert closed_values(document.replace("|", ""), document.index("|")) == pointers


def test_a_mask_tries_no_token_in_known_text_or_inside_arguments(monkeypatch):
    engine = family("qwen3").engine
    grammar = phased("qwen3", "auto", 0)
    tokens = engine.tokenizer.encode('Hm. <tool_call>\n{"name": "tree", "arguments": {"n": 1')
    first, second = grammar.matcher(), grammar.matcher()
    masks = [allowed(first, engine.vocabulary) for token in tokens if first.accept(token)]
    monkeypatch.setattr(Walk, "rollback", None)
    assert [allowed(second, engine.vocabulary) for token in tokens if second.accept(token)] == masks
    assert len(masks) == len(tokens)
