"""What every ranker does."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fvtf.config import Config, Recipe
from fvtf.data.entities import Entities, EntityArrays
from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.fields import Coded
from fvtf.data.schema import Entity
from fvtf.data.state import State
from fvtf.tracing import constant


class Needs(NamedTuple):
    """What a ranker wants of the feature store."""

    reads: tuple[str, ...]  # the kinds of content: "image", "text", "vector"
    image_encoder: str | None  # its own default, if it has one
    whole_pictures: bool  # the encoder's whole vector, and not only its principal components
    embeds_values: bool  # it learns a vector for each id and each value of a user or item column, from events
    time: bool  # a score depends on how long ago the user's events were


class Fitted(NamedTuple):
    ranker: Ranker
    curve: list[dict[str, float]]  # a row for each epoch
    valid_logits: np.ndarray
    ablation: list[dict[str, Any]]  # the validation AUC that each modality adds, where the ranker can tell
    columns: list[dict[str, Any]]  # and each column


class TracedRows(NamedTuple):
    """The rows that an export will be asked, which come after their users' last events."""

    user: Any
    item: Any
    context: Coded
    seconds: Any  # float64, since 1970
    later: Any  # float32, the seconds since the user's `FeatureStore.now_of`

    @staticmethod
    def fields(entities: Entities, rows: Any) -> Coded:
        return Coded(constant(entities.codes)[rows].astype(np.int64), constant(entities.weights)[rows])


class Ranker(ABC):
    """It owns its parameters, and reads everything else from the feature store that each call is given.

    Any number of threads may score at once, while none changes it. Opening and scoring load no slow library unless
    the ranker is made of one.
    """

    @classmethod
    @abstractmethod
    def needs(cls, config: Config) -> Needs: ...

    @classmethod
    @abstractmethod
    def recipe(cls, config: Config) -> Recipe:
        """How it is trained, with the user's changes. A wrong setting is refused here, before any work is done."""

    @classmethod
    @abstractmethod
    def fit(
        cls, data: FeatureStore, config: Config, train: Events, valid: Instances, checkpoint: Path | None
    ) -> Fitted:
        """The history holds `train`, and nothing else. Files whose names start as `checkpoint` does are its own."""

    @abstractmethod
    def update(self, data: FeatureStore, events: Events, absorbed: Events | None = None) -> None:
        """Learn from events that the history already holds. The vocabulary may have grown.

        `absorbed` are the latest of those that `absorb` was given since the last update.
        """

    def absorb(self, data: FeatureStore, events: Events) -> None:
        """`update` for a few events, without any work that grows with the log. That is left to the next `update`."""
        self.update(data, events)

    def observe(self, data: FeatureStore, events: Events) -> None:  # noqa: B027
        """In place of `update`, for events that only count as history: bring any running counts up to date."""

    def is_outgrown(self, data: FeatureStore) -> bool:
        """Whether the log has changed so much in size that `update` would fall clearly behind a new fit."""
        return False

    @abstractmethod
    def logits(self, data: FeatureStore, instances: Instances, *, as_future: bool = False) -> np.ndarray:
        """[N] float32. With `as_future`, labelled rows that it has learned from are scored as later ones will be."""

    def place(self, data: FeatureStore, side: Entity, rows: np.ndarray, before: EntityArrays) -> None:  # noqa: B027
        """These users or items are new or have changed. `before` is what their features were."""

    @abstractmethod
    def erase(self, data: FeatureStore, users: np.ndarray, codes: np.ndarray) -> None:
        """Forget all that is held for these users' rows, and for these codes of values that were theirs alone."""

    def take(self, side: Entity, rows: np.ndarray, *, cold: bool = False) -> Self:
        """One for `FeatureStore.take` of the same rows. With `cold`, without what their own events have taught."""
        return self

    @abstractmethod
    def traced(self, data: FeatureStore, rows: TracedRows) -> Any:
        """`logits` for an export, as an array of `fvtf.tracing` with every table inside."""

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def restore(cls, data: FeatureStore, config: Config, state: State) -> Self: ...
