"""A JSON Schema for the prompt, as a sample reply with a placeholder for each value.

Small models follow a sample better than they follow a schema. The masks do the enforcing, so it need not be complete.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import unquote

from maskwright_grammars.pointers import unescaped

MAX_SHOWN_CHOICES = 100  # of an enum; the masks still offer the rest
MAX_PATTERN_LENGTH = 60  # characters; a longer pattern costs tokens and tells a model little
MAX_REPEATED_LENGTH = 80  # characters; a longer definition is spelled out only where it is first used
MAX_NESTING = 100  # subschemas

_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}

T = TypeVar("T")


def outline(schema: dict[str, Any] | bool) -> str:
    root = _Outliner(schema).sketch({"$ref": "#"}, 0)
    if root.form:
        return "\n".join([*root.notes, "Reply with JSON in this form:", str(replace(root, notes=[]))])
    return "\n".join([*root.notes, f"Reply with JSON ({root.kind or 'any value'})."])


def sample(schema: dict[str, Any]) -> str:
    """The form of an object alone."""
    return _Outliner(schema).sketch({"$ref": "#"}, 0).form or "{}"


@dataclass(slots=True)
class _Sketch:
    kind: str = ""  # in words, such as "integer or null"
    notes: list[str] = field(default_factory=list)
    form: str = ""  # the brackets and members of an object or array

    def __str__(self) -> str:
        words = ": ".join(filter(None, [" ".join(self.notes), self.kind]))
        if self.form:
            return f"<{words}> {self.form}" if words else self.form
        return f"<{words or 'any value'}>"  # In quotes, a small model would copy it as the value.


class _Outliner:
    def __init__(self, root: object) -> None:
        self._root = root
        self._repeats: dict[int, _Sketch] = {}  # by the identity of a reference's target, what a second use shows
        self._key = "the whole reply"  # the member being sketched

    def sketch(self, schema: object, depth: int) -> _Sketch:
        if not isinstance(schema, dict) or depth > MAX_NESTING:
            return _Sketch()
        parts = [self._own(schema, depth + 1)]
        if reference := _get(schema, "$ref", str):
            parts.append(self._referenced(reference, depth + 1))
        parts += [self.sketch(member, depth + 1) for member in _get(schema, "allOf", list)]
        parts += [self._union(_get(schema, keyword, list), depth + 1) for keyword in ("anyOf", "oneOf")]
        kinds = dict.fromkeys(part.kind for part in parts if part.kind)
        return _Sketch(
            ", ".join([*kinds, *_limits(schema)]),
            # A field's own description is more to the point than that of its type.
            _notes(schema) or [note for part in parts for note in part.notes],
            " and ".join(part.form for part in parts if part.form),
        )

    def _own(self, schema: dict[str, Any], depth: int) -> _Sketch:
        if choices := [schema["const"]] if "const" in schema else _get(schema, "enum", list):
            more = ["others"] if len(choices) > MAX_SHOWN_CHOICES else []
            return _Sketch(" or ".join([*map(_spell, choices[:MAX_SHOWN_CHOICES]), *more]))
        forms = {"object": self._object(schema, depth), "array": self._array(schema, depth)}
        names = map(str, _get(schema, "type", list) or [_get(schema, "type", str)])
        plain = _Sketch(" or ".join(name for name in names if not forms.get(name)))
        return _either([*(_Sketch(form=form) for form in forms.values()), plain])

    def _object(self, schema: dict[str, Any], depth: int) -> str:
        members = list(_get(schema, "properties", dict).items())
        members += [
            (f"<key matching {pattern}>" if len(pattern) <= MAX_PATTERN_LENGTH else "<key>", value)
            for pattern, value in _get(schema, "patternProperties", dict).items()
        ]
        if others := _get(schema, "additionalProperties", dict):
            members.append(("<key>", others))
        outer, texts = self._key, []
        for key, value in members:
            self._key = key
            texts.append(f"{_json(key)}: {self.sketch(value, depth)}")
        self._key = outer
        return f"{{{', '.join(texts)}}}" if texts else ""

    def _array(self, schema: dict[str, Any], depth: int) -> str:
        places = _get(schema, "prefixItems", list) or _get(schema, "items", list)
        texts = [str(self.sketch(place, depth)) for place in places]
        if items := _get(schema, "items", dict):
            texts += [str(self.sketch(items, depth)), "..."]
        return f"[{', '.join(texts)}]" if texts else ""

    def _union(self, branches: list[Any], depth: int) -> _Sketch:
        return _either([self.sketch(branch, depth) for branch in branches])

    def _referenced(self, reference: str, depth: int) -> _Sketch:
        target = self._resolve(reference)
        if id(target) in self._repeats:
            return self._repeats[id(target)]
        self._repeats[id(target)] = _Sketch(f"same form as in {self._key[:MAX_REPEATED_LENGTH]}")
        sketch = self.sketch(target, depth)
        if len(sketch.kind) + len(sketch.form) <= MAX_REPEATED_LENGTH:
            self._repeats[id(target)] = replace(sketch, notes=[])
        return sketch

    def _resolve(self, reference: str) -> object:
        """The target of a JSON pointer into this schema. Anchors and ids are not followed."""
        start, *steps = unquote(reference).split("/")
        target: Any = self._root if start == "#" else None
        for step in steps:
            try:
                target = target[int(step) if isinstance(target, list) else unescaped(step)]
            except (LookupError, TypeError, ValueError):
                return None
        return target


def _either(sketches: list[_Sketch]) -> _Sketch:
    known = [sketch for sketch in sketches if sketch != _Sketch()]
    if len(known) == 1:
        return known[0]
    if any(sketch.form for sketch in known):
        return _Sketch(form=" or ".join("null" if sketch == _Sketch("null") else str(sketch) for sketch in known))
    kinds = dict.fromkeys(sketch.kind for sketch in known if sketch.kind)
    return _Sketch(" or ".join(kinds), [note for sketch in known for note in sketch.notes])


def _limits(schema: dict[str, Any]) -> list[str]:
    limits = [text.format(schema[key]) for key, text in _BOUNDS.items() if type(schema.get(key)) in (int, float)]
    if name := _get(schema, "format", str):
        limits.append(f"{name} format")
    elif 0 < len(_get(schema, "pattern", str)) <= MAX_PATTERN_LENGTH:
        limits.append(f"matching {_without_digit_escapes(schema['pattern'])}")
    return limits


def _without_digit_escapes(pattern: str) -> str:
    """A small model copies the backslash of `\\d` into its string, where it opens a run of JSON escapes."""
    return _ESCAPE_OR_CLASS.sub(lambda match: "[0-9]" if match[0] == r"\d" else match[0], pattern)


def _notes(schema: dict[str, Any]) -> list[str]:
    notes = [" ".join(_get(schema, "description", str).split())]
    if examples := _get(schema, "examples", list):
        notes.append(f"(such as {', '.join(map(_spell, examples[:3]))})")
    return [note for note in notes if note]


def _get(schema: dict[str, Any], keyword: str, kind: type[T]) -> T:
    """The keyword's value, or an empty one where it is absent or of another type."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def _spell(value: object) -> str:
    return value if isinstance(value, str) else _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
