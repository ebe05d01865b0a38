"""A job's files, and the decision to resume, to start again or to refuse."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from maskwright.extract.job.files import LineFile, count_own_lines, draft_of, file_digest, replace_with_draft
from maskwright.extract.job.ledger import Ledger, Summary
from maskwright.extract.job.state import State
from maskwright.extract.job.tasks import Item, Outcome, Runner, Status, Task
from maskwright.failures import Failure

MAX_UNKNOWN_START = 1000  # rows; an input under another name that begins with this many new ones is another job's


class Job:
    """Holds the output against other jobs from the moment it is made, and changes no file before `run`.

    The output is JSON Lines, unless it is a `table`: that is written whole with `publish`, as a `report` is.
    """

    def __init__(
        self, output: Path, *, overwrite: bool, inputs: Iterable[Path], table: bool = False, report: Path | None = None
    ) -> None:
        stem = output.name.removesuffix(".jsonl")
        self.output = output
        self.errors = output.parent / f"{stem}.errors.jsonl"
        self._overwrite, self.table = overwrite, table
        self._wholes = [path for path in (output if table else None, report) if path]
        with self._writing():
            paths = [output, self.errors, output.parent / f"{stem}.state", *([report] if report else [])]
            _prepare_paths(paths, list(inputs))
            real = output.resolve()  # So that a link shares its target's state, and survives.
            self._records = real.with_name(f".records.{real.name}") if table else real
            self._state = State(real.with_name(f"{real.name.removesuffix('.jsonl')}.state"), replace=overwrite)
            try:
                self._lines_shown = 0 if overwrite else self._count_lines()
            except BaseException:
                self._state.close()
                raise

    @property
    def earlier_settings(self) -> Mapping[str, Any]:
        """Those of the run that this one would resume."""
        return {} if self._overwrite else self._state.facts.get("settings", {})

    def run(
        self,
        tasks: Iterable[Task[Item] | Task[Outcome]],
        start: Callable[[], Runner[Item]],
        *,
        source: str,
        settings: Mapping[str, str],
        limits: str = "",
        retry_failed: bool = False,
        still_valid: Callable[[bytes], bool] = lambda records: True,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Summary:
        """Give every task an outcome. `start` loads the model, and is not called if no row needs it.

        `settings` are what all records depend on, each named as the user knows it; under other `limits`, only
        the provisional outcomes are run again. `source` is the input's path, or `-`.
        """

        def holds(known: Outcome) -> bool:
            failed_again = known.status is Status.FAILED and (retry_failed or known.retryable)
            return not failed_again and still_valid(known.records)

        if source != "-":
            source = os.path.relpath(source, self.output.parent)
        with self._writing():
            tasks, resuming = self._recognise(iter(tasks), source, settings)
        runner = None if resuming else start()  # A job that cannot start leaves the old files alone.
        with self._writing(), ExitStack() as stack:
            if not resuming:
                self._begin(settings)
            self._state.note("source", source)
            progress(0)
            records = stack.enter_context(closing(LineFile(self._records, always=True)))
            errors = stack.enter_context(closing(LineFile(self.errors.resolve(), always=False)))
            ledger = Ledger[Item](self._state, records, errors, self._lines_shown, limits, holds, progress)
            complete = False
            try:
                pending = ledger.pending(tasks)
                if first := next(pending, None):
                    (runner or start())(chain([first], pending), ledger.record)
                complete = True
            finally:
                ledger.close(complete=complete)
        return ledger.summary

    def lines(self, *, errors: bool = False) -> Iterator[str]:
        """After `run`: the lines of the records, or of the errors, in input order."""
        path = self.errors if errors else self._records
        if path.exists():
            with path.open(encoding="utf-8", newline="\n") as file:
                yield from file

    def publish(self, path: Path, write: Callable[[Path], object]) -> None:
        """Put a whole file in place at once. The job will know it for its own."""
        path = path.resolve()
        draft = draft_of(path)
        with self._writing():
            try:
                draft.unlink(missing_ok=True)
                write(draft)
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
                self._require_own(path)
                self._state.note_published(file_digest(draft))
                replace_with_draft(path)
                self._state.note("published", True)
            finally:
                draft.unlink(missing_ok=True)

    def _count_lines(self) -> int:
        for path in self._wholes:
            self._require_own(path)
        columns = {self.errors: "errors"} | ({} if self.table else {self.output: "records"})
        for path in columns:
            if not self._state.facts and path.exists() and path.stat().st_size:
                raise Failure("output_exists", f"{path} already exists, and no job's state lies beside it.")
        if not self._state.facts:
            return 0
        return sum(count_own_lines(path, self._state.lines(column)) for path, column in columns.items())

    def _require_own(self, path: Path) -> None:
        if path.exists() and path.stat().st_size and not self._state.has_published(file_digest(path)):
            raise Failure("output_exists", f"{path} already exists, and is not as this job wrote it.")

    def _recognise(
        self, tasks: Iterator[Task[Item] | Task[Outcome]], source: str, settings: Mapping[str, str]
    ) -> tuple[Iterable[Task[Item] | Task[Outcome]], bool]:
        """The same tasks, and whether they carry on the job in the state."""
        earlier = self.earlier_settings
        if not earlier:
            return tasks, False
        self._state.index()
        head = []
        changed = [name for name in {**earlier, **settings} if earlier.get(name) != settings.get(name)]
        if not changed and (source == "-" or source != self._state.facts.get("source")):
            for task in islice(tasks, MAX_UNKNOWN_START):
                head.append(task)
                if not isinstance(task.row, Outcome) and self._state.find(task.digest):
                    break
            else:
                changed = ["input"]
        # To remove the output is to ask for a new one. A table, though, is absent until its job ends.
        wanted = self.output.exists() or (self.table and not self._state.facts.get("published"))
        if changed and wanted and self._state.has_records():
            message = f"{self.output} was begun with a different {' and '.join(changed)}, and results must not mix."
            raise Failure("job_changed", message)
        return chain(head, tasks), not changed

    def _begin(self, settings: Mapping[str, str]) -> None:
        for path in (self.errors, self.output, *self._wholes):
            path.resolve().unlink(missing_ok=True)
        self._lines_shown = 0
        self._state.begin({"settings": settings})

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"Cannot write {error.filename or self.output}: {error.strerror or error}."
            raise Failure("output_failed", message) from error
        except sqlite3.Error as error:
            raise Failure("output_failed", f"Cannot keep the state of {self.output}: {error}.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.table:
            self._records.unlink(missing_ok=True)
        self._state.close()


def _prepare_paths(paths: list[Path], inputs: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            raise Failure("output_failed", f"{path} is a folder; name a file.")
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise Failure("output_failed", f"{path} is a device or a pipe, where a job cannot resume; name a file.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise Failure("output_is_input", f"{path} is one of this job's inputs.")
        with suppress(OSError):
            path.parent.mkdir(parents=True)
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise Failure("output_failed", f"{path.parent} is not a folder that can be written to.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise Failure("output_failed", f"These must be different files: {', '.join(map(str, paths))}.")
