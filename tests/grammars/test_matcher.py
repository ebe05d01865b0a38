import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from maskwright_grammars import Vocabulary, compile_choice, compile_regex, compile_schema, vocabulary
from tests.grammars.generated import CROSSING
from tests.grammars.walks import BYTES, admits, allowed


def after(schema, text, vocabulary=BYTES, **options):
    matcher = compile_schema(schema, vocabulary, **options).matcher()
    assert all(map(matcher.accept, text))
    return matcher


def test_a_refused_token_changes_nothing():
    matcher = after({"type": "object"}, b'{"a": 1, "', CROSSING)
    before = allowed(matcher, CROSSING)
    for token in CROSSING.tokens.index(b'a":'), 256, 257, -1, CROSSING.size, 2**70, np.array(257):
        assert not matcher.accept(token)
    assert allowed(matcher, CROSSING) == before


def test_rollback_forgets_keys_and_refuses_to_go_past_the_start():
    matcher = after({"type": "object"}, b'{"a": 1, "a')
    assert ord('"') not in allowed(matcher)
    matcher.rollback(9)
    assert all(map(matcher.accept, b'b": 1, "a"'))
    for count in 13, -1:
        with pytest.raises(ValueError, match="take back"):
            matcher.rollback(count)
    matcher.rollback(12)
    assert allowed(matcher) == [ord("{")]


def test_after_an_end_token_only_end_tokens_are_allowed():
    matcher = after({"type": "integer"}, b"12", CROSSING)
    assert matcher.is_complete
    assert matcher.accept(CROSSING.eos_ids[1])
    assert allowed(matcher, CROSSING) == list(CROSSING.eos_ids)
    matcher.rollback(1)
    assert matcher.accept(ord("3"))


def test_a_row_must_be_long_enough_and_may_be_longer():
    matcher = after(True, b"")
    with pytest.raises(ValueError, match="too short"):
        matcher.fill_mask(np.zeros(BYTES.words - 1, np.int32))
    row = np.full(BYTES.words + 2, -1, np.int32)
    matcher.fill_mask(row)
    assert row[: BYTES.words].any()
    assert not row[BYTES.words :].any()


@pytest.mark.parametrize("row", [np.zeros(9, np.int8), np.zeros(9, np.int64), np.zeros((9, 9), np.int32), [0] * 9])
def test_a_row_of_another_type_is_refused(row):
    with pytest.raises(TypeError):
        after(True, b"").fill_mask(row)


def test_a_long_document_still_refuses_its_first_key_and_rolls_back_to_the_start():
    text = json.dumps({f"key {index}": [index, "x" * 20] for index in range(3000)}).encode()[:-1] + b', "key 0'
    matcher = after(True, text)
    assert ord('"') not in allowed(matcher)
    matcher.rollback(len(text))
    assert matcher.accept(ord("["))


