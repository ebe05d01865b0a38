"""Finding repeated ids, in constant memory.

Each call to SQLite hands the GIL to the decoding side and waits to get it back, which costs more than the rest of a
row. So ids are written in batches, and looked up only where a bit for their hash says that they may be there.
"""

import json
import sqlite3

from maskwright.failures import Failure

_BATCH = 4096
_FILTER_BYTES = 1 << 24


class SeenIds:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # A temporary file, which goes when the connection or the process does.
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000;"
            "CREATE TABLE seen (id TEXT PRIMARY KEY, location TEXT) WITHOUT ROWID"
        )
        self._unwritten: dict[str, str] = {}
        self._filter = bytearray(_FILTER_BYTES)

    def repeat(self, spelled: str, location: str) -> Failure | None:
        """Note an id. The first row that has it keeps it, and each later one fails."""
        key = ascii(spelled)  # SQLite takes no lone surrogate.
        byte, bit = divmod(hash(key) % (8 * _FILTER_BYTES), 8)
        if self._filter[byte] >> bit & 1 and (first := self._location_of(key)) is not None:
            return Failure("duplicate_id", f"The id {spelled} is a duplicate: {first} has it too.")
        self._filter[byte] |= 1 << bit
        self._unwritten[key] = location.encode(errors="replace").decode()
        if len(self._unwritten) == _BATCH:
            self._db.execute("INSERT INTO seen SELECT key, value FROM json_each(?)", [json.dumps(self._unwritten)])
            self._unwritten.clear()
        return None

    def _location_of(self, key: str) -> str | None:
        if key in self._unwritten:
            return self._unwritten[key]
        row = self._db.execute("SELECT location FROM seen WHERE id = ?", [key]).fetchone()
        return str(row[0]) if row else None

    def close(self) -> None:
        self._db.close()
