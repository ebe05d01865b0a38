"""The keywords for objects."""

from collections.abc import Iterable

from maskwright_grammars.automata.patterns import Pattern, read_pattern
from maskwright_grammars.limits import UNBOUNDED, grant
from maskwright_grammars.schema.algebra import Algebra
from maskwright_grammars.schema.forms import ANY_TEXT, NEVER, Form, Objects, Rule, Strings
from maskwright_grammars.schema.site import Family, Site

STEPS_A_KEY = 12  # to plan and write one key of one alternative
_OF_OTHER_KEYS = frozenset(("additionalProperties", "patternProperties", "propertyNames", "unevaluatedProperties"))


def key_patterns(site: Site) -> dict[str, Pattern]:
    sources = site.keywords.get("patternProperties", ())
    return {source: site.attempt("patternProperties", read_pattern, source) for source in sources}


def other_keys(algebra: Algebra, names: Iterable[str], patterns: Iterable[Pattern], *, surely: bool) -> Form:
    """The keys that surely, or possibly, are none of the names and match none of the patterns."""
    keys = Form(strings=(Strings(ANY_TEXT, frozenset(names)),))
    for pattern in patterns:
        matching = pattern.possible if surely else pattern.sure
        keys = algebra.meet(keys, Form(strings=tuple(map(Strings, matching.complement()))))
    return keys


def _hold(site: Site, form: Form) -> Form:
    if not form.objects:
        return form
    keywords = site.keywords
    properties = {name: site.holds(schema) for name, schema in keywords.get("properties", {}).items()}
    grant(STEPS_A_KEY * (len(properties) + 4))
    patterns, rules = key_patterns(site) if "patternProperties" in keywords else {}, []
    for source, pattern in patterns.items():
        if value := site.holds(keywords["patternProperties"][source]):
            rules.append(Rule(Form(strings=(Strings(pattern.possible),)), value))
    if "additionalProperties" in keywords and (value := site.holds(keywords["additionalProperties"])):
        rules.append(Rule(other_keys(site.algebra, properties, patterns.values(), surely=False), value))
    least, most = site.bounds("minProperties", "maxProperties")
    objects = Objects(
        properties,
        dict.fromkeys(keywords.get("required", ())),
        rules=tuple(rules),
        names=site.holds(keywords["propertyNames"]) if "propertyNames" in keywords else (),
        least=least,
        most=most,
        lists_keys="properties" in keywords,
        mentions_others=not _OF_OTHER_KEYS.isdisjoint(keywords),
    )
    return site.algebra.meet_objects(form, objects)


def _fail(site: Site) -> Form:
    keywords = site.keywords
    properties, patterns = keywords.get("properties", {}), key_patterns(site)
    rules = [Rule(Form(frozenset([name])), site.fails(schema)) for name, schema in properties.items()]
    for source, pattern in patterns.items():
        rules.append(Rule(Form(strings=(Strings(pattern.sure),)), site.fails(keywords["patternProperties"][source])))
    if "additionalProperties" in keywords:
        keys = other_keys(site.algebra, properties, patterns.values(), surely=True)
        rules.append(Rule(keys, site.fails(keywords["additionalProperties"])))
    if "propertyNames" in keywords:
        rules.append(Rule(site.where_fails(keywords["propertyNames"]), ()))

    ways = [Objects(absent=frozenset([name])) for name in keywords.get("required", ())]
    if wrong_members := tuple(rule for rule in rules if rule.value != NEVER):
        ways.append(Objects(wanted=(wrong_members,)))
    least, most = site.bounds("minProperties", "maxProperties")
    if least:
        ways.append(Objects(most=least - 1))
    if most < UNBOUNDED:
        ways.append(Objects(least=most + 1))
    return Form(objects=tuple(ways))


FAMILY = Family(
    "properties patternProperties additionalProperties propertyNames required minProperties maxProperties", _hold, _fail
)
