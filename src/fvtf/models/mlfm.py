"""MLFM, multi-modal late fusion, reconstructed from the FVTF paper's description of it."""

import torch
from torch import Tensor, nn

from fvtf.config import Recipe
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import PAPER_ENCODER, Inputs
from fvtf.nn.dense import DeepSettings, mlp
from fvtf.nn.fields import take


class MLFM(Network):
    """A classifier of the fields, a classifier of the item's picture, and a learned blend of their two logits."""

    Settings = DeepSettings
    recipe = Recipe(epochs=5, learning_rate=0.003, embedding_l2=1000)
    image_encoder = PAPER_ENCODER

    def __init__(self, shape: Shape, settings: DeepSettings) -> None:
        super().__init__(shape, settings)
        self.inputs = Inputs(shape, settings.width)
        self.of_fields = mlp(self.inputs.fields * settings.width, settings)
        self.of_picture = mlp(shape.picture, settings) if shape.picture else None
        self.blend = nn.Parameter(torch.tensor([1.0, 0.1]))

    def forward(self, batch: Batch) -> Tensor:
        logits = self.blend[0] * self.of_fields(self.inputs(batch).flatten(1)).float()
        if self.of_picture is None:
            return logits
        return logits + self.blend[1] * take(self.of_picture(batch.pictures).float(), batch.item)
