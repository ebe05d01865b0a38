"""A Ray cluster as the place where a job's model runs."""

from __future__ import annotations

import logging
import os
import re
import socket
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from maskwright.engine import Catalogue
from maskwright.extract.host import Host, identity
from maskwright.extract.inputs.extras import require
from maskwright.extract.job import Item, Outcome, Runner
from maskwright.extract.pipeline import Work
from maskwright.failures import Failure

if TYPE_CHECKING:
    from maskwright.extract.cluster.dispatcher import Dispatcher

# Ray would otherwise try a wrong address for many minutes.
_CONNECT_SECONDS = 5
_PATIENCE = {"RAY_NUM_REDIS_GET_RETRIES": "1", "RAY_py_gcs_connect_timeout_s": str(_CONNECT_SECONDS)}


class Cluster:
    """Connects at once, and loads the model only in `start`. This machine must be one of the cluster's nodes."""

    def __init__(
        self,
        address: str,
        model: str | None,
        *,
        catalogue: Path | None,
        device: str | None,
        max_concurrency: int,
        drafts: bool,
        tell: Callable[[str], object],
    ) -> None:
        if device not in (None, "cuda", "cpu"):
            raise Failure("invalid_option", "With --ray, the device is cuda or cpu; Ray chooses each engine's GPUs.")
        known = Catalogue.load(catalogue)
        self._ray = _connect(address)
        self._dispatcher: Dispatcher | None = None
        try:
            on_gpus = device == "cuda" if device else "GPU" in self._ray.cluster_resources()
            self._spec = known.resolve(model or known.defaults["cuda" if on_gpus else "cpu"])
            self.identity = identity(self._spec)
        except BaseException:
            self.close()
            raise
        self._on_gpus, self._max_concurrency, self._drafts, self._tell = on_gpus, max_concurrency, drafts, tell

    def start(
        self, bind: Callable[[Host], Work[Item, Outcome]], give_up: Callable[[Item, Failure], Outcome]
    ) -> Runner[Item]:
        """`bind` runs beside each engine. `give_up` is for a row that keeps killing them."""
        from maskwright.extract.cluster.dispatcher import Dispatcher
        from maskwright.extract.cluster.shipping import pack
        from maskwright.extract.cluster.stream import Setup

        # The cluster makes the replicas, and an engine has its GPUs already, so it must not ask Ray for more.
        spec = self._spec.model_copy(update={"data_parallel": 1, "executor": "auto"})
        options = {
            "model": spec,
            "device": "cuda" if self._on_gpus else "cpu",
            "max_concurrency": self._max_concurrency,
            "drafts": self._drafts,
        }
        gpus = spec.tensor_parallel * spec.pipeline_parallel if self._on_gpus else 0
        self._dispatcher = Dispatcher(Setup(options, self.identity, pack(bind)), gpus, give_up, self._tell)
        self._dispatcher.load()
        return self._dispatcher.run

    def close(self) -> None:
        if self._dispatcher:
            self._dispatcher.close()
        self._ray.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _connect(address: str) -> Any:
    # Ray reads `local` as a wish for a new cluster, and Ray Data does not work through a ray:// client.
    head = re.fullmatch(r"([^/]+):([0-9]{1,5})", address)
    if not (address == "auto" or (head and int(head[2]) < 1 << 16)):
        raise Failure("invalid_option", f"--ray takes the head node's HOST:PORT, or auto, and not {address!r}.")
    for name, value in _PATIENCE.items():
        os.environ.setdefault(name, value)
    require("ray.data", "ray")
    ray = require("ray", "ray")
    try:
        if head:
            socket.create_connection((head[1].strip("[]"), int(head[2])), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        message = f"Cannot join a Ray cluster at {address}: {error}".partition("\n")[0]
        raise Failure("cluster_unavailable", message) from error
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # It logs a traceback for each death that we report.
    warnings.filterwarnings("ignore", "`ray_remote_args(_fn)?` is deprecated")  # Hence the extra's upper bound.
    return ray
