"""From a catalogue entry to a running engine."""

import logging
import threading
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import fields
from typing import Any

from transformers import PreTrainedTokenizerBase
from vllm.engine.arg_utils import EngineArgs
from vllm.platforms import current_platform
from vllm.usage.usage_lib import UsageContext
from vllm.v1.engine.core import EngineCore
from vllm.v1.executor import Executor

from maskwright.engine.catalogue import ModelSpec
from maskwright.engine.devices import choose_device
from maskwright.engine.guide import Guide
from maskwright.engine.interface import Engine
from maskwright.engine.replicas import Replicas
from maskwright.engine.runtime import ThreadedEngine
from maskwright.engine.sources import explaining, read_tokenizer
from maskwright.engine.vllm.arguments import engine_arguments, invalid
from maskwright.engine.vllm.graphs import YieldingCompilation
from maskwright.engine.vllm.loop import Sequence, VllmLoop
from maskwright.engine.vllm.scheduler import HookedScheduler
from maskwright.failures import Failure
from maskwright_grammars import Vocabulary

logger = logging.getLogger(__name__)

# A worker keeps its state in globals, so only one can live in this process. The others get processes of their own.
_own_process = threading.Lock()


def load(
    spec: ModelSpec, device_name: str | None, max_concurrency: int, drafts: bool, kind: type[VllmLoop] = VllmLoop
) -> Engine:
    if drafts and spec.pipeline_parallel > 1:
        logger.warning("%s runs with masks alone: drafts are not proven safe with pipeline parallelism.", spec.name)
        drafts = False
    arguments = engine_arguments(spec, -(-max_concurrency // spec.data_parallel), drafts)
    if unknown := sorted(arguments.keys() - {field.name for field in fields(EngineArgs)}):
        raise invalid(spec, unknown[0], "vLLM's engine has no such argument")
    with explaining(spec), ExitStack() as started:
        shares = _devices(spec, device_name)
        tokenizer = read_tokenizer(spec)
        engines: list[VllmEngine] = []
        for devices in shares:
            vocabulary = engines[0].vocabulary if engines else None
            engine = VllmEngine(spec, deepcopy(arguments) | {"device_ids": devices}, tokenizer, vocabulary, kind)
            engines.append(started.enter_context(closing(engine)))
        started.pop_all()
    return Replicas(engines) if len(engines) > 1 else engines[0]


class VllmEngine(ThreadedEngine[Sequence]):
    def __init__(
        self,
        spec: ModelSpec,
        arguments: dict[str, Any],
        tokenizer: PreTrainedTokenizerBase,
        vocabulary: Vocabulary | None,
        kind: type[VllmLoop],
    ) -> None:
        def start() -> tuple[VllmLoop, PreTrainedTokenizerBase, int]:
            with ExitStack() as stack:
                core = self._start_core(spec, arguments, stack)
                model = core.vllm_config.model_config
                ends = model.try_get_generation_config().get("eos_token_id")
                shared = vocabulary or Vocabulary.from_tokenizer(tokenizer, model.get_vocab_size(), ends)
                loop = kind(core, Guide(tokenizer, shared, core.use_spec_decode))
                loop.resources = stack.pop_all()
            return loop, tokenizer, model.max_model_len

        super().__init__(start, Sequence)

    def _start_core(self, spec: ModelSpec, arguments: dict[str, Any], stack: ExitStack) -> Any:
        alone = spec.tensor_parallel * spec.pipeline_parallel * spec.data_parallel == 1
        if here := spec.executor == "auto" and alone and _own_process.acquire(blocking=False):
            stack.callback(_own_process.release)
        backend = "uni" if here else "ray" if spec.executor == "ray" else "mp"
        config = engine_config(arguments, backend)
        died = Failure("engine_fault", "One of vLLM's worker processes died.")
        core = EngineCore(config, Executor.get_class(config), False, lambda: self.stop(died))
        if here:
            stack.callback(core.shutdown)
        else:  # The core's own shutdown would also clear the globals of a worker that lives here.
            stack.callback(core.scheduler.shutdown)
            stack.callback(core.model_executor.shutdown)
        return core


def engine_config(arguments: dict[str, Any], backend: str) -> Any:
    if isinstance(compilation := arguments.get("compilation_config"), dict):
        arguments = arguments | {"compilation_config": YieldingCompilation(**compilation)}
    chosen = EngineArgs(**arguments, scheduler_cls=HookedScheduler, distributed_executor_backend=backend)
    # As in vLLM's own server, the GPU's size then decides how many tokens a step holds.
    return chosen.create_engine_config(UsageContext.OPENAI_API_SERVER)


def _devices(spec: ModelSpec, name: str | None) -> list[list[int] | None]:
    """Each replica's, or None where vLLM or Ray chooses."""
    platform, listed = current_platform.device_type, spec.vllm_arguments.get("device_ids")
    if not platform:
        raise ValueError("vLLM finds no GPU that it can use. Without one, use `runtime: embedded`")
    kind, _, first = (name or platform).partition(":")
    if kind != platform:
        raise ValueError(f"this vLLM computes on {platform}, not on {name}")
    if spec.executor == "ray":
        if first or listed:
            raise ValueError("Ray chooses the GPUs, so none can be named")
        return [None] * spec.data_parallel
    if first and listed:
        raise ValueError(f"it has device_ids, so it cannot also be put on {name}")
    if not (first or listed or spec.data_parallel > 1):
        return [None]
    size = spec.tensor_parallel * spec.pipeline_parallel
    needed, start = size * spec.data_parallel, choose_device(name).index if first else 0
    devices = listed or list(range(start, start + needed))
    if len(devices) != needed:
        raise invalid(spec, "device_ids", f"names {len(devices)} GPUs, and the model takes {needed}")
    return [devices[at : at + size] for at in range(0, needed, size)]
