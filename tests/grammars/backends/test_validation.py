import datetime
import json
import urllib.request

import pytest
from pydantic import BaseModel

from maskwright_grammars import validate_document

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid", "pointer"),
    [
        ({}, '[{"a": 1}]', '[{"a": 1, "\\u0061": 1}]', "/0"),
        ({}, "1e308", "1e999999999", ""),
        ({}, "1", "NaN", ""),
        ({}, '"\\n"', '"\n"', ""),
        ({}, b'"\xc3\xa9"', b'"\xc3"', ""),
        ({}, "[]", "[" * 100_000, ""),
        ({"multipleOf": 0.01}, "19.99", "19.990000000000000001", ""),
        ({"maximum": 0.1}, "0.1", "0.10000000000000000001", ""),
        ({"type": "integer"}, "1.0", "1.00000000000000000001", ""),
        ({**DRAFT_4, "type": "integer", "const": 2}, "1", "1.0", ""),
        ({"uniqueItems": True}, "[1, true]", "[0.5, 5e-1]", ""),
        ({"format": "date-time"}, '"2024-02-29T00:00:00Z"', '"2023-02-29T00:00:00Z"', ""),
        ({**DRAFT_4, "format": "uuid"}, "1", '"1"', ""),
        ({"not": {"format": "date-time"}}, '"soon"', '"2024-02-29t00:00:00z"', ""),
        ({"properties": {"a/b": {"items": {"type": "null"}}}}, '{"a/b": []}', '{"a/b": [null, 1]}', "/a~1b/1"),
        ({**DRAFT_4, "pattern": r"^\p{L}+$", "items": {"$ref": "#"}}, '["é"]', '["1"]', "/0"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_problems(schema, valid, invalid, pointer):
    assert validate_document(schema, valid) == []
    assert [place for place, _ in validate_document(schema, invalid)] == [pointer]


def test_a_type_is_checked_by_its_lossless_schema():
    class Event(BaseModel):
        day: datetime.date

    assert validate_document(Event, '{"day": "2024-02-29"}') == []
    assert validate_document(Event, '{"day": "2023-02-29"}')[0][0] == "/day"


def test_a_remote_reference_is_a_problem_and_is_not_fetched(monkeypatch):
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_: pytest.fail("fetched"))
    [(_, message)] = validate_document({"$ref": "https://example.invalid/a.json"}, "1")
    assert "never fetched" in message


@pytest.mark.parametrize("schema", [{"type": "text"}, {"$ref": "#"}, {"pattern": "("}, {"minLength": "1"}])
def test_a_broken_schema_passes_nothing(schema):
    [(_, message)] = validate_document(schema, '"a"')
    assert "cannot be checked" in message


@pytest.mark.parametrize(
    ("pattern", "text", "fits", "fits_negation"),
    [
        (r"^\d$", "1", True, False),
        (r"^\d$", "a", False, True),
        (r"^\d$", "١", False, False),
        ("^a$", "a\n", False, False),
        (r"^\u{1F600}$", "😀", True, False),
        (r"^(.)\1$", "aa", True, False),
    ],
)
def test_a_pattern_passes_only_what_every_dialect_does(pattern, text, fits, fits_negation):
    assert (not validate_document({"pattern": pattern}, json.dumps(text))) == fits
    assert (not validate_document({"not": {"pattern": pattern}}, json.dumps(text))) == fits_negation
