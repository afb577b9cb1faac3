"""The training events as distinct user-item pairs, seen from either side."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fvtf.data import spill
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.fields import Coded
from fvtf.data.instances import negative_pool
from fvtf.data.sampling import with_negatives

Triples = tuple[np.ndarray, np.ndarray, np.ndarray]  # user, item, label


class Edges(NamedTuple):
    """The pairs of entity `n` are rows `start[n]` to `start[n + 1]`."""

    start: np.ndarray  # int64
    other: np.ndarray  # int32, the entity at the other end, ascending
    likes: np.ndarray  # uint8, the share of the pair's events that were positive, out of 255
    events: np.ndarray  # uint8, their number, up to 255

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.start)

    def span(self, first: int, end: int) -> tuple[np.ndarray, slice]:
        """The entity of each pair of these entities, and the pairs' rows."""
        owner = np.repeat(np.arange(first, end, dtype=np.int32), np.diff(self.start[first : end + 1]))
        return owner, slice(self.start[first], self.start[end])


class Pairs:
    def __init__(self, parts: Iterable[Triples], users: int, items: int) -> None:
        """Each part has all the events of its users, who come after those of the part before."""
        self.users, self.items = users, items
        user, item, *values = spill.concat(map(self._distinct, parts))
        self.of_users = Edges(spill.starts(spill.counts(user, users)), item, *values)
        start = spill.starts(spill.counts(item, items))
        self.of_items = Edges(start, *spill.concat(map(_by_first, spill.grouped(item, [user, *values], start))))

    def __len__(self) -> int:
        return len(self.of_users.other)

    def key(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return user.astype(np.int64) * self.items + item

    def _distinct(self, events: Triples) -> list[np.ndarray]:
        keys = np.sort(self.key(*events[:2]) * 2 + events[2])
        first = np.flatnonzero(np.diff(keys >> 1, prepend=-1))
        counts = np.diff(first, append=len(keys))
        likes = np.rint(np.add.reduceat(keys & 1, first) * (255 / counts)).astype(np.uint8)
        user, item = np.divmod(keys[first] >> 1, self.items)
        return [user.astype(np.int32), item.astype(np.int32), likes, counts.clip(max=255).astype(np.uint8)]


def as_evidence(data: FeatureStore, events: Triples, negatives: int, random: np.random.Generator) -> Triples:
    """The events and, where they are all clicks, so many drawn ones for each."""
    if data.schema.label:
        return events
    (user, item, label), nothing = events, np.zeros((len(events[0]), 0), np.int32)
    clicks = Events(user, item, np.zeros(len(user), np.int64), label, Coded(nothing, nothing))
    rows = with_negatives(clicks, negatives, negative_pool(data), random)[0]
    return rows.user, rows.item, rows.label


def _by_first(columns: list[np.ndarray]) -> list[np.ndarray]:
    """The other columns, ordered by the first."""
    order = spill.order(columns[0])
    return [column[order] for column in columns[1:]]
