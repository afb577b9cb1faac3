"""One Newton step for each user or each item, given the other side.

For an entity with the mean x, the prior N(m, Λ⁻¹), and pairs with the residuals r and precisions τ (see `evidence`):

    D = Σ τ Var[φ]        Σ = (Λ + D + Σ τφφᵀ)⁻¹        x ← x + Σ (Σ rφ − Λ(x − m) − Dx)

Repeated events of a pair count as their mean label, with the weight 1 + log n.
"""

from typing import NamedTuple

import numpy as np

from fvtf.compiled import inline, kernel, spread
from fvtf.rankers.factorisation import gaussian
from fvtf.rankers.factorisation.gaussian import BIAS, F, Lanes, Lookup, absorb, as_phi, evidence, project
from fvtf.rankers.factorisation.pairs import Edges
from fvtf.rankers.factorisation.portable import Vector, dot
from fvtf.rankers.factorisation.simd import load, prefetch, put, store, total, zeros

MAX_STEP = 1.5  # in logits: the root mean square over an entity's pairs
AHEAD = 12  # edges. The other side of a large log is not in the processor's cache.
NO_CAVITIES = Lookup(np.zeros((0, 0), F), np.zeros(0, np.int32))


class Estimates(NamedTuple):
    """Of all users, or all items. Each is [entities, K], but the last may be one row for all."""

    mean: np.ndarray
    variance: np.ndarray
    prior_mean: np.ndarray
    prior_variance: np.ndarray


class Scratch(NamedTuple):
    covariance: np.ndarray  # [K, K]
    residual: np.ndarray  # of each of one entity's pairs
    precision: np.ndarray

    @staticmethod
    def of(width: int, pairs: int) -> Scratch:
        return Scratch(gaussian.aligned(width, width), np.empty(pairs, F), np.empty(pairs, F))


def sweep(
    which: np.ndarray, edges: Edges, own: Estimates, other: Estimates, base: float, cavities: Lookup = NO_CAVITIES
) -> None:
    """`newton_step`, on several threads."""
    counts, width = edges.counts[which], own.mean.shape[1]

    def work(first: int, end: int) -> None:
        scratch = Scratch.of(width, counts[first:end].max(initial=0))
        newton_step(which[first:end], edges, own, other, F(base), cavities, scratch, (0,) * width)

    spread(work, len(which), np.cumsum(counts))


@kernel
def newton_step(
    which: np.ndarray,
    edges: Edges,
    own: Estimates,
    other: Estimates,
    base: F,
    cavities: Lookup,
    scratch: Scratch,
    lanes: Lanes,
) -> None:
    """Move the entities `which` towards their Laplace posteriors, and write the cavities of their edges, if any."""
    covariance = scratch.covariance
    for entity in which:
        prior_precision = 1 / load(own.prior_variance, min(entity, len(own.prior_variance) - 1), lanes)
        first, count = edges.start[entity], edges.start[entity + 1] - edges.start[entity]
        mean, variance = load(own.mean, entity, lanes), load(own.variance, entity, lanes)
        own_phi = as_phi(mean)
        gradient, shrinkage, squares = zeros(lanes), zeros(lanes), zeros(lanes)
        for n in range(count):
            edge = first + n
            soon = edges.other[min(edge + AHEAD, len(edges.other) - 1)]
            prefetch(other.mean, soon)
            prefetch(other.variance, soon)
            their_mean = load(other.mean, edges.other[edge], lanes)
            their_variance = load(other.variance, edges.other[edge], lanes)
            phi = as_phi(their_mean)
            logit = base + their_mean[BIAS] + dot(mean, phi)
            from_own, from_other = dot(phi * phi, variance), dot(own_phi * own_phi, their_variance)
            residual, precision = evidence(logit, from_own, from_other, edges.likes[edge] / F(255))
            if edges.events[edge] > 1:  # meeting an item again says less than meeting another
                weight = F(1) + np.log(F(edges.events[edge]))
                residual, precision = weight * residual, weight * precision
            scratch.residual[n], scratch.precision[n] = residual, precision
            gradient += residual * phi
            shrinkage += precision * their_variance
            squares += phi * phi
        shrinkage = put(shrinkage, BIAS, 0)  # D. The 1 in φ is certain.

        gaussian.set_diagonal(covariance, 1 / (prior_precision + shrinkage), lanes)
        for n in range(count):
            absorb(covariance, as_phi(load(other.mean, edges.other[first + n], lanes)), scratch.precision[n], lanes)
        pull = (mean - load(own.prior_mean, entity, lanes)) * prior_precision
        step = project(covariance, gradient - pull - shrinkage * mean, lanes)
        length = np.sqrt(dot(step * step, squares) / F(max(count, 1)) + F(1e-12))
        step *= min(F(1), F(MAX_STEP) / length)
        mean, variance = mean + step, gaussian.diagonal(covariance, lanes)
        store(own.mean, entity, mean)
        store(own.variance, entity, variance)

        for n in range(count if len(cavities.row) else 0):
            row = cavities.row[first + n]
            if row >= 0:
                phi = as_phi(load(other.mean, edges.other[first + n], lanes))
                shift, widening = _without_pair(scratch, n, phi, step, lanes)
                _store_posterior(cavities.table, row, mean + shift, variance + widening, count - 1, lanes)


@inline
def _without_pair(scratch: Scratch, n: int, phi: Vector, step: Vector, lanes: Lanes) -> tuple[Vector, Vector]:
    """How the mean and the variances change without pair `n`: by −g (r − τ φᵀstep) and by τ g ∘ Σφ.

    The gain is g = Σφ / (1 − τ φᵀΣφ).
    """
    residual, precision = scratch.residual[n], scratch.precision[n]
    projected = project(scratch.covariance, phi, lanes)
    gain = projected / max(F(1) - precision * dot(projected, phi), F(0.2))
    return (precision * dot(phi, step) - residual) * gain, precision * gain * projected


@inline
def _store_posterior(table: np.ndarray, row: int, mean: Vector, variance: Vector, pairs: int, lanes: Lanes) -> None:
    store(table, row, mean)
    table[row, gaussian.BIAS_VARIANCE] = variance[BIAS]
    table[row, gaussian.FACTOR_VARIANCE] = total(put(variance, BIAS, 0)) / F(len(lanes) - 1)
    table[row, gaussian.PAIRS] = pairs
