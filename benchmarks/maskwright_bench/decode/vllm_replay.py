"""A logits processor that makes vLLM's random weights write the gold output. vLLM's worker imports it.

It knows a request by its prompt, so stock vLLM and our runtime need nothing in their requests, and pay alike.
"""

import json
from pathlib import Path
from typing import Any

import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from maskwright_bench.decode.subject import CONTEXT_LENGTH, JOBS_FILE


class Replay(LogitsProcessor):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        jobs = json.loads(Path(vllm_config.model_config.model, JOBS_FILE).read_bytes())
        texts = torch.zeros((len(jobs), CONTEXT_LENGTH + 1), dtype=torch.int64)
        for text, (prompt, gold) in zip(texts, jobs, strict=True):
            text[: len(prompt) + len(gold)] = torch.tensor(prompt + gold)
        lengths = torch.tensor([len(prompt) for prompt, _ in jobs])
        self._states, device = req_states, req_states.device
        self._places = torch.arange(int(lengths.max()), device=device)
        self._weights = torch.randint(1 << 32, self._places.shape, generator=torch.Generator()).to(device)
        self._next = texts[:, 1:].to(device)  # For each job, the token that follows each position.
        self._hashes = self._hash(texts[:, : len(self._places)].to(device), lengths.to(device))
        self._jobs = torch.zeros(req_states.max_num_reqs, dtype=torch.int64, device=device)  # By vLLM's request slot.
        self._new: list[int] = []

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._new.append(req_idx)
        return True

    def apply_staged_writes(self) -> None:
        """All on the device, so that the host never waits for it."""
        if self._new:
            slots = torch.tensor(self._new, pin_memory=self._jobs.is_cuda).to(self._jobs.device, non_blocking=True)
            prompts = self._states.all_token_ids.gpu[slots, : len(self._places)]
            hashes = self._hash(prompts, self._states.prompt_len.gpu[slots])
            self._jobs[slots] = (hashes[:, None] == self._hashes).byte().argmax(1)
            self._new = []

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        return logits.scatter_(1, self._next[self._jobs[ctx.expanded_idx_mapping], ctx.pos][:, None], 1e4)

    def _hash(self, tokens: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        return (tokens * self._weights * (self._places < lengths[:, None])).sum(1)
