"""Divides an object's undeclared keys into names and disjoint regions, so that each falls under the same rules."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from maskwright_grammars.automata.language import Language
from maskwright_grammars.compiler.spelling import string_lexeme
from maskwright_grammars.limits import spend
from maskwright_grammars.schema.algebra import meet_languages
from maskwright_grammars.schema.forms import ANY_TEXT, ANYTHING, NEVER, Conjunction, Form, Objects, Rule, Strings, both


class Region(NamedTuple):
    language: Language
    value: Conjunction
    wanted: tuple[Rule, ...]  # those of the wanted rules that cover it


def bars_other_keys(objects: Objects) -> bool:
    """True only if no undeclared key may come, as under `additionalProperties: false`."""
    for keys, value in objects.rules:
        if value is NEVER and keys.strings and keys.strings[0].language is ANY_TEXT:
            return objects.properties.keys() >= keys.strings[0].excluded
    return False


def special_names(objects: Objects, allowed: Form, wanted: Sequence[Rule]) -> set[str]:
    """The keys that some rule singles out."""
    names = set(objects.absent)
    for keys in allowed, *(rule.keys for rule in (*objects.rules, *wanted)):
        names.update(value for value in keys.values if isinstance(value, str))
        for strings in keys.strings:
            names |= strings.excluded
    return names


def regions(objects: Objects, allowed: Form, wanted: Sequence[Rule], names: Iterable[str]) -> list[Region]:
    """The keys that are none of the names. A language may still match names if it can always go on past them."""
    if not objects.rules and not wanted and allowed is ANYTHING:
        return [Region(ANY_TEXT, (), ())]
    found = [Region(language, (), ()) for language in _split(ANY_TEXT, allowed)[0]]
    for rule in (*objects.rules, *wanted):
        if not rule.keys.strings:
            continue
        divided = []
        for region in found:
            inside, outside = _split(region.language, rule.keys)
            divided += [region._replace(language=language) for language in outside]
            if rule not in objects.rules:
                divided += [Region(language, region.value, (*region.wanted, rule)) for language in inside]
            elif rule.value != NEVER:
                divided += [Region(language, both(region.value, rule.value), region.wanted) for language in inside]
        found = divided
    lexemes = [
        string_lexeme(Strings(language, frozenset(() if language is ANY_TEXT else names)), canonical=True)
        for language, _, _ in found
    ]
    return [region._replace(language=lexeme) for region, lexeme in zip(found, lexemes, strict=True) if lexeme]


def _split(language: Language, keys: Form) -> tuple[list[Language], list[Language]]:
    inside: list[Language] = []
    outside = [language]
    for strings in keys.strings:
        if strings.language is ANY_TEXT:
            return inside + outside, []
        spend(30 * len(outside), "its patternProperties overlap in too many ways")
        inside += filter(None, (meet_languages(part, strings.language) for part in outside))
        complement = strings.language.complement()
        outside = [rest for part in outside for other in complement if (rest := meet_languages(part, other))]
    return inside, outside
