"""Walks of several steps among the items that stand near each other in a past, before or after.

Where items fall into many small groups, as sessions make them, an SVD has too few directions to tell all apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.retrieval.cosines import closeness, quantised
from fvtf.retrieval.factors import WIDTH
from fvtf.retrieval.neighbours import Window, neighbours
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Candidates, Features, Log, Source
from fvtf.retrieval.sources.order_factors import RARITY
from fvtf.retrieval.sources.transitions import GAIN, NEARBY, PLACES
from fvtf.retrieval.sparse import Sparse, greatest, product

STEPS = 3
ONWARD = 48  # items from which a walk goes on


@dataclass
class Diffusion(Source):
    table: Sparse  # the chance of a step
    vectors: np.ndarray  # [items, WIDTH] int8, of unit length or zeros

    of_each_item = ("vectors",)

    @classmethod
    def suits(cls, log: Log) -> bool:
        return log.seeds.ordered

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        """Random vectors are averaged over each item's neighbours, STEPS times (Cleora: Rychalska and others, 2021).

        Two items then have a high cosine if walks from them end in the same places.
        """
        from scipy.sparse import csr_array  # scoring does without it

        size, events = log.seeds.size, np.diff(log.occurrences.first) + 1.0
        table = neighbours(log.occurrences, Window(PLACES, PLACES, NEARBY), events, RARITY)
        step = csr_array((table.value, table.item.view(np.int32), table.start), shape=(size, size))
        vectors, linked = log.random.standard_normal((size, WIDTH), np.float32), (table.counts > 0)[:, None]
        for _ in range(STEPS):
            vectors = step @ vectors
            np.subtract(vectors, vectors.mean(axis=0), out=vectors, where=linked)
            vectors /= np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None] + 1e-9
        return cls(table, quantised(vectors))

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        scores, start = {}, seeds.recent["long"].scaled(GAIN)
        for step in range(1, STEPS + 1):
            scores[f"diffusion_{step}"] = reached = product(start, self.table, seeds.size)
            start = greatest(reached, ONWARD, seeds.size).scaled(2)  # they hold about half of the chance
        return scores

    def of_pairs(self, seeds: Seeds, candidates: Candidates) -> Features:
        rows = candidates.learned
        return {f"diffusion_{fade}": closeness(seeds.faded[fade], self.vectors, rows) for fade in ("last", "long")}
