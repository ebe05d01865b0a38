"""Keeps a cluster's engines fed, and starts them afresh when Ray cannot mend them."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import ray

from maskwright.extract.cluster.placement import engines_on, place
from maskwright.extract.cluster.stream import BATCHES_AN_ENGINE, BATCHES_TO_FILL, Setup, Stream
from maskwright.extract.cluster.unanswered import Batch, Unanswered
from maskwright.extract.job import Outcome, Report
from maskwright.failures import Failure

_TICK = 0.02  # seconds that a thread waits before it looks at anything else
_CENSUS_INTERVAL = 1  # seconds between counts of the nodes
_LOAD_ATTEMPTS = 3  # Ray may list a dead node for some seconds, so the first after a loss often breaks.
_NO_BATCH = -1


class _Broken(Exception):
    """The stream will answer no more."""


class Dispatcher:
    def __init__(
        self, setup: Setup, gpus: int, give_up: Callable[[Any, Failure], Outcome], tell: Callable[[str], object]
    ) -> None:
        self._setup, self._gpus, self._give_up, self._tell = setup, gpus, give_up, tell
        self._batch_size = max(setup.options["max_concurrency"] // BATCHES_TO_FILL, 1)
        self._rows: queue.Queue[tuple[int, Any]] = queue.Queue(self._batch_size * BATCHES_AN_ENGINE)
        self._unanswered = Unanswered[Any]()
        self._stream: Stream | None = None
        self._all_read, self._stopped = threading.Event(), threading.Event()

    def load(self) -> None:
        """Start an engine wherever the cluster now has room for one, and wait for the first."""
        for _ in range(_LOAD_ATTEMPTS):
            try:
                return self._open_stream()
            except _Broken as broken:
                reason = str(broken)
        raise Failure("model_load_failed", f"No engine started. {reason}")

    def _open_stream(self) -> None:
        self.close()
        self._nodes, self._counted = _nodes(self._gpus), time.monotonic()
        placement = place(self._nodes.values(), self._gpus)
        self._window = placement.engines * (BATCHES_AN_ENGINE + BATCHES_TO_FILL)
        name = self._setup.options["model"].name
        self._tell(f"Loading {name} in {placement.engines} engine{'s' * (placement.engines > 1)}, once Ray has room")
        self._stream = Stream(self._setup, placement)
        self._stream.send(_NO_BATCH, [])
        while not (self._receive() or self._stopped.is_set()):
            pass

    def run(self, rows: Iterable[tuple[int, Any]], report: Report) -> None:
        """Rows are read on this thread and sent from another, since reading may wait for earlier rows' outcomes."""
        dispatching = threading.Thread(target=self._dispatch, args=(report,), name="maskwright-dispatch", daemon=True)
        dispatching.start()
        try:
            try:
                for row in rows:
                    while dispatching.is_alive():
                        with suppress(queue.Full):
                            self._rows.put(row, timeout=_TICK)
                            break
            except Exception:  # The rows that were read still get their outcomes.
                self._all_read.set()
                dispatching.join()
                raise
            self._all_read.set()
            dispatching.join()
        finally:
            self._stopped.set()
            dispatching.join()

    def _dispatch(self, report: Report) -> None:
        try:
            while not (self._stopped.is_set() or self._is_done()):
                try:
                    self._send()
                    if answer := self._receive():
                        for number, outcome in zip(self._unanswered.answer(answer[0]), answer[1], strict=False):
                            report(number, outcome)
                except _Broken as broken:
                    self._tell(f"Starting the engines again. {broken}")
                    for number, row in self._unanswered.recall():
                        report(number, self._give_up(row, Failure("worker_died", "The row kept killing its worker.")))
                    if not self._is_done():
                        self.load()
        except Exception as error:
            report(_NO_BATCH, error)

    def _is_done(self) -> bool:
        return self._all_read.is_set() and self._rows.empty() and not self._unanswered

    def _send(self) -> None:
        assert self._stream
        while batch := self._unanswered.next_recalled() or self._new_batch():
            self._stream.send(self._unanswered.send(batch), [row for _, row in batch.rows])

    def _new_batch(self) -> Batch[Any] | None:
        if self._rows.empty() or len(self._unanswered) >= self._window or not self._unanswered.takes_new_rows:
            return None
        return Batch([self._rows.get() for _ in range(min(self._rows.qsize(), self._batch_size))])

    def _receive(self) -> tuple[int, list[Outcome]] | None:
        assert self._stream
        if time.monotonic() - self._counted > _CENSUS_INTERVAL:
            self._counted = time.monotonic()
            # Ray would hold a lost node's batches until another node took its place.
            if self._nodes.keys() - _nodes(self._gpus).keys():
                raise _Broken("A node was lost.")
        try:
            event = self._stream.events.get(timeout=_TICK)
        except queue.Empty:
            return None
        if isinstance(event, Failure):
            raise event
        if isinstance(event, Exception):
            raise _Broken(f"Ray reports {type(event).__name__}: " + str(event).strip().rpartition("\n")[2])
        return event

    def close(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None


def _nodes(gpus: int) -> dict[str, dict[str, float]]:
    """Those that can hold an engine. Others come and go with an autoscaler."""
    alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return {name: resources for name, resources in alive.items() if engines_on(resources, gpus)}
