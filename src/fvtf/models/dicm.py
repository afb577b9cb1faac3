"""Ge et al., "Image Matters: Visually Modeling User Behaviors Using Advanced Model Server", 2018."""

from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import PAPER_ENCODER, Inputs
from fvtf.nn.attention import AttentivePool, clicked
from fvtf.nn.dense import DeepSettings, Norm, mlp
from fvtf.nn.fields import take


class DICM(Network):
    """An MLP over the fields, the target's picture, and two attentive poolings of the clicked pictures."""

    class Settings(DeepSettings):
        picture_layers: tuple[PositiveInt, ...] = Field((256, 64, 12), min_length=1)
        attention: PositiveInt = 32  # hidden units that score a clicked picture
        history: PositiveInt = 5

    recipe = Recipe(epochs=4, learning_rate=0.005, embedding_l2=1000)
    image_encoder = PAPER_ENCODER

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.inputs = Inputs(shape, settings.width)
        visual = settings.picture_layers[-1] if shape.picture else 0
        if visual:
            self.history = settings.history
            sizes = pairwise([shape.picture, *settings.picture_layers])
            self.picture = nn.Sequential(*(part for size in sizes for part in (nn.Linear(*size), nn.PReLU())))[:-1]
            self.by_picture = AttentivePool(visual, visual, settings.attention)
            self.by_fields = AttentivePool(visual, self.inputs.item_fields * settings.width, settings.attention)
        joined = self.inputs.fields * settings.width + 3 * visual
        self.deep = nn.Sequential(Norm(joined), mlp(joined, settings))

    def forward(self, batch: Batch) -> Tensor:
        item = take(self.inputs.items(batch).flatten(1), batch.item)
        parts = [self.inputs.users(batch).flatten(1), item]
        if self.history:
            pictures = self.picture(batch.pictures)  # [I, visual]
            target, (present, past) = take(pictures, batch.item), clicked(batch.history, pictures)
            parts += [target, self.by_picture(target, past, present), self.by_fields(item, past, present)]
        return self.deep(torch.cat(parts, dim=1))
