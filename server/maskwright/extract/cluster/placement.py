"""How many engines a cluster holds, and what each takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from maskwright.failures import Failure


class Placement(NamedTuple):
    engines: int
    cpus: int  # These two are for each engine.
    gpus: int


def place(nodes: Iterable[Mapping[str, float]], gpus: int) -> Placement:
    """An engine for each group of `gpus` within a node or, if that is 0, for each node that has CPUs."""
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    # Each node's CPUs, and the engines that share them.
    shares = [(cpus, count) for cpus, held in sizes if (count := held // gpus if gpus else min(cpus, 1))]
    if not shares:
        needed = f"{gpus} GPU{'s' * (gpus > 1)}" if gpus else "a CPU"
        raise Failure("cluster_unavailable", f"An engine needs {needed} on one node, and no node has that.")
    return Placement(sum(count for _, count in shares), min(cpus // count for cpus, count in shares), gpus)
