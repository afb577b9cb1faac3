"""A term is a cross of variables, and a cell is one combination of their values. Each cell has a Gaussian effect."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fvtf.compiled import inline, kernel
from fvtf.evaluation.metrics import sigmoid
from fvtf.rankers.crosses.variables import VALUE_BITS, Array, Rows

TERM_BITS = 11
UNSEEN, ROOT = 0, 1  # the cell of every unknown combination, which stays empty, and the first term's only cell
ERASED = -1  # a key that no row has
SEVERAL, NOBODY = 0, -1
NOT_YET = 1e30  # the time of a cell that no row has met
F = np.float32


class Contents(NamedTuple):
    """Of some rows' cells, each [terms, rows]."""

    effects: np.ndarray
    events: np.ndarray
    clicks: np.ndarray


@dataclass
class Cells:
    """The first term is the intercept. Each later one crosses its `parent`, an earlier term, with one `variable`."""

    parent: np.ndarray  # [terms]
    variable: np.ndarray  # [terms]
    prior: np.ndarray  # [terms], the variance of a new cell's effect
    key: np.ndarray  # [cells], see `key_of`
    mean: np.ndarray  # [cells]
    variance: np.ndarray  # [cells]
    events: np.ndarray  # [cells]
    clicks: np.ndarray  # [cells]
    holder: np.ndarray  # [cells], the user whose events alone it has met, or SEVERAL
    time: np.ndarray  # [cells], in seconds, at which a drifting effect had that variance

    @staticmethod
    def empty(parent: list[int], variable: list[int], prior: list[float]) -> Cells:
        terms = np.array(parent, np.int32), np.array(variable, np.int32), np.array(prior, F)
        mean, events, clicks = np.zeros((3, 2), F)
        variance, holder = np.array([0, prior[0]], F), np.full(2, SEVERAL, np.int32)
        return Cells(*terms, np.full(2, ERASED), mean, variance, events, clicks, holder, np.full(2, NOT_YET))

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _index(self) -> np.ndarray:
        index = np.zeros(1 << (2 * len(self.key)).bit_length(), np.int32)
        _fill_index(self.key, index)
        return index

    def find(self, values: np.ndarray) -> np.ndarray:
        """[variables, rows] to [terms, rows]."""
        cells = np.full((len(self.parent), values.shape[1]), ROOT, np.int32)
        if len(cells) > 1:
            _find(np.ascontiguousarray(values), self.parent, self.variable, self.key, self._index, cells)
        return cells

    def find_or_add(self, values: np.ndarray, users: np.ndarray) -> np.ndarray:
        cells, keys, size = self.find(values), [], len(self.key)
        for term in range(1, len(cells)):
            rows = np.flatnonzero(cells[term] == UNSEEN)
            parents = cells[self.parent[term], rows].astype(np.int64)
            new, places = np.unique(key_of(parents, term, values[self.variable[term], rows]), return_inverse=True)
            cells[term, rows], size = size + places, size + len(new)
            keys.append(new)
        self.add(keys, cells, users)
        return cells

    def add(self, keys: list[np.ndarray], cells: np.ndarray, users: np.ndarray) -> None:
        """New cells for each term after the intercept. `cells` are those, old or new, that these users have met."""
        if count := sum(map(len, keys)):
            self.key = np.concatenate([self.key, *keys])
            self.variance = np.append(self.variance, np.repeat(self.prior[1:], [len(new) for new in keys]))
            for name, blank in (("mean", 0), ("events", 0), ("clicks", 0), ("holder", NOBODY), ("time", NOT_YET)):
                setattr(self, name, np.pad(getattr(self, name), (0, count), constant_values=blank))
            vars(self).pop("_index", None)
        _hold(np.ascontiguousarray(cells), np.array(users, np.int32), self.holder)

    def effects(self, cells: np.ndarray) -> np.ndarray:
        """Their sum for each row, term by term, so that it is the same in any batch."""
        return self.mean[cells].cumsum(0)[-1]

    def contents(self, cells: np.ndarray) -> Contents:
        return Contents(self.mean.take(cells), self.events.take(cells), self.clicks.take(cells))

    def without_own(self, cells: np.ndarray, rows: Rows) -> Contents:
        """For rows that the cells hold, what they would hold without each. The effects take one Newton step back."""
        effects, events, clicks = self.contents(cells)
        chance, variance = sigmoid(rows.offset + effects.sum(0)), self.variance[cells] * rows.weight
        effects = effects - variance * (rows.label - chance) / (1 - variance * chance * (1 - chance)).clip(min=0.2)
        events = (events - rows.weight).clip(min=0)
        return Contents(effects, events, (clicks - rows.weight * rows.label).clip(0, events))

    def count(self, cells: np.ndarray, rows: Rows) -> None:
        _count(np.ascontiguousarray(cells), np.array(rows.weight), rows.weight * rows.label, self.events, self.clicks)

    def filter(self, cells: np.ndarray, rows: Rows, seconds: np.ndarray | float = 0.0, speed: float = 0.0) -> None:
        """Learn from the rows one by one. In each second a variance grows by `speed` times its term's prior.

        The last rows count most, so those of one time are shuffled: they may have come sorted by their label.
        """
        columns = np.column_stack(np.broadcast_arrays(rows.offset, rows.label, rows.weight, np.float64(seconds)))
        order = np.lexsort((np.random.default_rng(0).random(len(columns)), columns[:, -1]))
        speeds = self.prior.astype(np.float64) * speed
        _filter(cells.take(order, axis=1), columns[order], speeds, self.mean, self.variance, self.time)

    def erase(self, users: np.ndarray, values: dict[int, np.ndarray]) -> None:
        """Forget the cells that these users alone have met, and those in which a variable has one of its `values`."""
        term, parent = self.key >> VALUE_BITS & (2**TERM_BITS - 1), self.key >> (VALUE_BITS + TERM_BITS)
        erased = np.isin(self.holder, users) & (self.holder != SEVERAL)
        for number, variable in enumerate(self.variable.tolist()):
            if number and len(values.get(variable, ())):
                erased |= (term == number) & np.isin(self.key & (2**VALUE_BITS - 1), values[variable])
        while erased.any():
            self.key[erased], self.holder[erased], self.time[erased] = ERASED, NOBODY, NOT_YET
            for array in (self.mean, self.variance, self.events, self.clicks):
                array[erased] = 0
            erased = erased[parent] & (self.key != ERASED)


