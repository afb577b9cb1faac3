"""He and McAuley, "VBPR: Visual Bayesian Personalized Ranking from Implicit Feedback", 2016."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import PAPER_ENCODER
from fvtf.nn.fields import FieldEmbedding, Fields, take


class VBPR(Network):
    """α + β_u + β_i + γ_uᵀγ_i + θ_uᵀE f_i + β′ᵀf_i, trained with log loss.

    β, γ and θ belong to the ids. Only where there are no ids are they sums over the side's fields.
    """

    class Settings(Strict):
        width: PositiveInt = 32  # of γ
        picture_width: PositiveInt = 16  # of θ

    recipe = Recipe(epochs=8, learning_rate=0.03, embedding_l2=8, weight_decay=3)
    image_encoder = PAPER_ENCODER

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.shape = shape
        self.embed = FieldEmbedding(shape.vocabulary, 1 + settings.width, std=0.03)  # β and γ
        self.bias = nn.Parameter(torch.zeros(()))
        if shape.picture:
            self.taste = FieldEmbedding(shape.vocabulary, settings.picture_width)  # θ
            self.picture = nn.Linear(shape.picture, 1 + settings.picture_width, bias=False)  # β′ and E

    def forward(self, batch: Batch) -> Tensor:
        user, item = (
            self._factors(self.embed, batch.users, batch.user),
            self._factors(self.embed, batch.items, batch.item),
        )
        logits = self.bias + user[:, 0] + item[:, 0] + (user[:, 1:] * item[:, 1:]).sum(1)
        if not self.shape.picture:
            return logits
        picture = take(self.picture(batch.pictures), batch.item)
        return logits + picture[:, 0] + (self._factors(self.taste, batch.users, batch.user) * picture[:, 1:]).sum(1)

    def _factors(self, embed: FieldEmbedding, fields: Fields, rows: Tensor) -> Tensor:
        slots = 1 if self.shape.ids else fields.codes.shape[1]
        if not slots:
            return embed.weight.new_zeros(rows.shape[0], embed.weight.shape[1])
        return take(embed(Fields(fields.codes[:, :slots], fields.weights[:, :slots]), (slots,)).squeeze(1), rows)
