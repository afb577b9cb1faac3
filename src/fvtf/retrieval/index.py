"""An index for maximum inner products: a short code and a bias for each item.

A large catalogue is cut into cells by k-means, and a search scans only the most promising ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fvtf.retrieval.cosines import CHUNK, UNIT
from fvtf.retrieval.workspace import with_room

WIDTH = 128
SCAN = 30_000  # items that a search looks at. A catalogue of up to this size is scanned whole.
SAMPLE = 8192  # items from which the directions of the codes are found
PER_CELL, ROUNDS = 32, 5  # for k-means

Describe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # item rows -> their vectors and biases


class Entries(NamedTuple):
    """An item's score for a query q is scale · (codes · (basis · q)) + bias."""

    item: np.ndarray  # uint32; 0 where the item has moved on
    home: np.ndarray  # int32, the nearest centre
    codes: np.ndarray  # [entries, WIDTH] int8
    scale: np.ndarray  # float32
    bias: np.ndarray  # float32


class Index(NamedTuple):
    """Cell `n` is entries `start[n]` to `start[n + 1]`. The last has no centre: it holds the items put in since."""

    basis: np.ndarray  # [WIDTH, width of the items' vectors] float32
    centres: np.ndarray  # [cells - 1, WIDTH + 1] float32, the mean bias last
    start: np.ndarray  # int64
    place: np.ndarray  # each item's entry, uint32
    entries: Entries

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = self._asdict()
        return arrays.pop("entries")._asdict() | arrays

    @staticmethod
    def of(arrays: dict[str, np.ndarray]) -> Index:
        entries = Entries(*(arrays[name] for name in Entries._fields))
        return Index(arrays["basis"], arrays["centres"], arrays["start"], arrays["place"], entries)


def build(describe: Describe, size: int, sample: np.ndarray, random: np.random.Generator) -> Index:
    """The codes keep the principal directions of the vectors in `sample`."""
    basis = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, :WIDTH].T)
    entries = _coded(describe, basis, np.arange(size))
    centres = _centres(entries, int(size**0.5) if size > SCAN else 1, random)
    entries.home[:] = _nearest(entries, centres)
    return _filed(Index(basis, centres, np.array([0, size]), entries.item, entries))


def put(index: Index, describe: Describe, rows: np.ndarray) -> Index:
    """With new or changed items in the last cell. Now and then, as it fills up, they are filed with the others."""
    first = int(index.start[-1])
    end = first + len(rows)
    entries = Entries(*(with_room(array, end) for array in index.entries))
    entries.item[index.place[rows[rows < len(index.place)]]] = 0  # an item with no entry yet points to that of row 0
    fresh = _coded(describe, index.basis, rows)
    fresh.home[:] = _nearest(fresh, index.centres)
    for array, values in zip(entries, fresh, strict=True):
        array[first:end] = values
    place = with_room(index.place, int(rows.max()) + 1)
    place[rows] = np.arange(first, end)
    index = Index(index.basis, index.centres, np.append(index.start[:-1], end), place, entries)
    return _filed(index) if end - index.start[-2] > SCAN // 4 else index


def _filed(index: Index) -> Index:
    """Every item in the cell of its nearest centre, and row 0 first."""
    used = np.flatnonzero(index.entries.item[: index.start[-1]])
    home = index.entries.home[used]
    order = np.append(0, used[np.argsort(home, kind="stable")])
    start = np.cumsum([1, *np.bincount(home, minlength=len(index.centres) + 1)])
    entries, place = _taken(index.entries, order), np.zeros(len(index.place), np.uint32)
    place[entries.item] = np.arange(len(order))
    return Index(index.basis, index.centres, start, place, entries)


def _taken(entries: Entries, rows: np.ndarray | slice) -> Entries:
    return Entries(*(array[rows] for array in entries))


def _coded(describe: Describe, basis: np.ndarray, rows: np.ndarray) -> Entries:
    codes = np.empty((len(rows), len(basis)), np.int8)
    scale, bias = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for first in range(0, len(rows), CHUNK):
        part = slice(first, first + CHUNK)
        vectors, bias[part] = describe(rows[part])
        vectors = vectors @ basis.T
        scale[part] = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / UNIT
        codes[part] = np.rint(vectors / scale[part, None])
    return Entries(rows.astype(np.uint32), np.zeros(len(rows), np.int32), codes, scale, bias)


def _points(entries: Entries) -> np.ndarray:
    """With the bias as one more coordinate, in the units of the codes."""
    return np.hstack([entries.codes * entries.scale[:, None], entries.bias[:, None] * UNIT])


def _centres(entries: Entries, count: int, random: np.random.Generator) -> np.ndarray:
    sample = _taken(entries, random.permutation(len(entries.item))[: count * PER_CELL])
    points = _points(sample)
    centres = points[:count].copy()
    for _ in range(ROUNDS):
        home = _nearest(sample, centres)
        order = np.argsort(home, kind="stable")
        used, first, sizes = np.unique(home[order], return_index=True, return_counts=True)
        centres[used] = np.add.reduceat(points[order], first) / sizes[:, None]
    return centres


def _nearest(entries: Entries, centres: np.ndarray) -> np.ndarray:
    home, half = np.zeros(len(entries.item), np.int32), np.square(centres).sum(axis=1) / 2
    for first in range(0, len(home) if len(centres) > 1 else 0, 2048):
        part = slice(first, first + 2048)
        closeness = _points(_taken(entries, part)) @ centres.T
        home[part] = np.subtract(closeness, half, out=closeness).argmax(axis=1)
    return home
