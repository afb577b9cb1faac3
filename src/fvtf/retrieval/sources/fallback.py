"""One of the baselines as a source, for a log on which the reranker has not shown that it does better."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.data import spill
from fvtf.retrieval.baselines import Baselines
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Barred, Log, Source, barred_events
from fvtf.retrieval.sparse import Sparse

LENGTH = 100  # of the list


@dataclass
class Fallback(Source):
    best_sellers: np.ndarray
    together: Sparse
    baseline: str
    exclude: Barred

    @classmethod
    def suits(cls, log: Log) -> bool:
        return False  # the log alone does not tell: it is added once lists have been measured

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        assert previous
        counted = Baselines.of(log.seeds.past, log.mass > 0, log.seeds.ordered)
        return cls(counted.best_sellers, counted.together, previous.baseline, previous.exclude)

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        """The score is inverse to the rank, so the feature has one scale whatever the baseline counts."""
        baselines = Baselines(self.best_sellers, self.together, np.broadcast_to(True, seeds.size), seeds.ordered)
        barred = barred_events(seeds.past, self.exclude)
        items = baselines.lists(seeds.past, barred, LENGTH, [self.baseline])[self.baseline]
        found = items > 0
        scores = (LENGTH / (1 + np.nonzero(found)[1])).astype(np.float32)
        return {"fallback": Sparse(spill.starts(found.sum(axis=1)), items[found].astype(np.uint32), scores)}
