"""Paired 95% intervals for differences between models that were measured on the same test rows.

Two kinds of chance add up. Which rows were drawn: each row's influence on the measure (for the AUC as in DeLong,
DeLong and Clarke-Pearson, 1988) is summed within its group. Which seed was used: the spread of the runs.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from fvtf.experiments.runs import Run

Measure = Literal["auc", "logloss"]


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def scaled(self, factor: float) -> Interval:
        return Interval(self.value * factor, *sorted((self.low * factor, self.high * factor)))


@dataclass(eq=False)
class Arm:
    """The runs of one model or variant. With a single run, it takes its spread over seeds from `like`, if given."""

    name: str
    runs: list[Run]
    like: Arm | None = None
    _influences: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def values(self, measure: str) -> np.ndarray:
        return np.array([run.metrics[measure] for run in self.runs], float)

    def mean(self, measure: str) -> float:
        return float(self.values(measure).mean())

    def spread(self, measure: str) -> float:
        """The standard deviation over seeds; NaN for one."""
        return float(self.values(measure).std(ddof=1)) if len(self.runs) > 1 else np.nan

    def influence(self, measure: Measure) -> np.ndarray:
        """Each test row's, averaged over the runs."""
        if measure not in self._influences:
            self._influences[measure] = np.mean([_influence(run, measure) for run in self.runs], axis=0)
        return self._influences[measure]

    @property
    def epoch_seconds(self) -> float:
        return float(np.median([run.epoch_seconds for run in self.runs]))


def difference(these: Sequence[Arm], those: Sequence[Arm], measure: Measure = "auc") -> Interval:
    """The mean of `these` less the mean of `those`."""
    weighted = [(arm, 1 / len(these)) for arm in these] + [(arm, -1 / len(those)) for arm in those]
    value = sum(weight * arm.mean(measure) for arm, weight in weighted)
    influence = sum(weight * arm.influence(measure) for arm, weight in weighted)
    groups = np.unique(these[0].runs[0].groups, return_inverse=True)[1]
    sums = np.bincount(groups, influence)
    if len(sums) < 2:
        return Interval(value, -np.inf, np.inf)
    by_seeds: dict[Arm, float] = defaultdict(float)
    for arm, weight in weighted:
        source = arm.like if arm.like and len(arm.runs) == 1 else arm
        if len(source.runs) > 1:
            by_seeds[source] += (weight * source.spread(measure)) ** 2 / len(arm.runs)
    parts = [(float(sums @ sums) * len(sums) / (len(sums) - 1), len(sums) - 1)]
    parts += [(variance, len(arm.runs) - 1) for arm, variance in by_seeds.items()]
    total = sum(variance for variance, _ in parts)
    if not total:
        return Interval(value, value, value)
    freedom = 1 / sum((variance / total) ** 2 / degrees for variance, degrees in parts)  # Welch and Satterthwaite
    half = float(stats.t.ppf(0.975, freedom) * np.sqrt(total))
    return Interval(value, value - half, value + half)


def share(value: float, count: int) -> Interval:
    """Wilson's 95% interval for a share of `count` rows. For an AUC, the count of the rarer class gives a wide one."""
    spread = 1.96**2 / count
    middle, half = value + spread / 2, np.sqrt(spread * value * (1 - value) + spread**2 / 4)
    return Interval(value, min((middle - half) / (1 + spread), value), max((middle + half) / (1 + spread), value))


def _influence(run: Run, measure: Measure) -> np.ndarray:
    """How far each row moves the measure from its value."""
    liked, scores = run.labels > 0, run.scores.astype(np.float64)
    if measure == "logloss":
        losses = -np.log(np.where(liked, scores, 1 - scores))
        return (losses - losses.mean()) / len(losses)
    ranks, result = stats.rankdata(scores), np.empty(len(scores))
    for own, sign in ((liked, 1), (~liked, -1)):
        below = (ranks[own] - stats.rankdata(scores[own])) / (~own).sum()  # the share of the other class
        result[own] = sign * (below - below.mean()) / own.sum()
    return result
