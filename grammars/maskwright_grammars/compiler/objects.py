"""Plans an object: a slot for each declared key, a last one for the others, and a run for each set of unmet wants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from maskwright_grammars.automata.language import Language
from maskwright_grammars.compiler.graph import Container, Member, Run, Spelling
from maskwright_grammars.compiler.keys import bars_other_keys, regions, special_names
from maskwright_grammars.compiler.spelling import spell_string
from maskwright_grammars.limits import UNBOUNDED, spend
from maskwright_grammars.machine.program import OPEN_OBJECT
from maskwright_grammars.schema.algebra import Algebra
from maskwright_grammars.schema.forms import ANY_TEXT, NEVER, Conjunction, Objects, Rule, Scalar, both
from maskwright_grammars.schema.objects import STEPS_A_KEY

if TYPE_CHECKING:
    from maskwright_grammars.compiler.planner import Planner

_Wants = frozenset[int]
_TOO_MANY = "its objects come in too many variations"


@dataclass(slots=True)
class _Key:
    text: bytes | Language
    value: Conjunction
    offers: Sequence[Rule] = ()  # the wanted rules that cover the key
    unique: bool = False
    room: int = 1
    # Whether its value may be chosen to meet a want. A key that could have been used up already may not.
    chooses: bool = True


class _Wanted(NamedTuple):
    """What an object's required members leave unmet."""

    wants: list[frozenset[Rule]]
    rules: list[Rule]
    by_pattern: list[Rule]
    by_name: dict[Scalar, list[Rule]]


_NO_WANTS = _Wanted([], [], [], {})


def _wants_of(algebra: Algebra, objects: Objects) -> _Wanted:
    wants = [frozenset(rules) for rules in objects.wanted if not algebra.requires_one(objects, rules)]
    wanted = list(dict.fromkeys(rule for rules in objects.wanted if frozenset(rules) in wants for rule in rules))
    by_name: dict[Scalar, list[Rule]] = defaultdict(list)
    for rule in wanted:
        for named in () if rule.keys.strings else rule.keys.values:
            by_name[named].append(rule)
    return _Wanted(wants, wanted, [rule for rule in wanted if rule.keys.strings], by_name)


def plan_object(planner: Planner, objects: Objects, spelling: Spelling) -> Container | None:
    algebra = planner.algebra
    if max(objects.least, len(objects.required)) > objects.most:
        return None
    wants, wanted, by_pattern, by_name = _wants_of(algebra, objects) if objects.wanted else _NO_WANTS
    allowed = algebra.form(objects.names)
    spend(len(wanted) + len(objects.properties) * (len(objects.rules) + len(by_pattern)) // 2, _TOO_MANY)

    def key(name: str) -> _Key:
        text = spell_string(name)
        value = objects.value(name) if text and (not objects.names or allowed.has_string(name)) else NEVER
        if not wanted:
            return _Key(text or b'"', value)
        return _Key(text or b'"', value, [rule for rule in by_name[name] + by_pattern if rule.keys.has_string(name)])

    declared = {**objects.properties, **objects.required}
    is_closed = planner.closed and objects.lists_keys and not objects.mentions_others and objects.least <= len(declared)
    ordered, last = {name: key(name) for name in declared}, []
    if not is_closed and objects.most > len(objects.required) and not bars_other_keys(objects):
        has_special = objects.absent or objects.rules or objects.names or wanted
        others = sorted(special_names(objects, allowed, wanted).difference(declared)) if has_special else []
        for name in others:
            # A named key may come anywhere among the additional ones, unless its place or its value matters.
            other = replace(key(name), unique=True)
            if spelling or other.offers:
                ordered[name] = other
            if not spelling:
                last.append(replace(other, room=0 if other.offers else 1, chooses=False))
        if spelling < Spelling.SHARED:
            for language, value, offers in regions(objects, allowed, wanted, [*declared, *others]):
                room = UNBOUNDED if language is ANY_TEXT else language.count(UNBOUNDED if wants else objects.least)
                last.append(_Key(language, value, offers, True, room, room == UNBOUNDED or bool(spelling)))
    if spelling == Spelling.SHARED:
        ranks = {name: planner.shared_order.setdefault(name, len(planner.shared_order)) for name in ordered}
        ordered = {name: ordered[name] for name in sorted(ordered, key=ranks.__getitem__)}

    required = [name in objects.required for name in ordered]
    runs = _runs(planner, list(ordered.values()), last, required, wants, spelling)
    essential = None
    if not wants and objects.least <= len(objects.required):
        essential = [planner.value(ordered[name].value, spelling) for name in objects.required]
    has_regions = last and isinstance(last[-1].text, Language)
    names = [each.text for each in (*ordered.values(), *last) if isinstance(each.text, bytes)] if has_regions else []
    return Container(OPEN_OBJECT, objects, runs, objects.least, objects.most, essential, names)


def _runs(
    planner: Planner,
    ordered: list[_Key],
    last: list[_Key],
    required: list[bool],
    wants: list[frozenset[Rule]],
    spelling: Spelling,
) -> list[Run]:
    waiting = [frozenset(range(len(wants)))]
    runs = {waiting[0]: Run(not wants, [], required)}
    # Where the order of additional keys would tell equal objects apart, the first is the last.
    finished = {closes: Run(closes, [[]]) for closes in (False, True)} if spelling and last else {}
    inner = Spelling.SHARED if spelling and wants else spelling

    def members(key: _Key, unmet: _Wants, is_final: bool) -> list[Member]:
        if key.value == NEVER:
            return []
        if not (key.offers and unmet) and not is_final:
            return [Member(key.text, planner.value(key.value, inner), runs[unmet], key.unique, key.room)]
        found: list[Member] = []
        for value, left in _ways(planner.algebra, key, wants, unmet):
            if left not in runs:
                runs[left] = Run(not left, [], required)
                waiting.append(left)
            target, room = (finished[not left], 1) if is_final else (runs[left], key.room)
            found.append(Member(key.text, planner.value(value, inner), target, key.unique, 0 if found else room))
        return found

    for unmet in waiting:
        spend(STEPS_A_KEY * (len(ordered) + len(last) + 4), _TOO_MANY)
        runs[unmet].slots += [members(key, unmet, False) for key in ordered]
        runs[unmet].slots.append([member for key in last for member in members(key, unmet, bool(finished))])
    return [*(runs[unmet] for unmet in sorted(runs, key=len, reverse=True)), *finished.values()]


def _ways(algebra: Algebra, key: _Key, wants: list[frozenset[Rule]], unmet: _Wants) -> list[tuple[Conjunction, _Wants]]:
    """The values that the key can take, each with the wants that it leaves unmet. The widest comes first."""
    ways = [(key.value, unmet)]
    for want in sorted(unmet):
        if not (offered := [rule.value for rule in key.offers if rule in wants[want]]):
            continue
        spend(20 * len(ways) * len(offered), _TOO_MANY)
        extended = []
        for value, left in ways:
            if any(algebra.within(value, offer) for offer in offered):
                extended.append((value, left - {want}))
                continue
            extended.append((value, left))
            if key.chooses:
                narrowed = (both(value, offer) for offer in offered)
                extended += [(choice, left - {want}) for choice in narrowed if not algebra.is_never(choice)]
        ways = extended
    return ways
