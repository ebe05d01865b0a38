"""Everything that can be said of a schema without a model."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from maskwright_grammars.advice.design import bare_decimal, design_advice
from maskwright_grammars.advice.keywords import idle_keywords, is_enforced
from maskwright_grammars.advice.narrowings import EVERYWHERE, narrowings
from maskwright_grammars.advice.places import Finding, Place, places
from maskwright_grammars.advice.sample import sample_document
from maskwright_grammars.advice.slips import slips
from maskwright_grammars.compiler.programs import plan_schema
from maskwright_grammars.constraints import compile_schema, schema_text
from maskwright_grammars.errors import SchemaError
from maskwright_grammars.lossless import json_schema, tighten, unenforced
from maskwright_grammars.vocabulary import Vocabulary

_SAMPLE_MARGIN = 1 << 15  # bytes by which a sample may outgrow its schema


@dataclass(slots=True)
class Report:
    """Pointers lead into the JSON Schema; for a type, into that of `json_schema`."""

    refused: list[Finding] = field(default_factory=list)  # the first cause alone, and then the rest is empty
    enforced: dict[str, list[str]] = field(default_factory=dict)  # the subschemas that have each keyword
    narrowed: list[Finding] = field(default_factory=list)
    left_to_validators: list[Finding] = field(default_factory=list)
    without_effect: list[Finding] = field(default_factory=list)
    advice: list[Finding] = field(default_factory=list)
    sample: str | None = None  # as the masks would have it written; None if every document is too long


def review(schema_or_type: Any) -> Report:
    """The schema as the server compiles it: with objects closed, and Pydantic's own schemas tightened."""
    is_json = isinstance(schema_or_type, dict | bool)
    try:
        written = json.loads(schema_text(json_schema(schema_or_type)))
        text = schema_text(tighten(written) if is_json else written)
        schema = json.loads(text)
        matcher = compile_schema(schema, _bytes(), closed=True).matcher()
    except SchemaError as error:
        return Report([Finding("refused", error.pointer, error.reason)])

    sample = sample_document(plan_schema(text, True)[0], matcher, len(text) + _SAMPLE_MARGIN)
    report = Report(narrowed=[EVERYWHERE], sample=sample)
    if schema != written:
        message = "The parts that Pydantic exported are narrowed to what Pydantic accepts."
        report.narrowed.append(Finding("tightened", "", message))
    report.left_to_validators = [Finding("validator", *note) for note in unenforced(schema_or_type)]
    for place in places(schema) if isinstance(schema, dict) else ():
        _review_place(report, place)
        if is_json:
            report.advice += bare_decimal(place)
    report.advice.sort(key=lambda finding: finding.code in ("late_reasoning", "undeclared"))  # Each is its own message.
    return report


def _review_place(report: Report, place: Place) -> None:
    idle = dict(idle_keywords(place))
    for keyword in place.keywords:
        if keyword not in idle and is_enforced(place, keyword):
            report.enforced.setdefault(keyword, []).append(place.pointer)
    report.without_effect += idle.values()
    report.narrowed += narrowings(place)
    report.advice += [*slips(place), *design_advice(place)]


@cache
def _bytes() -> Vocabulary:
    return Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
