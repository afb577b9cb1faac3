"""Song et al., "AutoInt: Automatic Feature Interaction Learning via Self-Attentive Neural Networks", 2019."""

from pydantic import PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import Inputs
from fvtf.nn.interactions import InteractingLayer


class AutoInt(Network):
    """Layers of self-attention between the fields, and a linear output."""

    class Settings(Strict):
        width: PositiveInt = 16
        layers: PositiveInt = 3
        heads: PositiveInt = 2
        dimension: PositiveInt = 32  # of each head

    recipe = Recipe(epochs=4, batch=2048, learning_rate=0.015, embedding_l2=20)

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.inputs = Inputs(shape, settings.width, std=0.1)
        outputs = settings.heads * settings.dimension
        widths = [settings.width] + [outputs] * (settings.layers - 1)
        self.layers = nn.Sequential(*(InteractingLayer(width, settings.dimension, settings.heads) for width in widths))
        self.out = nn.Linear(self.inputs.fields * outputs, 1)

    def forward(self, batch: Batch) -> Tensor:
        return self.out(self.layers(self.inputs(batch)).flatten(1)).squeeze(1)
