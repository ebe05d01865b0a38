"""The step on vLLM: its engine core runs on our engine thread, beside the matchers and the drafter."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

from vllm.sampling_params import SamplingParams
from vllm.v1.request import Request as VllmRequest

from maskwright.engine import sequence as shared
from maskwright.engine.guide import Guide, Wanted
from maskwright.engine.interface import Logprobs, Request, Stats
from maskwright.engine.sampling.draws import Draws
from maskwright.engine.sampling.scores import shifts
from maskwright.engine.sequence import TOO_LITTLE_MEMORY, Advanced, Deliver, alone
from maskwright.engine.vllm.orders import Order, Orders, Samples, guesses_of
from maskwright.failures import Failure

# In all of a step's drafts. A step this large is bound by arithmetic, so more would only take memory for logits.
STEP_GUESSES = 1024


class Sequence(shared.Sequence):
    def __init__(self, request: Request, context_length: int, deliver: Deliver) -> None:
        super().__init__(request, context_length, deliver)
        self.draws = Draws(request.sampling)


class Turn(NamedTuple):
    sequence: Sequence
    guesses: list[int]
    rows: range
    request_id: str


class VllmLoop:
    """vLLM decides what runs and keeps the cache. It is told to drop a request when the reply has ended."""

    def __init__(self, core: Any, guide: Guide) -> None:
        self.vocabulary = guide.vocabulary
        self.resources = ExitStack()  # Released with the loop.
        self._core, self._scheduler, self._guide = core, core.scheduler, guide
        self._scheduler.order, self._scheduler.accept = self._order, self._accept
        self._max_concurrency = core.vllm_config.scheduler_config.max_num_seqs
        self._waiting: deque[Sequence] = deque()  # Not yet known to vLLM.
        self._submitted: dict[str, Sequence] = {}
        self._ids = map(str, count())
        self._in_flight: deque[list[Turn]] = deque()  # A pipeline has several steps under way.
        self._advanced: Advanced = []
        self._began = 0.0
        self._prompt_tokens = self._cached_tokens = 0
        core.collective_rpc("attach_maskwright", args=(self._max_concurrency + STEP_GUESSES,))

    @property
    def idle(self) -> bool:
        return not (self._waiting or self._in_flight or self._scheduler.has_requests())

    def add(self, sequences: Iterable[Sequence]) -> None:
        self._waiting += sequences

    def step(self) -> Advanced:
        self._began, self._advanced = perf_counter(), []
        while self._waiting and len(self._submitted) < self._max_concurrency:
            self._submit(self._waiting.popleft())
        self._guess()
        self._core.step_fn()
        return self._advanced

    def retire(self) -> None:
        for name in self._submitted.keys() - self._scheduler.requests.keys():
            if not self._submitted[name].finished:  # As when a KV connector cannot load its blocks.
                self._submitted[name].emit(Failure("engine_fault", "vLLM gave up on the request."))
        self._drop([name for name, sequence in self._submitted.items() if sequence.finished])
        self._waiting = deque([sequence for sequence in self._waiting if not sequence.finished])

    def stats(self) -> Stats:
        running, waiting = self._scheduler.get_request_counts()
        pool = self._scheduler.kv_cache_manager.block_pool
        scheduled = Stats(
            running=running,
            waiting=waiting + len(self._waiting),
            free_pages=pool.get_num_free_blocks(),
            total_pages=pool.num_gpu_blocks - 1,  # One stands for no block.
            prompt_tokens=self._prompt_tokens,
            cached_tokens=self._cached_tokens,
        )
        return self._guide.stats(scheduled)

    def close(self) -> None:
        self.resources.close()

    def forced(self, turn: Turn) -> list[int]:
        """The tokens that replace the turn's first samples."""
        return (turn.sequence.closing or [])[: len(turn.rows)]

    def _submit(self, sequence: Sequence) -> None:
        with alone(sequence):
            name, tokens = next(self._ids), list(map(int, sequence.tokens))
            limit = SamplingParams(temperature=0, max_tokens=sequence.max_length - len(tokens), detokenize=False)
            salt, hasher = ascii(sequence.request.tenant), self._core.request_block_hasher
            self._core.add_request(VllmRequest(name, tokens, limit, None, cache_salt=salt, block_hasher=hasher))
            self._submitted[name] = sequence

    def _drop(self, names: list[str]) -> None:
        if names:
            self._core.abort_requests(names)
        for name in names:
            del self._submitted[name]

    def _guess(self) -> None:
        running = self._scheduler.running
        # Each running sequence is sure of one token, so that guesses stall nobody.
        spare = min(STEP_GUESSES, self._scheduler.max_num_scheduled_tokens - len(running))
        for request in running if self._scheduler.num_spec_tokens else ():
            if not request.is_prefill_chunk:
                sequence = self._submitted[request.request_id]
                limit = min(self._scheduler.num_spec_tokens, sequence.max_length - len(sequence.tokens) - 1, spare)
                request.spec_token_ids = self._guide.guess(sequence, limit, len(running))
                spare -= len(request.spec_token_ids)

    def _order(self, scheduled: Any) -> Orders:
        for new in scheduled.scheduled_new_reqs:
            if (sequence := self._submitted[new.req_id]).cached_tokens is None:
                sequence.cached_tokens = new.num_computed_tokens
                self._prompt_tokens += sequence.prompt_length
                self._cached_tokens += new.num_computed_tokens
                with alone(sequence):
                    self._guide.begin(sequence)
        turns, row, guessing = [], 0, guesses_of(scheduled)
        for name in scheduled.num_scheduled_tokens:
            if not self._scheduler.requests[name].is_prefill_chunk:
                guesses = guessing.get(name, [])
                turns.append(Turn(self._submitted[name], guesses, range(row, row := row + len(guesses) + 1), name))
        self._in_flight.append(turns)
        self._guide.learn()
        requests = [Order(t.request_id, t.guesses, self.forced(t), t.sequence.request.logprobs) for t in turns]
        draws = [t.sequence.draws.at(len(t.sequence.tokens) - 1 + at) for t in turns for at in range(len(t.rows))]
        masks = self._guide.masks(turns, row)
        # In a pipeline, a socket may still be reading these when the next step's are written.
        return Orders(requests, masks.copy() if self._scheduler.use_pp else masks, draws, shifts(turns))

    def _accept(self, scheduled: Any, samples: Samples | None) -> None:
        turns = self._in_flight.popleft()
        if samples is None:
            for turn in turns:
                turn.sequence.emit(Failure("out_of_memory", TOO_LITTLE_MEMORY))
            return

        def logprobs(wanted: Wanted) -> list[Logprobs]:
            return [samples.logprobs[row] for row, _, _ in wanted]

        fed = scheduled.total_num_scheduled_tokens
        self._advanced = self._guide.commit(turns, samples.tokens, logprobs, fed, self._began)
        going_on = {sequence for sequence, reason in self._advanced if not reason}
        for turn in turns:
            request = self._scheduler.requests.get(turn.request_id)
            # Closing took tokens back, which vLLM cannot. Its prefix cache makes a new request nearly as cheap.
            if turn.sequence in going_on and (request is None or request.num_tokens != len(turn.sequence.tokens)):
                self._drop([turn.request_id])
                self._submit(turn.sequence)
