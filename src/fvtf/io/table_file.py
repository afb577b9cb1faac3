"""A file that holds a table, with what the user has said about it."""

import bz2
import gzip
import io
import json
import lzma
import re
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, BinaryIO, TextIO

import polars as pl

from fvtf.data import spill

BLOCK = 2**24  # characters of a text file that are parsed at a time
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


# By a file's first bytes, since servers and browsers unpack a download and leave its name.
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}


@dataclass(frozen=True)
class TableFile:
    path: Path  # on this machine, perhaps a temporary copy
    name: str  # in messages
    part: str = ""  # what followed the #: a table, a query, a sheet, or a file in an archive
    encoding: str | None = None
    columns: tuple[str, ...] = ()  # for a file without a header
    partition: tuple[str, ...] = ()  # the folders above a part of a log, such as day=2024-05-01
    packed: bool = False  # whether it came out of an archive

    def __str__(self) -> str:
        return self.name

    def open(self) -> BinaryIO:
        """The bytes, decompressed."""
        with self.path.open("rb") as file:
            start = file.read(8)
        unpack = next((unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, start)), None)
        return unpack(self.path) if unpack else self.path.open("rb")

    def start(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def open_text(self) -> TextIO:
        """In the encoding that the user has named, or else a byte-order mark, or else in UTF-8."""
        encoding = self.encoding or json.detect_encoding(self.start(4))
        return io.TextIOWrapper(self.open(), encoding)


def blocks(text: TextIO) -> Iterator[str]:
    """Whole lines, about a block at a time."""
    while block := text.read(BLOCK):
        yield block + text.readline()


def slices(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """A chunk of rows at a time, and at least one frame."""
    for rows in spill.chunks(table.select(pl.len()).collect().item()):
        yield table.slice(rows.start, spill.CHUNK).collect()


def suffix_of(name: str | PurePath) -> str:
    """That of `events.csv.gz` is `.csv`."""
    path = PurePath(str(name).lower())
    return PurePath(path.stem).suffix if path.suffix in COMPRESSED else path.suffix
