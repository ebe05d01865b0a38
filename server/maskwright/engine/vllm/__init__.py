"""The vLLM runtime: vLLM's model runner, KV cache and scheduler, under our guesses, masks and sampler.

No other package touches vLLM. This one leans on its internals, so it takes one release only.
"""

import os
from importlib.metadata import PackageNotFoundError, version

from maskwright.engine.catalogue import ModelSpec
from maskwright.failures import Failure

TESTED_VERSION = "0.36.0"

_SETTINGS = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_CONFIGURE_LOGGING": "0",  # Its own handler writes to standard output, where results go.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # A process that has threads cannot safely fork.
}
# Otherwise the workers listen, with no authentication, on an address that other machines can reach.
_ONE_MACHINE = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# Otherwise Ray would start a cluster of its own where it found none.
_CLUSTER = {"RAY_ADDRESS": "auto", "RAY_USAGE_STATS_ENABLED": "0"}


def prepare(spec: ModelSpec) -> None:
    """Check vLLM's release, and set what it reads from the environment unless the user has. Due before its import."""
    try:
        installed = version("vllm")
    except PackageNotFoundError:
        raise Failure("missing_extra", f"{spec.name} has `runtime: vllm`, which needs the vllm extra.") from None
    if installed.partition("+")[0] != TESTED_VERSION:
        raise Failure(
            "untested_version",
            f"vLLM {installed} is installed. Maskwright relies on vLLM's internals, "
            f"and is tested with {TESTED_VERSION} only.",
        )
    for name, value in (_SETTINGS | (_CLUSTER if spec.executor == "ray" else _ONE_MACHINE)).items():
        os.environ.setdefault(name, value)
