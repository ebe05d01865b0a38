import json
import random
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from maskwright_grammars import compile_schema, json_schema, validate_document
from maskwright_grammars.advice import review
from tests.grammars.walks import BYTES, admits

TEXT = {"type": "string"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


def record(**properties):
    return {"type": "object", "properties": properties}


def listed(item):
    return {"type": "array", "items": item}


def pointers(findings, code):
    return [finding.pointer for finding in findings if finding.code == code]


def sample(schema):
    text = review(schema).sample
    assert admits(compile_schema(schema, BYTES, closed=True), text)
    assert validate_document(schema, text) == []
    return json.loads(text)


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (record(a=listed(record(b={"type": ["null", "integer"]}))), {"a": [{"b": 1}]}),
        ({"properties": {"a": {"items": {"format": "date", **TEXT}}}}, {"a": ["2025-01-31"]}),
        (record(children=listed({"$ref": "#"})), {"children": [{}]}),
        ({"type": "object", "additionalProperties": TEXT}, {"key": "text"}),
        ({"prefixItems": [TEXT, {"const": 2}], "items": False}, ["text", 2]),
        (listed({"type": "integer"}) | {"uniqueItems": True, "minItems": 3}, [1, 2, 3]),
    ],
)
def test_the_sample_shows_the_shape(schema, expected):
    assert sample(schema) == expected


def test_samples_of_random_schemas_pass_the_masks_and_a_validator():
    rng = random.Random(0)
    leaves = [
        {"type": "integer", "minimum": 17, "multipleOf": 7},
        {"type": "number", "exclusiveMaximum": -0.25},
        {"type": "string", "pattern": "^[A-Z]{2}-[é-ü]+$", "minLength": 6},
        {"type": "string", "format": "uuid"},
        {"not": {"type": ["string", "number"]}},
        {},
    ]

    def schema(depth):
        if not depth:
            return rng.choice(leaves)
        a, b = schema(depth - 1), schema(rng.randrange(depth))
        return rng.choice(
            [
                record(a=a, b=b) | {"required": ["b"], "maxProperties": rng.randint(1, 2)},
                listed(a) | {"minItems": rng.randrange(3), "uniqueItems": True},
                {"type": "array", "contains": a, "minContains": 2},
                {"type": "object", "patternProperties": {"^x": a}, "minProperties": 3},
                {"anyOf": [a, b]},
            ]
        )

    accepted = [each for each in (schema(3) for _ in range(60)) if not review(each).refused]
    assert len(accepted) > 50
    for each in accepted:
        sample(each)


def test_no_sample_where_every_document_is_huge():
    report = review(listed(TEXT) | {"minItems": 10**7})
    assert not report.refused
    assert report.sample is None


def test_a_refusal_has_its_pointer():
    report = review(record(a={"pattern": r"(a)\1"}))
    assert pointers(report.refused, "refused") == ["/properties/a/pattern"]
    assert not report.enforced


def test_only_what_is_read_is_called_enforced():
    schema = record(**{"a/b": {"$ref": "#/x/y"}}, c={"format": "phone"})
    report = review(schema | {"x": {"y": {"maxLength": 3}}, "$defs": {"unused": {"minimum": 1}}})
    assert report.enforced == {"type": [""], "properties": [""], "$ref": ["/properties/a~1b"], "maxLength": ["/x/y"]}


@pytest.mark.parametrize(
    ("schema", "pointer", "words"),
    [
        ({**DRAFT_4, "const": 1}, "/const", "not a keyword of draft 4"),
        ({**DRAFT_4, "$ref": "#/definitions/a", "definitions": {"a": {}}, "type": "null"}, "/type", "hides type"),
        (record(a={"maxlenght": 3}), "/properties/a/maxlenght", "Did you mean 'maxLength'"),
        ({"format": "datetime"}, "/format", "Did you mean 'date-time'"),
        ({"type": "array", "maxLength": 3}, "/maxLength", "only to strings"),
        ({"then": False}, "/then", "without if"),
        ({**TEXT, "nullable": True}, "/nullable", "OpenAPI"),
    ],
)
def test_keywords_without_effect(schema, pointer, words):
    report = review(schema)
    [finding] = report.without_effect
    assert finding.pointer == pointer
    assert words in finding.message
    assert pointer.rpartition("/")[2] not in report.enforced


