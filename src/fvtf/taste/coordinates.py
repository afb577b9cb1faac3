"""Who met what, whatever the label, as a few coordinates for each user and item."""

import numpy as np

from fvtf.taste.pairs import Pairs

PASSES = 2
COUNT_KNOTS = np.arange(0, 10, dtype=np.float32)  # of the logarithm of the number of pairs


def coordinates(pairs: Pairs, width: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Unit rows from a randomised SVD of the matrix of pairs, in which busy users and items are damped."""
    from scipy import sparse

    users, items = pairs.of_users, pairs.of_items
    values = np.repeat(users.counts.clip(min=1).astype(np.float32) ** -0.5, users.counts)
    values *= (items.counts.clip(min=1).astype(np.float32) ** -0.25)[users.other]
    matrix = sparse.csr_array((values, users.other, users.start), (pairs.users, pairs.items))
    basis = random.standard_normal((pairs.items, width + 8), np.float32)
    for _ in range(PASSES + 1):
        basis = _principal(matrix.T @ (matrix @ basis))
    left = matrix @ basis
    strengths, turn = np.linalg.eigh(left.T @ left)
    turn, strengths = turn[:, ::-1][:, :width], strengths[::-1][:width].clip(min=1e-12) ** 0.5
    return _unit(left @ (turn / strengths**0.5)), _unit(basis @ (turn * strengths**0.5))


def activity(counts: np.ndarray) -> np.ndarray:
    """Ramps over the logarithm of the counts."""
    return (np.log1p(counts, dtype=np.float32)[:, None] - COUNT_KNOTS).clip(0, 1)


def _principal(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span. Where the rank runs out they are zero."""
    values, turn = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    scale = np.where(values > 1e-6 * values[-1], values.clip(min=1e-30) ** -0.5, 0)
    return vectors @ (turn * scale).astype(np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return vectors
