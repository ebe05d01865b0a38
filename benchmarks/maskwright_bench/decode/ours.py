"""Our engine in the benchmark, and the drafter by itself on gold outputs."""

from collections.abc import Sequence
from itertools import count
from operator import eq

import numpy as np
import torch
from numpy.typing import NDArray

from maskwright.engine import Engine, Request, Stats
from maskwright.engine.drafts import MAX_GUESSES, Drafter
from maskwright.engine.embedded.decoder import Decoder
from maskwright.engine.embedded.loading import make_decoder
from maskwright.engine.embedded.runtime import EmbeddedEngine
from maskwright.engine.embedded.scheduler import Work
from maskwright.engine.sequence import Sequence as Decoding
from maskwright.engine.spelling import Speller
from maskwright_bench.decode.jobs import Contender, Job, Trial, send_requests
from maskwright_bench.decode.subject import CONTEXT_LENGTH, Subject
from maskwright_bench.decode.workloads import Workload
from maskwright_grammars import compile_schema

Golds = dict[int, list[int]]  # By the identity of the request's prompt.


def next_gold(golds: Golds, sequence: Decoding, size: int) -> list[int]:
    done = len(sequence.tokens) - sequence.prompt_length
    return golds.get(id(sequence.request.prompt), [])[done : done + size]


class ReplayingDecoder(Decoder):
    """Does all the work of a step, then swaps the sampled tokens for the gold's. The drafter has no way to the gold."""

    golds: Golds

    def sample(self, plan: list[Work], logits: torch.Tensor, masks: NDArray[np.int32]) -> list[int]:
        tokens = super().sample(plan, logits, masks)
        for work in plan if self.golds else ():
            gold = next_gold(self.golds, work.sequence, len(work.rows))
            tokens[work.rows.start : work.rows.start + len(gold)] = gold
        return tokens


class Ours(Contender):
    def __init__(self, engine: Engine, settings: str, golds: Golds, replays: bool, *, constrained: bool = True) -> None:
        self.engine, self.settings = engine, settings
        self._golds, self._replays, self._constrained = golds, replays, constrained
        self._trials = count()

    def run(self, workload: Workload, jobs: Sequence[Job], concurrency: int) -> Trial:
        grammar = compile_schema(workload.schema, self.engine.vocabulary, closed=True) if self._constrained else None
        tenant = f"trial {next(self._trials)}"
        self._golds.clear()
        if self._replays or workload.depth:
            self._golds.update({id(job.prompt): job.gold for job in jobs})
        requests = [Request(job.prompt, workload.max_tokens, grammar, tenant=tenant) for job in jobs]
        return send_requests(self.engine, requests, concurrency)

    def close(self) -> None:
        self.engine.close()


def embedded(subject: Subject, max_concurrency: int, *, drafts: bool, constrained: bool) -> Ours:
    model, tokenizer = subject.load()
    context = min(CONTEXT_LENGTH, getattr(model.config, "max_position_embeddings", CONTEXT_LENGTH))
    decoder, context = make_decoder(model, tokenizer, max_concurrency, context, drafts, ReplayingDecoder)
    decoder.golds = {}
    engine = EmbeddedEngine(decoder, tokenizer, context)
    settings = f"the embedded runtime, with {type(decoder.runner).__name__}"
    return Ours(engine, settings, decoder.golds, subject.replays, constrained=constrained)


def count_drafts(engine: Engine, workload: Workload, jobs: Sequence[Job], floor: float) -> Stats:
    """The steps that the gold outputs would take, one after another and from an empty history. No model runs."""
    drafter = Drafter(engine.vocabulary, Speller(engine.tokenizer, engine.vocabulary))
    grammar = compile_schema(workload.schema, engine.vocabulary, closed=True)
    steps = tokens = drafted = 0
    for job in jobs:
        draft, matcher, rest = drafter.begin(Request(job.prompt, 1)), grammar.matcher(), job.gold[:-1]
        tokens += len(rest)
        while rest:
            guesses = draft.propose(matcher, MAX_GUESSES, floor)
            kept = rest[: [*map(eq, guesses, rest), False].index(False) + 1]
            for token in kept:
                matcher.accept(token)
            draft.extend(kept)
            draft.learn()
            steps, drafted, rest = steps + 1, drafted + len(guesses), rest[len(kept) :]
    return Stats(sequence_steps=steps, tokens=tokens, drafted_tokens=drafted)
