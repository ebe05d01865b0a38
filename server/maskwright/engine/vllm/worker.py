"""Inside each of vLLM's workers: our guesses go into the batch, and our sampler takes the place of its own."""

from typing import Any

import numpy as np
import torch
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.worker.gpu.sample.output import SamplerOutput

from maskwright.engine.devices import is_out_of_memory
from maskwright.engine.guide import Wanted
from maskwright.engine.sampling import make_sampler
from maskwright.engine.sampling.scores import adjusted, logprobs
from maskwright.engine.vllm.orders import Orders, Samples, guesses_of


class Extension:
    """vLLM mixes this into the worker class of whichever platform it runs on."""

    model_runner: Any

    def attach_maskwright(self, max_rows: int) -> None:
        """Called after vLLM has measured its memory and captured its graphs, which need its own sampler."""
        runner = self.model_runner
        if runner.is_last_pp_rank:
            hooks = Hooks(runner, max_rows)
            runner.execute_model, runner.sample_tokens = hooks.execute_model, hooks.sample_tokens
            runner.sample = hooks.sample
            runner.speculator = None  # It was configured only so that a request may feed several tokens in a step.


class Hooks:
    """Methods for vLLM's model runner. Every tensor-parallel rank samples, and the same draws make them agree."""

    def __init__(self, runner: Any, max_rows: int) -> None:
        self._runner = runner
        self._execute_model, self._sample_tokens = runner.execute_model, runner.sample_tokens
        self._sampler = make_sampler(runner.device, runner.dtype, runner.vocab_size, max_rows)
        self._samples: Samples | None = None

    def execute_model(self, scheduled: Any, *arguments: Any, **options: Any) -> Any:
        """The runner takes only the number of guesses from the scheduler, and the tokens from a table of its own."""
        states = self._runner.req_states
        if guessing := guesses_of(scheduled):
            table = np.zeros((len(guessing), 1 + states.draft_tokens.shape[1]), np.int64)
            for row, (request_id, guesses) in zip(table, guessing.items(), strict=True):
                row[: 1 + len(guesses)] = states.req_id_to_index[request_id], *guesses
            uploaded = self._upload(table)
            states.draft_tokens[uploaded[:, 0]] = uploaded[:, 1:]
        return self._execute_model(scheduled, *arguments, **options)

    def sample_tokens(self, orders: Orders) -> Any:
        output = self._sample_tokens(orders)
        if output is not None:  # Or the forward pass failed, and vLLM reports why.
            output.model_runner_output.logprobs = self._samples
        return output

    def sample(self, hidden: torch.Tensor, batch: Any, orders: Orders) -> tuple[Any, torch.Tensor, torch.Tensor]:
        """The runner has a place for every request, also for one that is still in its prompt and samples nothing."""
        places = {request_id: place for place, request_id in enumerate(batch.req_ids)}
        sizes = np.diff(batch.cu_num_logits_np)
        firsts = (batch.query_start_loc_np[1 : batch.num_reqs + 1] - sizes).tolist()
        positions = [firsts[places[order.request_id]] + at for order in orders.requests for at in range(order.size)]
        kept: list[list[int]] = []
        self._samples = Samples([], {})
        if positions:
            logits = self._runner.model_state.compute_sample_logits(hidden[self._upload(np.array(positions))])
            try:
                self._samples, kept = self._draw(logits, orders)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                self._samples, kept = None, [[0] for _ in orders.requests]

        tokens = np.zeros((batch.num_reqs, self._runner.decode_query_len if batch.num_draft_tokens else 1), np.int64)
        counts = np.zeros((2, batch.num_reqs), np.int32)
        for order, own in zip(orders.requests, kept, strict=True):
            tokens[places[order.request_id], : len(own)] = own
            counts[0, places[order.request_id]] = len(own)
        counts[1] = np.where(counts[0], sizes - counts[0], 0)
        # Each is uploaded apart, since Triton compiles anew for a pointer of another alignment.
        sampled, rejected = self._upload(counts[0]), self._upload(counts[1])
        # vLLM indexes with these. The request that met a dead end leaves before it is fed again.
        return SamplerOutput(self._upload(tokens.clip(0)), None, None, sampled, rejected), sampled, rejected

    def _draw(self, logits: torch.Tensor, orders: Orders) -> tuple[Samples, list[list[int]]]:
        """With each request's tokens up to the first that was not guessed, which vLLM's cache must keep."""
        tokens = self._sampler.sample(adjusted(logits, orders.shifts), orders.masks, orders.draws)
        kept, start = [], 0
        wanted: Wanted = []
        for order in orders.requests:
            tokens[start : start + len(order.forced)] = order.forced
            right = next((at for at, guess in enumerate(order.guesses) if guess != tokens[start + at]), None)
            kept.append(tokens[start : start + (order.size if right is None else right + 1)])
            if order.logprobs is not None:
                wanted += [(row, token, order.logprobs) for row, token in enumerate(kept[-1], start)]
            start += order.size
        records = zip(wanted, logprobs(logits, orders.masks, wanted), strict=True)
        return Samples(tokens, {row: record for (row, _, _), record in records}), kept

    def _upload(self, array: Any) -> torch.Tensor:
        tensor: torch.Tensor = async_tensor_h2d(array, device=self._runner.device)
        return tensor
