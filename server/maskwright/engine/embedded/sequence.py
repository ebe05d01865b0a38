"""A sequence with its place in the KV pool."""

from maskwright.engine import sequence
from maskwright.engine.embedded.pages import PageTable
from maskwright.engine.interface import Request
from maskwright.engine.sampling.draws import Draws


class Sequence(sequence.Sequence):
    def __init__(self, request: Request, context_length: int, deliver: sequence.Deliver) -> None:
        super().__init__(request, context_length, deliver)
        self.draws = Draws(request.sampling)
        self.table = PageTable()
        self.computed = 0  # How many of the tokens have their keys and values in the pool.

    @property
    def uncomputed(self) -> int:
        return len(self.tokens) - self.computed
