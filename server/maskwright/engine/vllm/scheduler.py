"""vLLM's scheduler, with a way in for the loop before each step's sampling and after it."""

import logging
from collections.abc import Callable
from typing import Any

from vllm.v1.core.sched.scheduler import Scheduler

from maskwright.engine.vllm.orders import Orders, Samples

# vLLM warns that a scheduler of one's own may not suit other releases, which are refused here.
logging.getLogger("vllm.config.scheduler").addFilter(lambda record: "custom scheduler" not in str(record.msg))


class HookedScheduler(Scheduler):  # type: ignore[misc]
    order: Callable[[Any], Orders]
    accept: Callable[[Any, Samples | None], None]  # No samples if memory ran out.

    def get_grammar_bitmask(self, scheduled: Any) -> Orders | None:
        """vLLM calls this once the forward pass is under way."""
        return self.order(scheduled) if scheduled.total_num_scheduled_tokens else None

    def update_from_output(self, scheduled: Any, output: Any) -> Any:
        samples, output.logprobs = output.logprobs, None
        outputs = super().update_from_output(scheduled, output)
        if scheduled.total_num_scheduled_tokens:
            self.accept(scheduled, samples)
        return outputs

    def _update_after_schedule(self, scheduled: Any) -> None:
        super()._update_after_schedule(scheduled)
        # A pipeline's first stage learns of a sampled token as many steps later as there are stages.
        if self.use_pp:
            for request in map(self.requests.get, scheduled.num_scheduled_tokens):
                if not request.is_prefill_chunk:
                    request.next_decode_eligible_step = self.current_step + self.parallel_config.pipeline_parallel_size
