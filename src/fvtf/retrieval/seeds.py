"""What retrieval takes from a past: the seed items from which its sources start."""

from functools import cached_property

import numpy as np

from fvtf.compiled import kernel
from fvtf.data.history import Past
from fvtf.retrieval.sparse import Sparse
from fvtf.retrieval.workspace import workspace

LIKES, OTHERS = 384, 128  # a user's latest liked items, and other items, that count. This bounds all work per user.
FADES = {"last": 0.0, "short": 0.6, "long": 0.9}  # what is left of an event's weight after each later step
FAINT = 0.02  # a faded weight below this share of the newest counts as none


class Seeds:
    """Some users' pasts. A step is all of a user's events at one time, such as an order.

    `items` has a row for each user: their distinct items, newest first, at 1 if liked and else at `unliked`.
    `ordered` says whether the order of a past counts, and `size` is the number of items in the catalogue.
    """

    def __init__(self, past: Past, unliked: float, ordered: bool, size: int) -> None:
        self.past, self.unliked, self.ordered, self.size = past, unliked, ordered, size
        items, self._entry = Sparse.with_room(past.owners, len(past.item)), np.empty(len(past.item), np.uint32)
        _distinct(past, unliked, workspace(size).marks, items, self._entry)
        self.items = items.trimmed()

    @cached_property
    def weights(self) -> np.ndarray:
        """Of each event."""
        return np.where(self.past.label > 0, np.float32(1), np.float32(self.unliked))

    @cached_property
    def ages(self) -> np.ndarray:
        """Of each event: the number of its user's later steps."""
        ages = np.empty(len(self.past.item), np.int32)
        _ages(self.past.start, self.past.time, ages)
        return ages

    @cached_property
    def shares(self) -> Sparse:
        """`items`, with each row's sum made 1."""
        return self.normalised(self.items)

    @cached_property
    def faded(self) -> dict[str, Sparse]:
        """For each of FADES, the items by the faded weights of their events. Empty where order does not count."""
        if not self.ordered:
            return {}
        result = {}
        for name, rate in FADES.items():
            left = np.float32(rate) ** self.ages.astype(np.float32)
            result[name] = self.summed(self.weights * left * (left > FAINT))
        return result

    @cached_property
    def recent(self) -> dict[str, Sparse]:
        """`faded`, with each row's sum made 1."""
        return {name: self.normalised(seeds) for name, seeds in self.faded.items()}

    @cached_property
    def user(self) -> np.ndarray:
        """Of each entry of `items`."""
        return self.items.row

    def summed(self, values: np.ndarray) -> Sparse:
        """`items`, with the sum over each one's events of their `values`."""
        return self.items.holding(np.bincount(self._entry, values, len(self.items.item) + 1)[1:])

    def normalised(self, seeds: Sparse) -> Sparse:
        totals = np.bincount(self.user, seeds.value, seeds.rows)
        return seeds.holding(seeds.value / np.maximum(totals, 1e-9)[self.user])


def latest(log: Past, share: float) -> Past:
    """About that share of the events."""
    times = log.time[:: len(log.time) // 100_000 + 1]
    return log.where(log.time >= np.quantile(times, 1 - share, method="higher")) if len(times) else log


@kernel
def _distinct(past: Past, unliked: float, marks: np.ndarray, items: Sparse, entry: np.ndarray) -> None:
    """Fill `items`, and `entry` with each event's entry in it, counted from 1. It is 0 if the event does not count."""
    size = 0
    for owner in range(len(past.start) - 1):
        likes = others = 0
        for event in range(past.start[owner + 1] - 1, past.start[owner] - 1, -1):
            item, liked = past.item[event], past.label[event] > 0
            if marks[item]:
                if liked:
                    items.value[marks[item] - 1] = 1
            elif item and (likes < LIKES if liked else others < OTHERS):
                items.item[size], items.value[size] = item, 1 if liked else unliked
                size, likes, others = size + 1, likes + liked, others + (not liked)
                marks[item] = size
            entry[event] = marks[item]
        for place in range(items.start[owner], size):
            marks[items.item[place]] = 0
        items.start[owner + 1] = size


@kernel
def _ages(start: np.ndarray, time: np.ndarray, ages: np.ndarray) -> None:
    """ages[e] = the number of distinct times after time[e] among its user's"""
    for owner in range(len(start) - 1):
        age, last = 0, start[owner + 1] - 1
        for event in range(last, start[owner] - 1, -1):
            age += event < last and time[event] != time[event + 1]
            ages[event] = age
