"""Fit a Gaussian belief to every user and item, by turns, each around a prior that its features give."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fvtf.config import Effort
from fvtf.data.entities import Entities
from fvtf.taste.coordinates import activity, coordinates
from fvtf.taste.features import Features, Layout
from fvtf.taste.kernels import BIAS_VARIANCE, FACTOR_VARIANCE, F, aligned, spread
from fvtf.taste.pairs import Edges, Pairs
from fvtf.taste.priors import Prior, Regression
from fvtf.taste.solver import solve

SAMPLE = 50_000  # entities from which a prior is learned
CHUNK = 2**15
DENSE_FROM = 15  # pairs for each user and item, from which wide beliefs pay


class Plan(NamedTuple):
    width: int
    sweeps: int
    coordinates: int
    variance: float  # of a factor, to begin with

    @staticmethod
    def of(effort: Effort, pairs: Pairs) -> "Plan":
        entities = np.count_nonzero(pairs.of_users.counts) + np.count_nonzero(pairs.of_items.counts)
        plan = {"quick": Plan(16, 7, 48, 0.25), "normal": Plan(32, 12, 96, 0.2), "best": Plan(32, 18, 160, 0.2)}[effort]
        return plan if len(pairs) >= DENSE_FROM * entities else plan._replace(width=8, coordinates=32)


class Side:
    """The beliefs about all users, or all items, while they are fitted."""

    def __init__(
        self, entities: Entities, layout: Layout, edges: Edges, codes: int, prior_variance: np.ndarray
    ) -> None:
        self.entities, self.layout, self.edges, self.codes = entities, layout, edges, codes
        self.prior_variance = prior_variance.astype(F)
        self.fitted = np.flatnonzero(edges.counts)
        self.sample = self.fitted[:: -(-len(self.fitted) // SAMPLE)]
        shape = len(entities), len(prior_variance)
        self.mean, self.variance, self.prior = aligned(*shape), aligned(*shape), aligned(*shape)
        self.variance[:] = self.prior_variance / 100

    def resume(self) -> None:
        """Start from the stored beliefs. An entity that is new to fitting has a stranger's prior."""
        belief, width = self.entities["belief"], self.mean.shape[1]
        self.mean[:] = belief[:, :width]
        self.variance[:, 0], self.variance[:, 1:] = belief[:, BIAS_VARIANCE], belief[:, [FACTOR_VARIANCE]]
        self.prior[:] = self.entities["prior"]

    def step(
        self, other: "Side", base: float, which: np.ndarray, slots: np.ndarray | None, cavities: np.ndarray | None
    ) -> None:
        mine = self.edges, self.mean, self.variance, self.prior, self.prior_variance[None]
        wanted = (np.zeros(0, np.int32), np.zeros((0, 0), F)) if slots is None else (slots, cavities)
        width, counts = len(self.prior_variance), self.edges.counts[which]

        def work(first: int, end: int) -> None:
            room = aligned(width, width), np.empty((counts[first:end].max(initial=0), 2), F)
            solve(which[first:end], *mine, other.mean, other.variance, F(base), *wanted, *room, (0,) * width)

        spread(work, len(which), np.cumsum(counts))

    def learn_variance(self) -> None:
        """EM for the factors, whose slow steps keep them from collapsing. MacKay's faster rule for the bias."""
        gaps, variance = (self.mean[self.sample] - self.prior[self.sample]) ** 2, self.variance[self.sample]
        known = (1 - variance[:, 0] / self.prior_variance[0]).clip(min=0.01).sum()
        self.prior_variance = (gaps + variance).mean(0)
        self.prior_variance[0] = np.clip((gaps[:, 0].sum() + 0.5) / (known + 1), 0.01, 10)

    def learn_prior(self, expect: Callable[[], tuple[Prior, np.ndarray]]) -> None:
        prior = expect()[1]
        self.mean += (prior - self.prior) * np.minimum(self.variance / self.prior_variance, 1)
        self.prior = prior

    def expectation(self, extra: Sequence[np.ndarray] = ()) -> Callable[..., tuple[Prior, np.ndarray]]:
        """A function that regresses the beliefs, as they then stand, on the features and on `extra`.

        It gives the map, and what it expects of each entity without knowing that entity's events.
        """
        sample = self.sample
        regression = Regression(Features.of(self.entities, self.layout, sample, extra), len(sample), self.codes)
        others = np.setdiff1d(np.arange(len(self.entities)), sample, assume_unique=True)

        def expect(without: int | None = None) -> tuple[Prior, np.ndarray]:
            # A belief is its evidence shrunk towards the prior. Undo that, and weigh it by how much was learned.
            learned = (1 - self.variance[sample] / self.prior_variance).clip(min=0.02)
            fits = []
            for name, columns in (("bias", slice(1)), ("factors", slice(1, None))):
                weight, prior = learned[:, columns].max(1), self.prior[sample, columns]
                target = prior + (self.mean[sample, columns] - prior) / weight[:, None]
                fits.append(regression.fit(name, target, weight, without))
            mapping, expected = Prior.beside([fit[0] for fit in fits]), np.empty_like(self.mean)
            expected[sample] = np.hstack([fit[1] for fit in fits])
            for first in range(0, len(others), CHUNK):
                rows = others[first : first + CHUNK]
                expected[rows] = mapping(Features.of(self.entities, self.layout, rows, extra), len(rows))
            return mapping, expected

        return expect

    def beliefs(self) -> np.ndarray:
        variances = self.variance[:, 0], self.variance[:, 1:].mean(1)
        return np.column_stack([self.mean, *variances, self.edges.counts.astype(F)])

    def store(self, expect: Callable[[], tuple[Prior, np.ndarray]]) -> Prior:
        """Write the arrays `belief`, `stranger` and `prior` of the entities, and give the strangers' map."""
        mapping, expected = expect()
        error = ((self.mean[self.sample] - expected[self.sample]) ** 2 + self.variance[self.sample]).mean(0)
        stranger = np.hstack([expected, np.tile(F([error[0], error[1:].mean(), 0]), (len(expected), 1))])
        fitted = (self.edges.counts > 0)[:, None]
        self.entities["stranger"] = stranger
        self.entities["belief"] = np.where(fitted, self.beliefs(), stranger)
        self.entities["prior"] = np.where(fitted, self.prior, expected)
        return mapping


def converge(users: Side, items: Side, pairs: Pairs, base: float, plan: Plan, by_company: bool, seed: int) -> None:
    """All sweeps but the last. With `by_company`, who met what informs the priors too."""
    random = np.random.default_rng(seed)
    places = coordinates(pairs, plan.coordinates, random)
    start = places[1][:, : plan.width - 1] + 0.01 * random.standard_normal((pairs.items, plan.width - 1), F)
    items.mean[:, 1:] = start * np.sqrt(plan.variance * (plan.width - 1) / (start**2).sum(1, keepdims=True))
    expectations = [
        side.expectation([place, activity(side.edges.counts)] if by_company else [])
        for side, place in zip((users, items), places, strict=True)
    ]
    for sweep in range(plan.sweeps - 1):
        for side, other, expect in zip((users, items), (items, users), expectations, strict=True):
            side.step(other, base, side.fitted, None, None)
            if sweep < plan.sweeps - 2 and sweep % 3 == 1:
                side.learn_prior(expect)
            elif 0 < sweep < plan.sweeps - 2:
                side.learn_variance()
