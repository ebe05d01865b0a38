"""An engine with a real tokenizer and no model, which leaves only the cost of what is around it."""

import asyncio
from collections.abc import AsyncGenerator

import numpy as np

from maskwright.engine import ModelSpec, Output, Request, Stats
from maskwright.engine.sources import explaining, read_tokenizer
from maskwright_bench.errors import BenchmarkError
from maskwright_grammars import Vocabulary

TOKENS_AN_OUTPUT = 6  # About what a step with drafts gives.


class ScriptedEngine:
    """Gives one reply to everything, a few tokens at a time. With `masks`, it fills one for each token."""

    context_length = 1 << 20
    healthy = True

    def __init__(self, spec: ModelSpec, reply: str = "", *, masks: bool = False) -> None:
        with explaining(spec):
            self.tokenizer = read_tokenizer(spec)
        self.vocabulary = Vocabulary.from_tokenizer(self.tokenizer)
        self._row = np.empty(-(-self.vocabulary.size // 32), np.int32) if masks else None
        self.say(reply)

    def say(self, reply: str) -> None:
        tokens = self.tokenizer.encode(reply, add_special_tokens=False)
        starts = range(0, len(tokens), TOKENS_AN_OUTPUT)
        self._outputs = [*(Output(tokens[start : start + TOKENS_AN_OUTPUT]) for start in starts), Output([], "stop")]

    async def generate(self, request: Request) -> AsyncGenerator[Output, None]:
        matcher = request.grammar.matcher() if request.grammar and self._row is not None else None
        for output in self._outputs:
            if matcher and self._row is not None:
                for token in output.tokens:
                    matcher.fill_mask(self._row)
                    if not matcher.accept(token):
                        raise BenchmarkError("the grammar forbids the scripted reply")
            await asyncio.sleep(0)  # Or a stream would go out in one write, as no real one does.
            yield output

    def stats(self) -> Stats:
        return Stats()

    def close(self) -> None:
        """It holds nothing but memory."""
