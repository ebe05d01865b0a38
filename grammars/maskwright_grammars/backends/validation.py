"""Checks a finished document against its schema, for back ends whose masks do not guarantee it."""

import json
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import jsonschema
import regex
from referencing import Registry
from referencing.exceptions import Unresolvable

from maskwright_grammars.automata.formats import FORMAT_NAMES, known_format
from maskwright_grammars.automata.patterns import Pattern, read_pattern
from maskwright_grammars.backends.wording import shortened
from maskwright_grammars.errors import Refusal
from maskwright_grammars.limits import budget
from maskwright_grammars.pointers import pointer_of
from maskwright_grammars.schema.dialects import LATEST, dialect_of
from maskwright_grammars.schema.references import pointer_to

Problem = tuple[str, str]  # a JSON pointer into the document, and what is wrong there

MAX_PROBLEMS = 20
_MAX_DIGITS = 2000  # 1e999999999 would take gigabytes as an exact number.
_PATTERN_SECONDS = 1.0
_PATTERN_STEPS = 30_000  # for its automata; past them, a backtracking search decides
_VALIDATORS = {
    "draft 4": jsonschema.Draft4Validator,
    "draft 6": jsonschema.Draft6Validator,
    "draft 7": jsonschema.Draft7Validator,
    "2019-09": jsonschema.Draft201909Validator,
    "2020-12": jsonschema.Draft202012Validator,
}


class _Exact(Fraction):
    """A decimal that the library can compare and divide without rounding."""

    def __repr__(self) -> str:
        return str(Decimal(self.numerator) / self.denominator)


def _number(text: str, *, whole_is_integer: bool = True) -> int | Fraction:
    decimal = Decimal(text)
    if len(text) + abs(decimal.adjusted()) > _MAX_DIGITS:
        raise ValueError(f"a number has more than {_MAX_DIGITS:,} digits")
    number = _Exact(decimal)
    return number.numerator if whole_is_integer and number.denominator == 1 else number


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _pattern(validator: Any, pattern: str, value: Any, _: Any) -> Iterator[jsonschema.ValidationError]:
    """The library's own check is Python's alone, knows no Unicode classes, and can backtrack for ever."""
    if not isinstance(value, str):
        return
    known = _known_pattern(pattern)
    formats: _Formats = validator.format_checker
    if not (formats.fits(known, value) if known else regex.search(pattern, value, timeout=_PATTERN_SECONDS)):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=64)
def _known_pattern(source: str) -> Pattern | None:
    try:
        with budget(_PATTERN_STEPS):
            pattern = read_pattern(source)
            return Pattern(pattern.sure, pattern.possible)
    except Refusal:
        return None


@cache
def _validator(dialect: str) -> Any:
    return jsonschema.validators.extend(_VALIDATORS[dialect], {"pattern": _pattern})  # type: ignore[no-untyped-call]


class _Formats(jsonschema.FormatChecker):
    """Our own formats, since the library passes most of them unless further packages are installed; and patterns."""

    def __init__(self) -> None:
        super().__init__(())
        self.met_doubt = False  # some value is one that validators disagree about
        self.passes_doubt = False
        self.checkers = {name: (partial(self._has_format, name), ()) for name in FORMAT_NAMES}

    def _has_format(self, name: str, value: object) -> bool:
        known = known_format(name)
        return not known or not isinstance(value, str) or self.fits(known, value)

    def fits(self, known: Pattern, value: str) -> bool:
        if known.sure.matches(value):
            return True
        is_doubtful = known.possible.matches(value)
        self.met_doubt |= is_doubtful
        return is_doubtful and self.passes_doubt


def problems(schema_text: str, text: str | bytes) -> list[Problem]:
    """Whatever cannot be checked is a problem too."""
    try:
        return [
            (pointer, shortened(message)) for pointer, message in islice(_problems(schema_text, text), MAX_PROBLEMS)
        ]
    except Unresolvable as error:
        cause = f"the reference {error.ref!r} leads to nothing in the schema, and remote references are never fetched"
    except RecursionError:
        cause = "it is nested too deeply, or the schema's references form a cycle"
    except TimeoutError:
        cause = "a pattern takes too long to match"
    except Refusal as refusal:
        cause = str(refusal)
    except Exception as error:  # The library trusts its schema, and the peers let malformed ones through.
        cause = f"the validator cannot read the schema ({type(error).__name__}: {error})"
    return [("", shortened(f"the document cannot be checked: {cause}"))]


def _problems(schema_text: str, text: str | bytes) -> Iterator[Problem]:
    schema = json.loads(schema_text, parse_float=_number)
    dialect = dialect_of(schema, LATEST).name
    if isinstance(schema, dict):
        schema.pop("$schema", None)  # A reference to the root would switch back to the library's stock validator.
    repeats: list[tuple[object, str]] = []

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            repeats.extend((result, key) for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        return result

    number = partial(_number, whole_is_integer=dialect != "draft 4")
    try:
        document = json.loads(text, parse_float=number, parse_constant=_no_constant, object_pairs_hook=members)
    except (ValueError, ArithmeticError) as error:
        yield "", f"the text is not JSON: {error}"
        return
    for holder, key in repeats:
        yield pointer_to(document, holder), f"the key {key!r} is repeated"

    formats = _Formats()
    validator = _validator(dialect)(schema, registry=Registry(), format_checker=formats)
    errors = list(islice(validator.iter_errors(document), MAX_PROBLEMS))
    if formats.met_doubt and not errors:  # Under `not` and `oneOf`, it is passing that does harm.
        formats.passes_doubt = True
        errors = list(islice(validator.iter_errors(document), MAX_PROBLEMS))
    for each in errors:
        yield pointer_of(*each.path), each.message
