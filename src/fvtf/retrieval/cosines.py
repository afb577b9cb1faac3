"""Vectors in int8, in blocks that each have unit length, and their cosines with the sum of a user's seeds.

Block `n` is columns `edges[n]` to `edges[n + 1]`.
"""

import numpy as np

from fvtf.compiled import inline, kernel
from fvtf.retrieval.sparse import Sparse

UNIT = 127  # the length of a unit vector
CHUNK = 2**14  # rows that are held as floats at once


def quantised(vectors: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
    """A block of zeros stays so. Without `edges` there is one block."""
    edges, result = _whole(vectors) if edges is None else edges, np.empty(vectors.shape, np.int8)
    for first in range(0, len(vectors), CHUNK):
        part = vectors[first : first + CHUNK]
        lengths = np.sqrt(np.add.reduceat(np.square(part), edges[:-1], axis=1))
        scales = np.repeat(UNIT / np.maximum(lengths, 1e-9), np.diff(edges), axis=1)
        result[first : first + CHUNK] = np.rint(part * scales)
    return result


def closeness(seeds: Sparse, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[users, C], for vectors of one block: the cosine of each user's seeds with their `rows`."""
    edges = _whole(vectors)
    return cosines(profiles(seeds, vectors, edges), vectors, edges, rows)[0]


def profiles(seeds: Sparse, vectors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[users, width of these blocks]: their product with an item's vector is the sum of the blocks' cosines."""
    result = np.zeros((seeds.rows, edges[-1] - edges[0]), np.float32)
    _profiles(seeds, vectors, edges, result)
    return result


def cosines(profiles: np.ndarray, vectors: np.ndarray, edges: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[blocks, users, C], of each user's profile with their `rows` [users, C]."""
    result = np.empty((len(edges) - 1, *rows.shape), np.float32)
    _cosines(profiles, vectors, edges, rows, result)
    return result


def _whole(vectors: np.ndarray) -> np.ndarray:
    return np.array([0, vectors.shape[1]])


@inline
def dot(codes: np.ndarray, vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for d in range(len(vector)):
        total += np.float32(codes[d]) * vector[d]
    return total


@kernel
def _profiles(seeds: Sparse, vectors: np.ndarray, edges: np.ndarray, result: np.ndarray) -> None:
    """In each block, result[n] = Σ_i seeds[n, i] · vectors[i], scaled to the length 1 / UNIT"""
    for user in range(len(result)):
        for block in range(len(edges) - 1):
            first, end = edges[block], edges[block + 1]
            total = result[user, first - edges[0] : end - edges[0]]
            for entry in range(seeds.start[user], seeds.start[user + 1]):
                weight, line = seeds.value[entry], vectors[seeds.item[entry], first:end]
                if weight:
                    for d in range(len(total)):
                        total[d] += weight * np.float32(line[d])
            scale = np.float32(1 / (UNIT * np.sqrt(dot(total, total)) + 1e-6))
            for d in range(len(total)):
                total[d] *= scale


@kernel
def _cosines(
    profiles: np.ndarray, vectors: np.ndarray, edges: np.ndarray, rows: np.ndarray, result: np.ndarray
) -> None:
    """result[block, n, c] = profiles[n] · vectors[rows[n, c]], over the columns of that block"""
    for user in range(len(rows)):
        for block in range(len(edges) - 1):
            first, end = edges[block], edges[block + 1]
            profile = profiles[user, first - edges[0] : end - edges[0]]
            for n in range(rows.shape[1]):
                result[block, user, n] = dot(vectors[rows[user, n], first:end], profile)
