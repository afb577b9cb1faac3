"""Chen et al., "CMBF: Cross-Modal-Based Fusion Recommendation Algorithm", 2021."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import PAPER_ENCODER, Inputs
from fvtf.nn.attention import TransformerLayer
from fvtf.nn.dense import DeepSettings, Norm, mlp
from fvtf.nn.fields import take


class CMBF(Network):
    """A transformer for the fields and one for the picture, cross-attention both ways, and an MLP.

    The encoder gives one pooled vector, so a learned map splits that into the picture's tokens.
    """

    class Settings(DeepSettings):
        tokens: int = Field(4, ge=2)  # of a picture; attention to a single one would be trivial
        heads: PositiveInt = 2

    recipe = Recipe(epochs=4, learning_rate=0.005, embedding_l2=1000)
    image_encoder = PAPER_ENCODER

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        width, heads = settings.width, settings.heads
        self.inputs = Inputs(shape, width)
        self.tokens = settings.tokens if shape.picture else 0
        self.norm, self.of_fields = Norm(self.inputs.fields * width), TransformerLayer(width, heads)
        if self.tokens:
            self.split = nn.Linear(shape.picture, self.tokens * width)
            self.of_picture, self.to_picture, self.to_fields = (TransformerLayer(width, heads) for _ in range(3))
        self.deep = mlp((self.inputs.fields + self.tokens) * width, settings)

    def forward(self, batch: Batch) -> Tensor:
        fields = self.norm(self.inputs(batch))
        tokens = self.of_fields(fields, fields)  # [B, M, width]
        if self.tokens:
            picture = self.split(batch.pictures).unflatten(1, (self.tokens, -1))  # [I, tokens, width]
            picture = take(self.of_picture(picture, picture), batch.item)
            tokens = torch.cat([self.to_picture(tokens, picture), self.to_fields(picture, tokens)], dim=1)
        return self.deep(tokens.flatten(1))
