"""Any network as a ranker: the paper's model, its baselines, and plugins."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fvtf.config import Config, Recipe
from fvtf.data import spill
from fvtf.data.events import Events
from fvtf.data.examples import Examples, Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.instances import blanked, by_goal, for_training
from fvtf.data.state import State, prefixed, under
from fvtf.models import network_class
from fvtf.rankers.base import Fitted, Needs, Ranker, TracedRows
from fvtf.rankers.head import Head, examples_of, network_recipe, shape_of, with_tables


@dataclass
class NetworkRanker(Ranker):
    head: Head

    @classmethod
    def needs(cls, config: Config) -> Needs:
        encoder = network_class(config.model).image_encoder
        reads = ("image",) if encoder else ()
        return Needs(reads, encoder, whole_pictures=bool(encoder), embeds_values=True, time=False)

    @classmethod
    def recipe(cls, config: Config) -> Recipe:
        return network_recipe(config)

    @classmethod
    def fit(
        cls, data: FeatureStore, config: Config, train: Events, valid: Instances, checkpoint: Path | None
    ) -> Fitted:
        ranker = cls(head := Head(config, shape_of(data)))
        examples = ranker._training_examples(data, train, np.random.default_rng(config.seed))
        steering = examples_of(data, valid, head.network.history)
        curve = head.fit(examples, steering, cls.recipe(config), checkpoint, labelled=bool(data.schema.label))
        return Fitted(ranker, curve, head.logits(steering), [], [])

    def update(self, data: FeatureStore, events: Events, absorbed: Events | None = None) -> None:
        config = self.head.config
        examples = self._training_examples(data, events, np.random.default_rng([config.seed, len(events)]))
        self.head = self.head.fine_tuned(examples, data.vocabulary, self.recipe(config))

    def logits(self, data: FeatureStore, instances: Instances, *, as_future: bool = False) -> np.ndarray:
        return self.head.logits(examples_of(data, instances, self.head.network.history))

    def erase(self, data: FeatureStore, users: np.ndarray, codes: np.ndarray) -> None:
        """A user's own embedding is that of their id, which is among the codes."""
        from fvtf.nn.fields import embeddings

        self.head = self.head.without_codes(codes, list(embeddings(self.head.network)))

    def traced(self, data: FeatureStore, rows: TracedRows) -> Any:
        from fvtf.rankers.modules import traced_network

        return traced_network(data, self.head.network, rows)

    def state(self) -> State:
        return State({}, prefixed("network", self.head.weights))

    @classmethod
    def restore(cls, data: FeatureStore, config: Config, state: State) -> Self:
        head = Head(config, shape_of(data), under("network", state.arrays))
        head.network.eval()  # built now, so that a missing plugin is named when the model is opened
        return cls(head)

    def _training_examples(self, data: FeatureStore, events: Events, random: np.random.Generator) -> Examples:
        """Of all the events, made some users at a time, since they may be more than memory holds."""
        negatives, likes = self.head.config.negatives, self.head.network.history

        def columns(part: list[np.ndarray]) -> list[np.ndarray]:
            instances = for_training(data, events.like(part), negatives, random)
            examples = examples_of(data, blanked(data, instances, random), likes)
            return [*examples.rows.arrays().values(), examples.history, examples.features]

        user, *others = events.arrays().values()
        start = spill.starts(spill.counts(user, len(data.users)))
        *rows, history, features = spill.concat(map(columns, spill.grouped(user, others, start)))
        kind = events if events.goals is None else by_goal(data, events.take(slice(0)))[0]
        return with_tables(data, kind.like(rows), history, features)
