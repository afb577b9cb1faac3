"""The users or the items that a model knows: their ids, their columns, and arrays with a row for each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fvtf.data import spill
from fvtf.data.row_arrays import UNKNOWN, RowArrays
from fvtf.data.schema import Entity

__all__ = ["FEW", "UNKNOWN", "Entities", "EntityArrays"]

FEW = 2000  # up to so many ids are looked up one by one, and more by a join


@dataclass(eq=False)
class EntityArrays(RowArrays):
    """What models read of some users or items."""

    codes: np.ndarray  # [rows, slots] int32: the fields, as the vocabulary codes them
    weights: np.ndarray  # [rows, slots] float32
    content: np.ndarray  # float16: the components of all modalities side by side, see `Content.spans`
    pictures: np.ndarray  # the whole picture vector, for a ranker that takes it; else of width 0
    trained: np.ndarray  # the number of events that the ranker has learned from
    listed: np.ndarray  # whether it may be recommended

    @classmethod
    def blank(cls, size: int) -> EntityArrays:
        codes, weights, content, pictures = (np.zeros((size, 0), dtype) for dtype in ("i4", "f4", "f2", "f4"))
        return cls(codes, weights, content, pictures, np.zeros(size, np.int32), np.arange(size) != UNKNOWN)


class Entities(EntityArrays):
    """Rows are only ever appended, so a row number stays valid. A change costs what it touches.

    Any number of threads may read at once, while none writes.
    """

    def __init__(self, key: Entity, frame: pl.DataFrame, arrays: EntityArrays) -> None:
        """`frame` has the ids in the column `key`, and the unknown row first."""
        super().__init__(**arrays.arrays())
        self.key = key
        self._cells = _Cells(frame, [], {})
        self._lookups = 0  # of few ids

    def __len__(self) -> int:
        return len(self.listed)

    @property
    def frame(self) -> pl.DataFrame:
        """All rows. After a change, the first look costs a pass over them."""
        cells = self._cells
        if cells.latest:
            whole = cells.gather(np.arange(len(self)), np.fromiter(cells.latest, np.int64))
            cells = self._cells = _Cells(whole, [], {})
        return cells.frame

    def features(self, rows: np.ndarray) -> EntityArrays:
        """A copy of these rows' arrays."""
        return EntityArrays(**{name: array[rows] for name, array in self.arrays().items()})

    def take(self, rows: np.ndarray) -> Entities:
        return Entities(self.key, self.records(rows), self.features(rows))

    def records(self, rows: np.ndarray) -> pl.DataFrame:
        cells = self._cells
        changed = [row in cells.latest for row in rows.tolist()] if cells.latest else []
        return cells.gather(rows, np.flatnonzero(changed))

    def ids(self, rows: np.ndarray) -> pl.Series:
        if len(rows) <= FEW and self._cells.latest:
            return self.records(rows)[self.key]
        return self.frame[self.key].gather(rows)

    def rows(self, ids: pl.Series | Sequence[str | None]) -> np.ndarray:
        """int32, with UNKNOWN for an id that is unknown or null."""
        self._lookups += len(ids) <= FEW
        if len(ids) <= FEW and (self._lookups > 1 or "_index" in self.__dict__):  # one alone is not worth the index
            return np.array([self._index.get(name, UNKNOWN) for name in ids], np.int32)
        known = self.frame.select(self.key).with_row_index()
        wanted = pl.Series(self.key, ids, pl.String).to_frame()
        found = wanted.join(known, on=self.key, how="left", maintain_order="left")["index"]
        return found.fill_null(UNKNOWN).to_numpy().astype(np.int32)

    def lost_zeros(self, ids: pl.Series) -> str | None:
        """Why unknown ids look like known ones that a spreadsheet or a data frame has read as numbers, if they do."""
        first = self.ids(np.arange(min(len(self), 10))).drop_nulls().first()  # training sorts zeros to the front
        if not isinstance(first, str) or not re.fullmatch(r"0\d+", first):
            return None
        shorter = rf"^\d{{1,{len(first) - 1}}}$"
        short = ids.filter(ids.str.contains(shorter)).unique(maintain_order=True)
        if len(short):
            short = short.filter(self.rows(short.str.zfill(len(first))) != UNKNOWN)
        if not len(short) or self.frame[self.key].str.contains(shorter).any():  # then short ids are usual here
            return None
        return (
            f"The {self.key} {short[0]!r} is unknown, and looks like {short[0].zfill(len(first))!r} without its "
            f"leading zeros ({len(short):,} ids do). Save or load the ids as text, as with dtype=str in pandas."
        )

    def counts(self, ids: pl.Series) -> np.ndarray:
        """How often each row is named."""
        counts = np.zeros(len(self), np.int32)
        for part in spill.chunks(len(ids)):
            counts += np.bincount(self.rows(ids[part]), minlength=len(self))
        counts[UNKNOWN] *= len(self) == 1  # nobody stays a new user, unless the log has no ids at all
        return counts

    def put(self, table: pl.DataFrame) -> np.ndarray:
        """Write the columns that `table` has, for its distinct ids, and give their rows.

        A new id starts as a copy of the unknown row, in the arrays too.
        """
        ids, types = table[self.key].to_list(), self._cells.frame.schema
        rows = np.array([self._index.get(name, UNKNOWN) for name in ids], np.int32)
        given = [cells.cast(types[cells.name]) for cells in table if cells.name in types]
        records = self.records(rows).with_columns(given)
        new = np.flatnonzero(rows == UNKNOWN)
        rows[new] = len(self) + np.arange(len(new))
        self.grow(len(self) + len(new))
        self._index.update(zip(ids, rows.tolist(), strict=True))
        self._cells.write(rows, records)
        return rows

    def add_columns(self, types: Mapping[str, pl.DataType]) -> None:
        empty = [pl.lit(None, dtype).alias(name) for name, dtype in types.items()]
        self._cells = _Cells(self.frame.with_columns(empty), [], {})

    def erase(self, rows: np.ndarray) -> None:
        """Forget these rows' ids and all that is held about them. The rows stay, as copies of the unknown one."""
        for name in self.ids(rows):
            self._index.pop(name, None)
        self.reset(rows)
        blank = self.records(np.full(len(rows), UNKNOWN))
        self._cells.write(rows, blank)

    @cached_property
    def _index(self) -> dict[str | None, int]:
        index = dict(zip(self.frame[self.key].to_list(), range(len(self)), strict=True))
        del index[None]
        return index


class _Cells(NamedTuple):
    """A frame and the rows that were written since. One value, so that a reader never sees half of a tidying."""

    frame: pl.DataFrame
    versions: list[pl.DataFrame]
    latest: dict[int, tuple[int, int]]  # row -> its place in `versions`

    def write(self, rows: np.ndarray, records: pl.DataFrame) -> None:
        self.latest.update({row: (len(self.versions), place) for place, row in enumerate(rows.tolist())})
        self.versions.append(records)

    def gather(self, rows: np.ndarray, changed: np.ndarray) -> pl.DataFrame:
        """`changed` are the places in `rows` whose latest version is not in `frame`."""
        if not len(changed):
            return self.frame[rows]
        version, place = np.array([self.latest[row] for row in rows[changed].tolist()]).T
        used, part = np.unique(version, return_inverse=True)
        parts = [self.frame, *(self.versions[number] for number in used)]
        places = rows.astype(np.int64)
        places[changed] = np.cumsum([len(frame) for frame in parts])[part] + place
        return pl.concat(parts, rechunk=False)[places]
