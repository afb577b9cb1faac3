"""FVTF: Hu, Yu, Wu and Chen, "Multi-modal recommendation algorithm fusing visual and textual features", 2023."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from fvtf.config import Recipe, Strict
from fvtf.models.base import Batch, Network, Shape
from fvtf.models.inputs import PAPER_ENCODER, Inputs
from fvtf.nn.attention import VisualPreference
from fvtf.nn.dense import Norm
from fvtf.nn.fields import take
from fvtf.nn.fusion import Fusion, FusionKind


class FVTF(Network):
    """A user tower and an item tower of bit-wise fusion, which meet in one hidden layer."""

    class Settings(Strict):
        width: PositiveInt = 16  # d′, of a field
        picture_width: PositiveInt = 128  # d
        history: PositiveInt = 5
        fusion: FusionKind = "bitwise"
        layers: PositiveInt = 4
        heads: PositiveInt = 2
        dimension: PositiveInt = 32  # D
        hidden: PositiveInt = 384
        pictures: bool = True
        visual_preference: bool = True

    recipe = Recipe(epochs=4, learning_rate=0.004, embedding_l2=500)
    image_encoder = PAPER_ENCODER

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.pictures = settings.pictures and shape.picture > 0
        self.inputs = Inputs(shape, settings.width)
        if self.pictures:
            self.picture = nn.Linear(shape.picture, settings.picture_width, bias=False)
            self.picture_field = nn.Linear(settings.picture_width, settings.width, bias=False)
        if self.pictures and settings.visual_preference:
            self.history = settings.history
            self.preference = VisualPreference(settings.picture_width, settings.width)

        def tower(fields: int) -> nn.Sequential:
            # A tower ends with its half of the head's hidden layer, so an item's is computed once for all users.
            sizes = settings.model_dump(include={"width", "dimension", "layers", "heads"})
            fusion = Fusion(settings.fusion, fields=fields, outputs=settings.hidden, **sizes)
            return nn.Sequential(Norm(fields * settings.width), fusion)

        self.user_tower = tower(self.inputs.user_fields + (self.history > 0))
        self.item_tower = tower(self.inputs.item_fields + self.pictures)
        self.hidden_bias = nn.Parameter(torch.zeros(settings.hidden))
        self.out = nn.Linear(settings.hidden, 1)

    def forward(self, batch: Batch) -> Tensor:
        user, item = self.inputs.users(batch), self.inputs.items(batch)  # [B, M, d′], [targets, M, d′]
        if self.pictures:
            pictures = self.picture(batch.pictures)  # [I, d]
            item = torch.cat([item, self.picture_field(pictures[: batch.targets]).unsqueeze(1)], dim=1)
        if self.history:
            user = torch.cat([user, self.preference(pictures, batch.item, batch.history).unsqueeze(1)], dim=1)
        items = self.item_tower(item)
        hidden = self.user_tower(user) + take(items + self.hidden_bias.to(items.dtype), batch.item)
        return self.out(hidden.relu_()).squeeze(1)
