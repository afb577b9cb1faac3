"""Item factors from a truncated SVD of a matrix with a column for each item."""

from typing import NamedTuple

import numpy as np

from fvtf.compiled import kernel, spread
from fvtf.data.svd import truncated_svd
from fvtf.retrieval.cosines import quantised
from fvtf.retrieval.sparse import Sparse

WIDTH = 128
HEAD = 30_000  # the directions are found among so many popular items


class Damped(NamedTuple):
    """X[u, i] = √user_scale[u] · matrix[u, i] · item_scale[i]"""

    matrix: Sparse
    user_scale: np.ndarray
    item_scale: np.ndarray


def most_popular(mass: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` items that have mass, in row order, and each item's place among them or -1."""
    rows = np.sort(np.argsort(-mass, kind="stable")[: min(count, np.count_nonzero(mass))])
    place = np.full(len(mass), -1, np.int32)
    place[rows] = np.arange(len(rows))
    return rows, place


def factors(
    matrix: Sparse, mass: np.ndarray, place: np.ndarray, start: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The quantised directions and the lengths of the rows of V·Σ, which are the items.

    The matrix has its rows and columns divided by the roots of their sizes. The SVD is of the items that have a
    `place` in `start`, and the others are folded in.
    """
    user_scale = 1 / np.maximum(matrix.counts, 1).astype(np.float32)
    damped = Damped(matrix, user_scale, np.maximum(mass, 1).astype(np.float32) ** -0.5)

    def gram_times(vectors: np.ndarray, target: np.ndarray = place, rows: int = len(start)) -> np.ndarray:
        result, half = np.zeros((rows, WIDTH), np.float32), WIDTH // 2

        def work(first: int, end: int) -> None:
            """On halves of the columns, which do not depend on each other."""
            if first < end:
                total = np.empty((end - first) * half, np.float32)
                _gram_times(damped, place, vectors, target, first * half, total, result)

        spread(work, 2, np.array([1, 2]) * len(matrix.item))
        return result

    vectors, values = truncated_svd(gram_times, start, rounds - 1)
    found = gram_times(vectors / np.maximum(values, 1e-9), np.arange(len(mass), dtype=np.int32), len(mass))
    return quantised(found), np.sqrt(np.einsum("nd,nd->n", found, found))


@kernel
def _gram_times(
    damped: Damped,
    source: np.ndarray,
    vectors: np.ndarray,
    target: np.ndarray,
    first: int,
    total: np.ndarray,
    result: np.ndarray,
) -> None:
    """Add XᵀX · vectors to `result`, in the columns from `first` on that `total` has room for.

    `source` and `target` give an item's row in each, or -1.
    """
    (start, item, value), user_scale, item_scale = damped
    for user in range(len(start) - 1):
        for d in range(len(total)):
            total[d] = 0
        for entry in range(start[user], start[user + 1]):
            if source[item[entry]] >= 0:
                line = vectors[source[item[entry]], first:]
                scale = value[entry] * item_scale[item[entry]] * user_scale[user]
                for d in range(len(total)):
                    total[d] += scale * line[d]
        for entry in range(start[user], start[user + 1]):
            if target[item[entry]] >= 0:
                line, scale = result[target[item[entry]], first:], value[entry] * item_scale[item[entry]]
                for d in range(len(total)):
                    line[d] += scale * total[d]
