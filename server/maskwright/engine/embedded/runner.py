"""What the decode loop asks of a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine.embedded.pages import PageTable

Masks = Callable[[], NDArray[np.int32]]  # Gives a row for each sample.


class Chunk(NamedTuple):
    """The tokens that one sequence feeds in one step. They overwrite whatever it held from `start` on."""

    table: PageTable
    start: int
    tokens: Sequence[int]
    samples: int  # How many of the last tokens need logits.

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def sampled(self) -> range:
        """The positions that need logits."""
        return range(self.end - self.samples, self.end)


class Limits(NamedTuple):
    """The most that a runner will be given."""

    tokens: int  # In a step.
    chunks: int  # In a step.
    context: int  # Tokens in a sequence.
    pages: int


class Pass(Protocol):
    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None, window: int | None
    ) -> torch.Tensor:
        """For the next layer. Every tensor is [tokens, heads, head size]."""


class Runner(Protocol):
    @property
    def rolls_back(self) -> bool:
        """Whether a chunk may start before the last one ended, or ask for several samples. Guesses need both."""

    def forward(self, chunks: Sequence[Chunk], masks: Masks | None = None) -> torch.Tensor:
        """The logits, [samples, vocabulary], in the order of the chunks. Masked ones may hold anything."""


class EagerRunner(Runner, Protocol):
    """A runner that is there before the pool has a size."""

    @property
    def bytes_per_token(self) -> int: ...

    def size_pool(self, slots: int) -> None:
        """Called once, with the most slots that will ever be in use."""
