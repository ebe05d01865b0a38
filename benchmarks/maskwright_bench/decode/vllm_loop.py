"""Our vLLM runtime, writing the gold output with random weights."""

from typing import ClassVar

from maskwright.engine import ModelSpec
from maskwright.engine.vllm.loading import load
from maskwright.engine.vllm.loop import Turn, VllmLoop
from maskwright_bench.decode.ours import Golds, Ours, next_gold
from maskwright_bench.decode.subject import CONTEXT_LENGTH, Subject


class ReplayingLoop(VllmLoop):
    """The worker does all the work of a step, then swaps the sampled tokens for these."""

    golds: ClassVar[Golds] = {}

    def forced(self, turn: Turn) -> list[int]:
        return next_gold(self.golds, turn.sequence, len(turn.rows))


def start(subject: Subject, max_concurrency: int) -> Ours:
    changes = {"runtime": "vllm", "context_length": CONTEXT_LENGTH, "vllm_arguments": subject.vllm_arguments}
    spec = ModelSpec.model_validate(subject.spec.model_dump() | changes)
    engine = load(spec, None, max_concurrency, drafts=True, kind=ReplayingLoop)
    return Ours(engine, f"our vLLM runtime, with {subject.vllm_arguments}", ReplayingLoop.golds, subject.replays)
