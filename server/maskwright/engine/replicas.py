"""Data parallelism: copies of one model behind one engine."""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import astuple
from typing import Any

from maskwright.engine.interface import Output, Request, Stats
from maskwright.engine.runtime import ThreadedEngine


class Replicas:
    """A request goes to the copy with the fewest. Each has its own prefix cache and draft history."""

    def __init__(self, engines: Sequence[ThreadedEngine[Any]]) -> None:
        self.tokenizer, self.vocabulary = engines[0].tokenizer, engines[0].vocabulary
        self.context_length = min(engine.context_length for engine in engines)
        self._requests = dict.fromkeys(engines, 0)
        self._lock = threading.Lock()
        for engine in engines:
            engine.context_length = self.context_length
            # Going on with fewer copies would hide the loss from whoever could restart them.
            engine.siblings = engines

    @property
    def healthy(self) -> bool:
        return all(engine.healthy for engine in self._requests)

    async def generate(self, request: Request) -> AsyncGenerator[Output, None]:
        with self._lock:
            engine = min(self._requests, key=self._requests.__getitem__)
            self._requests[engine] += 1
        try:
            async with aclosing(engine.generate(request)) as outputs:
                async for output in outputs:
                    yield output
        finally:
            with self._lock:
                self._requests[engine] -= 1

    def stats(self) -> Stats:
        return Stats(*map(sum, zip(*(astuple(engine.stats()) for engine in self._requests), strict=True)))

    def close(self) -> None:
        for engine in self._requests:
            engine.close()
