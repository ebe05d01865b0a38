"""The account of one request, kept while it runs."""

from __future__ import annotations

import hashlib
import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from maskwright.failures import Failure, Stage

if TYPE_CHECKING:
    from maskwright.engine.interface import FinishReason, Output, Request


@dataclass(slots=True)
class Timing:
    """One stage of a request. Here and below, a time is a reading of `time.perf_counter`."""

    stage: Stage
    started: float
    ended: float
    failure: Failure | None


@dataclass(slots=True)
class Attempt:
    """One run of the engine."""

    request: Request
    started: float = field(default_factory=time.perf_counter)
    first_output: float | None = None
    last_output: float | None = None
    tokens: list[int] = field(default_factory=list)
    cached_tokens: int = 0
    finish_reason: FinishReason | None = None
    failure: Failure | None = None

    def saw(self, output: Output) -> None:
        self.last_output = time.perf_counter()
        self.first_output = self.first_output or self.last_output
        self.tokens += output.tokens
        self.cached_tokens = output.cached_tokens
        self.finish_reason = output.finish_reason

    @property
    def ended(self) -> float:
        return self.last_output or self.started

    @property
    def outcome(self) -> str:
        """A failure's code, a finish reason, or "cancelled", as by a stop string or a disconnect."""
        return self.failure.code if self.failure else self.finish_reason or "cancelled"


@dataclass(slots=True)
class Trace:
    id: str = field(default_factory=lambda: f"req_{secrets.token_hex(12)}")
    tenant: str = ""
    started: float = field(default_factory=time.perf_counter)
    wall_started: float = field(default_factory=time.time)
    ended: float = 0.0
    method: str = ""
    route: str = ""  # As declared, since the path itself is the client's text.
    status: int = 0
    body: bytes | bytearray = b""
    client_id: str = ""  # The client's own X-Request-Id.
    parent: Mapping[str, str] = field(default_factory=dict)  # The W3C trace context headers.
    model: str = ""
    schema_hash: str = ""
    compilations: int = 0
    timings: list[Timing] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    failure: Failure | None = None

    @property
    def outcome(self) -> str:
        """A failure's code, or "ok". A document that was cut off is no result, although its status is 200."""
        if self.failure:
            return self.failure.code
        cut_off = any(run.request.grammar and run.finish_reason == "length" for run in self.attempts)
        return "token_limit" if cut_off else "ok"

    @property
    def retries(self) -> int:
        return sum(any(later.started > run.ended for later in self.attempts) for run in self.attempts if run.failure)

    @property
    def first_token_seconds(self) -> float | None:
        return min((run.first_output - self.started for run in self.attempts if run.first_output), default=None)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace | None:
    return _current.get()


@contextmanager
def tracing(trace: Trace) -> Iterator[Trace]:
    token = _current.set(trace)
    try:
        yield trace
    finally:
        _current.reset(token)


def note_model(name: str) -> None:
    if trace := current():
        trace.model = name


def note_schema(schema: object) -> str:
    """Give whatever constrains the reply, as JSON data: a schema, a pattern, a list of tools. Returns its hash."""
    hashed = digest(json.dumps(schema, default=repr).encode())
    if trace := current():
        trace.schema_hash = hashed
    return hashed


def note_failure(failure: Failure) -> None:
    """The failure that the request ends with. Building an error body notes it."""
    if trace := current():
        trace.failure = failure


@contextmanager
def stage(name: Stage) -> Iterator[None]:
    trace, started, failure = current(), time.perf_counter(), None
    try:
        yield
    except Failure as error:
        failure = error
        raise
    finally:
        if trace:
            trace.timings.append(Timing(name, started, time.perf_counter(), failure))


@contextmanager
def attempt(request: Request) -> Iterator[Attempt]:
    trace = current()
    if trace:
        request = replace(request, tenant=request.tenant or trace.tenant)
    noted = Attempt(request)
    if trace:
        trace.attempts.append(noted)
    try:
        yield noted
    except Failure as failure:
        noted.failure = failure
        raise
