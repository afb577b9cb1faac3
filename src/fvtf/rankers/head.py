"""A network and its weights, as a part of a ranker. PyTorch is loaded when the network is first needed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fvtf.config import Config, Recipe
from fvtf.data.events import Events
from fvtf.data.examples import Examples, Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.fields import Coded, Side, Vocabulary
from fvtf.errors import FolderError
from fvtf.evaluation.metrics import auc, log_loss, sigmoid, user_auc
from fvtf.models import network_class
from fvtf.models.shape import Shape

if TYPE_CHECKING:
    import torch

    from fvtf.models.base import Network


class Head:
    """Without `saved` weights it is untrained."""

    def __init__(self, config: Config, shape: Shape, saved: Mapping[str, np.ndarray] | None = None) -> None:
        self.config, self.shape, self._saved = config, shape, saved

    @cached_property
    def device(self) -> torch.device:
        from fvtf.hardware import choose_device

        return choose_device(self.config.device)

    @cached_property
    def network(self) -> Network:
        kind = network_class(self.config.model)
        import torch

        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.config.seed)  # torch.manual_seed would reseed the GPUs too
            network = kind(self.shape, kind.Settings.parse(self.config.network, "network."))
        if self._saved is not None:
            try:
                network.load_state_dict({name: torch.from_numpy(array) for name, array in self._saved.items()})
            except RuntimeError as error:
                raise FolderError(
                    f"The saved weights do not fit the model {self.config.model!r}. If it comes from a plugin, "
                    f"give the file as it was in training. {' '.join(str(error).split())[:300]}"
                ) from None
        return network.to(self.device).eval()

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        if self._saved is not None and "network" not in vars(self):
            return self._saved
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}

    def logits(self, examples: Examples) -> np.ndarray:
        from fvtf.training.scoring import logits

        return logits(self.network, examples, self.device)

    def fit(
        self, examples: Examples, valid: Examples, recipe: Recipe, checkpoint: Path | None, *, labelled: bool
    ) -> list[dict[str, float]]:
        """The AUC steers. For clicks alone it is how well each user's clicks are ranked among drawn items."""
        from fvtf.training import loop

        def validate() -> dict[str, Any]:
            rows, scores = valid.rows, self.logits(valid)
            if not labelled:
                return {"valid_user_auc": user_auc(rows.user, rows.label, scores)}
            loss = log_loss(rows.label, sigmoid(scores), rows.weight)
            return {"valid_auc": auc(rows.label, scores, rows.weight), "valid_logloss": loss}

        file = checkpoint and checkpoint.with_name(f"{checkpoint.name}-network.safetensors")
        seed = self.config.seed
        return loop.fit(self.network, examples, validate, recipe, seed=seed, device=self.device, checkpoint=file)

    def fine_tuned(self, examples: Examples, vocabulary: Vocabulary, recipe: Recipe) -> Head:
        """After one gentle pass."""
        from fvtf.nn.fields import embeddings
        from fvtf.training import loop

        head = self.grown(vocabulary, list(embeddings(self.network)))
        loop.fit(head.network, examples, None, recipe.for_update(), seed=self.config.seed, device=head.device)
        return head

    def grown(self, vocabulary: Vocabulary, tables: list[str]) -> Head:
        """In the embedding tables of these names, a new code starts with the row that its value had while unseen."""
        unseen, weights = vocabulary.unseen_codes(self.shape.vocabulary), dict(self.weights)
        weights |= {name: np.concatenate([weights[name], weights[name][unseen]]) for name in tables}
        return Head(self.config, replace(self.shape, vocabulary=vocabulary.size), weights)

    def without_codes(self, codes: np.ndarray, tables: list[str]) -> Head:
        """With zeros in these rows of the embedding tables of these names."""
        weights = dict(self.weights)
        for name in tables:
            weights[name] = weights[name].copy()
            weights[name][codes] = 0
        return Head(self.config, self.shape, weights)


def shape_of(data: FeatureStore, features: int = 0) -> Shape:
    """The size of the network that the tables need."""

    def slots(side: Side) -> tuple[int, ...]:
        return tuple(field.slots for field in data.vocabulary.of(side))

    ids = any(field.kind == "id" for field in data.vocabulary.fields)
    picture = data.items.pictures.shape[1]
    return Shape(data.vocabulary.size, slots("user"), slots("item"), slots("context"), ids, picture, features)


def examples_of(data: FeatureStore, instances: Instances, likes: int, features: np.ndarray | None = None) -> Examples:
    """With each row's last so many `likes`."""
    events, owner, past, hidden = instances
    history = past.last_likes(owner, events.time if data.schema.time else None, hidden, likes)
    features = np.empty((len(events), 0), np.float32) if features is None else features
    return with_tables(data, events, history, features)


def with_tables(data: FeatureStore, events: Events, history: np.ndarray, features: np.ndarray) -> Examples:
    users, items = (Coded(side.codes, side.weights) for side in (data.users, data.items))
    return Examples(events, history, features, users, items, data.items.pictures)


def network_recipe(config: Config, best: int = 1) -> Recipe:
    """The network's own, with the user's changes. The `best` effort has so many times its epochs."""
    kind = network_class(config.model)
    kind.Settings.parse(config.network, "network.")
    usual = kind.recipe.epochs
    chosen = {"epochs": {"quick": max(usual // 2, 1), "normal": usual, "best": best * usual}[config.effort]}
    chosen |= config.recipe | ({"epochs": config.epochs} if config.epochs else {})
    return Recipe.parse(kind.recipe.model_dump() | chosen, "recipe.")
