"""Order: what came next after an item, what came soon after it, and what came shortly before."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.data import spill
from fvtf.retrieval.neighbours import Window, neighbours
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Log, Source
from fvtf.retrieval.sparse import Sparse, greatest, product

PLACES = 16  # events along a past, however few steps they make
ONE_STEP = np.array([0, 1, 0], np.float32)
NEARBY = np.array([1, *(1 / np.arange(1, 9)), 0], np.float32)  # up to eight steps away, by 1 / distance
PRIOR_EVENTS = 3  # with no successor, so that a rare item's few successors count for less
GAIN = 1000
SECOND_STEPS = 32


@dataclass
class Transitions(Source):
    following: Sparse
    after: Sparse
    before: Sparse

    prior = {"next_short": 0.1, "after_short": 0.25, "before_short": 0.15, "two_steps": 0.1}

    @classmethod
    def suits(cls, log: Log) -> bool:
        return log.seeds.ordered

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        occurrences = log.occurrences
        mass = spill.sums(occurrences.rows.item, occurrences.rows.value, log.seeds.size) + PRIOR_EVENTS

        def table(back: int, ahead: int, decay: np.ndarray) -> Sparse:
            return neighbours(occurrences, Window(back, ahead, decay), mass, rarity=0)

        return cls(table(0, PLACES, ONE_STEP), table(0, PLACES, NEARBY), table(PLACES, 0, NEARBY))

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        scores = {}
        for fade, recent in seeds.recent.items():
            start = recent.scaled(GAIN)
            for name, table in (("next", self.following), ("after", self.after), ("before", self.before)):
                scores[f"{name}_{fade}"] = product(start, table, seeds.size)
        onward = greatest(scores["after_short"], SECOND_STEPS, seeds.size).scaled(4)
        return scores | {"two_steps": product(onward, self.after, seeds.size)}
