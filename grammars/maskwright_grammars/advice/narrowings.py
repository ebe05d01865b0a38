"""Where less is generated than a schema allows."""

from collections.abc import Iterator

from maskwright_grammars.advice.places import Finding, Place
from maskwright_grammars.automata.formats import FORMAT_NAMES
from maskwright_grammars.automata.numbers import INTEGER_LENGTH, NUMBER_LENGTH
from maskwright_grammars.automata.numerals import EXACT_DIGITS
from maskwright_grammars.limits import MAX_DEPTH

EVERYWHERE = Finding(
    "layout",
    "",
    f'Separators are ", " and ": ", keys and fixed strings have one spelling, and nesting ends at {MAX_DEPTH}.',
)
OF_OTHER_KEYS = ("additionalProperties", "patternProperties", "propertyNames", "unevaluatedProperties")


def narrowings(place: Place) -> Iterator[Finding]:
    keywords = place.keywords
    if place.is_test:
        if keywords.get("uniqueItems"):
            yield place.finding("negated_unique", "No array is made to fail uniqueItems by repeating an item.")
        return
    if len(keywords.get("properties", ())) > 1:
        yield place.finding("key_order", "Keys come in the declared order.")
    if "properties" in keywords and keywords.keys().isdisjoint(OF_OTHER_KEYS):
        yield place.finding("closed", "Only declared and required keys come, unless additionalProperties allows more.")
    if keywords.get("uniqueItems"):
        yield place.finding(
            "unique", "In unique items, a value has one spelling and an object at most one undeclared key."
        )
    if "enum" not in keywords and "const" not in keywords:
        yield from _of_scalars(place)


def _of_scalars(place: Place) -> Iterator[Finding]:
    keywords = place.keywords
    if "number" in place.types and "multipleOf" in keywords:
        yield place.finding(
            "multiple", f"Multiples have no exponent; those of a fraction, {EXACT_DIGITS} digits at most."
        )
    elif "number" in place.types:
        yield place.finding("number", f"Numbers have up to {NUMBER_LENGTH} characters, unless a bound needs more.")
    elif "integer" in place.types:
        message = f"Integers are plain digits, up to {INTEGER_LENGTH} characters unless a bound needs more."
        yield place.finding("integer", message)
    if "pattern" in keywords:
        message = r"A pattern gives what ECMA-262, Python and Rust all match, so \d and \w are ASCII."
        yield place.finding("pattern", message)
    if keywords.get("format") in FORMAT_NAMES:
        yield place.finding("format", "A format gives what its specification and the common validators all accept.")
