"""What a cross would add to the log marginal likelihood of a fit, by a Gaussian approximation."""

import numpy as np

from fvtf.compiled import kernel
from fvtf.evaluation.metrics import sigmoid
from fvtf.rankers.crosses.cells import F, scatter
from fvtf.rankers.crosses.variables import Rows
from fvtf.rankers.factorisation.gaussian import aligned
from fvtf.rankers.factorisation.simd import prefetch

FOLDS = 15
VARIANCES = 2.0 ** np.arange(-9, 3)  # that a cross is tried with
SIZES = 48  # classes of cells by their curvature, half an octave each
AHEAD = 16  # rows. The table of a large log is not in the processor's cache.
SLOPE, CURVATURE, FOLD = range(3)  # the columns of `scores`


def folds(rows: Rows) -> np.ndarray:
    """Runs of rows, numbered from 1. So rows that must not see one another's labels have to lie side by side."""
    return (1 + np.arange(len(rows.label)) * FOLDS // len(rows.label)).astype(np.int32)


class Evidence:
    """`scores` has the loss's slope and curvature for each row, at first those at the rows' offsets, and its fold."""

    def __init__(self, rows: Rows) -> None:
        chance = sigmoid(rows.offset)
        slope, curvature = rows.weight * (rows.label - chance), rows.weight * chance * (1 - chance)
        self.scores = np.column_stack([slope, curvature, folds(rows)]).astype(F)
        self._scratch: list[tuple[np.ndarray, np.ndarray]] = []  # a table for each thread at work, empty between calls

    def __call__(self, one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
        """In nats, for the cross of two variables. Also the prior variance that gives it."""
        try:
            scratch = self._scratch.pop()
        except IndexError:
            scratch = aligned(1 << (4 * len(one)).bit_length(), 5), np.empty(len(one) + 1, np.int32)
        sums = np.zeros((SIZES, 3))
        _tally(one, other, self.scores, *scratch, sums)
        self._scratch.append(scratch)
        cells, curvature, agreement = sums[sums[:, 0] > 0].T
        curvature, variance = curvature / cells, VARIANCES[:, None]
        fit = (agreement + cells * curvature) / (curvature + 1 / variance)
        evidence = (fit - cells * np.log1p(curvature * variance)).sum(1) / 2
        return float(evidence.max()), float(VARIANCES[evidence.argmax()])


@kernel
def _tally(
    one: np.ndarray, other: np.ndarray, scores: np.ndarray, table: np.ndarray, used: np.ndarray, sums: np.ndarray
) -> None:
    """For each size of cell: their number, their curvature, and how far their rows' slopes agree across folds.

    Agreement within a fold may be that of one request or one visit, which says nothing of later rows.
    """
    count = 0
    for row in range(len(scores)):
        soon = min(row + AHEAD, len(scores) - 1)
        prefetch(table, scatter(np.int64(one[soon]) << 32 | other[soon], len(table)))
        place = np.uint32(scatter(np.int64(one[row]) << 32 | other[row], len(table)))
        cell = table[place]  # its slope in earlier folds and in this one, this fold, its curvature and its agreement
        used[count] = place
        count += cell[2] == 0
        ended = cell[1] * min(scores[row, FOLD] - cell[2], F(1))  # not a branch, which could not be foreseen
        cell[0] += ended
        cell[1] += scores[row, SLOPE] - ended
        cell[2] = scores[row, FOLD]
        cell[3] += scores[row, CURVATURE]
        cell[4] += F(2) * scores[row, SLOPE] * cell[0]
    for number in range(count):
        prefetch(table, used[min(number + AHEAD, count - 1)])
        cell = table[used[number]]
        size = min(max(int(2 * np.log2(cell[3] + F(1e-9)) + 16), 0), SIZES - 1)
        sums[size, 0] += 1
        sums[size, 1] += cell[3]
        sums[size, 2] += cell[4]
        for column in range(5):
            cell[column] = 0
