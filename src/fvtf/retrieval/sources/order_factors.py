"""An SVD of which items stand near each other in a past. It relates items that were never seen in a row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.data import spill
from fvtf.retrieval.cosines import closeness
from fvtf.retrieval.factors import HEAD, WIDTH, factors, most_popular
from fvtf.retrieval.neighbours import Window, neighbours
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Candidates, Features, Log, Source
from fvtf.retrieval.sources.transitions import NEARBY

PLACES = 8
RARITY = 0.3
ROUNDS = 4


@dataclass
class OrderFactors(Source):
    vectors: np.ndarray  # [items, WIDTH] int8, of unit length or zeros

    of_each_item = ("vectors",)

    @classmethod
    def suits(cls, log: Log) -> bool:
        return log.seeds.ordered

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        size, events = log.seeds.size, np.diff(log.occurrences.first) + 1.0
        roots = neighbours(log.occurrences, Window(PLACES, PLACES, NEARBY), events, RARITY)
        np.sqrt(roots.value * np.repeat(events.astype(np.float32), roots.counts), out=roots.value)  # of the counts
        mass = spill.sums(roots.item, roots.value, size)
        rows, place = most_popular(mass, HEAD)
        start = log.random.standard_normal((len(rows), WIDTH), np.float32)
        return cls(factors(roots, mass, place, start, ROUNDS)[0])

    def of_pairs(self, seeds: Seeds, candidates: Candidates) -> Features:
        rows = candidates.learned
        return {f"order_factors_{fade}": closeness(faded, self.vectors, rows) for fade, faded in seeds.faded.items()}
