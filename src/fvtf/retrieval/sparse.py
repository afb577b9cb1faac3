"""Sparse matrices with a column for each item. SciPy's are slow to import, and each product costs a catalogue."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fvtf.compiled import kernel
from fvtf.retrieval.selection import keep_best, key, row_of
from fvtf.retrieval.workspace import Workspace, workspace


class Sparse(NamedTuple):
    """Row `n` is entries `start[n]` to `start[n + 1]`, each item at most once. A later row is empty."""

    start: np.ndarray  # int64
    item: np.ndarray  # uint32
    value: np.ndarray  # float32

    @staticmethod
    def with_room(rows: int, entries: int) -> Sparse:
        """For a kernel to fill."""
        return Sparse(np.zeros(rows + 1, np.int64), np.empty(entries, np.uint32), np.empty(entries, np.float32))

    @staticmethod
    def stacked(parts: Sequence[Sparse]) -> Sparse:
        """The rows of all the parts, which have equally many."""
        starts, items, values = zip(*parts, strict=True)
        start = np.append(0, np.diff(starts).cumsum())
        return Sparse(start, np.concatenate(items), np.concatenate(values))

    @property
    def rows(self) -> int:
        return len(self.start) - 1

    @property
    def counts(self) -> np.ndarray:
        return self.start[1:] - self.start[:-1]

    @property
    def row(self) -> np.ndarray:
        """Of each entry."""
        return np.repeat(np.arange(self.rows), self.counts)

    def trimmed(self) -> Sparse:
        end = self.start[-1]
        return Sparse(self.start, self.item[:end], self.value[:end])

    def holding(self, values: np.ndarray) -> Sparse:
        """The same entries with other values."""
        return Sparse(self.start, self.item, values.astype(np.float32, copy=False))

    def scaled(self, factor: float) -> Sparse:
        return self.holding(self.value * np.float32(factor))


def product(left: Sparse, right: Sparse, items: int) -> Sparse:
    """left · right, where `right` has `items` columns."""
    result = Sparse.with_room(left.rows, _most_entries(left, right.start, items) + 1)
    _product(left, right, workspace(items), result)
    return result.trimmed()


def weighted_sum(stack: Sparse, weights: Sequence[float], items: int) -> Sparse:
    """Of stacked matrices, one for each weight."""
    count, rows = len(weights), stack.rows // len(weights)
    which = np.arange(stack.rows, dtype=np.uint32).reshape(count, rows).T.ravel()
    return product(Sparse(np.arange(rows + 1) * count, which, np.array(list(weights) * rows, np.float32)), stack, items)


def greatest(matrix: Sparse, count: int, items: int) -> Sparse:
    """The `count` greatest entries of each row."""
    result = Sparse.with_room(matrix.rows, matrix.rows * count)
    _greatest(matrix, count, workspace(items), result)
    return result.trimmed()


def looked_up(stack: Sparse, wanted: np.ndarray, items: int) -> np.ndarray:
    """[M, B, C]: each of M stacked matrices of B rows, at the columns `wanted` [B, C]."""
    result = np.empty((stack.rows // len(wanted), *wanted.shape), np.float32)
    _look_up(stack, wanted, workspace(max(items, wanted.shape[1])), result)
    return result


@kernel
def compress(values: np.ndarray) -> None:
    """x becomes sign(x) · log2(1 + |x|), with the logarithm linear between powers of two: it is the float's bits."""
    for n in range(len(values)):
        bits = np.float32(np.float32(1) + abs(values[n])).view(np.int32)
        values[n] = np.copysign(np.float32(bits - 0x3F800000) * np.float32(2**-23), values[n])


@kernel
def _most_entries(left: Sparse, start: np.ndarray, items: int) -> int:
    """A bound on the entries of a product."""
    total = 0
    for row in range(len(left.start) - 1):
        reached = 0
        for via in left.item[left.start[row] : left.start[row + 1]]:
            if via < len(start) - 1:
                reached += start[via + 1] - start[via]
        total += min(reached, items)
    return total


@kernel
def _product(left: Sparse, right: Sparse, space: Workspace, result: Sparse) -> None:
    """result[n, j] = Σ_i left[n, i] · right[i, j]"""
    totals, marks, found = space.totals, space.marks, result.item
    start, item, value = right
    size = np.uint64(0)
    for row in range(len(left.start) - 1):
        for entry in range(left.start[row], left.start[row + 1]):
            via, weight = left.item[entry], left.value[entry]
            if weight == 0 or via >= len(start) - 1:
                continue
            for edge in range(np.uint64(start[via]), np.uint64(start[via + 1])):
                reached = item[edge]
                totals[reached] += weight * value[edge]
                found[size] = reached  # it is overwritten unless it is new, which saves a branch
                size += np.uint64(marks[reached] == 0)
                marks[reached] = 1
        for place in range(np.uint64(result.start[row]), size):
            reached = found[place]
            result.value[place] = totals[reached]
            totals[reached], marks[reached] = 0, 0
        result.start[row + 1] = size


@kernel
def _greatest(matrix: Sparse, count: int, space: Workspace, result: Sparse) -> None:
    keys, totals = space.keys, space.totals
    for row in range(len(matrix.start) - 1):
        first, end = matrix.start[row], matrix.start[row + 1]
        for entry in range(first, end):
            keys[entry - first] = key(matrix.value[entry], np.int64(matrix.item[entry]))
            totals[matrix.item[entry]] = matrix.value[entry]
        kept, at = keep_best(keys, end - first, count), result.start[row]
        for n in range(kept):
            result.item[at + n], result.value[at + n] = row_of(keys[n]), totals[row_of(keys[n])]
        for entry in range(first, end):
            totals[matrix.item[entry]] = 0
        result.start[row + 1] = at + kept


@kernel
def _look_up(stack: Sparse, wanted: np.ndarray, space: Workspace, result: np.ndarray) -> None:
    """result[m, b, c] = stack[m · B + b, wanted[b, c]]"""
    line, slot = space.totals, space.marks  # slot 0 of the line takes the items that nobody wants
    matrices, rows, columns = result.shape
    for row in range(rows):
        items = wanted[row]
        for column in range(columns):
            slot[items[column]] = column + 1
        for matrix in range(matrices):
            first, end = stack.start[matrix * rows + row], stack.start[matrix * rows + row + 1]
            for entry in range(np.uint64(first), np.uint64(end)):
                line[slot[stack.item[entry]]] = stack.value[entry]
            for column in range(columns):
                result[matrix, row, column] = line[slot[items[column]]]
            for column in range(columns + 1):
                line[column] = 0
        for item in items:
            slot[item] = 0
