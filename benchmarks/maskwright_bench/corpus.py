"""Schemas with labelled instances, read from MaskBench or the official JSON Schema Test Suite."""

import json
import lzma
import random
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from maskwright_bench.errors import BenchmarkError

Schema = dict[str, Any] | bool

DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}

_ANNOTATIONS = {
    *("$schema", "$id", "id", "$comment", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly"),
}
_CORE = {
    *("type", "required", "enum", "const", "$ref", "minItems", "maxItems", "minLength", "maxLength"),
    *("properties", "definitions", "$defs", "anyOf", "items", "additionalProperties"),
}
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"}
_APPLICATORS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}


@dataclass(frozen=True)
class Instance:
    text: str
    valid: bool

    @classmethod
    def of(cls, data: Any, valid: bool = True) -> "Instance":
        # A lone surrogate has no UTF-8, so it alone is written as an escape.
        return cls(json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode(), valid)


@dataclass(frozen=True)
class Case:
    name: str  # "Github_easy---o100", or for a group of the suite "draft7/optional/bignum/0"
    schema: Schema
    instances: tuple[Instance, ...]
    draft: str | None = None  # the suite's folder; None for MaskBench
    optional: bool = False  # under the suite's optional/


def read_cases(location: Path) -> list[Case]:
    """Every case in a folder, a tar archive or one JSON file, in order of name."""
    cases: list[Case] = []
    for path, content in _json_files(location):
        try:
            document = json.loads(content)
            cases += _suite_cases(path, document) if isinstance(document, list) else [_maskbench_case(path, document)]
        except (ValueError, KeyError, TypeError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise BenchmarkError(f"{path} is not a file of MaskBench or the test suite: {cause}") from error
    if not cases:
        raise BenchmarkError(f"{location} holds no MaskBench file, and no suite folder named {', '.join(DRAFTS)}")
    return sorted(cases, key=lambda case: case.name)


def shuffled(cases: Sequence[Case]) -> list[Case]:
    """A random order that is the same on every run, so that any first few cases are a fair sample."""
    return random.Random(0).sample(cases, len(cases))


def keywords_of(schema: Any) -> set[str]:
    """The keys of a schema and of all its subschemas. A list under `items` counts as `prefixItems`, its later name."""
    found: set[str] = set()
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        found.add("prefixItems" if keyword == "items" and isinstance(value, list) else keyword)
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            found.update(*map(keywords_of, value.values()))
        elif keyword in _APPLICATORS:
            found.update(*map(keywords_of, value if isinstance(value, list) else [value]))
    return found


def uses_core_keywords(schema: Any) -> bool:
    """Whether the schema and all its subschemas keep to the keywords of plain typed records, and annotations."""
    return keywords_of(schema) <= _CORE | _ANNOTATIONS


def _json_files(location: Path) -> Iterator[tuple[PurePath, bytes]]:
    try:
        if location.is_dir() or _is_json(location):
            paths = location.rglob("*") if location.is_dir() else [location]
            yield from ((path.absolute(), path.read_bytes()) for path in paths if _is_json(path))
            return
        with tarfile.open(location) as archive:
            for member in archive:
                if member.isfile() and _is_json(path := PurePath(member.name)):
                    file = archive.extractfile(member)
                    assert file is not None
                    yield path, file.read()
    except OSError as error:
        raise BenchmarkError(f"cannot read {error.filename or location}: {error.strerror or error}") from error
    except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
        raise BenchmarkError(f"{location} is not a folder, a JSON file or a whole tar archive") from error


def _is_json(path: PurePath) -> bool:
    return path.suffix.lower() == ".json" and not path.name.startswith(".")


def _instances(group: dict[str, Any]) -> tuple[Instance, ...]:
    return tuple(Instance.of(test["data"], test["valid"]) for test in group.get("tests", ()))


def _maskbench_case(path: PurePath, document: dict[str, Any]) -> Case:
    return Case(path.stem, document["schema"], _instances(document))


def _suite_cases(path: PurePath, groups: list[dict[str, Any]]) -> Iterator[Case]:
    folder = next((parent for parent in path.parents if parent.name in DRAFTS), None)
    if folder is None:
        return
    draft, file = folder.name, path.relative_to(folder).with_suffix("").as_posix()
    # From 2019-09 on, format.json asks that formats go unenforced. Before that it holds ordinary tests.
    if file in ("refRemote", "vocabulary") or (file == "format" and draft.startswith("draft20")):
        return
    for index, group in enumerate(groups):
        schema = group["schema"]
        if isinstance(schema, dict):
            schema = {"$schema": DRAFTS[draft], **schema}
        yield Case(f"{draft}/{file}/{index}", schema, _instances(group), draft, file.startswith("optional/"))
