"""EASE (Steck, 2019): a ridge regression of each popular item on all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.compiled import kernel
from fvtf.data import spill
from fvtf.retrieval.factors import most_popular
from fvtf.retrieval.seeds import LIKES, OTHERS, Seeds
from fvtf.retrieval.sources.base import Log, Source
from fvtf.retrieval.sparse import Sparse, product

ITEMS = {"quick": 1500, "normal": 2500, "best": 4000}
NEIGHBOURS = 200  # weights that each item keeps
PENALTY = 2.0  # times the mean of the diagonal
GAIN = 20
# It is solved again when the log has grown so, or its newly popular items have this share of it.
GROWTH = {"quick": 1.25, "normal": 1.25, "best": 1.02}
NEWLY_POPULAR = 0.02


@dataclass
class Ease(Source):
    table: Sparse
    events: int  # the size of the log when it was solved

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        """With P = (XᵀX + λI)⁻¹, table[i, j] = −P[i, j] / P[j, j] for j ≠ i."""
        if previous and not previous._is_stale(log):
            return previous
        import torch  # scoring does without it

        rows, place = most_popular(log.mass, ITEMS[log.effort])
        gram = np.zeros((len(rows), len(rows)), np.float32)
        _gram(log.seeds.items, place, np.empty(LIKES + OTHERS, np.uint32), np.empty(LIKES + OTHERS, np.float32), gram)
        gram[np.diag_indices(len(rows))] += PENALTY * gram.trace() / max(len(rows), 1)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(torch.from_numpy(gram + np.triu(gram, 1).T))).T
        weights = (inverse / -inverse.diagonal()).fill_diagonal_(0).numpy()
        count = min(NEIGHBOURS, len(rows))
        kept = np.sort(np.argpartition(-np.abs(weights), max(count - 1, 0), axis=1)[:, :count], axis=1)
        start = np.append(0, np.cumsum((place >= 0) * count))
        table = Sparse(start, rows[kept].astype(np.uint32).ravel(), np.take_along_axis(weights, kept, 1).ravel())
        return cls(table, len(log.seeds.past.item))

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        return {"ease": product(seeds.items.scaled(GAIN), self.table, seeds.size)}

    def _is_stale(self, log: Log) -> bool:
        met = log.seeds.past.item
        counts, inside = spill.counts(met, log.seeds.size), np.flatnonzero(self.table.counts)
        outside = np.delete(counts, inside)
        newly = outside[outside > np.median(counts[inside])].sum() if len(inside) else outside.sum()
        return len(met) > self.events * GROWTH[log.effort] or newly > NEWLY_POPULAR * len(met)


@kernel
def _gram(matrix: Sparse, place: np.ndarray, columns: np.ndarray, values: np.ndarray, gram: np.ndarray) -> None:
    """Add the upper triangle of XᵀX, where column `place[i]` of X is column i of `matrix`."""
    for user in range(len(matrix.start) - 1):
        size = 0
        for entry in range(matrix.start[user], matrix.start[user + 1]):  # an insertion sort of the user's columns
            column = place[matrix.item[entry]]
            if column >= 0:
                at = size
                while at and columns[at - 1] > column:
                    columns[at], values[at] = columns[at - 1], values[at - 1]
                    at -= 1
                columns[at], values[at] = column, matrix.value[entry]
                size += 1
        for a in range(size):
            line, scale = gram[columns[a]], values[a]
            for b in range(np.uint64(a), np.uint64(size)):
                line[columns[b]] += scale * values[b]
