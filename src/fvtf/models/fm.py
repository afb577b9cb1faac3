"""Rendle, "Factorization Machines", 2010."""

from pydantic import PositiveInt
from torch import Tensor

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import FirstOrder, Inputs
from fvtf.nn.interactions import pairwise_products


class FM(Network):
    """Logistic regression plus the inner product of every pair of fields."""

    class Settings(Strict):
        width: PositiveInt = 16

    recipe = Recipe(epochs=8, learning_rate=0.02, embedding_l2=15, mixed_precision=False)

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.linear, self.inputs = FirstOrder(shape), Inputs(shape, settings.width)

    def forward(self, batch: Batch) -> Tensor:
        return self.linear(batch) + pairwise_products(self.inputs(batch))
