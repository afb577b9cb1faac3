"""The default model: a Bayesian factorisation gives features, a small network weighs them, and crosses correct it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fvtf.compiled import spread
from fvtf.config import Config, Effort, Recipe
from fvtf.data import spill
from fvtf.data.entities import EntityArrays
from fvtf.data.events import Events
from fvtf.data.examples import Examples, Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.instances import blanked, for_training, of_some_users
from fvtf.data.schema import Entity
from fvtf.data.state import State, prefixed, under
from fvtf.models import plus_arrays
from fvtf.rankers.base import Fitted, Needs, Ranker, TracedRows
from fvtf.rankers.crosses import Stages
from fvtf.rankers.factorisation import Factorisation, absorbing
from fvtf.rankers.head import Head, examples_of, network_recipe, shape_of
from fvtf.training import workers

# The network is small, and needs no more rows than this. The factorisation is fitted to all.
MAX_ROWS: dict[Effort, int] = {"quick": 300_000, "normal": 1_000_000, "best": 3_000_000}
CHUNK = 2**14  # rows whose features one thread holds at once
# A small log is fitted anew at OUTGROWN times the events of its last fit. A large one loses less, and waits for twice.
OUTGROWN, SMALL_LOG = 1.4, 200_000


@dataclass
class DefaultRanker(Ranker):
    factorisation: Factorisation
    head: Head
    stages: Stages
    fitted_events: int

    @classmethod
    def needs(cls, config: Config) -> Needs:
        return Needs(("image", "text", "vector"), None, whole_pictures=False, embeds_values=False, time=True)

    @classmethod
    def recipe(cls, config: Config) -> Recipe:
        return network_recipe(config, best=3)

    @classmethod
    def fit(
        cls, data: FeatureStore, config: Config, train: Events, valid: Instances, checkpoint: Path | None
    ) -> Fitted:
        from fvtf.rankers.ablation import Ablation
        from fvtf.rankers.crosses.fitting import fit_stages
        from fvtf.rankers.factorisation.fitting import Learner

        random = np.random.default_rng(config.seed)
        instances = _sample(data, config, train, MAX_ROWS[config.effort], random)
        learner = Learner(data, config, random)
        factorisation, features = learner.fit(instances, valid.events, checkpoint)
        ranker = cls(factorisation, Head(config, shape_of(data, features.shape[1])), Stages(), len(train))

        examples = examples_of(data, blanked(data, instances, random), 0, features)
        steering = examples_of(data, valid, 0, factorisation.features(data, valid))
        curve = ranker.head.fit(examples, steering, cls.recipe(config), checkpoint, labelled=bool(data.schema.label))

        def cold_logits(side: Entity) -> np.ndarray:
            return ranker.take(side, np.arange(len(data.side(side))), cold=True).logits(data, valid)

        fitted = Stages(), ranker._weigh(steering)
        if not workers.rank():
            logits = ranker._weigh(examples_of(data, instances, 0, features))
            logits[learner.as_new] = np.nan
            fitted = fit_stages(data, config, instances.events, logits, valid.events, fitted[1], cold_logits)
        ranker.stages, logits = workers.share(fitted)
        ablation = Ablation(factorisation, learner, ranker._weigh, ranker.stages, steering)
        return Fitted(ranker, curve, logits, ablation.of_modalities(), ablation.of_columns())

    def update(self, data: FeatureStore, events: Events, absorbed: Events | None = None) -> None:
        from fvtf.rankers.factorisation.fitting import Learner

        config = self.head.config
        random = np.random.default_rng([config.seed, len(events)])
        lessons = Events.concat([absorbed, events]) if absorbed else events
        instances = _sample(data, config, lessons, MAX_ROWS[config.effort] // 10, random)
        features = Learner(data, config, random).update(self.factorisation, instances, lessons)
        examples = examples_of(data, blanked(data, instances, random), 0, features)
        self.head = self.head.fine_tuned(examples, data.vocabulary, self.recipe(config))
        self.observe(data, events)

    def absorb(self, data: FeatureStore, events: Events) -> None:
        config = self.head.config
        random = np.random.default_rng([config.seed, data.history.events])
        absorbing.absorb(self.factorisation, data, events, config.negatives, random)
        self.head = self.head.grown(data.vocabulary, ["embed.weight"] if self.head.shape.context else [])
        self.observe(data, events)

    def observe(self, data: FeatureStore, events: Events) -> None:
        if self.stages.present:
            config = self.head.config
            instances = _sample(data, config, events, MAX_ROWS[config.effort], np.random.default_rng(config.seed))
            self.stages.update(data, instances.events, replace(self, stages=Stages()).logits(data, instances))

    def is_outgrown(self, data: FeatureStore) -> bool:
        growth = OUTGROWN if self.fitted_events < SMALL_LOG else 2
        return data.history.events > growth * self.fitted_events

    def logits(self, data: FeatureStore, instances: Instances, *, as_future: bool = False) -> np.ndarray:
        size = len(instances.events)
        if size <= CHUNK:
            features = self.factorisation.features(data, instances, as_future=as_future)
            logits = self._weigh(examples_of(data, instances, 0, features))
            return self.stages.logits(data, instances.events, logits, learned=as_future)
        result, order = np.empty(size, np.float32), spill.order(instances.owner)

        def work(first: int, end: int) -> None:
            for rows in np.split(order[first:end], range(CHUNK, end - first, CHUNK)):
                result[rows] = self.logits(data, instances.part(rows), as_future=as_future)

        spread(work, size)
        return result

    def place(self, data: FeatureStore, side: Entity, rows: np.ndarray, before: EntityArrays) -> None:
        self.factorisation.place(data.side(side), rows, before)

    def erase(self, data: FeatureStore, users: np.ndarray, codes: np.ndarray) -> None:
        self.factorisation.erase(users, codes, data.history.last_time)
        self.stages.erase(users, codes)
        self.head = self.head.without_codes(codes, ["embed.weight"] if self.head.shape.context else [])

    def take(self, side: Entity, rows: np.ndarray, *, cold: bool = False) -> Self:
        factorisation = self.factorisation.take(side, rows, cold=cold)
        return replace(self, factorisation=factorisation, stages=self.stages.take(side, rows, cold=cold))

    def traced(self, data: FeatureStore, rows: TracedRows) -> Any:
        from fvtf.rankers.crosses.traced import traced_stages
        from fvtf.rankers.factorisation.readout import traced_features

        features = traced_features(data, self.factorisation, rows)
        logits = plus_arrays.traced(self.head.weights, features, rows.context, self.head.shape.context)
        return traced_stages(data, self.stages, rows, logits)

    def state(self) -> State:
        meta, arrays = self.factorisation.state()
        arrays = prefixed("factorisation", arrays) | prefixed("network", self.head.weights)
        stages = self.stages.state()
        return State({"factorisation": meta, "fitted_events": self.fitted_events} | stages.meta, arrays | stages.arrays)

    @classmethod
    def restore(cls, data: FeatureStore, config: Config, state: State) -> Self:
        meta, arrays = state
        factorisation = Factorisation.restore(State(meta["factorisation"], under("factorisation", arrays)))
        head = Head(config, shape_of(data, factorisation.feature_count), under("network", arrays))
        return cls(factorisation, head, Stages.restore(data, state), meta["fitted_events"])

    def _weigh(self, examples: Examples) -> np.ndarray:
        return plus_arrays.logits(self.head.weights, examples, self.head.shape.context)


def _sample(data: FeatureStore, config: Config, events: Events, limit: int, random: np.random.Generator) -> Instances:
    """About `limit` rows at most, drawn negatives included."""
    rows_each = 1 if data.schema.label else 1 + config.negatives
    return for_training(data, of_some_users(data, events, limit // rows_each, random), config.negatives, random)
