"""From a catalogue entry to the arguments of vLLM's engine."""

from fnmatch import fnmatchcase
from typing import Any

from maskwright.engine.catalogue import ModelSpec
from maskwright.failures import Failure

# Tokens, fewer than the drafter's most: vLLM sets memory aside as if every request had a draft this long.
_LONGEST_DRAFT = 16

_OWN_KEYS = {
    "model": "source",
    "revision": "revision",
    "dtype": "dtype",
    "max_model_len": "context_length",
    "trust_remote_code": "trust_remote_code",
    "tensor_parallel_size": "tensor_parallel",
    "pipeline_parallel_size": "pipeline_parallel",
    "data_parallel_*": "data_parallel",
    "quantization": "quantization",
    "gpu_memory_utilization": "memory_share",
    "distributed_executor_backend": "executor",
    "nnodes": "executor",
}
_REFUSED = {
    "max_num_seqs": "--max-concurrency sets it",
    **dict.fromkeys(["spec*", "scheduler_cls", "async_scheduling*"], "Maskwright makes the drafts and runs the steps"),
    **dict.fromkeys(
        ["logits_processors", "masked_token_ids", "*logprobs*", "*generation_config", "watermark*", "worker_ext*"],
        "Maskwright samples in vLLM's place",
    ),
    **dict.fromkeys(["structured_outputs_config", "reasoning_*"], "Maskwright's grammars take the place of vLLM's"),
    "*tokenizer*": "Maskwright reads the tokenizer from `source`",
    "*lora*": "a request cannot name an adapter, so merge it into the weights",
    **{pattern: f"give `{key}` in the model's entry" for pattern, key in _OWN_KEYS.items()},
}


def engine_arguments(spec: ModelSpec, max_concurrency: int, drafts: bool) -> dict[str, Any]:
    for name in spec.vllm_arguments:
        if reason := next((reason for pattern, reason in _REFUSED.items() if fnmatchcase(name, pattern)), None):
            raise invalid(spec, name, f"cannot be set: {reason}")
    arguments = {
        "model": spec.source,
        "revision": spec.revision,
        "dtype": spec.dtype,
        "max_model_len": spec.context_length or -1,  # The model's own, or as much of it as fits.
        "trust_remote_code": spec.trust_remote_code,
        "tensor_parallel_size": spec.tensor_parallel,
        "pipeline_parallel_size": spec.pipeline_parallel,
        "quantization": spec.quantization,
        "max_num_seqs": max_concurrency,
        "worker_extension_cls": "maskwright.engine.vllm.worker.Extension",
        "async_scheduling": False,  # A step's guesses follow from the last step's tokens.
        **spec.vllm_arguments,
    }
    if spec.memory_share is not None:
        arguments["gpu_memory_utilization"] = spec.memory_share
    if drafts:
        arguments["speculative_config"] = {"method": "ngram", "num_speculative_tokens": _LONGEST_DRAFT}
        # By default a whole step is one CUDA graph only if every request has a draft of full length.
        if isinstance(compilation := arguments.get("compilation_config", {}), dict):
            arguments["compilation_config"] = {"cudagraph_mode": "FULL", **compilation}
    return arguments


def invalid(spec: ModelSpec, argument: str, problem: str) -> Failure:
    return Failure("invalid_catalogue", f"models.{spec.name}.vllm_arguments.{argument}: {problem}.")
