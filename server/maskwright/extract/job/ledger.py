"""One run's bookkeeping: which rows are left to run, and each outcome into the state and then the files."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic

from maskwright.extract.job.files import LineFile
from maskwright.extract.job.state import Entry, State
from maskwright.extract.job.tasks import Item, Outcome, Status, Task

SAVE_INTERVAL = 0.1  # seconds of finished work that a kill can cost
BACKLOG = 20_000  # rows that may be read past the first unwritten one
MAX_IDENTICAL_FAILURES = 50  # in a row, before the job stops


@dataclass(slots=True)
class Summary:
    statuses: Counter[Status] = field(default_factory=Counter)
    resumed: int = 0  # Rows whose outcome an earlier run had recorded.
    dropped: int = 0  # How many fewer lines the files have than they had.
    has_records: bool = False
    first_error: bytes = b""  # A line of the errors file.
    stopped_by: str = ""  # The failure that stopped the job while it had rows left.


class Ledger(Generic[Item]):
    """The reader's thread iterates `pending`, any thread calls `record`, and a thread of the ledger's saves.

    The files of an earlier run, which have `lines_shown` lines, stay as they are until this run's have as many. So
    they never shrink to nothing, and never hold a stale line beside its replacement.
    """

    def __init__(
        self,
        state: State,
        records: LineFile,
        errors: LineFile,
        lines_shown: int,
        limits: str,
        holds: Callable[[Outcome], bool],
        progress: Callable[[int], object],
    ) -> None:
        self.summary = Summary()
        self._state, self._records, self._errors = state, records, errors
        self._lines_owed = lines_shown
        self._limits, self._holds, self._progress = limits, holds, progress
        self._running: dict[int, tuple[bytes, str]] = {}
        self._ended: deque[tuple[int, Outcome | None, Entry | None]] = deque()  # No outcome: the row was passed over.
        self._waiting: dict[int, Outcome | None] = {}
        self._written = 0
        self._streak = ("", 0)
        self._stop_cause = ""
        self._fault: Exception | None = None
        self._saved, self._closing = threading.Event(), threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, name="maskwright-ledger", daemon=True)
        self._saver.start()

    def pending(self, tasks: Iterable[Task[Item] | Task[Outcome]]) -> Iterator[tuple[int, Item]]:
        """The rows to run, numbered. A task that holds an outcome in place of a row needs no running."""
        for number, task in enumerate(tasks):
            while number - self._written >= BACKLOG and not self._fault:
                self._saved.clear()
                self._saved.wait(SAVE_INTERVAL)
            if self._fault:
                raise self._fault
            if known := self._known(task):
                self.summary.resumed += 1
                self._ended.append((number, known, None))
            elif isinstance(task.row, Outcome):
                self._ended.append((number, task.row, (task.digest, b"", task.row)))
            elif self._stop_cause:
                self.summary.stopped_by = self._stop_cause
                if self._lines_owed <= 0:
                    return
                self._ended.append((number, None, None))  # Later rows have lines in the files, and must keep them.
            else:
                self._running[number] = task.digest, task.location
                yield number, task.row

    def _known(self, task: Task[Item] | Task[Outcome]) -> Outcome | None:
        if not (entry := self._state.find(task.digest)):
            return None
        _, conditions, outcome = entry
        if isinstance(task.row, Outcome):
            return outcome
        return outcome if conditions == self._conditions(outcome, task.location) and self._holds(outcome) else None

    def _conditions(self, outcome: Outcome, location: str) -> bytes:
        """A row that has moved is run again if it failed, because its error says where it is."""
        return ascii((self._limits, location if outcome.errors else "")).encode() if outcome.provisional else b""

    def record(self, number: int, outcome: Outcome | Exception) -> None:
        if isinstance(outcome, Exception):
            self._fault = outcome
            return
        digest, location = self._running.pop(number)
        self._ended.append((number, outcome, (digest, self._conditions(outcome, location), outcome)))
        if outcome.cause or outcome.records:
            cause, count = self._streak
            self._streak = outcome.cause, count + 1 if cause == outcome.cause else 1
            if outcome.cause and self._streak[1] >= MAX_IDENTICAL_FAILURES:
                self._stop_cause = outcome.cause

    def close(self, *, complete: bool) -> None:
        """Save what has ended. Only a run that is `complete` may leave the files shorter than it found them."""
        self._closing.set()
        self._saver.join()
        if self._fault:
            raise self._fault
        if complete:
            self.summary.dropped = max(self._lines_owed, 0)
            self._show()

    def _keep_saving(self) -> None:
        try:
            while not self._closing.wait(SAVE_INTERVAL):
                self._save()
                self._saved.set()
            self._save()
        except Exception as error:
            self._fault = error

    def _save(self) -> None:
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        if entries := [entry for _, _, entry in ended if entry]:
            self._state.add(entries)  # First, so that the files never hold what the state does not.
        self._waiting.update((number, outcome) for number, outcome, _ in ended)
        due = []
        while self._written in self._waiting:
            if outcome := self._waiting.pop(self._written):
                due.append(outcome)
            self._written += 1
        records, errors = b"".join(each.records for each in due), b"".join(each.errors for each in due)
        for file, lines in ((self._records, records), (self._errors, errors)):
            file.require_in_place()
            file.append(lines)
        self._lines_owed -= records.count(b"\n") + errors.count(b"\n")
        if self._lines_owed <= 0:
            self._show()
        self.summary.statuses.update(each.status for each in due)
        self.summary.has_records |= bool(records)
        self.summary.first_error = self.summary.first_error or errors.partition(b"\n")[0]
        if ended:
            self._progress(len(ended))

    def _show(self) -> None:
        # The errors first: between the two, a row that has just been put right is in neither file, not in both.
        for file in (self._errors, self._records):
            if not file.shown:
                file.show()
