"""The engine thread, and the bridge between it and the callers' event loops."""

from __future__ import annotations

import asyncio
import atexit
import logging
import math
import threading
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from numbers import Integral
from time import perf_counter
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from maskwright.engine.interface import Output, Request, Stats
from maskwright.engine.sequence import Advanced, Sequence, fault
from maskwright.failures import Failure

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from maskwright_grammars import Vocabulary

logger = logging.getLogger(__name__)

_LONGEST_PAUSE = 0.01  # Seconds that an idle engine waits for one more request.
_MOST_PAUSES = 16


S = TypeVar("S", bound=Sequence)
S_contra = TypeVar("S_contra", bound=Sequence, contravariant=True)


class Loop(Protocol[S_contra]):
    """A runtime's steps. Only the engine thread calls it."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def idle(self) -> bool: ...

    def add(self, sequences: Iterable[S_contra]) -> None: ...

    def step(self) -> Advanced: ...

    def retire(self) -> None:
        """Let go of the sequences that have finished."""

    def stats(self) -> Stats: ...

    def close(self) -> None: ...


class ThreadedEngine(Generic[S]):
    """`start` gives the loop, the tokenizer and the context length.

    It runs on the engine thread, since CUDA's current device and stream belong to a thread.
    """

    def __init__(self, start: Callable[[], tuple[Loop[S], PreTrainedTokenizerBase, int]], kind: type[S]) -> None:
        self.siblings: Collection[ThreadedEngine[S]] = ()  # They stop when this one does.
        self._kind = kind
        self._changed = threading.Condition()  # Guards the next four.
        self._arrivals: list[S] = []
        self._unanswered: set[S] = set()
        self._stopped: Failure | None = None
        self._stats = Stats()
        started: Future[tuple[Vocabulary, PreTrainedTokenizerBase, int]] = Future()
        # Only the thread holds the loop, so the model's memory goes when it ends. Python would wait for any other
        # kind of thread before it ran `close`, and can abort if a daemon is still inside torch after that.
        self._thread = threading.Thread(target=self._run, args=(start, started), name="maskwright-engine", daemon=True)
        self._thread.start()
        self.vocabulary, self.tokenizer, self.context_length = started.result()
        atexit.register(self.close)

    @property
    def healthy(self) -> bool:
        return self._stopped is None

    async def generate(self, request: Request) -> AsyncGenerator[Output, None]:
        self._validate(request)
        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Output | Failure] = asyncio.Queue()

        def deliver(event: Output | Failure) -> bool:
            try:
                loop.call_soon_threadsafe(events.put_nowait, event)
            except RuntimeError:  # The loop was closed without closing this generator.
                return False
            return True

        sequence = self._kind(request, self.context_length, deliver)
        with self._changed:
            if self._stopped:
                raise _copy(self._stopped)
            self._arrivals.append(sequence)
            self._unanswered.add(sequence)
            self._changed.notify()
        try:
            while True:
                event = await events.get()
                if isinstance(event, Failure):
                    raise event
                yield event
                if event.finish_reason:
                    return
        finally:
            sequence.finished = True
            with self._changed:
                self._unanswered.remove(sequence)

    def stats(self) -> Stats:
        with self._changed:
            return replace(self._stats, waiting=self._stats.waiting + len(self._arrivals))

    def close(self) -> None:
        self.stop(Failure("engine_fault", "The engine was closed."))
        self._thread.join()
        atexit.unregister(self.close)

    def stop(self, reason: Failure) -> None:
        """Fail every request, now and from now on. Safe from any thread, even while a step hangs."""
        with self._changed:
            if self._stopped:
                return
            self._stopped = reason
            for sequence in self._unanswered:
                sequence.emit(_copy(reason))
            self._changed.notify()
        for sibling in self.siblings:
            sibling.stop(reason)

    def _run(
        self,
        start: Callable[[], tuple[Loop[S], PreTrainedTokenizerBase, int]],
        started: Future[tuple[Vocabulary, PreTrainedTokenizerBase, int]],
    ) -> None:
        try:
            loop, tokenizer, context_length = start()
            self._stats = loop.stats()
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result((loop.vocabulary, tokenizer, context_length))
        with closing(loop):
            try:
                self._serve(loop)
            except BaseException as error:
                logger.exception("The engine stopped")
                self.stop(fault("The engine stopped", error))

    def _serve(self, loop: Loop[S]) -> None:
        pause = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped or self._arrivals or not loop.idle)
                # Requests often come in bursts. Starting on the first alone would cost the others a whole step.
                for _ in range(_MOST_PAUSES if loop.idle else 0):
                    if not self._changed.wait(pause):
                        break
                if self._stopped:
                    return
                loop.add(self._arrivals)
                self._arrivals.clear()
                self._stats = loop.stats()
            began = perf_counter()
            advanced = loop.step()
            pause = min((perf_counter() - began) / 8, _LONGEST_PAUSE)
            self._stats = loop.stats()  # Whoever has a reply finds it counted.
            for sequence, reason in advanced:
                sequence.send(reason)
            loop.retire()
            self._stats = loop.stats()

    def _validate(self, request: Request) -> None:
        """Whatever would raise in the middle of a batch is refused here."""
        prompt, sampling = request.prompt, request.sampling
        if len(prompt) >= self.context_length:
            raise Failure(
                "context_length_exceeded",
                f"The prompt has {len(prompt)} tokens, which leaves no room for a reply "
                f"in the model's context of {self.context_length}.",
            )
        rules = {
            "The prompt is empty.": len(prompt) > 0,
            "The prompt holds a token that the model lacks.": self._knows(prompt),
            "The token limit must be a whole number, at least 1.": _counts(request.max_tokens, 1),
            "The temperature must be finite, and 0 or more.": 0 <= sampling.temperature < math.inf,
            "top_k must be a whole number, 0 or more.": _counts(sampling.top_k, 0),
            "top_p must be between 0 and 1.": 0 <= sampling.top_p <= 1,
            "The penalties must be finite.": math.isfinite(sampling.presence_penalty + sampling.frequency_penalty),
            "logit_bias names a token that the model lacks.": self._knows(sampling.logit_bias),
            "Each logit_bias must be finite.": all(map(math.isfinite, sampling.logit_bias.values())),
            "logprobs must be a whole number, 0 or more.": request.logprobs is None or _counts(request.logprobs, 0),
        }
        for message, holds in rules.items():
            if not holds:
                raise Failure("invalid_request", message)

    def _knows(self, tokens: Collection[int]) -> bool:
        return _counts(sum(tokens), 0) and min(tokens, default=0) >= 0 and max(tokens, default=0) < self.vocabulary.size


def _counts(number: object, least: int) -> bool:
    return isinstance(number, Integral) and int(number) >= least


def _copy(failure: Failure) -> Failure:
    """Raising an exception adds to its traceback, so each request gets its own."""
    copy = Failure(failure.code, failure.message)
    copy.__cause__ = failure.__cause__
    return copy
