"""Logistic regression."""

from torch import Tensor

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import FirstOrder


class LR(Network):
    """One weight for each value of each field."""

    recipe = Recipe(epochs=4, learning_rate=0.05, embedding_l2=1, mixed_precision=False)

    def __init__(self, shape: Shape, settings: Strict) -> None:
        super().__init__(shape, settings)
        self.linear = FirstOrder(shape)

    def forward(self, batch: Batch) -> Tensor:
        return self.linear(batch)
