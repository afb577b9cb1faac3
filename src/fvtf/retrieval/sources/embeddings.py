"""Cosines between an item and the mean of a user's items: in an SVD of who met what, and in each kind of content.

They propose no items themselves. The index finds the candidates that they favour.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.data.entities import UNKNOWN
from fvtf.data.feature_store import FeatureStore
from fvtf.retrieval.content import block_widths, content_of, rarities
from fvtf.retrieval.cosines import UNIT, cosines, profiles
from fvtf.retrieval.factors import HEAD, WIDTH, factors, most_popular
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Candidates, Features, Log, Source
from fvtf.retrieval.sparse import Sparse

ROUNDS = {"quick": (3, 2), "normal": (4, 2), "best": (6, 3)}  # of the SVD: from nothing, and from earlier factors
LONGEST = 0.98  # the share of the events whose items' lengths stay as they are
PRIOR_USERS = 3  # with which factors count half
FACTORS = 0  # their block. Each later one is a kind of content.


@dataclass
class Embeddings(Source):
    vectors: np.ndarray  # [items, width] int8, each block of unit length or zeros
    edges: np.ndarray  # [blocks + 1] int64: where each block starts
    length: np.ndarray  # of each item's factors, against the mean
    support: np.ndarray  # log(1 + the users) behind each item's factors
    rarity: np.ndarray  # what each code of a field counts for; the last, for all later codes

    of_each_item = ("vectors", "length", "support")

    @property
    def blocks(self) -> list[str]:
        return ["factors", *(f"content{number}" for number in range(len(self.edges) - 2))]

    @property
    def indexed(self) -> list[str]:
        """The features that `weighted` sums."""
        return [block + suffix for block in self.blocks for suffix in self._gates(np.zeros(0, int))]

    @property
    def prior(self) -> dict[str, float]:  # type: ignore[override]
        return dict.fromkeys(self.blocks, 2.0) | {f"{block}_if_new": 2.0 for block in self.blocks[1:]}

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        size, mass = log.seeds.size, log.mass
        rows, place = most_popular(mass, HEAD)
        start = log.random.standard_normal((len(rows), WIDTH), np.float32)  # noise also lets new directions in
        if previous:
            start += previous.vectors[rows, :WIDTH] * previous.length[rows, None]
        directions, length = factors(log.seeds.items, mass, place, start, ROUNDS[log.effort][bool(previous)])

        edges, rarity = np.cumsum([0, WIDTH, *block_widths(log.store)]), rarities(log.store)
        vectors = np.hstack([directions, content_of(log.store, np.arange(size), rarity)])
        # An item whose few users met nothing else gets a direction of its own, and a length that no weight has seen.
        length = length.clip(max=np.quantile(length, LONGEST, weights=mass + 1e-9, method="inverted_cdf"))
        length *= mass / (mass + PRIOR_USERS)
        length /= max(np.average(length, weights=mass + 1e-9), 1e-9)
        return cls(vectors, edges, length.astype(np.float32), np.log1p(mass).astype(np.float32), rarity)

    def of_items(self, rows: np.ndarray) -> Features:
        return {"factors_length": self.length[rows]}

    def of_pairs(self, seeds: Seeds, candidates: Candidates) -> Features:
        features: Features = {}
        gates = self._gates(candidates.learned)
        for block, cosine in self._cosines(self.profiles(seeds.items), candidates).items():
            features |= {block + suffix: cosine * gate for suffix, gate in gates.items()}
        for fade, recent in seeds.faded.items():
            found = self._cosines(self.profiles(recent), candidates)
            features |= {f"{block}_{fade}": cosine for block, cosine in found.items()}
        return features

    def place(self, store: FeatureStore, rows: np.ndarray, size: int) -> None:
        super().place(store, rows, size)
        self.vectors[rows, WIDTH:] = content_of(store, rows, self.rarity)

    def profiles(self, seeds: Sparse) -> np.ndarray:
        """[users, width]: their product with an item's vector is the sum of the blocks' cosines."""
        of_factors = profiles(seeds.holding(seeds.value * self.length[seeds.item]), self.vectors, self.edges[:2])
        return np.hstack([of_factors, profiles(seeds, self.vectors, self.edges[1:])])

    def weighted(self, weights: Mapping[str, float], rows: np.ndarray, learned: np.ndarray) -> np.ndarray:
        """[rows, width]: their product with a profile is the weighted sum of the features of the whole past."""
        gates = self._gates(learned)
        scales = [sum(weights[block + suffix] * gate for suffix, gate in gates.items()) for block in self.blocks]
        scales[FACTORS] *= learned != UNKNOWN
        return self.vectors[rows] * np.repeat(np.stack(scales, axis=1), np.diff(self.edges), axis=1)

    def cosines_with(self, block: int, codes: np.ndarray, size: int) -> np.ndarray:
        """[size]: of each item with one quantised vector of that block."""
        profile, every = codes[None] / np.float32(UNIT**2), np.arange(size, dtype=np.uint32)[None]
        return cosines(profile, self.vectors, self.edges[block : block + 2], every).ravel().clip(-1, 1)

    def _gates(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What a cosine counts for depends on how much events have taught of the item."""
        support = self.support[rows]
        return {
            "": np.ones_like(support),
            "_if_new": (support == 0).astype(np.float32),
            "_by_length": self.length[rows],
            "_by_support": support,
        }

    def _cosines(self, profiles: np.ndarray, candidates: Candidates) -> Features:
        result = cosines(profiles, self.vectors, self.edges, candidates.rows)
        result[FACTORS] *= candidates.learned != UNKNOWN
        return dict(zip(self.blocks, result, strict=True))
