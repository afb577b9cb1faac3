"""A model of your own: a cross network (Wang et al., "DCN V2", 2021) over the fields and the item's picture.

fvtf --plugin examples/plugin.py compare shop/events.csv --items shop/items.csv --models cross,fm --out results
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe, Strict
from fvtf.models import register
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import Inputs
from fvtf.nn.fields import take


@register("cross")
class Cross(Network):
    class Settings(Strict):  # as in --set network.layers=3
        width: PositiveInt = 16
        layers: PositiveInt = 2

    recipe = Recipe(epochs=4, learning_rate=0.01, embedding_l2=10)
    image_encoder = "efficientnet-b0-64"

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.inputs = Inputs(shape, settings.width, std=0.1)
        self.picture = nn.Linear(shape.picture, settings.width) if shape.picture else None
        size = (self.inputs.fields + bool(shape.picture)) * settings.width
        self.layers = nn.ModuleList(nn.Linear(size, size) for _ in range(settings.layers))
        self.out = nn.Linear(size, 1)

    def forward(self, batch: Batch) -> Tensor:
        first = self.inputs(batch).flatten(1)  # [B, fields·width]
        if self.picture:  # projected once for each item, then looked up for each row
            first = torch.cat([first, take(self.picture(batch.pictures), batch.item)], dim=1)
        crossed = first
        for layer in self.layers:
            crossed = first * layer(crossed) + crossed
        return self.out(crossed).squeeze(1)  # [B] logits
