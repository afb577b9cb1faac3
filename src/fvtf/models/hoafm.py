"""Tao et al., "HoAFM: A High-order Attentive Factorization Machine for CTR Prediction", 2020."""

from pydantic import PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import FirstOrder, Inputs
from fvtf.nn.dense import Norm
from fvtf.nn.interactions import HigherOrders


class HoAFM(Network):
    """Logistic regression plus, for each order, a linear map of its normalised sum over the fields."""

    class Settings(Strict):
        width: PositiveInt = 16
        layers: PositiveInt = 3

    recipe = Recipe(epochs=5, learning_rate=0.01, embedding_l2=400, mixed_precision=False)

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.linear, self.inputs = FirstOrder(shape), Inputs(shape, settings.width, std=0.05)
        self.orders = HigherOrders(self.inputs.fields, settings.width, settings.layers)
        sums = settings.layers * settings.width
        self.out = nn.Sequential(Norm(sums), nn.Linear(sums, 1, bias=False), nn.Flatten(0))

    def forward(self, batch: Batch) -> Tensor:
        return self.linear(batch) + self.out(self.orders(self.inputs(batch)))
