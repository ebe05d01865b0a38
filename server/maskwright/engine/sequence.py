"""One request's progress through an engine, and its part in a step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from maskwright.engine.interface import FinishReason, Logprobs, Output, Request
from maskwright.failures import Failure

if TYPE_CHECKING:
    from maskwright.engine.closing import Closer
    from maskwright.engine.drafts import Draft
    from maskwright.engine.spelling import Pending
    from maskwright_grammars import Matcher

Deliver = Callable[[Output | Failure], bool]  # False once nobody is listening.

TOO_LITTLE_MEMORY = "The device has too little memory for this request."


class Sequence:
    """The engine thread owns it. Other threads only set `finished`, to cancel it."""

    def __init__(self, request: Request, context_length: int, deliver: Deliver) -> None:
        self.request = request
        self.tokens = list(request.prompt)  # And then the reply.
        self.prompt_length = len(self.tokens)
        self.max_length = min(len(self.tokens) + request.max_tokens, context_length)
        self.cached_tokens: int | None = None  # Set when it first runs.
        self.sent = len(self.tokens)  # The tokens after these can still be taken back.
        self.logprobs: list[Logprobs] = []  # Of the tokens not yet sent.
        self.uses: Counter[int] = Counter()  # Of each token in the reply, if there is a penalty.
        self.pending: Pending = [()]
        self.draft: Draft | None = None
        self.closer: Closer | None = None
        self.finished = False
        self._deliver = deliver

    @cached_property
    def matcher(self) -> Matcher | None:
        """Made on first use, so that waiting costs nothing. Between phases it stands just after the last token."""
        return None if self.request.grammar is None else self.request.grammar.matcher()

    @property
    def closing(self) -> list[int] | None:
        """The tokens that are still to be forced, once the reply is being closed."""
        if self.closer is None or self.closer.closing is None:
            return None
        return self.closer.closing[len(self.tokens) - self.prompt_length - self.closer.cleared :]

    def rewind(self, length: int) -> None:
        """Take back the tokens after the first `length`."""
        del self.tokens[length:], self.logprobs[length - self.sent :]

    def send(self, reason: FinishReason | None) -> None:
        """Emit the tokens that can no longer change."""
        end, forced = len(self.tokens), 0
        if self.closer and self.closer.closing is not None:
            forced = len(self.closer.closing) if reason else 0
        elif self.closer and not reason:
            end = self.prompt_length + self.closer.cleared
        if reason or end > self.sent:
            tokens, self.sent = self.tokens[self.sent : end], end
            logprobs, self.logprobs = self.logprobs[: len(tokens)], self.logprobs[len(tokens) :]
            self.emit(Output(tokens, reason, logprobs or (), self.cached_tokens or 0, forced))

    def emit(self, event: Output | Failure) -> None:
        if not self.finished and (not self._deliver(event) or isinstance(event, Failure) or event.finish_reason):
            self.finished = True


class Turn(Protocol):
    """A sequence's part in a step."""

    @property
    def sequence(self) -> Sequence: ...

    @property
    def guesses(self) -> list[int]:
        """Every sample but the first follows one."""

    @property
    def rows(self) -> range:
        """Among the step's logits, masks and sampled tokens. Empty while a prompt is fed in pieces."""


Advanced = list[tuple[Sequence, FinishReason | None]]  # Those that may have tokens to send, and why each has ended.


@contextmanager
def alone(*sequences: Sequence) -> Iterator[None]:
    """A fault in the work for these sequences fails them and no other."""
    try:
        yield
    except Exception as error:
        from maskwright.engine.devices import is_out_of_memory

        for sequence in sequences:
            if isinstance(error, Failure):
                sequence.emit(error)
            elif is_out_of_memory(error):
                sequence.emit(Failure("out_of_memory", TOO_LITTLE_MEMORY))
            else:
                sequence.emit(fault("Decoding this request failed", error))


def fault(what: str, cause: BaseException) -> Failure:
    failure = Failure("engine_fault", f"{what}: {type(cause).__name__}: {cause}")
    failure.__cause__ = cause
    return failure
