"""Rates that drift: effects that follow a random walk in time, on top of everything else.

A Kalman filter keeps each at its latest level, which is then the forecast for any later row.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fvtf.data.feature_store import FeatureStore
from fvtf.data.state import State
from fvtf.rankers.crosses.additive import MIN_EVIDENCE, MIN_SHARE
from fvtf.rankers.crosses.cells import Cells
from fvtf.rankers.crosses.variables import Rows, Variables

SPREADS = (0.1, 0.4, 1.6, 6.4)  # variances that an effect may gain over the whole log
SETTLED = 3  # a walk's variance about its own mean is its spread over this
BLOCKS = 4  # of the validation rows. Each is forecast from the rows before it.
INTERCEPT = -1  # in place of a variable


class Timeline(NamedTuple):
    rows: Rows
    seconds: np.ndarray


@dataclass
class Drift:
    variables: Variables
    cells: Cells  # the intercept, and a term for each variable
    span: float  # of the log, in seconds
    until: float  # the time of the last row that it has followed

    @classmethod
    def fit(
        cls, data: FeatureStore, variables: Variables, train: Timeline, valid: Timeline
    ) -> tuple[Self, np.ndarray] | None:
        """With each validation row's effect, as forecast shortly before it. None if only the overall rate drifts.

        Only those rows can judge: the offset of a training row already knows the mean of what came after it.
        Users are left to the Kalman filter of the factorisation.
        """
        span = max(float(valid.seconds.max() - np.quantile(train.seconds, 0.001)), 1)

        def followed(spreads: dict[int, float], *earlier: Timeline) -> tuple[Self, np.ndarray]:
            numbers, priors = list(spreads)[1:], [spread / SETTLED for spread in spreads.values()]
            cells = Cells.empty([0] * len(spreads), [0, *range(len(numbers))], priors)
            drift = cls(variables.only(data, numbers), cells, span, -np.inf)
            for rows, seconds in (*earlier, valid):
                forecast = drift.follow(rows._replace(values=rows.values[numbers]), seconds, BLOCKS)
            return drift, forecast

        def loss(spreads: dict[int, float], *earlier: Timeline) -> float:
            return valid.rows.loss(valid.rows.offset + followed(spreads, *earlier)[1])

        # A first look, at the validation rows alone, rules out most variables cheaply.
        still, spread = min((loss({INTERCEPT: spread}), spread) for spread in SPREADS)
        chosen, needed = {INTERCEPT: spread}, max(2 * MIN_EVIDENCE, MIN_SHARE * still)
        candidates = [n for n, v in enumerate(variables.each) if v.kind in ("id", "category") and v.side != "user"]
        looks = sorted((loss(chosen | {number: SPREADS[0]}), number) for number in candidates)
        for number in [number for look, number in looks if look < still - needed / 2]:
            least = loss(chosen, train) - needed
            for spread in SPREADS:
                if (tried := loss(chosen | {number: spread}, train)) >= least:
                    break
                least, chosen[number] = tried, spread
            if number not in chosen:
                break
        return followed(chosen, train) if len(chosen) > 1 else None

    def logits(self, values: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return logits + self.cells.effects(self.cells.find(values))

    def follow(self, rows: Rows, seconds: np.ndarray, blocks: int = 1) -> np.ndarray:
        """Take in the rows that are later than any before, in so many blocks. Gives each block's forecast."""
        order = np.argsort(seconds, kind="stable")
        order = order[seconds[order] > self.until]
        forecast, rows, seconds = np.zeros(len(seconds), np.float32), rows.take(order), seconds[order]
        if len(order):
            cells = self.cells.find_or_add(rows.values, rows.user)
            starts = np.unique(np.searchsorted(seconds, seconds[np.arange(blocks) * len(order) // blocks]))
            for part in map(slice, starts, [*starts[1:], None], strict=True):
                forecast[order[part]] = self.cells.effects(cells[:, part])
                self.cells.filter(cells[:, part], rows.take(part), seconds[part], SETTLED / self.span)
            self.until = float(seconds[-1])
        return forecast

    def state(self) -> State:
        return State({"variables": self.variables.each, "span": self.span, "until": self.until}, self.cells.arrays())

    @classmethod
    def restore(cls, data: FeatureStore, state: State) -> Self:
        meta, arrays = state
        return cls(Variables(data, meta["variables"]), Cells(**arrays), meta["span"], meta["until"])
