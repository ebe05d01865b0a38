import gc
import json
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pydantic as p
import pytest
from pydantic import BaseModel, Field

from maskwright_grammars import SchemaError, compile_schema, json_schema
from maskwright_grammars.lossless import export, unenforced
from tests.grammars.lossless.table import CASES, MONEY, Cat, Dog
from tests.grammars.walks import BYTES, admits


def test_a_schema_passes_through():
    schema = {"type": "string"}
    assert json_schema(schema) is schema
    assert json_schema(False) is False
    assert unenforced(schema) == []


def test_plain_types_stay_plain():
    class Visit(BaseModel):
        """One visit."""

        who: str = Field(description="A name.")
        age: int = Field(ge=0)
        day: date
        at: datetime | None = None
        score: float = 0.5

    schema = json_schema(Visit)
    assert schema == Visit.model_json_schema() | {"additionalProperties": False}
    assert list(schema["properties"]) == ["who", "age", "day", "at", "score"]


def test_exports_are_standard_schemas():
    for kind, _, _ in CASES.values():
        schema = json_schema(kind)
        jsonschema.Draft202012Validator.check_schema(schema)
        assert not any(word in json.dumps(schema) for word in ('"x-', '"discriminator"', '"ge"'))


class Opaque:
    pass


class Unfinished(BaseModel):
    child: "Missing"  # noqa: F821


@pytest.mark.parametrize("value", [5, "int", '{"type": "string"}', [1], Opaque, Unfinished, p.InstanceOf[Opaque]])
def test_what_has_no_schema_is_refused(value):
    with pytest.raises(SchemaError):
        json_schema(value)


def test_a_type_too_large_to_spell_out_is_refused():
    kind = int
    for level in range(30):
        kind = p.create_model(f"Level{level}", a=(kind, ...), b=(kind, ...), __config__={"defer_build": True})
    with pytest.raises(SchemaError, match="too complex"):
        json_schema(p.Json[kind])


def test_a_changed_result_does_not_reach_the_next_caller():
    json_schema(Cat)["properties"].clear()
    assert "kind" in json_schema(Cat)["properties"]


def test_equal_annotations_keep_their_own_order():
    assert json_schema(list[Literal[1, 2]])["items"]["enum"] == [1, 2]
    assert json_schema(list[Literal[2, 1]])["items"]["enum"] == [2, 1]


def test_classes_made_at_run_time_are_not_kept_alive():
    model = p.create_model("Passing", a=(int, ...))
    json_schema(model), json_schema(list[model])
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_rebuilt_model_is_exported_afresh():
    model = p.create_model("Changing", a=(int, ...))
    json_schema(model)
    model.model_config["extra"] = "allow"
    model.model_rebuild(force=True)
    assert json_schema(model)["additionalProperties"] is True


def test_threads_get_the_same_schemas():
    kinds = [list[kind] for kind in (Cat, Dog, MONEY, Decimal)] * 20
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(json_schema, kinds)) == [json_schema(kind) for kind in kinds]


def test_past_and_future_follow_the_clock(monkeypatch):
    def admitted(kind, day):
        return admits(compile_schema(kind, BYTES), f'"{day}"')

    for today in (date(2031, 5, 31), date(2031, 6, 1)):
        noon = datetime(today.year, today.month, today.day, 12).timestamp()
        monkeypatch.setattr(export.time, "time", lambda noon=noon: noon)
        days = [today + timedelta(count) for count in (-1, 0, 1)]
        assert [admitted(p.PastDate, day) for day in days] == [True, False, False]
        assert [admitted(p.FutureDate, day) for day in days] == [False, False, True]


def test_unenforced_names_each_validator_at_its_place():
    class Inner(BaseModel):
        _cache: int = 0
        card: Annotated[str, p.AfterValidator(str.strip)]

        @p.model_validator(mode="after")
        def agree(self):
            return self

    class Outer(BaseModel):
        inner: Inner
        file: p.FilePath = Field(alias="a/b")
        hidden: p.json_schema.SkipJsonSchema[int]
        price: MONEY
        url: p.HttpUrl

        def model_post_init(self, context):
            pass

    assert unenforced(Outer) == [
        ("", "required fields kept out of the schema: hidden"),
        ("", "the post-init method of Outer"),
        ("/properties/a~1b", "the validator PathType.validate_file"),
        ("/$defs/Inner", "the validator Inner.agree"),
        ("/$defs/Inner/properties/card", "the validator str.strip"),
    ]


def test_classes_nest_deeper_than_the_stack_would_allow():
    kind, document = MONEY, '"1.50"'
    for level in range(60):
        kind, document = p.create_model(f"Level{level}", a=(kind, ...)), f'{{"a": {document}}}'
    grammar = compile_schema(kind, BYTES)
    assert admits(grammar, document)
    assert not admits(grammar, document.replace("1.50", "1.505"))
