"""Item-to-item tables, counted from the items that stand near each other in users' pasts."""

from typing import NamedTuple

import numpy as np

from fvtf.compiled import kernel, spread
from fvtf.data import spill
from fvtf.rankers.factorisation.simd import prefetch
from fvtf.retrieval.selection import keep_best, key, row_of
from fvtf.retrieval.sparse import Sparse
from fvtf.retrieval.workspace import Workspace, workspace

NEIGHBOURS = 100  # that each item keeps
AHEAD = 6  # occurrences. They lie all over the log, which is not in the processor's cache.


class Window(NamedTuple):
    """Where a step from one entry of a row may go."""

    back: int  # entries
    ahead: int
    decay: np.ndarray  # float32: the weight of an entry that is 0, 1, ... steps away. The last holds for all further.


class Occurrences(NamedTuple):
    """The entries of `rows`, found by their item: those of item `i` are `entry[first[i] : first[i + 1]]`."""

    rows: Sparse  # a row for each user, in which an item may recur
    step: np.ndarray  # int32, for each entry of `rows`
    first: np.ndarray  # int64
    entry: np.ndarray  # uint32
    user: np.ndarray  # uint32, beside `entry`

    @staticmethod
    def of(rows: Sparse, step: np.ndarray, items: int) -> Occurrences:
        first = spill.starts(spill.counts(rows.item, items))
        entry, user = np.empty(len(rows.item), np.uint32), np.empty(len(rows.item), np.uint32)
        _transpose(rows, first.copy(), entry, user)
        return Occurrences(rows, step, first, entry, user)


def neighbours(occurrences: Occurrences, window: Window, mass: np.ndarray, rarity: float) -> Sparse:
    """The chance of a step from an item to one of its occurrences, and on to another item within the window.

    Row i is divided by `mass[i]`, and keeps the items j with the greatest chance over `mass[j] ** rarity`.
    """
    mass = np.maximum(mass, 1e-6).astype(np.float32)
    start = spill.starts(np.minimum(np.diff(occurrences.first) * (window.back + window.ahead), NEIGHBOURS))
    table = Sparse.with_room(len(mass), start[-1])._replace(start=start)
    preference, counts = mass ** np.float32(-rarity), np.empty(len(mass), np.int64)

    def work(first: int, end: int) -> None:
        _neighbours(first, end, occurrences, window, mass, preference, workspace(len(mass)), table, counts)

    spread(work, len(mass), occurrences.first[1:])
    _pack(table, counts)
    return table.trimmed()


@kernel
def _pack(table: Sparse, counts: np.ndarray) -> None:
    """Close the gaps behind rows that have more room than `counts` entries."""
    at = 0
    for row in range(len(counts)):
        first, table.start[row] = table.start[row], at
        for n in range(counts[row]):
            table.item[at + n], table.value[at + n] = table.item[first + n], table.value[first + n]
        at += counts[row]
    table.start[-1] = at


@kernel
def _transpose(rows: Sparse, free: np.ndarray, entries: np.ndarray, users: np.ndarray) -> None:
    for user in range(len(rows.start) - 1):
        for entry in range(rows.start[user], rows.start[user + 1]):
            place = free[rows.item[entry]]
            entries[place], users[place] = entry, user
            free[rows.item[entry]] = place + 1


@kernel
def _neighbours(
    first: int,
    end: int,
    found: Occurrences,
    window: Window,
    mass: np.ndarray,
    preference: np.ndarray,
    space: Workspace,
    table: Sparse,
    counts: np.ndarray,
) -> None:
    """table[i, j] = Σ_a value[a] · Σ_b w(a, b) / max(Σ_c w(a, c), 1) / mass[i], for j ≠ i

    a runs over the entries of i, c over the window of a, and b over those of them that are entries of j.
    w(a, b) = value[b] · decay[|step[a] − step[b]|]
    """
    start, item, value = found.rows
    step, decay, furthest = found.step, window.decay, len(window.decay) - 1
    totals, keys = space.totals, space.keys
    for row in range(first, end):
        size, totals[row] = np.uint64(0), 1  # so that the item is not listed as its own neighbour
        for place in range(found.first[row], found.first[row + 1]):
            soon = min(place + AHEAD, len(found.entry) - 1)
            prefetch(start, found.user[soon])
            for edge in (np.int64(found.entry[soon]) - window.back, np.int64(found.entry[soon]) + window.ahead):
                prefetch(item, edge)
                prefetch(value, edge)
                prefetch(step, edge)
            entry, user = np.int64(found.entry[place]), found.user[place]
            low = np.uint64(max(entry - window.back, start[user]))
            high = np.uint64(min(entry + window.ahead + 1, start[user + 1]))
            whole = np.float32(0)
            for other in range(low, high):
                whole += value[other] * decay[np.uint64(min(abs(step[other] - step[entry]), furthest))]
            share = value[entry] / max(whole, np.float32(1))
            for other in range(low, high):
                weight = value[other] * decay[np.uint64(min(abs(step[other] - step[entry]), furthest))]
                keys[size] = item[other]
                size += np.uint64((totals[item[other]] == 0) & (weight > 0))
                totals[item[other]] += share * weight
        for n in range(size):
            keys[n] = key(totals[keys[n]] * preference[keys[n]], keys[n])
        at, kept = table.start[row], keep_best(keys, np.int64(size), np.int64(NEIGHBOURS))
        for n in range(kept):
            table.item[at + n], table.value[at + n] = row_of(keys[n]), totals[row_of(keys[n])] / mass[row]
        for n in range(size):
            totals[row_of(keys[n])] = 0
        counts[row], totals[row] = kept, 0
