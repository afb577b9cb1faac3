"""Results kept on disk by the hash of their input, in one SQLite file that processes share."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fvtf.errors import FolderError

FILE = "content-1.sqlite"  # a change in how inputs are prepared takes a new number


class Entry(NamedTuple):
    """A result, and what went wrong in making it. Either may be None."""

    value: bytes | None
    problem: str | None = None


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


class Shelf:
    """The entries of one kind: an encoder's vectors, the thumbnails, or the downloads."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        self._prefix = digest(name.encode(errors="backslashreplace"))[:8]

    def __contains__(self, key: bytes) -> bool:
        return bool(self._database.execute("SELECT 1 FROM entries WHERE key = ?", (self._prefix + key,)).fetchone())

    def get(self, key: bytes) -> Entry | None:
        query = "SELECT value, problem FROM entries WHERE key = ?"
        row = self._database.execute(query, (self._prefix + key,)).fetchone()
        return Entry(*row) if row else None

    def put(self, entries: Mapping[bytes, Entry]) -> None:
        rows = [(self._prefix + key, *entry) for key, entry in entries.items()]
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)


@contextmanager
def shelves(*names: str) -> Iterator[list[Shelf]]:
    """Open the cache for this thread."""
    from filelock import FileLock  # it imports asyncio, which scoring need not wait for

    folder = Path(os.environ.get("FVTF_CACHE") or "~/.cache/fvtf").expanduser()

    def unusable(error: Exception) -> FolderError:
        return FolderError(
            f"Cannot use the cache in {folder}: {error}. Free some space there, delete {FILE} if it is damaged, "
            "or set FVTF_CACHE to a folder that can be written."
        )

    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Two processes that both switch a new file to WAL fail at once, whatever their time-out.
        with FileLock(folder / "lock"):
            database = sqlite3.connect(folder / FILE, timeout=60)
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB, problem TEXT)"
            )
    except (OSError, sqlite3.Error) as error:
        raise unusable(error) from error
    try:
        with closing(database):
            yield [Shelf(database, name) for name in names]
    except sqlite3.Error as error:
        raise unusable(error) from error
