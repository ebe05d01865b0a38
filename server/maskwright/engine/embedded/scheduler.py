"""Which sequences feed which tokens in a step: first come, first served, under budgets of tokens and of pages."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from maskwright.engine.embedded.pages import PageAllocator, PageTable
from maskwright.engine.embedded.runner import Chunk
from maskwright.engine.embedded.sequence import Sequence

# At most so many tokens that may follow the sequence's. Right ones save steps, and none changes the reply.
Guess = Callable[[Sequence, int], list[int]]


class Work(NamedTuple):
    sequence: Sequence
    chunk: Chunk
    guesses: list[int]  # The chunk's last tokens. Every sample but the first follows one.
    rows: range  # Among the step's logits, masks and sampled tokens.


class Scheduler:
    """The pool holds at least one whole context, so the oldest sequence can always go on."""

    def __init__(self, pages: PageAllocator, max_concurrency: int, token_budget: int) -> None:
        self.pages = pages
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []  # Oldest first.
        self.prompt_tokens = self.cached_tokens = 0  # Totals.
        self._max_concurrency = max_concurrency
        self._full_budget = self._token_budget = token_budget

    @property
    def idle(self) -> bool:
        return not self.running and not self.waiting

    def schedule(self, guess: Guess) -> list[Work]:
        self._make_room()
        # Each running sequence is sure of one token, so that neither a long prompt nor guesses stall the others.
        spare = self._token_budget - len(self.running)
        plan: list[Work] = []
        for sequence in self.running:
            spare -= self._plan(plan, sequence, 1 + spare, guess) - 1
        while spare and (admitted := self._admit()):
            spare -= self._plan(plan, admitted, spare, guess)
        return plan

    def retire(self) -> None:
        """Free the pages of finished sequences and of rejected guesses."""
        running = []
        for sequence in self.running:
            if sequence.finished:
                self._release(sequence)
                # Slowly, since running out of memory again would cost every running request its pages.
                self._token_budget = min(self._token_budget + 1, self._full_budget)
            else:
                self.pages.shrink(sequence.table, len(sequence.tokens))
                running.append(sequence)
        self.running = running
        self.waiting = deque([sequence for sequence in self.waiting if not sequence.finished])
        if self.idle:
            self._token_budget = self._full_budget

    def back_off(self, tokens: int) -> bool:
        """A step of `tokens` ran out of memory: start again in steps of half that. False if none can be smaller."""
        while self.running:
            self._preempt()
        self.pages.forget()  # The step published pages that it never filled.
        self._token_budget = tokens // 2 or self._full_budget
        return tokens > 1

    def _make_room(self) -> None:
        index = 0
        while index < len(self.running):
            if self.pages.grow(self.running[index].table, len(self.running[index].tokens)):
                index += 1
            else:
                self._preempt()

    def _admit(self) -> Sequence | None:
        while self.waiting and len(self.running) < self._max_concurrency:
            sequence = self.waiting[0]
            if sequence.finished:
                self.waiting.popleft()
                continue
            # The last token is always fed, for its logits.
            sequence.table = self.pages.look_up(sequence.request.tenant, sequence.tokens, sequence.sent - 1)
            # The whole prompt's pages are taken at once: prompts that were each half computed could block one another.
            if not self.pages.grow(sequence.table, len(sequence.tokens)):
                self._release(sequence)
                break
            sequence.computed = sequence.table.published * self.pages.page_size
            if sequence.cached_tokens is None:
                sequence.cached_tokens = sequence.computed
                self.prompt_tokens += sequence.prompt_length
                self.cached_tokens += sequence.computed
            self.running.append(self.waiting.popleft())
            return sequence
        return None

    def _plan(self, plan: list[Work], sequence: Sequence, budget: int, guess: Guess) -> int:
        """Add the sequence's work to the plan, and return its size in tokens."""
        start, guesses = sequence.computed, []
        if sequence.uncomputed > budget:
            chunk = Chunk(sequence.table, start, sequence.tokens[start : start + budget], 0)
        else:
            guesses = guess(sequence, min(budget - sequence.uncomputed, sequence.max_length - len(sequence.tokens) - 1))
            if not self.pages.grow(sequence.table, len(sequence.tokens) + len(guesses)):
                guesses = []
            chunk = Chunk(sequence.table, start, sequence.tokens[start:] + guesses, 1 + len(guesses))
        # Each layer writes the whole step's keys before it reads any, so later requests of this very step can share.
        self._publish(sequence, chunk.end)
        row = plan[-1].rows.stop if plan else 0
        plan.append(Work(sequence, chunk, guesses, range(row, row + chunk.samples)))
        return len(chunk.tokens)

    def _publish(self, sequence: Sequence, computed: int) -> None:
        self.pages.publish(sequence.table, sequence.request.tenant, sequence.tokens, min(computed, sequence.sent - 1))

    def _preempt(self) -> None:
        """The youngest sequence gives up its pages, and is computed again when there is room."""
        sequence = self.running.pop()
        self._release(sequence)
        self.waiting.appendleft(sequence)

    def _release(self, sequence: Sequence) -> None:
        self._publish(sequence, sequence.computed)
        self.pages.shrink(sequence.table, 0)
        sequence.table, sequence.computed = PageTable(), 0
