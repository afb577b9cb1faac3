"""A logistic regression fitted sixteen times at once: to all rows in lane 0, and without each fold in that fold's lane.

The lanes never meet. So each half of them fills a vector register, has arrays of its own, and may have its own thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fvtf.compiled import inline, kernel, spread
from fvtf.rankers.crosses.cells import F
from fvtf.rankers.crosses.evidence import AHEAD, CURVATURE, SLOPE, Evidence, folds
from fvtf.rankers.crosses.variables import Rows
from fvtf.rankers.factorisation.gaussian import aligned
from fvtf.rankers.factorisation.portable import Vector
from fvtf.rankers.factorisation.simd import load, maximum, prefetch, store, zeros

HALVES, WIDTH = 2, 8
LANES = (0,) * WIDTH


def _in_halves(size: int) -> np.ndarray:
    return aligned(HALVES * size, WIDTH).reshape(HALVES, size, WIDTH)


@dataclass
class Term:
    parent: int
    variables: tuple[int, ...]
    cell: np.ndarray  # [rows], numbered from 0
    variance: float = 0.05

    def __post_init__(self) -> None:
        self.size = int(self.cell.max()) + 1
        self.means = _in_halves(self.size)
        self.mean, self.curvature = self.means[0, :, 0], np.zeros(self.size, F)  # of the fit to all rows

    @property
    def learned(self) -> np.ndarray:
        """For each cell, how far the rows decide its effect and not the prior."""
        return self.curvature / (self.curvature + 1 / self.variance)


class Fits:
    """Between sweeps the loss is linearised to weighted least squares, in which each logit is `target` − `residual`."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.fold, self.evidence = rows, folds(rows), Evidence(rows)
        self.target, self.residual, self.curvature = (_in_halves(len(self.fold)) for _ in range(3))
        self.target[:] = rows.offset[:, None]
        self.out_of_fold = np.empty(len(self.fold), F)  # each row's logit, by the fit that left its fold out
        self.sweep([])

    def sweep(self, terms: Sequence[Term]) -> None:
        """Move each term's effects to their best, given the others. `evidence` then weighs what is left to explain."""

        def work(first: int, end: int) -> None:
            for half in range(first, end):
                residual, curvature = self.residual[half], self.curvature[half]
                cell, sums = self.fold, aligned(2 * (1 + self.fold[-1]), WIDTH)  # no step yet
                for term in terms:
                    last, cell, sums = (cell, sums), term.cell, aligned(2 * term.size, WIDTH)
                    _step(*last, cell, sums, term.means[half], F(1 / term.variance), residual, curvature)
                    if half == 0:
                        term.curvature = sums[1::2, 0].copy()
                rows = self.rows.label, self.rows.weight, self.fold - half * WIDTH
                results = self.out_of_fold, self.evidence.scores
                _linearise(cell, sums, *rows, self.target[half], residual, curvature, *results)

        spread(work, HALVES, np.arange(1, 1 + HALVES) * len(self.fold) * (4 + len(terms)) // 50)


@kernel
def _step(
    last_cell: np.ndarray,
    last_steps: np.ndarray,
    cell: np.ndarray,
    sums: np.ndarray,
    mean: np.ndarray,
    precision: F,
    residual: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """`sums` ends with two rows for each cell: its step and its curvature.

    The last term's steps reach the residuals only now, so that a term costs one pass over the rows.
    """
    for row in range(len(cell)):
        soon = min(row + AHEAD, len(cell) - 1)
        prefetch(last_steps, 2 * last_cell[soon])
        prefetch(sums, 2 * cell[soon])
        left = load(residual, row, LANES) - load(last_steps, 2 * last_cell[row], LANES)
        store(residual, row, left)
        own, place = load(curvature, row, LANES), 2 * cell[row]
        store(sums, place, load(sums, place, LANES) + own * left)
        store(sums, place + 1, load(sums, place + 1, LANES) + own)
    for each in range(len(mean)):
        before = load(mean, each, LANES)
        step = (load(sums, 2 * each, LANES) - precision * before) / (load(sums, 2 * each + 1, LANES) + precision)
        store(sums, 2 * each, step)
        store(mean, each, before + step)


@kernel
def _linearise(
    last_cell: np.ndarray,
    last_steps: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    lane: np.ndarray,
    target: np.ndarray,
    residual: np.ndarray,
    curvature: np.ndarray,
    out_of_fold: np.ndarray,
    scores: np.ndarray,
) -> None:
    """`lane` is the one that leaves each row out, which may be in the other half."""
    for row in range(len(label)):
        logit = load(target, row, LANES) - load(residual, row, LANES) + load(last_steps, 2 * last_cell[row], LANES)
        chance = _sigmoid(logit)
        error, variance = label[row] - chance, chance * (1 - chance)
        bound = maximum(variance, maximum(0.25 * error, -0.25 * error))  # so that no step overshoots
        store(residual, row, error / bound)
        store(target, row, logit + error / bound)
        store(curvature, row, bound * weight[row])
        own = lane[row]
        if 0 <= own < WIDTH:
            curvature[row, own], out_of_fold[row] = 0, logit[own]
            scores[row, SLOPE], scores[row, CURVATURE] = weight[row] * error[own], weight[row] * variance[own]


@inline
def _sigmoid(logit: Vector) -> Vector:
    """Of logits cut to ±15. A vector has no exp, so exp(−z) is the 64th power of a Taylor series."""
    least = zeros(LANES) - 15
    x = maximum(0 - maximum(logit, least), least) * (1 / 64)
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(6):
        power *= power
    return 1 / (1 + power)
