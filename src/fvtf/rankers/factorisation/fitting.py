"""Fit or update the posteriors, and make from them the features of the network's training examples."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fvtf.config import Config
from fvtf.console import say
from fvtf.data import spill
from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.evaluation.metrics import auc
from fvtf.models.shape import LOGIT
from fvtf.rankers.factorisation.cavities import CavityRows
from fvtf.rankers.factorisation.ensemble import SideFit, joined, together
from fvtf.rankers.factorisation.gaussian import BIAS, FACTORS, PAIRS, SUMMARY, F, Lookup
from fvtf.rankers.factorisation.model import Factorisation
from fvtf.rankers.factorisation.pairs import Pairs, Triples, as_evidence
from fvtf.rankers.factorisation.posteriors import Posteriors
from fvtf.rankers.factorisation.side_information import Layout
from fvtf.rankers.factorisation.solver import NO_CAVITIES
from fvtf.rankers.factorisation.sweeps import (
    Hyperparameters,
    PriorRegression,
    SideEstimator,
    converge,
    initialise,
)

UPDATE_SWEEPS = 2
PRIORS_WIDTH, PRIORS_SWEEPS = 8, 4
STANDARDISED_ON = 50_000  # rows
CLEAR_GAIN = 0.005  # of validation AUC, for a second start to be kept
Sides = tuple[SideEstimator, SideEstimator]


class Learner:
    """Holds what fitting needs and a saved model does not. Dictionaries have the keys "user" and "item"."""

    def __init__(self, data: FeatureStore, config: Config, random: np.random.Generator) -> None:
        self.data, self.config, self.pairs = data, config, _pairs(data, config.negatives, random)
        self.layouts: dict[str, Layout] = {
            side: Layout(data.vocabulary.of(side), content.spans) for side, content in data.content.items()
        }
        self._regressions: list[dict[str, PriorRegression]] = []  # of each fit

    def fit(self, instances: Instances, valid: Events, checkpoint: Path | None) -> tuple[Factorisation, np.ndarray]:
        """The factorisation, and the instances' features."""
        if not self.data.schema.user:
            return self._fit_priors_alone(instances)
        say("Fitting a posterior to each user and item.")
        settings, schema = Hyperparameters.of(self.config.effort, self.pairs), self.data.schema
        rate = np.clip(self.pairs.of_users.likes.mean() / 255, 1e-4, 1 - 1e-4)
        base = float(np.log(rate / (1 - rate)))
        starts = settings.starts(self.pairs, labelled=bool(schema.label))
        cavity_rows, fits = CavityRows(self.pairs, instances), []
        for number in range(settings.fits):
            trials = [self._converged(start, base, number, checkpoint) for start in starts]
            users, items = trials.pop(_best(trials, valid))
            fits.append(self._last_sweep(users, items, base, {"user": users.active, "item": items.active}, cavity_rows))
        sides = {side: together([fit[side] for fit in fits]) for side in self.layouts}
        model = self._assembled(base, sides)
        features = self._raw_features(model, cavity_rows, sides)
        model.shift, model.scale = _standardisation(features)
        return model, model.standardised(features)

    def update(self, model: Factorisation, instances: Instances, new: Events) -> np.ndarray:
        """Refit the users and items whose pairs have changed, from where they stand. Gives the instances' features."""
        if not new.user.any():  # nobody's events change no pair
            return model.features(self.data, instances)
        users, items = self._estimators(model.prior_variances)
        users.resume(model.posteriors["user"])
        items.resume(model.posteriors["item"])
        changed = {
            "user": _changed(users, model.posteriors["user"], new.user),
            "item": _changed(items, model.posteriors["item"], new.item),
        }
        for _ in range(UPDATE_SWEEPS - 1):
            users.step_together(items, model.base, changed["user"])
            items.step_together(users, model.base, changed["item"])
        cavity_rows = CavityRows(self.pairs, instances)
        sides = self._last_sweep(users, items, model.base, changed, cavity_rows)
        model.priors = {side: fit.prior for side, fit in sides.items()}
        model.posteriors = {side: fit.posteriors for side, fit in sides.items()}
        model.until = self.data.history.last_time
        return model.standardised(self._raw_features(model, cavity_rows, sides))

    def prior_without(self, side: str, place: int) -> np.ndarray:
        """The cold-start means, had there been no such block or bag of side information."""
        means = [regressions[side].fit(without=place)[1] for regressions in self._regressions]
        return joined(means, means[0].shape[1])

    def _fit_priors_alone(self, instances: Instances) -> tuple[Factorisation, np.ndarray]:
        """Without users there are no pairs to leave out. So an item is known here by its columns and content alone."""
        rows, rate = instances.events, np.clip(instances.events.label.mean(), 1e-4, 1 - 1e-4)
        self.pairs = Pairs([(rows.user, rows.item, rows.label)], len(self.data.users), len(self.data.items))
        users, items = self._estimators(dict.fromkeys(self.layouts, np.ones(PRIORS_WIDTH)))
        base, regression = float(np.log(rate / (1 - rate))), PriorRegression(items)
        for _ in range(PRIORS_SWEEPS):
            items.step(users, base, items.active)
            items.learn_prior(regression)
        self._regressions.append({"item": regression})
        self.as_new = np.zeros(len(rows), bool)
        sides = {"user": users.result(PriorRegression(users), NO_CAVITIES.table)}
        sides["item"] = items.result(regression, NO_CAVITIES.table)
        for fit in sides.values():
            fit.posteriors.fitted[:] = fit.posteriors.cold_start
        model = self._assembled(base, sides)
        features = model.raw_features(
            self.data, instances, model.fitted_sources(instances.past, np.full(len(rows), -1))
        )
        model.shift, model.scale = _standardisation(features)
        return model, model.standardised(features)

    def _assembled(self, base: float, sides: dict[str, SideFit]) -> Factorisation:
        return Factorisation(
            base=base,
            timed=bool(self.data.schema.time),
            until=self.data.history.last_time,
            layouts=self.layouts,
            priors={side: fit.prior for side, fit in sides.items()},
            prior_variances={side: fit.prior_variance for side, fit in sides.items()},
            posteriors={side: fit.posteriors for side, fit in sides.items()},
            shift=np.zeros(1, F),
            scale=np.ones(1, F),
        )

    def _converged(self, settings: Hyperparameters, base: float, number: int, checkpoint: Path | None) -> Sides:
        variance = np.full(settings.width, settings.factor_variance)
        variance[BIAS] = 1
        users, items = self._estimators({"user": variance, "item": variance})
        seed, name = self.config.seed + 1000 * number, f"sweeps-{number}{'-by-labels' * settings.by_labels}"
        file = checkpoint and checkpoint.with_name(f"{checkpoint.name}-{name}.safetensors")
        regressions = initialise(users, items, self.pairs, settings, seed, labelled=bool(self.data.schema.label))
        converge(regressions, base, settings.sweeps - 1, file)
        return users, items

    def _estimators(self, variances: Mapping[str, np.ndarray]) -> Sides:
        data, codes = self.data, self.data.vocabulary.size
        users = SideEstimator(data.users, self.layouts["user"], self.pairs.of_users, codes, variances["user"])
        items = SideEstimator(data.items, self.layouts["item"], self.pairs.of_items, codes, variances["item"])
        return users, items

    def _last_sweep(
        self, users: SideEstimator, items: SideEstimator, base: float, which: dict[str, np.ndarray], rows: CavityRows
    ) -> dict[str, SideFit]:
        """It also gives the cavities."""
        user_cavities, item_cavities = (np.empty((len(rows), users.width + len(SUMMARY)), F) for _ in range(2))
        if len(which["item"]) < len(items.active):  # an item that is not refitted has its posterior for a cavity
            item_cavities = items.posteriors()[rows.items]
        users.step(items, base, which["user"], Lookup(user_cavities, rows.of_edges("user")))
        items.step(users, base, which["item"], Lookup(item_cavities, rows.of_edges("item")))
        regressions = {"user": PriorRegression(users), "item": PriorRegression(items)}
        self._regressions.append(regressions)
        return {
            "user": users.result(regressions["user"], user_cavities),
            "item": items.result(regressions["item"], item_cavities),
        }

    def _raw_features(self, model: Factorisation, rows: CavityRows, sides: dict[str, SideFit]) -> np.ndarray:
        cavities = {side: fit.cavities for side, fit in sides.items()}
        sources = rows.sources(cavities, model.timed, self.config.seed)
        self.as_new = sources.as_new  # the examples that take their item as a new one
        return model.raw_features(self.data, rows.instances, sources)


