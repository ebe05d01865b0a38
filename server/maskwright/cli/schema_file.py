"""The files that hold schemas: `--schema` FILE.py:Class or FILE.json, and `--contracts` FILE.py."""

import json
import sys
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from maskwright.failures import Failure

_SHAPING_KEYWORDS = ("type", "properties", "items", "enum", "const", "$ref", "anyOf", "oneOf", "allOf")


@dataclass(frozen=True, slots=True)
class SchemaFile:
    path: Path
    schema: Any


def load_schema(reference: str) -> SchemaFile:
    """A Python file is run, as an import would run it."""
    file, _, name = reference.rpartition(":")
    if not file.lower().endswith(".py"):
        file, name = reference, ""
    path = Path(file)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _invalid(f"Cannot read {path}: {error.strerror}.") from error
    is_python = path.suffix.lower() == ".py"
    schema = _from_python(path, name) if is_python else _from_json(path, content)
    if isinstance(schema, dict) or not is_python:
        _require_shape(reference, schema)
    return SchemaFile(path, schema)


def load_contracts(path: Path) -> dict[str, Any]:
    """The public Pydantic classes that the file defines or imports, by name. The file is run."""
    contracts = {
        name: value
        for name, value in vars(_run(path)).items()
        if isinstance(value, type)
        and hasattr(value, "__pydantic_validator__")
        and not name.startswith("_")
        and not value.__module__.startswith("pydantic.")
    }
    if not contracts:
        raise _invalid(f"{path} has no Pydantic class to be a contract.")
    return contracts


def _from_json(path: Path, content: bytes) -> object:
    def members(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise _invalid(f"{path} has the key {repeated[0]!r} twice in one object, and only the last would count.")
        return dict(pairs)

    try:
        return json.loads(content, object_pairs_hook=members)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"{path} is not valid JSON: {error}.") from error


def _require_shape(reference: str, schema: object) -> None:
    """A sample record, or OpenAI's {"name", "schema"} wrapper, would be a valid schema that allows anything."""
    if not isinstance(schema, dict) or schema.keys().isdisjoint(_SHAPING_KEYWORDS):
        keywords = ", ".join(_SHAPING_KEYWORDS)
        raise _invalid(f"{reference} is not a record's JSON Schema: its root has none of {keywords}.")
    if schema.get("type") in ("json_schema", "function"):
        raise _invalid(f"{reference} is OpenAI's wrapper. Give only what is under its `schema` or `parameters`.")


def _from_python(path: Path, name: str) -> object:
    module = _run(path)
    with suppress(AttributeError):
        return attrgetter(name)(module)
    classes = [
        key for key, value in vars(module).items() if isinstance(value, type) and value.__module__ == module.__name__
    ]
    problem = f"{path} defines no {name!r}" if name else f"Name a class after {path}"
    raise _invalid(f"{problem}. Its classes are: {', '.join(classes) or 'none'}.")


def _run(path: Path) -> ModuleType:
    # The file's own name might hide an installed module, as `types.py` would.
    loader = SourceFileLoader(f"maskwright_schema_{path.stem}", str(path.resolve()))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = module_from_spec(spec)  # Pydantic looks for forward references there.
    # Last on the path, for the same reason: its neighbours can be imported, and hide nothing.
    sys.path += [str(path.resolve().parent), str(Path.cwd())]
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == loader.path]
        place = f"{path}, line {lines[-1]}," if lines else path
        raise _invalid(f"{place} raised {type(error).__name__}: {error}") from error
    return module


def _invalid(message: str) -> Failure:
    return Failure("invalid_schema_file", message)