def key_of(parent_cell: Array, term: Array, value: Array) -> Array:
    """In int64."""
    return (parent_cell * 2**TERM_BITS + term) * 2**VALUE_BITS + value


_key_of = inline(key_of)


@inline
def scatter(key: int, size: int) -> int:
    """A place for a key in a hash table, whose size is a power of two."""
    return ((key ^ key >> 29) * -0x61C8864680B583EB >> 32) & (size - 1)


@kernel
def _fill_index(keys: np.ndarray, index: np.ndarray) -> None:
    for cell in range(len(keys)):
        if keys[cell] != ERASED:
            place = scatter(keys[cell], len(index))
            while index[place] != UNSEEN:
                place = (place + 1) & (len(index) - 1)
            index[place] = cell


@kernel
def _find(
    values: np.ndarray, parent: np.ndarray, variable: np.ndarray, keys: np.ndarray, index: np.ndarray, cells: np.ndarray
) -> None:
    for term in range(1, len(parent)):
        for row in range(cells.shape[1]):
            key = _key_of(np.int64(cells[parent[term], row]), term, values[variable[term], row])
            place = scatter(key, len(index))
            while index[place] != UNSEEN and keys[index[place]] != key:
                place = (place + 1) & (len(index) - 1)
            cells[term, row] = index[place]


@kernel
def _hold(cells: np.ndarray, users: np.ndarray, holder: np.ndarray) -> None:
    for term in range(1, len(cells)):
        for row in range(len(users)):
            before = holder[cells[term, row]]
            holder[cells[term, row]] = users[row] if (before == NOBODY) | (before == users[row]) else SEVERAL


@kernel
def _count(cells: np.ndarray, weight: np.ndarray, clicked: np.ndarray, events: np.ndarray, clicks: np.ndarray) -> None:
    for term in range(len(cells)):
        for row in range(len(weight)):
            events[cells[term, row]] += weight[row]
            clicks[cells[term, row]] += clicked[row]


@kernel
def _filter(
    cells: np.ndarray, rows: np.ndarray, speed: np.ndarray, mean: np.ndarray, variance: np.ndarray, time: np.ndarray
) -> None:
    """A Kalman filter with independent cells. A row's logit moves to its mode, and its cells share that step."""
    for row in range(len(rows)):
        logit, label, weight, now = rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3]
        doubt, step, curvature = 1e-12, 0.0, 0.0
        for term in range(len(cells)):
            cell = cells[term, row]
            if speed[term] > 0:
                variance[cell] += speed[term] * (now - min(time[cell], now))
                time[cell] = now
            logit, doubt = logit + mean[cell], doubt + variance[cell]
        for _ in range(3):
            chance = 1 / (1 + np.exp(-min(max(logit + step, -20.0), 20.0)))
            curvature = weight * chance * (1 - chance)
            bound = max(curvature, weight * abs(label - chance) / 4)
            step += (doubt * weight * (label - chance) - step) / (1 + doubt * bound)
        for term in range(len(cells)):
            cell = cells[term, row]
            mean[cell] += variance[cell] / doubt * step
            variance[cell] -= variance[cell] ** 2 * curvature / (1 + doubt * curvature)
