"""A job's state: one SQLite file with its settings and every outcome so far. Whoever has it open holds the job."""

from __future__ import annotations

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from maskwright.extract.job.tasks import Outcome, Status
from maskwright.failures import Failure

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"MWjb")
_ROWS_A_STATEMENT = 1000

# Outcomes are only ever added, and the latest for a digest holds. So every line that an output was ever given is
# here, and the file has no index to update.
_TABLES = (
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE IF NOT EXISTS published (digest BLOB PRIMARY KEY)",
    "CREATE TABLE outcomes (digest BLOB, conditions BLOB, status INT, retryable INT, records BLOB, errors BLOB)",
)

# A task's digest, the conditions under which its outcome holds (empty if always), and the outcome.
Entry = tuple[bytes, bytes, Outcome]


class State:
    """Safe from any thread. A file that is no state of this version is refused or, with `replace`, given up."""

    def __init__(self, path: Path, *, replace: bool) -> None:
        self.path = path
        self.facts: dict[str, Any] = {}  # Empty until the job has begun.
        self._lock = threading.Lock()
        self._indexed = False
        self._problem = self._open()
        if self._problem and not replace:
            self._db.close()
            raise Failure("output_exists", f"{path} already exists, and {self._problem}.")

    def _open(self) -> str:
        self._db = sqlite3.connect(
            self.path, timeout=0.2, isolation_level=None, check_same_thread=False, cached_statements=16
        )
        try:
            # The lock is kept until the connection closes or the process dies.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            if not self._number("page_count") or not self.path.stat().st_size:
                return ""
            if self._number("application_id") != _APPLICATION_ID:
                return "is not a job's state"
            if (version := self._number("user_version")) != FORMAT_VERSION:
                return f"has the format version {version}, where this Maskwright reads {FORMAT_VERSION}"
            self.facts = {name: json.loads(value) for name, value in self._db.execute("SELECT * FROM facts")}
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                return f"is not a job's state, or is damaged ({error})"
            self._db.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise Failure("output_locked", f"Another job is writing this output: it holds {self.path}.") from error
            raise
        return ""

    def _number(self, pragma: str) -> int:
        return int(self._db.execute(f"PRAGMA {pragma}").fetchone()[0])

    def begin(self, facts: Mapping[str, object]) -> None:
        """Forget every outcome, and start again."""
        if self._problem:
            self._db.close()
            self.path.unlink()
            self._problem = self._open()
        self.facts, self._indexed = {}, False
        with self._db:
            self._db.execute("BEGIN")
            self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._db.execute("PRAGMA secure_delete = ON")
            for statement in ("DROP TABLE IF EXISTS outcomes", *_TABLES, "DELETE FROM facts"):
                self._db.execute(statement)
            for name, value in facts.items():
                self.note(name, value)

    def note(self, name: str, value: object) -> None:
        if self.facts.get(name) != value:
            with self._lock:
                self._db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))
            self.facts[name] = value

    def index(self) -> None:
        """Let `find` see the outcomes of earlier runs."""
        self._db.executescript(
            "PRAGMA temp.cache_size = -32000;"
            "CREATE TEMP TABLE latest (digest BLOB PRIMARY KEY, entry INT) WITHOUT ROWID;"
            "INSERT INTO latest SELECT digest, max(rowid) FROM outcomes GROUP BY digest"
        )
        self._indexed = bool(self._db.execute("SELECT 1 FROM latest LIMIT 1").fetchall())

    def has_records(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM outcomes WHERE length(records) LIMIT 1").fetchall())

    def find(self, digest: bytes) -> Entry | None:
        """What an earlier run made of this task."""
        if not self._indexed:
            return None
        with self._lock:
            found = self._db.execute(
                "SELECT conditions, status, retryable, records, errors FROM outcomes"
                " WHERE rowid = (SELECT entry FROM latest WHERE digest = ?)",
                (digest,),
            ).fetchall()
        for conditions, status, retryable, records, errors in found:
            return digest, conditions, Outcome(records, errors, Status(status), bool(conditions), bool(retryable))
        return None

    def add(self, entries: Sequence[Entry]) -> None:
        """They are on the disk when this returns."""
        with self._lock, self._db:
            self._db.execute("BEGIN")
            # Many rows to a statement: `executemany` would wait for the GIL again after each.
            for start in range(0, len(entries), _ROWS_A_STATEMENT):
                batch = entries[start : start + _ROWS_A_STATEMENT]
                values: list[object] = []
                for digest, conditions, outcome in batch:
                    values += (
                        digest,
                        conditions,
                        int(outcome.status),
                        outcome.retryable,
                        outcome.records,
                        outcome.errors,
                    )
                self._db.execute(
                    f"INSERT INTO outcomes VALUES {', '.join(['(?, ?, ?, ?, ?, ?)'] * len(batch))}", values
                )

    def lines(self, column: str) -> Iterator[bytes]:
        """Every line that the job's `records` or `errors` have ever had."""
        for (text,) in self._db.execute(f"SELECT {column} FROM outcomes WHERE length({column})"):
            yield from text.splitlines()

    def note_published(self, digest: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO published VALUES (?)", (digest,))

    def has_published(self, digest: bytes) -> bool:
        return bool(self.facts and self._db.execute("SELECT 1 FROM published WHERE digest = ?", (digest,)).fetchall())

    def close(self) -> None:
        self._db.close()
        if not self.facts and not self._problem and not self.path.stat().st_size:
            self.path.unlink()
