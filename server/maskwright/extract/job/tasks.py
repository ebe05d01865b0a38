"""What passes between recording a job and running it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, TypeVar

from maskwright.failures import Failure

Item = TypeVar("Item")

LINE_START = b'{"id": '  # of every line that a job writes
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class Status(IntEnum):
    """Stored by number. Of a row with several replies, the worst."""

    DONE = 0
    CUT = 1  # It has a line in the output, which says that the reply reached the token limit.
    FAILED = 2


@dataclass(slots=True)
class Outcome:
    """How one row ended: its lines in the output and in the errors file."""

    records: bytes = b""
    errors: bytes = b""
    status: Status = Status.DONE
    provisional: bool = False  # It might be different under other limits.
    retryable: bool = False  # The next run tries it again unasked.
    cause: str = ""  # Of a failure that is not the row's own fault. A run of equal ones stops the job.

    @classmethod
    def failed(cls, errors: bytes, failure: Failure) -> Outcome:
        cause = "" if failure.stage == "input" else failure.message
        return cls(b"", errors, Status.FAILED, True, failure.retryable, cause)


@dataclass(slots=True)
class Task(Generic[Item]):
    digest: bytes  # Of all in the row that its outcome depends on, so a changed row is another task.
    location: str  # In the input, as the errors file quotes it.
    row: Item

    @staticmethod
    def refused(errors: bytes) -> Task[Outcome]:
        """For a row that has failed before it could run."""
        return Task(digest(errors.decode()), "", Outcome(b"", errors, Status.FAILED))


# Takes a row's number and its outcome, from any thread. An exception in its place ends the run.
Report = Callable[[int, Outcome | Exception], None]
Runner = Callable[[Iterable[tuple[int, Item]], Report], None]  # Runs numbered rows in any order.


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def to_json(value: object) -> str:
    return _ENCODER.encode(value)


def json_line(text: str) -> bytes:
    if not text.isascii():
        for character in "\x85\u2028\u2029":  # JSON allows these raw in a string, but some readers break lines there.
            text = text.replace(character, f"\\u{ord(character):04x}")
    return f"{text}\n".encode(errors="backslashreplace")  # A lone surrogate comes out as its escape.
