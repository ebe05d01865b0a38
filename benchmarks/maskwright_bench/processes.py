"""Work in a new process, which has its own caches and peak memory, and hands a GPU back when it ends."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import TypeVar

from maskwright_bench.errors import BenchmarkError

T = TypeVar("T")


def apart(work: Callable[[], T], environment: Mapping[str, str] = {}) -> T:
    with ProcessPoolExecutor(1, get_context("spawn"), _set, (environment,)) as process:
        try:
            return process.submit(work).result()
        except BrokenProcessPool as error:
            raise BenchmarkError("the process died, perhaps for want of memory") from error


def _set(environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
