"""Whatever has a row for each event is made a chunk at a time, and from a certain size on lives in temporary files.

The results are ordinary arrays and frames, mapped from those files, so small and large logs take the same code.
"""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, pairwise
from typing import IO

import numpy as np
import polars as pl

from fvtf.errors import DataError

CHUNK = 2**21  # rows. Results of up to so many stay in memory.
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def chunks(rows: int) -> Iterator[slice]:
    """At least one."""
    for first in range(0, max(rows, 1), CHUNK):
        yield slice(first, first + CHUNK)
        release()


def spans(start: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges of owners with about a chunk of rows each, where owner `n` has rows `start[n]` to `start[n + 1]`."""
    cuts = np.unique(np.searchsorted(start, np.arange(CHUNK, start[-1], CHUNK))).tolist() if start[-1] > CHUNK else []
    for span in pairwise([0, *cuts, len(start) - 1]):
        yield span
        release()


def release() -> None:
    """Let the system take back the mapped pages that have been read. They return when they are next touched."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapped in list(_maps) if _maps else ():
            mapped.madvise(mmap.MADV_DONTNEED)


def counts(values: np.ndarray, size: int) -> np.ndarray:
    return sum((np.bincount(values[part], minlength=size) for part in chunks(len(values))), np.zeros(size, np.int64))


def sums(values: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    return sum((np.bincount(values[part], weights[part], size) for part in chunks(len(values))), np.zeros(size))


def starts(counts: np.ndarray) -> np.ndarray:
    start = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=start[1:])
    return start


def order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of row numbers. Keys that end in each one's place sort several times faster."""
    return np.sort((values.astype(np.int64) << 32) + np.arange(len(values))) & 0xFFFFFFFF


def sample(frame: pl.DataFrame) -> pl.DataFrame:
    """Up to about a chunk of rows, evenly spread."""
    if len(frame) <= CHUNK:
        return frame
    return pl.concat(frame[part].gather_every(-(-len(frame) // CHUNK)) for part in chunks(len(frame)))


def concat(parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each part has the next rows of every column. There is at least one."""
    parts, held, rows = iter(parts), [], 0
    for part in parts:
        held.append(part)
        if (rows := rows + len(part[0])) > CHUNK:
            break
    else:
        return list(held[0]) if len(held) == 1 else [np.concatenate(column) for column in zip(*held, strict=True)]
    kinds, rows = [(column.dtype, column.shape[1:]) for column in held[0]], 0
    with ExitStack() as files:
        columns = [files.enter_context(_temporary()) for _ in kinds]
        for part in chain(_drained(held), parts):
            rows += len(part[0])
            for file, column, (dtype, _) in zip(columns, part, kinds, strict=True):
                file.write(np.ascontiguousarray(column, dtype).reshape(-1).data)
        return [
            np.frombuffer(_mapped(file), dtype).reshape(rows, *shape) if all(shape) else np.empty((rows, *shape), dtype)
            for file, (dtype, shape) in zip(columns, kinds, strict=True)
        ]


def stack(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Frames of the same columns, under one another. There is at least one."""
    parts: list[pl.DataFrame] = []
    spilled = rows = 0
    for frame in frames:
        parts.append(frame)
        if (rows := rows + len(frame)) > CHUNK:
            parts[spilled:] = [_on_disk(part) for part in parts[spilled:]]
            spilled = len(parts)
    return pl.concat(parts, rechunk=False)


def grouped(owner: np.ndarray, columns: Sequence[np.ndarray], start: np.ndarray) -> Iterator[list[np.ndarray]]:
    """For each of `spans(start)`, its rows of `owner` and the columns, in their order, as in an external sort."""
    ends = [end for _, end in spans(start)]
    if len(ends) == 1:
        yield [owner, *columns]
        return
    span_of = np.repeat(np.arange(len(ends), dtype=np.uint16), np.diff(ends, prepend=0))
    bounds = []

    def dealt(part: slice) -> list[np.ndarray]:
        span = span_of[owner[part]]
        bounds.append(part.start + starts(np.bincount(span, minlength=len(ends))))
        order = np.argsort(span, kind="stable")
        return [column[part][order] for column in (owner, *columns)]

    piles = concat(map(dealt, chunks(len(owner))))
    for number in range(len(ends)):
        yield [np.concatenate([pile[each[number] : each[number + 1]] for each in bounds]) for pile in piles]
        release()


def _drained(held: list) -> Iterator:
    while held:
        yield held.pop(0)


def _on_disk(frame: pl.DataFrame) -> pl.DataFrame:
    import pyarrow

    with _temporary() as file:
        table = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
        with pyarrow.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        mapped = pl.DataFrame(pyarrow.ipc.open_file(pyarrow.py_buffer(_mapped(file))).read_all())
    release()
    return mapped


@contextmanager
def _temporary() -> Iterator[IO[bytes]]:
    """It has no name, so even a killed run leaves nothing behind."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise DataError(
            f"A log this large needs temporary files, and {tempfile.gettempdir()} cannot take them ({error}). "
            "Free some space there, or set TMPDIR to a folder on a larger disk."
        ) from None


def _mapped(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    _maps.add(mapped := mmap.mmap(file.fileno(), 0))
    return mapped