def test_names_and_data_are_not_taken_for_keywords():
    assert not review(record(colour={"default": {"nope": 1}, "enum": [{"nope": 1}]})).without_effect


@pytest.mark.parametrize(
    ("names", "late"),
    [
        ("finalAnswer reason id", ["reason"]),
        ("city chain_of_thought", ["chain_of_thought"]),
        ("question reasoning answer", []),
        ("order_id reason", []),
    ],
)
def test_reasoning_after_its_answer(names, late):
    advice = review(record(**dict.fromkeys(names.split(), TEXT))).advice
    assert pointers(advice, "late_reasoning") == [f"/properties/{name}" for name in late]


def test_descriptions_absence_and_lists():
    schema = record(
        name=TEXT,
        nick={"anyOf": [TEXT, {"type": "null"}], "description": "What friends say"},
        mood={"$ref": "#/$defs/mood"},
        tags=listed(TEXT) | {"description": "Any"},
        pair=listed(TEXT) | {"maxItems": 2, "description": "Two"},
    )
    schema |= {
        "required": [*schema["properties"]],
        "$defs": {"mood": {"enum": ["glad", "Unknown"], "description": "?"}},
    }
    assert [(finding.code, finding.pointer) for finding in review(schema).advice] == [
        ("no_description", "/properties/name"),
        ("no_way_to_be_absent", "/properties/name"),
        ("unbounded_list", "/properties/tags"),
    ]


def test_deep_nesting_is_pointed_out_once():
    schema = TEXT
    for depth in range(1, 9):
        schema = listed(schema)
        assert pointers(review(schema).advice, "deep_nesting") == (["/items" * 5] if depth > 5 else [])


def test_a_type_and_its_stock_schema():
    class Bill(BaseModel):
        total: Decimal
        iban: Annotated[str, AfterValidator(lambda text: text)]

    report = review(Bill)
    assert pointers(report.left_to_validators, "validator") == ["/properties/iban"]
    assert Bill.model_validate_json(report.sample).total == Decimal("1.5")
    assert not pointers(review(json_schema(Bill)).advice, "bare_decimal")
    stock = record(total={"anyOf": [{"type": "number"}, TEXT]})
    assert pointers(review(stock).advice, "bare_decimal") == ["/properties/total"]


@pytest.mark.parametrize(
    ("member", "found"),
    [
        ({"type": "integer", "minimum": 5, "maximum": 2}, {"no_value": ""}),
        ({**TEXT, "pattern": "^ab$", "minLength": 3}, {"no_value": ""}),
        ({**TEXT, "enum": [1, 2]}, {"no_value": ""}),
        ({**TEXT, "enum": ["a", None]}, {"choice_of_other_type": "/enum"}),
        ({"type": "integer", "enum": [1, True]}, {"choice_of_other_type": "/enum"}),
        ({"type": ["integer", "null"], "enum": [1, 2.0, None]}, {}),
        ({"format": "date"}, {"no_type": ""}),
        ({"format": "date", "anyOf": [TEXT, {"type": "null"}]}, {}),
        (record(name=TEXT) | {"required": ["nmae"]}, {"undeclared": ""}),
        (record(name=TEXT) | {"required": ["id"], "allOf": [record(id=TEXT)]}, {}),
        (record(name=TEXT) | {"required": ["id"], "additionalProperties": TEXT}, {}),
    ],
)
def test_slips(member, found):
    advice = review(record(a=member)).advice
    slips = [each for each in advice if each.code not in ("no_description", "no_way_to_be_absent")]
    assert {each.code: each.pointer.removeprefix("/properties/a") for each in slips} == found
