"""Fit a Gaussian posterior to every user and item, by turns, each around a prior that its side information gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from fvtf.config import Effort
from fvtf.console import progress, say
from fvtf.data import spill
from fvtf.data.entities import Entities
from fvtf.rankers.factorisation import solver
from fvtf.rankers.factorisation.coordinates import activity, coordinates
from fvtf.rankers.factorisation.ensemble import SideFit
from fvtf.rankers.factorisation.gaussian import BIAS, FACTORS, F, Lookup, aligned, means, stored, variances
from fvtf.rankers.factorisation.model import sketches
from fvtf.rankers.factorisation.pairs import Edges, Pairs
from fvtf.rankers.factorisation.posteriors import Posteriors
from fvtf.rankers.factorisation.priors import Prior, Regression
from fvtf.rankers.factorisation.side_information import Layout, SideInformation
from fvtf.rankers.factorisation.solver import NO_CAVITIES, Estimates
from fvtf.training import exchange, workers
from fvtf.training.checkpoints import Checkpoint

SAMPLE, CELLS = 50_000, 4_000_000  # the most entities, and entities × fields, from which a prior is learned
MANY = 200_000  # users and items, from which many coordinates would take too much memory
DENSE_FROM = 15  # pairs for each user and item, from which many factors pay
SMALL = 300_000  # pairs


class Hyperparameters(NamedTuple):
    width: int  # K: the bias and the factors
    sweeps: int
    coordinates: int
    factor_variance: float  # to begin with
    fits: int = 1  # from different random starts, to be averaged
    by_labels: bool = False  # whether the factors start from who liked what, and not from who met what

    @staticmethod
    def of(effort: Effort, pairs: Pairs) -> Hyperparameters:
        entities = np.count_nonzero(pairs.of_users.counts) + np.count_nonzero(pairs.of_items.counts)
        settings = BY_EFFORT[effort]
        if len(pairs) < DENSE_FROM * entities:
            return settings._replace(width=8, coordinates=32)  # more of either would fit noise
        return settings if entities < MANY else settings._replace(coordinates=32)

    def starts(self, pairs: Pairs, *, labelled: bool) -> list[Hyperparameters]:
        """Where who met what says little of who likes what, small factors collapse before they find a pattern.

        So a log that is small, and dense enough to hold one, is also fitted from large factors that follow its labels.
        """
        entities = np.count_nonzero(pairs.of_users.counts) + np.count_nonzero(pairs.of_items.counts)
        bold = self._replace(by_labels=True, factor_variance=0.6)
        return [self, bold] if labelled and 5 * entities <= len(pairs) <= SMALL else [self]


BY_EFFORT = {
    "quick": Hyperparameters(width=16, sweeps=7, coordinates=48, factor_variance=0.25),
    "normal": Hyperparameters(width=32, sweeps=12, coordinates=96, factor_variance=0.2),
    "best": Hyperparameters(width=32, sweeps=12, coordinates=96, factor_variance=0.2, fits=2),
}


class SideEstimator:
    """The posteriors of all users, or all items, while they are fitted."""

    def __init__(
        self, entities: Entities, layout: Layout, edges: Edges, codes: int, prior_variance: np.ndarray
    ) -> None:
        self.entities, self.layout, self.edges, self.codes = entities, layout, edges, codes
        self.prior_variance, self.width = prior_variance.astype(F), len(prior_variance)
        self.active = np.flatnonzero(edges.counts)  # those with pairs
        self.at_once = min(SAMPLE, CELLS // max(len(layout.fields), 1))
        self.sample = self.active[:: -(-len(self.active) // self.at_once)]
        self.mean, self.variance, self.prior_mean = (aligned(len(entities), self.width) for _ in range(3))
        self.variance[:] = self.prior_variance / 100
        self.estimates = Estimates(self.mean, self.variance, self.prior_mean, self.prior_variance[None])  # as views

    def resume(self, saved: Posteriors) -> None:
        """Start from the saved posteriors. An entity that is new to fitting has its cold-start prior."""
        self.mean[:] = means(saved.fitted)
        self.variance[:] = variances(saved.fitted)
        self.prior_mean[:] = saved.prior_mean

    def step(self, other: SideEstimator, base: float, which: np.ndarray, cavities: Lookup = NO_CAVITIES) -> None:
        solver.sweep(which, self.edges, self.estimates, other.estimates, base, cavities)
        spill.release()

    def step_together(self, other: SideEstimator, base: float, which: np.ndarray) -> None:
        """Each worker takes a run of the entities, and then all have the result."""
        cost = np.cumsum(self.edges.counts[which])
        cuts = np.searchsorted(cost, np.arange(1, workers.count()) * cost[-1] / workers.count())
        runs = np.split(which, cuts)
        self.step(other, base, runs[workers.rank()])
        for rank, run in enumerate(runs):
            if len(run):
                rows = slice(run[0], run[-1] + 1)
                exchange.copy_from(rank, map(torch.from_numpy, (self.mean[rows], self.variance[rows])))

    def learn_variance(self) -> None:
        """EM for the factors, whose slow steps keep them from collapsing. MacKay's faster rule for the bias."""
        squares, variance = (self.mean[self.sample] - self.prior_mean[self.sample]) ** 2, self.variance[self.sample]
        well_determined = (1 - variance[:, BIAS] / self.prior_variance[BIAS]).clip(min=0.01).sum()
        self.prior_variance[:] = (squares + variance).mean(0)
        self.prior_variance[BIAS] = np.clip((squares[:, BIAS].sum() + 0.5) / (well_determined + 1), 0.01, 10)

    def learn_prior(self, regression: PriorRegression) -> None:
        """A posterior follows its prior as far as its events have left it open."""
        _, prior_mean = regression.fit()
        self.mean += (prior_mean - self.prior_mean) * np.minimum(self.variance / self.prior_variance, 1)
        self.prior_mean[:] = prior_mean

    def posteriors(self) -> np.ndarray:
        return stored(self.mean, self.variance, self.edges.counts)

    def result(self, regression: PriorRegression, cavities: np.ndarray) -> SideFit:
        """A cold-start posterior is the regression's prediction, with its mean squared error for a variance."""
        prior, predicted = regression.fit()
        error = ((self.mean[self.sample] - predicted[self.sample]) ** 2 + self.variance[self.sample]).mean(0)
        cold_start, has_pairs = stored(predicted, error, 0), (self.edges.counts > 0)[:, None]
        posteriors = Posteriors(
            fitted=np.where(has_pairs, self.posteriors(), cold_start),
            cold_start=cold_start,
            prior_mean=np.where(has_pairs, self.prior_mean, predicted),
            sketch=sketches(self.entities.content, self.layout),
        )
        return SideFit(prior, self.prior_variance, posteriors, cavities)


