"""From a Pydantic type to its JSON Schema, and to the list of what that schema cannot say."""

import json
import time
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Lock
from typing import Any, get_args, get_origin

from cachetools import LRUCache
from pydantic import TypeAdapter
from pydantic_core import to_json

from maskwright_grammars.errors import Refusal, SchemaError
from maskwright_grammars.limits import budget
from maskwright_grammars.lossless.context import Context, Schema
from maskwright_grammars.lossless.embedded import JsonText
from maskwright_grammars.lossless.generator import LosslessGenerator
from maskwright_grammars.lossless.keywords import UNENFORCED, narrowed, noted
from maskwright_grammars.lossless.subschemas import located, walk
from maskwright_grammars.lossless.tags import Tags
from maskwright_grammars.lossless.temporal import CLOCK_STEP

_CACHE_BYTES = 8 << 20
_ENTRY_BYTES = 4096  # an entry's key and notes


@dataclass(frozen=True, slots=True)
class _Export:
    text: bytes  # so that each caller gets a schema of its own
    unenforced: tuple[tuple[str, str], ...]
    now: datetime | None  # the time that the schema is for, if it has past or future values


_exports: LRUCache[Hashable, _Export] = LRUCache(_CACHE_BYTES, lambda export: _ENTRY_BYTES + len(export.text))
_lock = Lock()


def json_schema(schema_or_type: Any) -> dict[str, Any] | bool:
    """The JSON Schema of anything that `TypeAdapter` takes, or of a `TypeAdapter`. A JSON Schema passes through.

    A schema with past or future values is good for at least a quarter of an hour.
    """
    if isinstance(schema_or_type, dict | bool):
        return schema_or_type
    schema: Schema = json.loads(_cached(schema_or_type).text)
    return schema


def unenforced(schema_or_type: Any) -> list[tuple[str, str]]:
    """What only validation can check, each after the JSON pointer of its place in `json_schema`'s result."""
    return [] if isinstance(schema_or_type, dict | bool) else list(_cached(schema_or_type).unenforced)


def _cached(annotation: Any) -> _Export:
    now = datetime.fromtimestamp(time.time() // CLOCK_STEP.seconds * CLOCK_STEP.seconds, UTC)
    key = _key(annotation)
    with _lock:
        export = _exports.get(key)
    if export is None or export.now not in (None, now):
        export = _export(annotation, now)
        if _exports.getsizeof(export) <= _CACHE_BYTES:
            with _lock:
                _exports[key] = export
    return export


def _key(annotation: Any) -> Any:
    """Holds classes weakly, and unlike the annotation's own equality tells `Literal[1, 2]` from `Literal[2, 1]`."""
    if arguments := get_args(annotation):
        return _key(get_origin(annotation)), *map(_key, arguments)
    try:
        hash(annotation)
    except TypeError:
        return object()
    try:
        # A model that is rebuilt gets a new core schema.
        return weakref.ref(annotation), id(getattr(annotation, "__dict__", {}).get("__pydantic_core_schema__"))
    except TypeError:
        return type(annotation), annotation


def _export(annotation: Any, now: datetime) -> _Export:
    if isinstance(annotation, str):  # TypeAdapter would evaluate it as code
        raise SchemaError("expected a JSON Schema or a Python type, not a string: parse JSON text first")
    try:
        adapter = annotation if isinstance(annotation, TypeAdapter) else TypeAdapter(annotation)
        adapter.rebuild()
        generator = LosslessGenerator(Context(adapter._config or {}, now))
        with budget():
            schema = json.loads(to_json(generator.generate(adapter.core_schema), inf_nan_mode="null"))
            _complete(schema)
    except Refusal as refusal:
        raise SchemaError(str(refusal)) from None
    except Exception as error:  # A type's hooks are the user's code, and may raise anything.
        # Pydantic goes on to advise arbitrary_types_allowed, which gives no schema either.
        cause = str(error).partition("\n")[0].partition(". Set `arbitrary_types")[0] or type(error).__name__
        raise SchemaError(f"not a JSON Schema, or a type that has one: {cause}") from error
    notes = [(pointer, what) for pointer, node in list(located(schema)) for what in node.pop(UNENFORCED, ())]
    return _Export(to_json(schema), tuple(dict.fromkeys(notes)), now if generator.reads_clock else None)


def _complete(root: Schema) -> None:
    """Add the keywords that depend on definitions, now that all of those are known."""
    tags = Tags(root)
    for schema in walk(root):
        schema |= tags.missing(schema)
        if schema.get("contentMediaType") == "application/json":
            text = JsonText(root)
            schema |= narrowed(schema, {"pattern": f"^{text.pattern(schema.get('contentSchema', True))}$"})
            if text.left_out:
                schema |= noted(schema, f"inside the JSON text: {', '.join(sorted(text.left_out))}")