def _best(trials: list[Sides], valid: Events) -> int:
    def merit(number: int) -> float:
        user, item = trials[number][0].mean[valid.user], trials[number][1].mean[valid.item]
        logits = user[:, BIAS] + item[:, BIAS] + (user[:, FACTORS] * item[:, FACTORS]).sum(1)
        return (auc(valid.label, logits) or 0) - number * CLEAR_GAIN

    return max(range(len(trials)), key=merit) if len(trials) > 1 else 0


def _standardisation(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shift and the scale. A feature that never varied is scaled to zero, and the logit stays as it is."""
    sample = features[:: -(-len(features) // STANDARDISED_ON)]
    shift, deviation = sample.mean(0), sample.std(0)
    scale = np.where(deviation > 1e-3, 1 / deviation.clip(min=0.02), 0).astype(F)
    shift[LOGIT], scale[LOGIT] = 0, 1
    return shift, scale


def _pairs(data: FeatureStore, negatives: int, random: np.random.Generator) -> Pairs:
    """Those of the whole history."""
    past = data.history.whole(len(data.users))

    def triples(span: tuple[int, int]) -> Triples:
        part = past.span(*span)
        return as_evidence(data, (span[0] + part.owner, part.item, part.label), negatives, random)

    return Pairs(map(triples, spill.spans(past.start)), len(data.users), len(data.items))


def _changed(side: SideEstimator, saved: Posteriors, named: np.ndarray) -> np.ndarray:
    """Those that are named, and those with other pairs than they were fitted to, such as the validation events'."""
    counts = side.edges.counts
    is_named = spill.counts(named, len(counts)) > 0
    return np.flatnonzero((counts > 0) & (is_named | (counts != saved.fitted[:, PAIRS])))
