"""Models and the runtimes that decode with them. Torch is imported only when a model is loaded."""

from importlib import import_module

from maskwright.engine import vllm
from maskwright.engine.catalogue import Catalogue, ModelSpec
from maskwright.engine.interface import Engine, FinishReason, Logprobs, OnLength, Output, Request, Sampling, Stats
from maskwright.failures import Failure

__all__ = [
    "DEFAULT_MAX_CONCURRENCY",
    "Catalogue",
    "Engine",
    "FinishReason",
    "Logprobs",
    "ModelSpec",
    "OnLength",
    "Output",
    "Request",
    "Sampling",
    "Stats",
    "load_engine",
]

DEFAULT_MAX_CONCURRENCY = 64


def load_engine(
    spec: ModelSpec, *, device: str | None = None, max_concurrency: int = DEFAULT_MAX_CONCURRENCY, drafts: bool = True
) -> Engine:
    """Load a model on `device`, or on the best one. Requests beyond `max_concurrency` wait their turn."""
    if max_concurrency < 1:
        raise Failure("invalid_request", "The concurrency must be at least 1.")
    if spec.runtime == "vllm":
        vllm.prepare(spec)
    runtime = import_module(f"maskwright.engine.{spec.runtime}.loading")
    engine: Engine = runtime.load(spec, device, max_concurrency, drafts)
    return engine
