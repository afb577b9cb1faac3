"""Explicit interactions of M fields, each taking [B, M, width]."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fvtf.nn.attention import Attention
from fvtf.nn.fusion import pair_weights


def pairwise_products(fields: Tensor) -> Tensor:
    """A factorisation machine's Σ_(i<j) ⟨x_i, x_j⟩, [B]."""
    total = fields.sum(1)
    return ((total * total).sum(1) - (fields * fields).sum((1, 2))) / 2


class CompressedInteractions(nn.Module):
    """xDeepFM's CIN: X^k_h = Σ_ij W^(k,h)_ij X^(k-1)_i ⊙ X^0_j. Gives each map's sum, [B, sum(maps)]."""

    def __init__(self, fields: int, maps: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(i * fields, h, bias=False) for i, h in pairwise([fields, *maps]))

    def forward(self, fields: Tensor) -> Tensor:
        # Autocast leaves element-wise products alone, and here they are most of the work.
        device = fields.device.type
        fields = fields.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else fields
        first = maps = fields.permute(1, 2, 0).contiguous()  # [M, width, B]: products run along the batch
        sums = []
        for layer in self.layers[:-1]:
            products = (maps.unsqueeze(1) * first).flatten(0, 1)  # [maps·M, width, B]
            maps = (layer.weight @ products.flatten(1)).unflatten(1, first.shape[1:])  # type: ignore[operator]
            sums.append(maps.sum(1).T)
        # The last layer is only ever summed, so its sum over the width can come before its weights.
        last = self.layers[-1]((maps.permute(2, 0, 1).contiguous() @ fields.mT).flatten(1))
        return torch.cat([*sums, last], dim=1)


class InteractingLayer(nn.Module):
    """AutoInt's layer: ReLU(unscaled multi-head self-attention + a projected residual), [B, M, heads·size]."""

    def __init__(self, width: int, size: int, heads: int) -> None:
        super().__init__()
        self.attend = Attention(width, size, heads, scaled=False)
        self.residual = nn.Linear(width, heads * size, bias=False)

    def forward(self, fields: Tensor) -> Tensor:
        return functional.relu(self.attend(fields, fields) + self.residual(fields))


class HigherOrders(nn.Module):
    """HoAFM's U_i^l = x_i ⊙ Σ_(j≠i) a_ij^l ⊙ LeakyReLU(U_j^(l-1)). Gives each Σ_i U_i^l, [B, layers·width]."""

    def __init__(self, fields: int, width: int, layers: int) -> None:
        super().__init__()
        self.attention = nn.Parameter(torch.randn(layers, fields, fields, width))

    def forward(self, fields: Tensor) -> Tensor:
        first = below = fields.permute(2, 1, 0).contiguous()  # [width, M, B]: Σ_j is a product for each coordinate
        sums = []
        for weights in pair_weights(self.attention).permute(0, 3, 1, 2).unbind():
            order = first * (weights @ below)
            below = functional.leaky_relu(order)
            sums.append(order.sum(1).T)
        return torch.cat(sums, dim=1)
