"""Validator functions in a core schema: which are Pydantic's own, and moving its constraints back onto their type.

A constraint that follows a validator, or stands on a union, becomes a function around the type. Moved back, it is
exported like any other.
"""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from pydantic import EncodedBytes, EncodedStr

from maskwright_grammars.lossless.context import Core
from maskwright_grammars.lossless.numbers import BOUNDS, NUMERIC_KEYWORDS, exact
from maskwright_grammars.lossless.numerals import common_step

Checks = Mapping[str, Any]
Definitions = Mapping[str, Core]

FUNCTIONS = frozenset({"function-before", "function-after", "function-wrap", "function-plain"})
SETS = frozenset({"set", "frozenset"})
MAPPINGS = frozenset({"dict", "frozendict", "ordered-dict", "counter"})
LISTS = frozenset({"list", "deque", "generator"})

_LENGTHS = frozenset({"min_length", "max_length"})
_TEXT = frozenset({"pattern", "strip_whitespace", "to_lower", "to_upper", "ascii_only", "coerce_numbers_to_str"})
_TAKES: dict[str, frozenset[str]] = {
    **dict.fromkeys(("int", "float", "fraction", "timedelta"), frozenset(NUMERIC_KEYWORDS)),
    **dict.fromkeys(("date", "time", "datetime"), frozenset(BOUNDS)),
    **dict.fromkeys(("bytes", "encoded", "url", "multi-host-url", "tuple", *LISTS, *SETS, *MAPPINGS), _LENGTHS),
    **dict.fromkeys(("none", "bool", "uuid", "complex"), frozenset[str]()),
    "decimal": frozenset({*NUMERIC_KEYWORDS, "max_digits", "decimal_places"}),
    "str": _LENGTHS | _TEXT,
}
_INNER = {
    **dict.fromkeys(FUNCTIONS - {"function-plain"}, ("schema", "json_schema_input_schema")),
    **dict.fromkeys(("default", "nullable", "custom-error", "definitions"), ("schema",)),
    "lax-or-strict": ("lax_schema", "strict_schema"),
    "json-or-python": ("json_schema",),
}
_RAW_KEYWORDS = _TAKES["decimal"] | {"minLength", "maxLength", "minItems", "maxItems"}
_CONSTRAINT_MODULE = "pydantic._internal._validators"
# Functions that accept whatever the exported schema of their type admits.
_COVERED = re.compile(
    r"(collections|ipaddress|pathlib|pydantic\.networks|pydantic\.color)\..*"
    r"|pydantic\._internal\._validators\.(?!import_string).*"
    r"|pydantic\._internal\.(_generate_schema\..*|.*\._apply_constraint_with_incompatibility_info)"
    r"|operator\.attrgetter"  # use_enum_values
    r"|pydantic\.types\.(Secret.*|ByteSize\..*|Encoded(Bytes|Str)\..*)"
)


def kind(core: Core) -> str:
    """The node's type, with a name of their own for the types that Pydantic builds from functions."""
    name: str = core["type"]
    if name == "lax-or-strict" and _function_name(core["lax_schema"]).endswith("_validators.fraction_validator"):
        return "fraction"
    if name == "function-after":
        if isinstance(getattr(function_of(core), "__self__", None), EncodedBytes | EncodedStr):
            return "encoded"
        if _function_name(core) == "pydantic.types.ByteSize._validate":
            return "byte-size"
    return name


def function_of(core: Core) -> Any:
    return core["function"]["function"] if core["type"] in FUNCTIONS else None


def custom_validator(core: Core) -> str | None:
    """The name of the node's function, unless there is none or the exported schema does all its checking."""
    name = _function_name(core)
    if name.endswith("apply_known_metadata.<locals>.val_func"):
        return "of a Predicate"
    if not name or _COVERED.fullmatch(name):
        return None
    qualified_name: str = _named(core).__qualname__
    return qualified_name.rpartition("<locals>.")[2]


def choices(core: Core) -> list[Core]:
    members = core["choices"].values() if core["type"] == "tagged-union" else core["choices"]
    return [member[0] if isinstance(member, tuple) else member for member in members]


def beneath(core: Core, definitions: Definitions) -> list[Core]:
    """The node, and the nodes under it that see the same JSON value."""
    nodes, seen = [core], set()
    for node in nodes:
        if "choices" in node:
            nodes += choices(node)
        elif (ref := node.get("schema_ref", "")) in definitions and ref not in seen:
            seen.add(ref)
            nodes.append(definitions[ref])
        else:
            nodes += [node[name] for name in _INNER.get(node["type"], ()) if name in node]
    return nodes


