"""The arithmetic that fitting and scoring share, and the way that compiled loops are run.

A belief about a user or an item is a row of K + 3 numbers: the mean of a bias and of K − 1 factors, then the
variance of the bias, that of a factor, and the number of pairs that it was fitted to. A pair's logit is
base + u₀ + v₀ + Σ uₖvₖ, so to either side the other is a vector φ = (1, its factors) and an offset.

Kernels take K as `lanes`, a tuple of that length: a length that is known when compiling gives vector code.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from numba import njit

BIAS_VARIANCE, FACTOR_VARIANCE, PAIRS = -3, -2, -1  # a belief's last columns
WORTH_A_THREAD = 20_000  # events
F = np.float32
Lanes = tuple[int, ...]

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
inline = njit(forceinline=True, fastmath=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)  # no refcounts


@inline
def damping(variance: F) -> F:
    """κ such that σ(κz) is the mean of σ over a Gaussian around z (MacKay, 1992)."""
    return F(1) / np.sqrt(F(1) + F(np.pi / 8) * variance)


@inline
def evidence(logit: F, own: F, other: F, label: F) -> tuple[F, F]:
    """The residual of an event, and the precision that it adds. `own` and `other` are each side's variance."""
    kappa = damping(own + other)
    chance = F(1) / (F(1) + np.exp(-min(max(kappa * logit, F(-15)), F(15))))
    precision = kappa * chance * (F(1) - chance)
    return label - chance, precision / (F(1) + precision * other)


@inline
def project(covariance: np.ndarray, phi: np.ndarray, out: np.ndarray, lanes: Lanes) -> F:
    """Set `out` to Σφ, and give φᵀΣφ."""
    for k in range(len(lanes)):
        out[k] = 0
    for j in range(len(lanes)):
        scale = phi[j]
        for k in range(len(lanes)):
            out[k] += scale * covariance[j, k]
    variance = F(0)
    for k in range(len(lanes)):
        variance += out[k] * phi[k]
    return max(variance, F(0))


@inline
def absorb(covariance: np.ndarray, phi: np.ndarray, precision: F, out: np.ndarray, lanes: Lanes) -> F:
    """Add τφφᵀ to the inverse of Σ, or take it out if τ < 0. Sets `out` to Σφ as it was, and gives 1/(1 + τφᵀΣφ)."""
    gain = F(1) / max(F(1) + precision * project(covariance, phi, out, lanes), F(0.05))
    for j in range(len(lanes)):
        scale = precision * gain * out[j]
        for k in range(len(lanes)):
            covariance[j, k] -= scale * out[k]
    return gain


def spread(work: Callable[[int, int], None], size: int, cost: np.ndarray | None = None) -> None:
    """Run `work(first, end)` over 0 to `size` on PyTorch's number of threads. `cost` is cumulative."""
    total = size if cost is None else int(cost[-1]) if size else 0
    threads = min(torch.get_num_threads(), total // WORTH_A_THREAD)
    if threads < 2:
        work(0, size)
        return
    marks = np.linspace(0, total, 4 * threads + 1)[1:-1]
    cuts = marks.astype(np.int64) if cost is None else np.searchsorted(cost, marks)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda part: work(*part), pairwise([0, *cuts.tolist(), size])))
