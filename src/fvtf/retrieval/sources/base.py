"""What a source is fitted to, and what it gives."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from fvtf.config import Effort
from fvtf.data import spill
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.data.state import State, prefixed, under
from fvtf.retrieval.neighbours import Occurrences
from fvtf.retrieval.seeds import Seeds, latest
from fvtf.retrieval.sparse import Sparse
from fvtf.retrieval.workspace import with_room

IN_ORDER = 10_000_000
Features = dict[str, np.ndarray]  # by name
Barred = Literal["seen", "liked", "none"]  # the items of a user's past that their list leaves out


def barred_events(past: Past, exclude: Barred) -> Past:
    if exclude == "none":
        return Past.empty(past.owners)
    return past if exclude == "seen" else past.where(past.label > 0)


@dataclass
class Log:
    """The events that sources learn from. It may lack some that `store` holds."""

    seeds: Seeds  # of all users
    store: FeatureStore
    exclude: Barred
    effort: Effort
    random: np.random.Generator
    stepwise: bool = False  # whether the reranker is about to learn each next step

    @property
    def timed(self) -> bool:
        return bool(self.store.schema.time)

    @cached_property
    def mass(self) -> np.ndarray:
        """Of each item: its users, each by their weight."""
        return spill.sums(self.seeds.items.item, self.seeds.items.value, self.seeds.size)

    @cached_property
    def in_order(self) -> Seeds:
        """Of the events whose order is counted: the latest IN_ORDER."""
        seeds, past = self.seeds, self.seeds.past
        if len(past.item) <= IN_ORDER:
            return seeds
        return Seeds(latest(past, IN_ORDER / len(past.item)), seeds.unliked, seeds.ordered, seeds.size)

    @cached_property
    def occurrences(self) -> Occurrences:
        seeds = self.in_order
        events = Sparse(seeds.past.start, seeds.past.item.astype(np.uint32), seeds.weights)
        return Occurrences.of(events, seeds.ages, seeds.size)


class Candidates(NamedTuple):
    """[B, C] uint32 item rows, C for each of B users."""

    rows: np.ndarray
    # Where to look up what events have taught. For a training example that passes for a new item it is the unknown
    # item's row, which has no events. Everywhere else it is the same as `rows`.
    learned: np.ndarray


@dataclass
class Source:
    """Its fields are its parameters: arrays, named tuples of arrays and JSON values, none of them about any one user.

    A feature is declared by being a key of what `propose`, `of_items` or `of_pairs` gives. They change nothing, so
    several threads may call them at once. The reranker keeps the names of the features that it was trained on.
    """

    prior: ClassVar[dict[str, float]] = {}  # the features' weights before any training. Others start at 0.
    of_each_item: ClassVar[tuple[str, ...]] = ()  # the arrays with a row for each item, which is zeros for a new one

    @classmethod
    def suits(cls, log: Log) -> bool:
        return True

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        """`previous` was fitted to a part of the same log. Features must keep the scale that they had there."""
        raise NotImplementedError

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        """Scores for a few items, which thereby become candidates. The feature is about log2(1 + score)."""
        return {}

    def of_items(self, rows: np.ndarray) -> Features:
        """Features of these items alone, in the shape of `rows`."""
        return {}

    def of_pairs(self, seeds: Seeds, candidates: Candidates) -> Features:
        """Other features, each [B, C] or [B, 1]."""
        return {}

    def place(self, store: FeatureStore, rows: np.ndarray, size: int) -> None:
        """Take in new or changed items. Those from row `size` on are new."""
        for name in self.of_each_item:
            setattr(self, name, with_room(getattr(self, name), len(store.items)))

    def observe(self, events: Events, weights: np.ndarray) -> None:
        """Take in added events, each a user's first with its item, without training."""

    def state(self) -> State:
        meta, arrays = state = State({}, {})
        for field in fields(self):
            value = getattr(self, field.name)
            if hasattr(field.type, "_fields"):
                arrays |= prefixed(field.name, value._asdict())
            elif field.type is np.ndarray:
                arrays[field.name] = value
            else:
                meta[field.name] = value
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        values = dict(state.meta)
        for field in fields(cls):
            if hasattr(field.type, "_fields"):
                values[field.name] = field.type(**under(field.name, state.arrays))  # type: ignore[operator]
            elif field.type is np.ndarray:
                values[field.name] = state.arrays[field.name]
        return cls(**values)
