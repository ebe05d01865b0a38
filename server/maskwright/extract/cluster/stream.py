"""One Ray Data execution: batches from a queue, through a pool of engines, and back to the driver."""

from __future__ import annotations

import os
import pickle
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pyarrow
import ray
from ray.data import ActorPoolStrategy, DataContext, Datasource, ReadTask
from ray.data.block import BlockMetadata
from ray.util.queue import Queue

from maskwright.extract.cluster.placement import Placement
from maskwright.extract.host import Host
from maskwright.extract.job import Outcome
from maskwright.extract.local import LocalModel
from maskwright.failures import Failure

# A batch is a quarter of what an engine decodes at once. So it has rows to spare while batches wait for their last.
BATCHES_TO_FILL = 4
BATCHES_AN_ENGINE = 32
RETRIES = 1  # Ray restarts an engine that dies, and runs its batches once more. A second death ends the stream.
MAX_RESTARTS = 8  # of one engine in one stream; a load that kills its process must not go on for ever

# A batch's key and its outcomes, or else why there will be no more.
Event = tuple[int, list[Outcome]] | Exception


@dataclass(frozen=True, slots=True)
class Setup:
    """All that a worker is given to start with."""

    options: Mapping[str, Any]  # of its Host
    identity: str  # of the driver's model
    bind: bytes  # A pickled function, from a Host to the work for a row.


class Stream:
    def __init__(self, setup: Setup, placement: Placement) -> None:
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._engines: list[str] = []
        beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._batches = Queue(actor_options={"num_cpus": 0, "label_selector": beside_driver})
        context = DataContext.get_current()
        context.target_max_block_size = 1  # Pass each batch on as it comes.
        context.execution_no_progress_timeout_s = -1  # The input may be a slow pipe, and a download may take hours.
        context.enable_progress_bars = context.print_on_execution_start = False
        source = ray.data.read_datasource(
            _Source(self._batches),
            override_num_blocks=1,
            num_cpus=0,
            label_selector=beside_driver,
            ray_remote_args={"max_retries": 0},  # Ray would drop a rerun's first batches as ones that it already has.
        )
        self._dataset = source.map_batches(
            _Engine,
            fn_constructor_args=[setup],
            batch_format="pyarrow",
            compute=ActorPoolStrategy(
                size=placement.engines,
                max_tasks_in_flight_per_actor=BATCHES_AN_ENGINE,
                max_concurrent_calls_per_actor=BATCHES_AN_ENGINE,
                enable_true_multi_threading=True,
            ),
            num_cpus=placement.cpus,
            num_gpus=placement.gpus,
            max_restarts=MAX_RESTARTS,
            max_task_retries=RETRIES,
            ray_remote_args_fn=self._name_engine,
        )
        self._receiver = threading.Thread(target=self._receive, name="maskwright-stream", daemon=True)
        self._receiver.start()

    def _name_engine(self) -> dict[str, str]:
        self._engines.append(f"maskwright-{uuid4()}")
        return {"name": self._engines[-1]}

    def send(self, key: int, rows: Sequence[object]) -> None:
        self._batches.put_nowait(pickle.dumps((key, rows)))

    def _receive(self) -> None:
        try:
            for bundle in self._dataset.iter_internal_ref_bundles():
                for block in ray.get(bundle.block_refs):
                    for event in _contents(block):
                        self.events.put(event)
        except Exception as error:
            self.events.put(error)

    def close(self) -> None:
        """Without its queue the execution fails."""
        self._batches.shutdown(force=True)
        self._receiver.join()
        # Ray Data leaves engines to the garbage collector, and until then the next ones would find no room.
        for name in self._engines:
            with suppress(ValueError):  # It has ended already.
                ray.kill(ray.get_actor(name))


class _Source(Datasource):  # type: ignore[misc]
    def __init__(self, batches: Queue) -> None:
        super().__init__()
        self._batches = batches

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *arguments: object, **options: object) -> list[ReadTask]:
        batches = self._batches

        def read() -> Iterator[pyarrow.Table]:
            while True:
                yield _block(batches.get())

        return [ReadTask(read, BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None))]


class _Engine:
    """Lives on a worker, and is called on many threads at once."""

    def __init__(self, setup: Setup) -> None:
        self._failure: Failure | None = None
        try:
            self._host = Host(**setup.options)
            if self._host.identity != setup.identity:
                raise Failure("model_load_failed", "The model's folder is missing, or differs from the driver's.")
            bind: Callable[[Host], Any] = pickle.loads(setup.bind)
            self._work = bind(self._host)
        except Exception as error:  # Raised from here, it would reach the driver as the text of a traceback.
            known = error if isinstance(error, Failure) else Failure("model_load_failed", repr(error))
            self._failure = Failure(known.code, f"On {ray.util.get_node_ip_address()}: {known}")

    def __call__(self, block: pyarrow.Table) -> pyarrow.Table:
        [(key, rows)] = _contents(block)
        if self._failure:
            return _block(pickle.dumps(self._failure))
        outcomes = list(self._host.pipeline.map(self._work, rows))
        if isinstance(model := self._host.model, LocalModel) and not model.engine.healthy:
            os._exit(1)  # For Ray to start another. This one would fail every row that it was sent.
        return _block(pickle.dumps((key, outcomes)))


def _block(pickled: bytes) -> pyarrow.Table:
    return pyarrow.table({"pickled": pyarrow.array([pickled], pyarrow.large_binary())})


def _contents(block: pyarrow.Table) -> list[Any]:
    return [pickle.loads(each) for each in block["pickled"].to_pylist()]
