import random
import subprocess
import sys

import numpy as np
import pytest

from maskwright_grammars import (
    SchemaError,
    Vocabulary,
    compile_choice,
    compile_ebnf,
    compile_regex,
    compile_schema,
    validate_document,
)
from maskwright_grammars.backends import compiling, isolation
from tests.grammars.walks import BYTES, admits, allowed, random_document

pytest.importorskip("xgrammar", reason="needs the xgrammar extra")
pytest.importorskip("outlines_core", reason="needs the outlines extra")

peers = pytest.mark.parametrize("backend", ["xgrammar", "outlines"])
RECORD = {
    "type": "object",
    "properties": {"a": {"type": "array", "items": {"enum": [1, 12]}}, "b": {"type": "boolean"}},
    "required": ["a", "b"],
}
# Two tokens spell "a", one is special, two end the text, and the logits are wider than the tokens.
ODD = Vocabulary([b"a", b"b", b"ab", None, b"</s>", b"a", b"\xc3", b"\xa9", b"<end>", b"c"], [4, 8], size=70)


@peers
def test_masks_refusals_and_rollbacks_equal_our_own(backend):
    rng = random.Random(0)
    ours, theirs = (compile_regex("(a|ab|é)+c?", ODD, backend=name).matcher() for name in ("maskwright", backend))
    accepted = 0
    for _ in range(1500):
        assert allowed(theirs, ODD) == allowed(ours, ODD)
        assert theirs.is_complete == ours.is_complete
        if rng.random() < 0.15:
            count = rng.randint(0, accepted)
            ours.rollback(count)
            theirs.rollback(count)
            accepted -= count
        token = rng.choice([*range(-1, 11), 69, 70])
        is_taken = ours.accept(token)
        assert theirs.accept(token) == is_taken
        accepted += is_taken


@peers
def test_rollback_of_any_length(backend):
    matcher = compile_regex("^ba{200}$", BYTES, backend=backend).matcher()
    assert all(map(matcher.accept, [*b"b" + b"a" * 200, 256]))
    for count in (203, -1):
        with pytest.raises(ValueError, match="cannot take back"):
            matcher.rollback(count)
    matcher.rollback(151)
    assert all(map(matcher.accept, b"a" * 150))
    assert allowed(matcher) == [256]
    matcher.rollback(201)
    assert allowed(matcher) == [ord("b")]


@peers
def test_a_row_that_is_too_short_is_refused(backend):
    with pytest.raises(ValueError, match="int32 words"):
        compile_regex("a", BYTES, backend=backend).matcher().fill_mask(np.zeros(2, np.int32))


@peers
@pytest.mark.parametrize("layout", ["default", "compact", "flexible"])
def test_layouts(backend, layout):
    texts = {
        "default": '{"a": [1, 12], "b": true}',
        "compact": '{"a":[1,12],"b":true}',
        "flexible": '{\n  "a" : [1,\t12],\n  "b": true\n}',
    }
    grammar = compile_schema(RECORD, BYTES, closed=True, layout=layout, backend=backend)
    for name, text in texts.items():
        assert admits(grammar, text) == (layout in (name, "flexible"))
    assert not admits(grammar, texts[layout][:-1] + ', "c": 1}')
    assert not admits(grammar, "{" + " " * 33 + texts[layout][1:])
    rng = random.Random(0)
    assert not any(validate_document(RECORD, random_document(grammar, rng)) for _ in range(10))


def test_xgrammar_closes_only_objects_that_list_properties():
    assert admits(compile_schema(RECORD, BYTES, backend="xgrammar"), '{"a": [], "b": true, "c": 1}')
    schema = {"type": "object", "properties": {"o": {"type": "object", "title": "O"}, "l": {"type": "array"}}}
    assert admits(compile_schema(schema, BYTES, closed=True, backend="xgrammar"), '{"o": {"k": 1}, "l": [1]}')


@peers
def test_choices_are_plain_text(backend):
    choices = ["a", "ab", "", '.*"\\', "é😀\n"]
    grammar, rng = compile_choice(choices, BYTES, backend=backend), random.Random(0)
    assert {random_document(grammar, rng) for _ in range(200)} == set(choices)


def test_ebnf():
    grammar = compile_ebnf('\ufeffroot ::= "(" root ")" | [0-9]+', BYTES)
    assert admits(grammar, "((12))")
    assert not admits(grammar, "((12)")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('start ::= "a"', '"root" is not found'),
        ("root ::= root", "no text fits"),
        ("root ::= “a”", "line 1, column 10"),
        ("\ud800", ""),
    ],
)
def test_bad_ebnf_is_refused(text, cause):
    with pytest.raises(SchemaError, match=f"xgrammar back end.*{cause}"):
        compile_ebnf(text, BYTES)


@peers
def test_a_refusal_names_the_back_end(backend):
    with pytest.raises(SchemaError, match=f"{backend} back end cannot compile the schema.*text"):
        compile_schema({"type": "text"}, BYTES, backend=backend)


def test_an_unknown_back_end():
    with pytest.raises(ValueError, match="backend must be one of"):
        compile_regex("a", BYTES, backend="worker")


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "outlines_core", None)
    monkeypatch.delitem(sys.modules, "maskwright_grammars.backends.outlines", raising=False)
    with pytest.raises(SchemaError, match=r"maskwright\[outlines\]"):
        compile_regex("a", Vocabulary([b"a", None], [1]), backend="outlines")


def test_the_cache_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(compiling, "CACHE_BYTES", 3000)
    vocabulary = Vocabulary([b"a", None], [1])
    first = compile_regex("a", vocabulary, backend="outlines")
    assert compile_regex("a", vocabulary, backend="outlines") is first
    for count in range(2, 9):
        compile_regex("a" * count, vocabulary, backend="outlines")
    assert compile_regex("a", vocabulary, backend="outlines") is not first


@pytest.mark.parametrize(
    ("limit", "value", "cause"), [("MAX_SECONDS", 0.1, "0.1 seconds"), ("MAX_MEMORY", 4 << 20, "4 MiB of memory")]
)
def test_a_runaway_compiler_is_stopped(monkeypatch, limit, value, cause):
    compile_regex(limit, BYTES, backend="outlines")
    monkeypatch.setattr(isolation, limit, value)
    with pytest.raises(SchemaError, match=cause):
        compile_regex("[ab]*a[ab]{24}", BYTES, backend="outlines")


def test_a_crash_fails_alone(monkeypatch):
    exchange = isolation._Worker._exchange

    def die_while_compiling(worker, request):
        if request is None:
            worker._process.kill()
        return exchange(worker, request)

    with monkeypatch.context() as patch, pytest.raises(SchemaError, match="crashed"):
        patch.setattr(isolation._Worker, "_exchange", die_while_compiling)
        compile_regex("[ab]*a[ab]{24}", BYTES, backend="outlines")
    assert admits(compile_regex("after", BYTES, backend="outlines"), "after")


def test_the_default_path_imports_no_peer():
    code = (
        "import sys, maskwright_grammars as g; g.compile_schema({}, g.Vocabulary([b'1', None], [1]));"
        "assert not {'torch', 'xgrammar', 'outlines_core', 'jsonschema'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
