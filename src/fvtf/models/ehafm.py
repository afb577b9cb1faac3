"""EHAFM, reconstructed from the FVTF paper's description of it."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import Inputs
from fvtf.nn.dense import Norm
from fvtf.nn.fusion import Fusion


class EHAFM(Network):
    """FVTF's multi-head bit-wise fusion over all the fields together: no towers, no pictures, a linear output."""

    class Settings(Strict):
        width: PositiveInt = 16
        layers: PositiveInt = 4
        heads: PositiveInt = 2
        dimension: PositiveInt = 32

    recipe = Recipe(epochs=4, learning_rate=0.006, embedding_l2=1000)

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.inputs = Inputs(shape, settings.width)
        self.norm = Norm(self.inputs.fields * settings.width)
        self.fusion = Fusion("bitwise", fields=self.inputs.fields, outputs=1, **settings.model_dump())
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        return self.fusion(self.norm(self.inputs(batch))).squeeze(1) + self.bias
