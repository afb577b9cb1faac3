"""A batch's fields as vectors, embedded once for each user and item."""

import torch
from torch import Tensor, nn

from fvtf.models.base import Batch, Shape
from fvtf.nn.fields import FieldEmbedding, Fields, take

PAPER_ENCODER = "efficientnet-b0-64"


class Inputs(nn.Module):
    """Gives each row's fields as [B, `fields`, width]: the user's, the context's, then the item's.

    Context counts as the user's side. A side without any field gets one of zeros, so no layer is ever empty.
    """

    def __init__(self, shape: Shape, width: int, std: float = 0.01) -> None:
        super().__init__()
        self.shape = shape
        self.embed = FieldEmbedding(shape.vocabulary, width, std)
        self.user_fields = max(len(shape.user) + len(shape.context), 1)
        self.item_fields = max(len(shape.item), 1)
        self.fields = self.user_fields + self.item_fields

    def forward(self, batch: Batch) -> Tensor:
        return torch.cat([self.users(batch), take(self.items(batch), batch.item)], dim=1)

    def users(self, batch: Batch) -> Tensor:
        """[B, user_fields, width]."""
        if not self.shape.user:
            return self._side(batch.context, self.shape.context)
        users = take(self.embed(batch.users, self.shape.user), batch.user)
        return torch.cat([users, self.embed(batch.context, self.shape.context)], 1) if self.shape.context else users

    def items(self, batch: Batch) -> Tensor:
        """[targets, item_fields, width], to be indexed by `batch.item`."""
        return self._side(batch.items.first(batch.targets), self.shape.item)

    def _side(self, fields: Fields, slots: tuple[int, ...]) -> Tensor:
        table = self.embed.weight
        return self.embed(fields, slots) if slots else table.new_zeros(fields.codes.shape[0], 1, table.shape[1])


class FirstOrder(nn.Module):
    """A bias plus one weight for each value of each field: [B] logits."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed = FieldEmbedding(shape.vocabulary, 1, std=0)
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        logits = self.bias.expand(batch.user.shape[0])
        for fields, rows in (batch.users, batch.user), (batch.items, batch.item), (batch.context, None):
            if slots := fields.codes.shape[1]:
                sums = self.embed(fields, (slots,)).flatten()
                logits = logits + (sums if rows is None else take(sums, rows))
        return logits
