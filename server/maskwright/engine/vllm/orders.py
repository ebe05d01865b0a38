"""What passes between the engine thread and vLLM's workers in a step. Grammars never do."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskwright.engine.interface import Logprobs
from maskwright.engine.sampling.draws import Draw
from maskwright.engine.sampling.scores import Shifts


class Order(NamedTuple):
    request_id: str
    guesses: list[int]
    forced: list[int]  # These replace its first samples.
    logprobs: int | None

    @property
    def size(self) -> int:
        """In rows."""
        return len(self.guesses) + 1


class Orders(NamedTuple):
    """They travel where vLLM's own grammar masks would. The rows are in the order of the requests."""

    requests: list[Order]
    masks: NDArray[np.int32]
    draws: list[Draw]
    shifts: Shifts


class Samples(NamedTuple):
    """They travel where vLLM's own log-probabilities would."""

    tokens: list[int]  # For each row.
    logprobs: dict[int, Logprobs]  # By row.


def guesses_of(scheduled: Any) -> dict[str, list[int]]:
    """By request, from vLLM's plan for a step. It pads a new request with -1 where that lets a CUDA graph fit."""
    return {name: guesses for name, guesses in scheduled.scheduled_spec_decode_tokens.items() if guesses[0] >= 0}
