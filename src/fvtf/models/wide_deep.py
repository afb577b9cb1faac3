"""Cheng et al., "Wide & Deep Learning for Recommender Systems", 2016."""

from torch import Tensor

from fvtf.config import Recipe
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import FirstOrder, Inputs
from fvtf.nn.dense import DeepSettings, mlp


class WideDeep(Network):
    """Logistic regression plus an MLP over the fields."""

    Settings = DeepSettings
    recipe = Recipe(epochs=5, learning_rate=0.003, embedding_l2=1000)

    def __init__(self, shape: Shape, settings: DeepSettings) -> None:
        super().__init__(shape, settings)
        self.linear, self.inputs = FirstOrder(shape), Inputs(shape, settings.width)
        self.deep = mlp(self.inputs.fields * settings.width, settings)

    def forward(self, batch: Batch) -> Tensor:
        fields = self.inputs(batch)
        return self.linear(batch) + self.deep(fields.flatten(1)) + self.interactions(fields)

    def interactions(self, fields: Tensor) -> Tensor | float:
        """What DeepFM and xDeepFM add to the logit, from the same [B, M, width] fields."""
        return 0
