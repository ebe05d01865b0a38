"""A logits processor that makes vLLM's random weights write the gold output. vLLM's worker imports it."""

from typing import Any

import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from maskwright_bench.decode.subject import CONTEXT_LENGTH


class Replay(LogitsProcessor):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        # For each of vLLM's request slots, the token that follows each position.
        self._next = torch.zeros((req_states.max_num_reqs, CONTEXT_LENGTH), dtype=torch.int64, device=req_states.device)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        if arguments := sampling_params.extra_args:  # Its warm-up requests have none.
            gold = torch.tensor(arguments["gold"], pin_memory=self._next.is_cuda)
            self._next[req_idx, arguments["start"] :][: len(gold)].copy_(gold, non_blocking=True)
        return True

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        return logits.scatter_(1, self._next[ctx.expanded_idx_mapping, ctx.pos][:, None], 1e4)