def test_nesting_stops_at_the_limit_without_a_dead_end():
    assert admits(compile_schema(True, BYTES), "[" * 128 + "]" * 128)
    assert ord("[") not in allowed(after(True, b"[" * 128))
    node = {"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"type": "array"}}, "required": ["b"]}
    assert allowed(after(node, b'{"a": ' * 126 + b'{"')) == [ord("b")]
    counted = {"type": "object", "properties": {"a": {"$ref": "#"}, "b": True}, "minProperties": 1}
    assert allowed(after(counted, b'{"a": ' * 127 + b'{"', closed=True)) == [ord("b")]


def test_ambiguity_does_not_multiply_with_depth():
    def branch(last):
        return {"properties": {"a": {"$ref": "#"}, last: True}, "required": [last], "additionalProperties": False}

    text = '{"a": ' * 100 + "0" + ', "x": 0}, "y": 0}' * 50
    assert admits(compile_schema({"anyOf": [branch("x"), branch("y")]}, BYTES), text)


@pytest.mark.parametrize(
    ("layout", "admitted"), [("default", [0]), ("compact", [1]), ("flexible", [0, 1, 2])], ids=lambda value: str(value)
)
def test_layouts(layout, admitted):
    texts = ['{"a": [1, 2]}', '{"a":[1,2]}', '{\n\t"a" : [ 1 ,2 ]\r\n}', '{"a":' + " " * 33 + "1}", " 1", "1 ", "[1 2]"]
    grammar = compile_schema(True, BYTES, layout=layout)
    assert [index for index, text in enumerate(texts) if admits(grammar, text)] == admitted


def test_closed_leaves_open_what_speaks_of_other_keys():
    listed = {"properties": {"a": True}, "required": ["b"]}
    assert admits(compile_schema(listed, BYTES), '{"b": 1, "c": 2}')
    assert admits(compile_schema(listed, BYTES, closed=True), '{"a": 0, "b": 1}')
    assert not admits(compile_schema(listed, BYTES, closed=True), '{"b": 1, "c": 2}')
    for schema in {"type": "object"}, listed | {"additionalProperties": True}:
        assert admits(compile_schema(schema, BYTES, closed=True), '{"b": 1, "c": 2}')


def test_keys_follow_properties_then_references_and_allof_then_required():
    schema = {
        "required": ["e"],
        "allOf": [{"properties": {"c": True}}, {"properties": {"d": True}}],
        "$ref": "#/$defs/b",
        "properties": {"a": True},
        "$defs": {"b": {"properties": {"b": True}}},
    }
    grammar = compile_schema(schema, BYTES)
    orders = ["abcdef", "bacdef", "acbdef", "abdcef", "abcedf", "abcdfe"]
    assert [keys for keys in orders if admits(grammar, json.dumps(dict.fromkeys(keys)))] == ["abcdef"]


def test_forced_text_and_completion():
    schema = {"properties": {"note": {"type": "string"}, "size": {"enum": ["large", "xs"]}}, "required": ["size"]}
    assert after(schema, b'{"n').forced_bytes() == b'ote": "'
    assert after(schema, b'{"n').forced_bytes(2) == b"ot"
    assert after(schema, b'{"note": "cut o').completion(100) == b'", "size": "xs"}'
    assert after(schema, b'{"note": "cut o').completion(5) is None
    assert after(schema, b"1").completion(0) == b""


@pytest.mark.parametrize(
    ("schema", "shortest"),
    [
        ({"contains": {"type": "object", "minProperties": 3}}, b'{"": 0, "0": 0, "1": 0}]'),
        ({"contains": {"enum": ["long", False, "a"]}, "minContains": 2, "uniqueItems": True}, b'"a", false]'),
    ],
)
def test_a_completion_is_not_led_astray_by_cheap_members(schema, shortest):
    assert len(after(schema, b"[").completion(100)) <= len(shortest) + 2


def test_under_a_pattern_only_what_may_need_an_escape_gets_one():
    assert after({"format": "date"}, b'"2024').forced_bytes() == b"-"
    grammar = compile_schema({"pattern": "^[^x]$"}, BYTES)
    needed, needless = ['\\"', "\\\\", "\\n", "\\u0001", "\\u00e9", "\\ud83e\\udd8a"], ["\\u0041", "\\/", "\\u0022"]
    assert [text for text in needed + needless if admits(grammar, f'"{text}"')] == needed


def test_regex_and_choice_give_plain_text():
    grammar = compile_regex(r'\d+ "é\\"\n?', BYTES)
    texts = ['12 "é\\"', '1 "é\\"\n', '12 "é\\" ', ' "é\\"', ""]
    assert [admits(grammar, text) for text in texts] == [True, True, False, False, False]
    grammar = compile_choice(["", "a.b", "是"], BYTES)
    assert [admits(grammar, text) for text in ("", "a.b", "是", "a", "axb")] == [True, True, True, False, False]


def test_masks_stay_right_when_the_scans_are_forgotten(monkeypatch):
    monkeypatch.setattr(vocabulary, "MEMO_BYTES", 1 << 14)
    cramped = Vocabulary(CROSSING.tokens, CROSSING.eos_ids)
    for length in range(60):
        schema, text = {"type": "string", "pattern": f"^a{{{length}}}b"}, b'"' + b"a" * length
        assert allowed(after(schema, text, cramped), cramped) == allowed(after(schema, text, CROSSING), CROSSING)


def test_threads_share_a_vocabulary():
    def masks(length):
        return allowed(after({"type": "string", "pattern": f"^.{{{length}}}b"}, b'"a', CROSSING), CROSSING)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(masks, range(1, 40))) == list(map(masks, range(1, 40)))


def test_a_pickled_grammar_has_its_own_memory():
    copy = pickle.loads(pickle.dumps(compile_schema({"const": 1}, Vocabulary(BYTES.tokens, [256]))))
    assert [admits(copy, text) for text in "12"] == [True, False]
