"""Finds the keywords that constrain nothing where they stand, and says why."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from maskwright_grammars.advice.places import Finding, Place
from maskwright_grammars.automata.formats import FORMAT_NAMES
from maskwright_grammars.lossless.numbers import NUMERIC_KEYWORDS
from maskwright_grammars.schema.dialects import SHAPES

_ANNOTATIONS = frozenset(
    {
        *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment"),
        *("$defs", "definitions", "title", "description", "default", "examples", "deprecated", "discriminator"),
        *("readOnly", "writeOnly"),
    }
)
_KNOWN = _ANNOTATIONS.union(SHAPES)
_CONTENT = ("contentEncoding", "contentMediaType", "contentSchema")
_PYDANTIC_LABELS = frozenset(("binary", "password", "path", "file-path", "directory-path"))  # formats of any text
_PARTNERS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
TYPE_OF = {
    keyword: name
    for name, keywords in {
        "string": "minLength maxLength pattern format",
        "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        "array": "items prefixItems additionalItems minItems maxItems uniqueItems contains",
        "object": "properties patternProperties additionalProperties propertyNames required "
        "minProperties maxProperties",
    }.items()
    for keyword in keywords.split()
}


def idle_keywords(place: Place) -> Iterator[tuple[str, Finding]]:
    for keyword in place.schema:
        if cause := _why_idle(place, keyword) if keyword in place.keywords else _why_unread(place, keyword):
            yield keyword, place.finding(*cause, keyword)


def is_enforced(place: Place, keyword: str) -> bool:
    """For a keyword that the compiler reads and that is not idle."""
    return keyword != "format" or place.keywords[keyword] in FORMAT_NAMES


def _why_idle(place: Place, keyword: str) -> tuple[str, str] | None:
    value = place.keywords[keyword]
    if keyword == "format" and value not in FORMAT_NAMES | _PYDANTIC_LABELS:
        return "unknown_format", f"The format {value!r} is unknown.{guess(value, FORMAT_NAMES)}"
    types = ["number" if name == "integer" else name for name in place.types]
    if types and keyword in TYPE_OF and TYPE_OF[keyword] not in types:
        return "other_type", f"{keyword} applies only to {TYPE_OF[keyword]}s, which type rules out here."
    if keyword in _PARTNERS and _PARTNERS[keyword] not in place.keywords:
        return "lone_keyword", f"{keyword} means nothing without {_PARTNERS[keyword]}."
    if keyword == "additionalItems" and not isinstance(place.keywords.get("items"), list):
        return "lone_keyword", "additionalItems means nothing unless items is a list."
    return None


def _why_unread(place: Place, keyword: str) -> tuple[str, str] | None:
    dialect = place.dialect
    if keyword in _ANNOTATIONS or keyword.startswith("x-"):
        return None
    if keyword in dialect.keywords:
        if not (dialect.is_legacy and "$ref" in place.schema) or keyword == "$ref":
            return None  # It is malformed, which is for the compiler to say.
        return "beside_ref", f"In {dialect.name}, $ref hides {keyword} beside it. Put both in an allOf."
    if keyword in _CONTENT:
        return None if "pattern" in place.keywords else ("annotation", f"{keyword} only annotates in {dialect.name}.")
    if keyword in SHAPES:
        return "other_dialect", f"{keyword} is not a keyword of {dialect.name}. Name a dialect that has it in $schema."
    if keyword in NUMERIC_KEYWORDS and not place.keywords.keys().isdisjoint((NUMERIC_KEYWORDS[keyword], "pattern")):
        return None  # Pydantic's spelling, which has been translated.
    if keyword == "nullable":
        return "unknown_keyword", 'nullable is a keyword of OpenAPI 3.0 alone. Add "null" to type.'
    return "unknown_keyword", f"{keyword!r} is not a keyword.{guess(keyword, _KNOWN)}"


@lru_cache(maxsize=1024)
def guess(word: str, known: frozenset[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    return f" Did you mean {by_lower_case[matches[0]]!r}?" if matches else ""
