"""Keeps slow compilations out of the engine's process.

Compiling is Python, and holds the GIL. The engine's thread lets go of the GIL for each torch call, and would then wait
5 ms to get it back, hundreds of times a step. This module is what a worker imports, so it stays light.
"""

import json
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached

from maskwright import telemetry
from maskwright.failures import Failure
from maskwright_grammars import SchemaError
from maskwright_grammars.constraints import Build, builder, run_build, schema_text
from maskwright_grammars.machine.memory import Int32s

# What is within both takes a few milliseconds, and is compiled on the spot so that it never waits behind a slow one.
QUICK_CHARACTERS = 16 << 10
QUICK_STEPS = 3000
MAX_WORKERS = 2
_DERIVED_BYTES = 64 << 20
_ENTRY_BYTES = 512

T = TypeVar("T")
_Job = Callable[[], Any]

_in_worker: ContextVar[Callable[[_Job], Any] | None] = ContextVar("in_worker", default=None)


def derived(function: Callable[[Any], T], schema: object) -> T:
    """`function(schema)`, which must be JSON data. It is cached, and made in a worker if the schema is large."""
    try:
        return cast(T, json.loads(_derive(function, schema_text(schema))[0]))
    except RecursionError:
        raise SchemaError("the schema is nested too deeply") from None


@cached(LRUCache(_DERIVED_BYTES, getsizeof=itemgetter(1)), lock=threading.Lock())
def _derive(function: Callable[[Any], object], text: str) -> tuple[str, int]:
    """The result as JSON, and the bytes that it takes to keep it."""
    in_worker, job = _in_worker.get(), partial(_on_json, function, text)
    result = in_worker(job) if in_worker and len(text) > QUICK_CHARACTERS else job()
    return result, sys.getsizeof(text) + sys.getsizeof(result) + _ENTRY_BYTES


class Compilers:
    """The workers. They start when they are first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Guards the next three.
        self._pool: ProcessPoolExecutor | None = None
        self._jobs: dict[bytes, Future[Any]] = {}  # A program's clients tend to send one new schema all at once.
        self._waiters: Counter[bytes] = Counter()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For the block and the threads that it starts. On leaving, jobs that only they wait for are dropped."""
        left: Future[None] = Future()
        in_worker = partial(self._run, left)
        tokens = _in_worker.set(in_worker), builder.set(partial(_build, in_worker))
        try:
            yield
        finally:
            left.set_result(None)
            _in_worker.reset(tokens[0])
            builder.reset(tokens[1])

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)

    def _run(self, left: Future[None], job: _Job) -> Any:
        key = pickle.dumps(job)
        with self._lock:
            future = self._jobs[key] = self._jobs.get(key) or self._submit(job)
            self._waiters[key] += 1
        try:
            wait([future, left], return_when=FIRST_COMPLETED)
            if left.done():
                raise Failure("client_disconnected", "The request ended while its schema was being compiled.")
            return future.result()
        except BrokenProcessPool as error:
            raise Failure("compiler_fault", "The process that was compiling the schema ended.") from error
        finally:
            with self._lock:
                self._waiters[key] -= 1
                if not self._waiters[key]:
                    del self._waiters[key], self._jobs[key]
                    future.cancel()

    def _submit(self, job: _Job) -> Future[Any]:
        self._pool = self._pool or _new_pool()
        try:
            return self._pool.submit(job)
        except BrokenProcessPool:
            self._pool = _new_pool()
            return self._pool.submit(job)


def _build(in_worker: Callable[[_Job], Any], text: str, build: Build) -> Int32s:
    if trace := telemetry.current():
        trace.compilations += 1
    if len(text) <= QUICK_CHARACTERS:
        try:
            return run_build(build, QUICK_STEPS)
        except SchemaError as error:
            if "too complex" not in error.reason:
                raise
    return cast(Int32s, in_worker(partial(run_build, build)))


def _on_json(function: Callable[[Any], object], text: str) -> str:
    """As text both ways, because pickle cannot nest as deeply as JSON."""
    return json.dumps(function(json.loads(text)))


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(MAX_WORKERS, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    # Ctrl-C reaches the whole process group, and the server still needs its workers while it drains.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
