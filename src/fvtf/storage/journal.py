"""What was added, delisted and relisted since a snapshot was written, in a SQLite file inside it."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote

import polars as pl

from fvtf.data.schema import ITEM, LABEL, USER
from fvtf.errors import FolderError
from fvtf.storage.folder import damaged, parquet, unwritable

FILE = "journal.sqlite"
EVENTS, LISTING = "events", "listing"  # the other kinds of change are USER and ITEM
PATIENCE = 600  # seconds that a reader waits for a commit, and a commit for readers
PART = 2**25  # bytes of a table in one entry, roughly: SQLite takes at most 10^9


class Change(NamedTuple):
    """Events as the ledger keeps them, `encoded` users or items, or items and whether they are LISTED."""

    kind: str
    table: pl.DataFrame


class Entry(NamedTuple):
    """A change as it is stored. Events are JSON Lines, so that any number of entries are parsed at once."""

    kind: str
    body: bytes


class Position(NamedTuple):
    """The last entry read. Each checksum goes on from the one before, so it stands for the whole journal so far."""

    snapshot: str
    number: int = 0
    checksum: int = 0

    def after(self, entry: Entry) -> Position:
        checksum = zlib.crc32(entry.body, zlib.crc32(entry.kind.encode(), self.checksum))
        return Position(self.snapshot, self.number + 1, checksum)


def entries_of(changes: Sequence[Change]) -> list[Entry]:
    return [
        Entry(kind, part.write_ndjson().encode() if kind == EVENTS else parquet(part))
        for kind, table in changes
        for part in table.iter_slices(1 + int(len(table) * PART / (1 + table.estimated_size())))
    ]


def changes_of(entries: Sequence[Entry]) -> list[Change]:
    changes = []
    for kind, run in groupby(entries, lambda entry: entry.kind):
        if kind == EVENTS:
            lines = b"".join(entry.body for entry in run)
            events = pl.read_ndjson(lines, infer_schema_length=None)
            changes.append(Change(kind, events.cast({USER: pl.String, ITEM: pl.String, LABEL: pl.Int8})))
        else:
            changes += [Change(kind, pl.read_parquet(entry.body)) for entry in run]
    return changes


def create(path: Path, snapshot: str) -> Position:
    with _opened(path, snapshot, "rwc", writes=True) as database:
        database.execute("CREATE TABLE entries (number INTEGER PRIMARY KEY, checksum INTEGER, kind TEXT, body BLOB)")
    return Position(snapshot)


def holds_writes(path: Path, snapshot: str) -> bool:
    with _opened(path, snapshot) as database:
        return bool(database.execute("SELECT number FROM entries LIMIT 1").fetchall())


def read(path: Path, position: Position) -> tuple[list[Entry], Position] | None:
    """The entries after `position`, and their end. None if this journal is not the one that led to `position`."""
    with _opened(path, position.snapshot) as database:
        query = "SELECT number, checksum, kind, body FROM entries WHERE number >= ? ORDER BY number"
        rows = database.execute(query, [position.number]).fetchall()
    if position.number and (not rows or rows.pop(0)[:2] != position[1:]):
        return None
    entries = []
    for number, checksum, kind, body in rows:
        entries.append(Entry(kind, body))
        whole = isinstance(kind, str) and isinstance(body, bytes)
        if not whole or (position := position.after(entries[-1]))[1:] != (number, checksum):
            raise damaged(path, f"entry {number} of {position.snapshot}/{FILE} is not as it was written")
    return entries, position


@contextmanager
def appending(path: Path, position: Position, entries: Sequence[Entry]) -> Iterator[Position]:
    """Yield the new end. All the entries are on disk when the block ends, and none if it fails."""
    with _opened(path, position.snapshot, writes=True) as database:
        database.execute("BEGIN IMMEDIATE")
        for entry in entries:
            position = position.after(entry)
            database.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (*position[1:], *entry))
        yield position
        database.execute("COMMIT")


@contextmanager
def _opened(path: Path, snapshot: str, mode: str = "rw", *, writes: bool = False) -> Iterator[sqlite3.Connection]:
    """Even a reader asks to write, so as to undo a killed writer's half commit. SQLite settles for less if it must.

    There is no write-ahead log, since a folder with one cannot be read from a read-only disk.
    """
    file = (path / snapshot / FILE).absolute()
    try:
        uri = f"{_uri(file)}?mode={mode}"
        with closing(sqlite3.connect(uri, timeout=PATIENCE, isolation_level=None, uri=True)) as database:
            if writes:
                database.execute("PRAGMA synchronous = EXTRA")  # FULL, and the folder is synced as well
                database.execute("PRAGMA fullfsync = ON")  # on macOS, see `files.sync`
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        if mode == "rw" and not file.exists():
            raise damaged(path, f"{snapshot}/{FILE} is missing") from None
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise damaged(path, f"{snapshot}/{FILE} is not as it was written") from None
        if writes:
            raise unwritable(path, error) from None
        raise FolderError(
            f"The journal in {path} cannot be read: {error}. If a writer was killed, open the folder once with the "
            "right to write to it."
        ) from None


def _uri(file: PurePath) -> str:
    """SQLite takes no host in a URI, so that of a Windows network drive stays a part of the path."""
    path = quote(os.fsencode(file.as_posix()), safe="/:")
    return f"file://{path if path.startswith('/') else '/' + path}"
