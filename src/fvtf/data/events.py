"""Events as a few integers each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fvtf.data import spill
from fvtf.data.fields import Coded

SECOND = 1e6  # in the unit of times
BUCKETS = 2**20
OPTIONAL = ("weight", "request", "goals")


@dataclass(frozen=True)
class Events:
    """The one type for events, whether they are learned from or scored.

    Users and items are row numbers in their tables, and UNKNOWN where there is no id or an unknown one. Where a log
    has no times, every time is 0. What else a log lacks is None.
    """

    user: np.ndarray  # int32
    item: np.ndarray  # int32
    time: np.ndarray  # int64, microseconds
    label: np.ndarray  # int8. Of several goals, the one that histories hold
    context: Coded
    weight: np.ndarray | None = None  # float32: how many rows this one stands for, over `Schema.mean_weights`
    request: np.ndarray | None = None  # int64: a hash, equal for rows that were shown together
    goals: np.ndarray | None = None  # [N, goals] int8: the label of each, or -1 where it is not known

    def __len__(self) -> int:
        return len(self.user)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that there are, by name, with the user first."""
        arrays = {"user": self.user, "item": self.item, "time": self.time, "label": self.label}
        arrays |= {"context_codes": self.context.codes, "context_weights": self.context.weights}
        return arrays | {name: array for name in OPTIONAL if (array := getattr(self, name)) is not None}

    @staticmethod
    def of(arrays: Mapping[str, np.ndarray]) -> Events:
        """The inverse of `arrays`."""
        rest = dict(arrays)
        context = Coded(rest.pop("context_codes"), rest.pop("context_weights"))
        return Events(context=context, **rest)

    def like(self, columns: Sequence[np.ndarray]) -> Events:
        """Other events, from columns in the order of this one's `arrays`."""
        return Events.of(dict(zip(self.arrays(), columns, strict=True)))

    def take(self, rows: np.ndarray | slice) -> Events:
        return Events.of({name: array[rows] for name, array in self.arrays().items()})

    @staticmethod
    def concat(parts: Iterable[Events]) -> Events:
        """There is at least one part."""
        parts = iter(parts)
        first = next(parts)
        return first.like(spill.concat(list(part.arrays().values()) for part in chain([first], parts)))

    def sample(self, count: int, random: np.random.Generator) -> Events:
        """About so many, in their order. A request is taken whole or not at all."""
        start = int(random.integers(BUCKETS))

        def some(part: Events) -> Events:
            bucket = random.integers(BUCKETS, size=len(part)) if part.request is None else part.request % BUCKETS
            return part.take((bucket + start) % BUCKETS < BUCKETS * count / len(self))

        return Events.concat(some(self.take(part)) for part in spill.chunks(len(self)))

    def of_users(self, chosen: np.ndarray) -> Events:
        """`chosen` is a mask over all users."""
        return Events.concat(self.take(part).take(chosen[self.user[part]]) for part in spill.chunks(len(self)))


def distinct(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse for numbers below `size`, by marking where that is cheaper than sorting."""
    if size > 8 * len(rows):
        return np.unique(rows, return_inverse=True)
    met, place = np.zeros(size, bool), np.empty(size, np.int64)
    met[rows] = True
    found = np.flatnonzero(met)
    place[found] = np.arange(len(found))
    return found, place.take(rows)
