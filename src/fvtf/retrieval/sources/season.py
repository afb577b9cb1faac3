"""What is met, and what is met together, in the later part of the log."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.retrieval.neighbours import Window, neighbours
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Features, Log, Source
from fvtf.retrieval.sources.transitions import GAIN, NEARBY, PLACES
from fvtf.retrieval.sparse import Sparse, product

FADING = 0.15  # the share of the log in which an event's weight falls by e. Pairs are rarer, and fade half as fast.


@dataclass
class Season(Source):
    table: Sparse
    popular: np.ndarray  # log(1 + the item's faded events)

    of_each_item = ("popular",)

    @classmethod
    def suits(cls, log: Log) -> bool:
        return log.seeds.ordered

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        events, time, size = log.occurrences.rows, log.in_order.past.time, log.seeds.size
        sample = np.sort(time[:: len(time) // 1000 + 1])
        age = 1 - np.searchsorted(sample, time, side="right").astype(np.float32) / max(len(sample), 1)
        left = np.exp(age / (-2 * FADING))
        faded = log.occurrences._replace(rows=events.holding(events.value * left))
        mass = np.bincount(events.item, faded.rows.value, size) + 1
        popular = np.log1p(np.bincount(events.item, faded.rows.value * left, size), dtype=np.float32)
        return cls(neighbours(faded, Window(PLACES, PLACES, NEARBY), mass, rarity=0), popular)

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        starts = {fade: seeds.recent[fade].scaled(GAIN) for fade in ("last", "long")}
        return {f"season_{fade}": product(start, self.table, seeds.size) for fade, start in starts.items()}

    def of_items(self, rows: np.ndarray) -> Features:
        return {"season_popular": self.popular[rows]}