def unnamed(core: Core) -> dict[str, Any]:
    """A copy that is exported in place, apart from the definition that other fields share."""
    return {name: value for name, value in core.items() if name != "ref"}


def settled(core: Core, definitions: Definitions) -> Core:
    """The node with its constraints moved onto the type beneath. Those that no type takes stay in `checks`."""
    if core["type"] == "chain":
        first, *later = core["steps"]
        for step in later:
            if _function_name(step).endswith("._apply_constraint_with_incompatibility_info"):
                checks = {name: value for name, value in step["schema"].items() if name in _TEXT}
                first = _moved(first, checks, definitions) or _kept(first, checks)
        return {**core, "steps": [first, *later]}
    function = function_of(core)
    if isinstance(function, partial) and function.func.__module__ == _CONSTRAINT_MODULE:
        checks = {name: value for name, value in function.keywords.items() if name in _TAKES["decimal"] | _LENGTHS}
        if checks:
            metadata = dict(core.get("metadata", {}))
            updates = metadata.get("pydantic_js_updates", {})
            metadata["pydantic_js_updates"] = {name: updates[name] for name in updates if name not in _RAW_KEYWORDS}
            inner = _moved(core["schema"], checks, definitions) or _kept(core["schema"], checks)
            return {**core, "schema": inner, "metadata": metadata}
    return core


def _function_name(core: Core) -> str:
    if function_of(core) is None:
        return ""
    named = _named(core)
    return f"{getattr(named, '__module__', None)}.{named.__qualname__}"


def _named(core: Core) -> Any:
    function = function_of(core)
    function = function.func if isinstance(function, partial) else function
    return function if hasattr(function, "__qualname__") else type(function)


def _moved(core: Core, checks: Checks, definitions: Definitions) -> Core | None:
    """None where the checks raise TypeError on the type's values. That also takes null out of an Optional."""
    name = kind(core)
    if name in _TAKES:
        return _merged(core, checks) if checks.keys() <= _TAKES[name] else None
    if name == "definition-ref" and (target := definitions.get(core["schema_ref"])):
        others = {ref: node for ref, node in definitions.items() if node is not target}
        return _moved(target, checks, others)
    if name == "nullable":
        inner = _moved(core["schema"], checks, definitions)
        return inner and {**unnamed(core), "type": "custom-error", "schema": inner}
    if name == "union":
        members = [moved for member in choices(core) if (moved := _moved(member, checks, definitions))]
        return {**unnamed(core), "choices": members} if members else None
    if name == "chain":
        first = _moved(core["steps"][0], checks, definitions)
        return first and {**unnamed(core), "steps": [first, *core["steps"][1:]]}
    own_export = name == "lax-or-strict" and core.get("metadata", {}).get("pydantic_js_functions")
    if name not in _INNER or own_export:
        return _kept(core, checks)
    moved = {key: _moved(core[key], checks, definitions) for key in _INNER[name] if key in core}
    if not moved[_INNER[name][0]]:
        return None
    return unnamed(core) | {key: node for key, node in moved.items() if node}


def _kept(core: Core, checks: Checks) -> Core:
    return {**unnamed(core), "checks": [*core.get("checks", ()), *checks.items()]}


def _merged(core: Core, checks: Checks) -> Core:
    # `parsed` says that a check sees the parsed value, which for a URL or a lower-cased string is not the text.
    merged = {**unnamed(core), "parsed": True}
    for name, value in checks.items():
        if name == "pattern":
            merged["patterns"] = [*core.get("patterns", ()), value]
        elif name == "multiple_of" and core["type"] == "float" and Fraction(value) != exact(value):
            # Python's `%` sees the float's binary value: 0.3 is no multiple of 0.1.
            merged["checks"] = [*core.get("checks", ()), ("multiple_of, in binary floats", value)]
        else:
            binary = isinstance(value, float) and kind(core) in ("decimal", "fraction")
            value = Decimal(value) if binary else value
            merged[name] = value if core.get(name) is None else _tighter(name)(core[name], value)
    return merged


def _tighter(name: str) -> Callable[[Any, Any], Any]:
    if name == "multiple_of":
        return lambda old, new: common_step(exact(old), exact(new) or Fraction(1))
    return max if name in ("ge", "gt", "min_length") or name in _TEXT else min