class PriorRegression:
    """Regresses one side's posteriors, as they stand at each fit, on its side information and the blocks `extra`."""

    def __init__(self, side: SideEstimator, extra: Sequence[np.ndarray] = ()) -> None:
        self.side, self.extra = side, extra
        self.regression = Regression(self._inputs(side.sample), len(side.sample), side.codes)

    def fit(self, without: int | None = None) -> tuple[Prior, np.ndarray]:
        """The map, and what it predicts for each entity without knowing that entity's events."""
        side, sample = self.side, self.side.sample
        predicted, parts = np.empty_like(side.mean), []
        # A posterior is its evidence shrunk towards the prior. Undo that, and weight it by how much was learned.
        learned = (1 - side.variance[sample] / side.prior_variance).clip(min=0.02)
        for kind, columns in enumerate((slice(BIAS, BIAS + 1), FACTORS)):
            weight, prior_mean = learned[:, columns].max(1), side.prior_mean[sample, columns]
            target = prior_mean + (side.mean[sample, columns] - prior_mean) / weight[:, None]
            part, predicted[sample, columns] = self.regression.fit(kind, target, weight, without)
            parts.append(part)
        prior = Prior.beside(parts)
        others = np.delete(np.arange(len(predicted)), sample)
        for first in range(0, len(others), side.at_once):
            rows = others[first : first + side.at_once]
            predicted[rows] = prior(self._inputs(rows), len(rows))
        return prior, predicted

    def _inputs(self, rows: np.ndarray) -> SideInformation:
        extra = [block[rows] for block in self.extra]
        return SideInformation.of(self.side.entities.features(rows), self.side.layout, extra)


def initialise(
    users: SideEstimator, items: SideEstimator, pairs: Pairs, settings: Hyperparameters, seed: int, *, labelled: bool
) -> tuple[PriorRegression, PriorRegression]:
    """Start the items' factors from who met what. Gives both sides' regressions, which in a labelled log use it too."""
    random, factors = np.random.default_rng(seed), settings.width - 1
    user_places, item_places = coordinates(pairs, settings.coordinates, random)
    start = coordinates(pairs, factors, random, by_labels=True)[1] if settings.by_labels else item_places
    direction = start[:, :factors] + 0.01 * random.standard_normal((pairs.items, factors), F)
    squared_length = (direction**2).sum(1, keepdims=True)
    items.mean[:, FACTORS] = direction * np.sqrt(settings.factor_variance * factors / squared_length)
    user_extra = [user_places, activity(users.edges.counts)] if labelled else []
    item_extra = [item_places, activity(items.edges.counts)] if labelled else []
    return PriorRegression(users, user_extra), PriorRegression(items, item_extra)


def converge(regressions: Sequence[PriorRegression], base: float, sweeps: int, checkpoint: Path | None) -> None:
    """In each sweep the users take a step and then the items.

    Every third sweep refits the priors' means, and the others their variances. The first and the last do neither.
    """
    tensors: dict[str, torch.Tensor] = {}
    for each in regressions:
        arrays = each.side.estimates._asdict() | {"penalties": each.regression.penalties}
        tensors |= {f"{each.side.entities.key}.{name}": torch.from_numpy(array) for name, array in arrays.items()}
    saved = Checkpoint(checkpoint, tensors) if checkpoint else None
    done = saved.restore() if saved else []
    if done:
        say(f"Resuming after sweep {len(done)}.")
    with progress("Sweeps", sweeps - len(done)) as advance:
        for sweep in range(len(done), sweeps):
            for own, other in zip(regressions, reversed(regressions), strict=True):
                own.side.step_together(other.side, base, own.side.active)
                if sweep < sweeps - 1 and sweep % 3 == 1:
                    own.side.learn_prior(own)
                elif 0 < sweep < sweeps - 1:
                    own.side.learn_variance()
            done.append({"sweep": sweep})
            if saved:
                saved.save_if_due(done)
            advance(1)
