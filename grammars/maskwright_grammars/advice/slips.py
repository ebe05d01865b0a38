"""Valid schemas that do not say what their author most likely meant."""

from collections.abc import Iterator

from maskwright_grammars.advice.keywords import TYPE_OF, guess
from maskwright_grammars.advice.narrowings import OF_OTHER_KEYS
from maskwright_grammars.advice.places import Finding, Place
from maskwright_grammars.compiler.programs import schema_program
from maskwright_grammars.constraints import run_build, schema_text
from maskwright_grammars.errors import SchemaError
from maskwright_grammars.machine.program import COMPACT

_OF_SCALARS = {"type", "enum", "const", *(name for name, kind in TYPE_OF.items() if kind in ("string", "number"))}
_TYPE_NAMES = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}
_MOST_GUESSED = 200  # declared names that a required one is compared with


def slips(place: Place) -> Iterator[Finding]:
    if place.is_test:
        return
    yield from _undeclared(place)
    if not place.pointer:
        yield from _untyped(place)
    if not place.pointer or "object" in place.types:  # Any other may only add to what is declared elsewhere.
        for member in place.properties.values():
            yield from _untyped(member)
    if _admits_nothing(place):
        yield place.finding("no_value", "No value fits these keywords together, so this is never generated.")
    elif place.types and not all(_has_type(choice, place.types) for choice in place.keywords.get("enum", ())):
        message = "type rules out some of these choices, so they are never generated."
        yield place.finding("choice_of_other_type", message, "enum")


def _undeclared(place: Place) -> Iterator[Finding]:
    keywords = place.keywords
    if not keywords.get("properties") or any(isinstance(keywords.get(name), dict) for name in OF_OTHER_KEYS):
        return
    declared = frozenset(name for each in place.with_branches() for name in each.keywords.get("properties", ()))
    for name in keywords.get("required", ()):
        if name not in declared:
            near = guess(name, declared) if len(declared) <= _MOST_GUESSED else ""
            yield place.finding("undeclared", f"{name!r} is required, and is not among these properties.{near}")


def _untyped(place: Place) -> Iterator[Finding]:
    if all(each.keywords.keys().isdisjoint(("type", "enum", "const")) for each in place.with_branches()):
        for kind in sorted({TYPE_OF[keyword] for keyword in place.keywords if keyword in TYPE_OF}):
            message = f'Keywords for {kind}s let a value of any other type pass. Add "type": "{kind}".'
            yield place.finding("no_type", message)


def _admits_nothing(place: Place) -> bool:
    """Judged by the keywords for scalars alone, which refer to no other place."""
    own = {name: value for name, value in place.keywords.items() if name in _OF_SCALARS}
    try:
        if len(own) > 1:
            run_build(lambda: schema_program(schema_text(own), True, COMPACT))
    except SchemaError as error:
        return error.reason.startswith("no value")
    return False


def _has_type(value: object, types: list[str]) -> bool:
    if type(value) in _TYPE_NAMES:
        return _TYPE_NAMES[type(value)] in types
    return "number" in types or ("integer" in types and not (isinstance(value, float) and value % 1))
