"""The lines of an extraction's output and of its errors file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from maskwright.extract.inputs import Id
from maskwright.extract.job import json_line, to_json
from maskwright.failures import Failure

ARRAY_SUFFIX = ".json"

_BEFORE_ID, _BEFORE_DATA = '{"id": ', ', "data": '
_EXACT = json.JSONDecoder(parse_float=Decimal)
_SKIPPING = json.JSONDecoder(parse_float=len, parse_int=len)

# A job has options that the table of codes, which serves the server too, cannot name.
_HINTS = {
    "context_length_exceeded": "Pass --chunk to split long documents, or use a model with a longer context.",
    "token_limit": "Raise --max-tokens, bound the schema's strings and lists, or pass --on-length close.",
}


def spell_id(row_id: Id | None) -> str:
    return str(row_id) if isinstance(row_id, int | Decimal) else to_json(row_id)


def record_line(spelled_id: str, data: str, notes: Mapping[str, object]) -> bytes:
    """The reply goes in as text: parsing it would change a number's digits."""
    data = data.strip().replace("\n", " ").replace("\r", " ")  # Raw, they can only be a flexible layout's spacing.
    rest = f", {to_json(notes)[1:]}" if notes else "}"
    return json_line(f"{_BEFORE_ID}{spelled_id}{_BEFORE_DATA}{data}{rest}")


def error_line(spelled_id: str, location: str, failure: Failure, notes: Mapping[str, object]) -> bytes:
    failure.hint = _HINTS.get(failure.code, failure.hint)
    causes = [{"code": getattr(each, "code", type(each).__name__), "message": str(each)} for each in failure.causes]
    members = {"location": location, **notes, "error": failure.to_dict() | {"causes": causes}}
    return json_line(f"{_BEFORE_ID}{spelled_id}, {to_json(members)[1:]}")


def write_array(lines: Iterable[str], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        file.writelines(f"{',' if number else ''}\n{line.rstrip()}" for number, line in enumerate(lines))
        file.write("\n]\n")


def read_record(line: str) -> tuple[Id, str, dict[str, Any]]:
    """The id, the data's text and the notes."""
    row_id, end = _EXACT.raw_decode(line, len(_BEFORE_ID))
    start = end + len(_BEFORE_DATA)
    _, end = _SKIPPING.raw_decode(line, start)
    return row_id, line[start:end], json.loads(f"{{{line[end + 1 :]}") if line[end] == "," else {}


def read_error(line: str) -> tuple[Id | None, str, str, str, str]:
    """The id and the location, and the failure's code, message and hint."""
    members = _EXACT.decode(line)
    error = members["error"]
    return members["id"], members["location"], error["code"], error["message"], error["hint"]
