"""From a network's logits to probabilities that mean what they say, for new users and items too."""

from collections.abc import Iterator
from copy import replace
from typing import Any

import numpy as np

from fvtf.config import Strict
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.evaluation.logistic import logistic_regression
from fvtf.evaluation.metrics import sigmoid

PULL = 20.0  # towards changing nothing: a few validation rows must not bend the scale
FIXED = 1e12  # a pull that no rows overcome
MIN_SLOPE = 0.1  # so that the order of the scores is never lost
EPSILON = 1e-7
HOUR = 3600 * 10**6
# Standard errors by which a later half must be off: to show a change, and once one is shown. Several halves are tried,
# and a false alarm would move every score by much.
CHANGED, CHANGING = 3.5, 2.0
TOLERANCE = 0.04  # of the rate of the rarer class, by which the mean score may be off
FEWEST = 40  # events of the rarer class, from which a rate says anything


class Calibration(Strict):
    """A line over the logit, whose slope and offset each gain a term for a new user and one for a new item."""

    slope: tuple[float, float, float] = (1, 0, 0)
    offset: tuple[float, float, float] = (0, 0, 0)
    drift: float = 0  # the part of the offset that follows the latest events
    since: int = 0  # the time at which those begin. A row from before it is scored without the drift
    others: tuple[Calibration, ...] = ()  # for the further goals

    @property
    def lines(self) -> np.ndarray:
        """[3, goals, 2]: each term's slope and offset."""
        return np.array([(each.slope, each.offset) for each in (self, *self.others)], float).transpose(2, 0, 1)

    def __call__(self, data: FeatureStore, rows: Events, logits: np.ndarray) -> np.ndarray:
        goal = data.goal_of(rows)
        lines, drifts = self.lines[:, goal], np.array([each.drift for each in (self, *self.others)])
        lines[0, :, 1] -= drifts[goal] * (rows.time < self.since)
        return calibrated(logits, lines, *data.novelty(rows))

    @classmethod
    def fit(cls, data: FeatureStore, rows: Events, logits: np.ndarray) -> Calibration:
        groups = np.stack([np.ones(len(logits)), *data.novelty(rows)], axis=1)
        is_cold = groups[:, 1:].all(0).any()  # such rows say nothing of the line for known users and items
        pull = np.tile([FIXED if is_cold else PULL, PULL, PULL], 2)
        (negative, positive), lines = data.schema.mean_weights, []
        for own, labels, weights in _each_goal(data, rows):
            centre = logits[own].sum() / max(len(own), 1)  # where the line turns, or its slope would be a free offset
            inputs = np.hstack([groups[own] * (logits[own, None] - centre), groups[own]])
            usual = np.array([1, 0, 0, centre + np.log(positive / negative), 0, 0])
            slope, offset = logistic_regression(inputs, labels, usual, pull, weights).reshape(2, 3)
            lines.append(cls(slope=slope.tolist(), offset=(offset - centre * slope).tolist()))
        return replace(lines[0], others=tuple(lines[1:]))

    def following(self, data: FeatureStore, rows: Events, logits: np.ndarray) -> Calibration:
        """With the offsets that give the latest of these rows, which are in order, their own rate."""
        since, lines = int(rows.time.min()) // HOUR * HOUR, []  # rounded, or it would be one user's own time
        scores = replace(self, since=since)(data, rows, logits)
        earlier: list[Any] = [self, *self.others]
        for line, (own, labels, weights) in zip(earlier, _each_goal(data, rows), strict=True):
            counts = np.ones(len(own)) if rows.weight is None else rows.weight[own]
            shift = _latest_shift(np.log(scores[own] / (1 - scores[own]), dtype=np.float64), labels, weights, counts)
            lines.append(replace(line, offset=(line.offset[0] + shift, *line.offset[1:]), drift=line.drift + shift))
        return replace(lines[0], since=since, others=tuple(lines[1:]))


def calibrated(logits: np.ndarray, lines: np.ndarray, new_user: np.ndarray, new_item: np.ndarray) -> np.ndarray:
    """`lines` are [3, rows, 2]: those of each row's goal."""
    base, user, item = lines
    slope, offset = (base + user * new_user[:, None] + item * new_item[:, None]).T
    return sigmoid(np.maximum(slope, MIN_SLOPE) * logits + offset).clip(EPSILON, 1 - EPSILON).astype(np.float32)


def _each_goal(data: FeatureStore, rows: Events) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Its rows, their labels and their weights."""
    goal, weights = data.goal_of(rows), data.true_weights(rows)
    for number in range(len(data.schema.goals) or 1):
        own = np.flatnonzero(goal == number)
        yield own, rows.label[own], np.ones(len(own)) if weights is None else weights[own]


def _latest_shift(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> float:
    """The events that count are halved for as long as the later half shows that the rate has changed.

    `counts` are how many events each row is evidence of: a sampled negative weighs much, and is still one.
    """
    shift, count, needed = 0.0, len(labels), 1.0  # standard errors
    changed = False
    while min(counts[-count:] @ labels[-count:], counts[-count:] @ (1 - labels[-count:])) >= FEWEST and count > FEWEST:
        chances, shares = sigmoid(logits[-count:] + shift), weights[-count:] / weights[-count:].sum()
        rate = shares @ labels[-count:]
        error = np.sqrt((shares**2 / counts[-count:]) @ (labels[-count:] - chances) ** 2)
        if abs(shares @ chances - rate) > max(TOLERANCE * min(rate, 1 - rate), needed * error):
            shift, changed = _shift(logits[-count:], shares, rate), count < len(labels)
        count, needed = count // 2, CHANGING if changed else CHANGED
    return shift


def _shift(logits: np.ndarray, shares: np.ndarray, rate: float) -> float:
    """What to add to the logits for their mean chance to be `rate`, by bisection."""
    low, high = -20.0, 20.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if shares @ sigmoid(logits + middle) < rate else (low, middle)
    return low
