"""What a step does on any runtime: guesses before the forward pass, masks during it, and accepting tokens after it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from maskwright.engine.closing import Closer
from maskwright.engine.drafts import Draft, Drafter, Pacer
from maskwright.engine.interface import FinishReason, Logprobs, Stats
from maskwright.engine.masks import fill_masks, mask_of
from maskwright.engine.sequence import Advanced, Sequence, Turn, alone
from maskwright.engine.spelling import Speller
from maskwright.failures import Failure

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from maskwright_grammars import Vocabulary

Wanted = list[tuple[int, int, int]]  # For each record of log-probabilities: the row, the token, the size of the top.


class Guide:
    """Use it from one thread."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, vocabulary: Vocabulary, drafts: bool) -> None:
        self.vocabulary = vocabulary
        self._speller = Speller(tokenizer, vocabulary)
        self._drafter = Drafter(vocabulary, self._speller) if drafts else None
        self._pacer = Pacer()
        self._unlearnt: list[Draft] = []
        self._end_tokens = frozenset(vocabulary.eos_ids)
        real_tokens = [token for token in tokenizer.get_vocab().values() if token < vocabulary.size]
        self._unconstrained = mask_of([*real_tokens, *self._end_tokens], vocabulary.words)
        self._continuing = ~mask_of(list(self._end_tokens), vocabulary.words)
        self._masks = np.empty((1, vocabulary.words), np.int32)
        self._totals: Counter[str] = Counter()
        self._mask_seconds = 0.0

    def stats(self, scheduled: Stats) -> Stats:
        """The scheduler's figures, and those of the steps."""
        return replace(scheduled, mask_seconds=self._mask_seconds, **self._totals)

    def begin(self, sequence: Sequence) -> None:
        """Due before a sequence's first token is accepted."""
        if self._drafter and not sequence.draft:
            sequence.draft = self._drafter.begin(sequence.request)
        if sequence.request.on_length == "close" and sequence.matcher is not None and not sequence.closer:
            sequence.closer = Closer(sequence.matcher, self._speller, sequence.max_length - sequence.prompt_length)

    def guess(self, sequence: Sequence, limit: int, running: int) -> list[int]:
        """At most `limit` tokens that may come next. The more sequences are running, the surer a guess must be."""
        with alone(sequence):
            if len(sequence.tokens) == sequence.prompt_length:
                self.begin(sequence)
            if (closing := sequence.closing) is not None:
                return closing[:-1][:limit]
            if sequence.draft and limit:
                return sequence.draft.propose(sequence.matcher, limit, self._pacer.floor(running))
        return []

    def masks(self, turns: Iterable[Turn], count: int) -> NDArray[np.int32]:
        """The step's `count` rows, good until the next call."""
        began = perf_counter()
        if count > len(self._masks):
            self._masks = np.empty((2 * count, self.vocabulary.words), np.int32)
        fill_masks(turns, self._masks[:count], self._speller, self._unconstrained)
        self._mask_seconds += perf_counter() - began
        return self._masks[:count]

    def learn(self) -> None:
        """Teach the drafter the last step's tokens. Call it while the device is busy."""
        for draft in self._unlearnt:
            draft.learn()
        self._unlearnt.clear()

    def commit(
        self,
        turns: Iterable[Turn],
        tokens: list[int],
        logprobs: Callable[[Wanted], list[Logprobs]],
        fed: int,
        began: float,
    ) -> Advanced:
        """Accept what was sampled, a token a row, in a step that fed `fed` tokens and `began` at that moment."""
        advanced: Advanced = []
        wanted: Wanted = []
        owners: list[Sequence] = []
        drafted = accepted = 0
        for turn in turns:
            sequence = turn.sequence
            if turn.rows and not sequence.finished:
                with alone(sequence):
                    before = len(sequence.tokens)
                    used, reason = self._verify(sequence, turn.guesses, tokens[turn.rows.start : turn.rows.stop])
                    drafted, accepted = drafted + len(turn.guesses), accepted + used - 1
                    advanced.append((sequence, reason))
                    if (top := sequence.request.logprobs) is not None:
                        new = sequence.tokens[before:]
                        wanted += [(row, token, top) for row, token in enumerate(new, turn.rows.start)]
                        owners += [sequence] * len(new)
        with alone(*owners):
            for sequence, record in zip(owners, logprobs(wanted), strict=True):
                sequence.logprobs.append(record)

        if tokens:  # Otherwise nothing has waited for a GPU.
            self._pacer.record(perf_counter() - began, fed, len(advanced), drafted, accepted)
        self._totals.update(
            steps=1,
            sequence_steps=len(advanced),
            tokens=len(advanced) + accepted,
            drafted_tokens=drafted,
            accepted_tokens=accepted,
        )
        return advanced

    def _verify(self, sequence: Sequence, guesses: list[int], sampled: list[int]) -> tuple[int, FinishReason | None]:
        """Keep sampled tokens up to the first that was not guessed: those after it followed a wrong token.

        Returns how many were used.
        """
        used, reason, closer = 0, None, sequence.closer
        if (closing := sequence.closing) is not None:
            sampled = closing[: len(sampled)]
        for token, guess in zip(sampled, [*guesses, None], strict=True):
            used += 1
            reason = self._append(sequence, token)
            if closer and reason != "stop" and closer.is_due(length := len(sequence.tokens) - sequence.prompt_length):
                closer.review(length)
                if closer.closing is not None:
                    sequence.rewind(sequence.prompt_length + closer.cleared)
                    return used, None if closer.closing else "length"
            if reason or token != guess:
                break
        if closing is not None:
            return used, None if sequence.closing else "length"
        if sequence.matcher is not None:
            del sequence.pending[:used]
        if sequence.request.sampling.penalises:
            sequence.uses.update(sampled[:used])
        if sequence.draft:
            sequence.draft.extend(sampled[:used])
            self._unlearnt.append(sequence.draft)
        return used, reason

    def _append(self, sequence: Sequence, token: int) -> FinishReason | None:
        matcher = sequence.matcher
        if token < 0:
            raise Failure("dead_end", "No token of the vocabulary can continue the reply.")
        if matcher is not None and not matcher.accept(token):
            raise Failure("engine_fault", "The grammar refused a token that it had allowed.")
        if token in self._end_tokens:
            return "stop"
        sequence.tokens.append(token)
        if matcher is not None and matcher.is_complete:
            matcher.fill_mask(row := np.empty_like(self._continuing))
            if not (row & self._continuing).any():
                return "stop"
        return "length" if len(sequence.tokens) == sequence.max_length else None
