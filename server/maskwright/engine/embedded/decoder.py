"""The decode step: from the scheduler's plan to accepted tokens."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial
from time import perf_counter

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine.devices import is_out_of_memory
from maskwright.engine.embedded.runner import Runner
from maskwright.engine.embedded.scheduler import Scheduler, Work
from maskwright.engine.embedded.sequence import Sequence
from maskwright.engine.guide import Guide
from maskwright.engine.interface import Stats
from maskwright.engine.sampling.draws import Sampler
from maskwright.engine.sampling.scores import adjusted, logprobs, shifts
from maskwright.engine.sequence import TOO_LITTLE_MEMORY, Advanced
from maskwright.failures import Failure


class Decoder:
    def __init__(self, scheduler: Scheduler, runner: Runner, sampler: Sampler, guide: Guide) -> None:
        self.scheduler = scheduler
        self.runner = runner
        self.vocabulary = guide.vocabulary
        self._sampler = sampler
        self._guide = guide

    @property
    def idle(self) -> bool:
        return self.scheduler.idle

    def add(self, sequences: Iterable[Sequence]) -> None:
        self.scheduler.waiting += sequences

    def step(self) -> Advanced:
        began = perf_counter()
        if not (plan := self.scheduler.schedule(self._guess)):
            return []
        fed = sum(len(work.chunk.tokens) for work in plan)
        masks = cache(partial(self._guide.masks, plan, plan[-1].rows.stop))
        try:
            unmasked = any(work.sequence.request.logprobs is not None for work in plan)
            logits = self.runner.forward([work.chunk for work in plan], None if unmasked else masks)
            self._guide.learn()  # A GPU is still in the forward pass, until the sampler waits for it.
            tokens = self.sample(plan, logits, masks())
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if not self.scheduler.back_off(fed):
                plan[0].sequence.emit(Failure("out_of_memory", TOO_LITTLE_MEMORY))
            return []
        advanced = self._guide.commit(plan, tokens, partial(logprobs, logits, masks()), fed, began)
        for work in plan:
            self._keep_computed(work)
        return advanced

    def sample(self, plan: list[Work], logits: torch.Tensor, masks: NDArray[np.int32]) -> list[int]:
        draws = [work.sequence.draws.at(at) for work in plan for at in work.chunk.sampled]
        return self._sampler.sample(adjusted(logits, shifts(plan)), masks, draws) if draws else []

    def retire(self) -> None:
        self.scheduler.retire()

    def stats(self) -> Stats:
        scheduler, pages = self.scheduler, self.scheduler.pages
        scheduled = Stats(
            running=len(scheduler.running),
            waiting=len(scheduler.waiting),
            free_pages=pages.free,
            cached_pages=pages.cached,
            total_pages=pages.capacity,
            prompt_tokens=scheduler.prompt_tokens,
            cached_tokens=scheduler.cached_tokens,
        )
        return self._guide.stats(scheduled)

    def close(self) -> None:
        """It holds nothing but memory."""

    def _guess(self, sequence: Sequence, limit: int) -> list[int]:
        return self._guide.guess(sequence, limit if self.runner.rolls_back else 0, len(self.scheduler.running))

    def _keep_computed(self, work: Work) -> None:
        """Keys and values past the accepted tokens belong to wrong guesses, or to tokens that were taken back."""
        kept = min(work.chunk.end, len(work.sequence.tokens) - 1)
        work.sequence.computed = kept if kept == work.chunk.end or self.runner.rolls_back else 0
