"""How many engines a cluster holds, and what each takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from maskwright.failures import Failure


class Placement(NamedTuple):
    engines: int
    cpus: int  # These two are for each engine.
    gpus: int


def engines_on(node: Mapping[str, float], gpus: int) -> int:
    """One for each group of `gpus` or, if that is 0, one if the node has CPUs."""
    return int(node.get("GPU", 0) // gpus if gpus else min(node.get("CPU", 0), 1))


def place(nodes: Iterable[Mapping[str, float]], gpus: int) -> Placement:
    # Each node's CPUs, and the engines that share them.
    shares = [(int(node.get("CPU", 0)), count) for node in nodes if (count := engines_on(node, gpus))]
    if not shares:
        needed = f"{gpus} GPU{'s' * (gpus > 1)}" if gpus else "a CPU"
        raise Failure("cluster_unavailable", f"An engine needs {needed} on one node, and no node has that.")
    return Placement(sum(count for _, count in shares), min(cpus // count for cpus, count in shares), gpus)
