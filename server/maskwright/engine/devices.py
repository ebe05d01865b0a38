"""Which device computes, and how much memory it has left."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
import torch

from maskwright.failures import Failure

# By controller, which cgroup v2 leaves empty: the mount, the limit, the usage, and its reclaimable part.
_CGROUP_FILES = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
# Only CUDA's allocator has an error type for this. Those of MPS and the CPU, and cuBLAS, raise a plain RuntimeError.
_OUT_OF_MEMORY_SIGNS = ("out of memory", "Invalid buffer size", "DefaultCPUAllocator", "CUBLAS_STATUS_ALLOC_FAILED")


def choose_device(name: str | None) -> torch.device:
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    chosen = "cuda:0" if name == "cuda" else name or available[0]
    if chosen not in available:
        raise Failure("model_load_failed", f"There is no device {name!r}. This machine has {', '.join(available)}.")
    return torch.device(chosen)


def free_memory(device: torch.device) -> int:
    """In bytes."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return min([psutil.virtual_memory().available, *cgroup_headroom(Path("/")), *_ulimit_headroom()])


def _ulimit_headroom() -> Iterator[int]:
    """The bytes left under `ulimit -v` and `ulimit -d`, which count memory before it is written."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, usage in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - usage


def cgroup_headroom(root: Path) -> Iterator[int]:
    """The bytes left under each memory limit on this process: its own group's, and its ancestors'."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        mount, limit_file, usage_file, reclaimable = _CGROUP_FILES[controller]
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / mount / group
            try:
                limit, usage = (int((folder / file).read_text()) for file in (limit_file, usage_file))
                counters = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # The group is hidden from a container, or its limit is "max".
                continue
            yield limit - usage + int(counters.get(reclaimable, 0))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY_SIGNS)
    )
