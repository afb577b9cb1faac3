"""Bit-wise fusion of M fields, and the two alternatives that the paper tests it against."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from fvtf.nn.attention import Attention

FusionKind = Literal["bitwise", "mlp", "self-attention"]


def pair_weights(free: Tensor) -> Tensor:
    """Bit-wise attention a_ij from a free [..., M, M, D]: zero where j = i, and of unit length over j."""
    others = 1 - torch.eye(free.shape[-2], dtype=free.dtype, device=free.device).unsqueeze(-1)
    return functional.normalize(free * others, dim=-2)


def _projection(inputs: int, outputs: int) -> nn.Linear:
    """A map that keeps unit variance at first, so that high orders neither vanish nor explode."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    return layer


def _joined_product(parts: Sequence[Tensor], layer: nn.Linear) -> Tensor:
    """`layer(cat(parts))` for equal [N, C] parts, without the copy that joins them or the one that parts gradients."""
    weights = layer.weight.to(parts[0].dtype).split(parts[0].shape[1], dim=1)  # autocast skips in-place products
    total = parts[0] @ weights[0].T
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total.addmm_(part, weight.T)
    return total


class BitwiseLayer(nn.Module):
    """e_i ← LeakyReLU(W_O [e_i ⊙ Σ_j a_ij^h ⊙ W x_j, for each head h])."""

    def __init__(self, fields: int, width: int, dimension: int, heads: int) -> None:
        super().__init__()
        self.project = _projection(width, dimension)
        self.attention = nn.Parameter(torch.randn(heads, fields, fields, dimension))
        self.mix = _projection(heads * dimension, dimension)

    def forward(self, order: Tensor, flat: Tensor) -> Tensor:
        # order: [N, M, D]; flat: the fields x, [N, M·width]
        # The attention does not depend on the input, so it folds into the projection: a head's Σ_j is
        # one matrix product, with no [N, M, M, D] tensor.
        weights = pair_weights(self.attention).transpose(2, 3).unsqueeze(-1)  # [H, M, D, M, 1]
        folded = (weights * self.project.weight.unsqueeze(1)).flatten(3).flatten(1, 2)  # [H, M·D, M·width]
        heads = [order * functional.linear(flat, fold).view_as(order) for fold in folded.unbind()]
        return functional.leaky_relu(_joined_product([head.flatten(0, 1) for head in heads], self.mix)).view_as(order)


class MlpLayer(nn.Linear):
    """A dense layer over all fields at once."""

    def __init__(self, fields: int, width: int, dimension: int, heads: int) -> None:
        super().__init__(fields * dimension, fields * dimension)

    def forward(self, order: Tensor, flat: Tensor) -> Tensor:  # type: ignore[override]
        return functional.leaky_relu(super().forward(order.flatten(1))).view_as(order)


class SelfAttentionLayer(nn.Module):
    """Multi-head self-attention with a residual, each head D wide."""

    def __init__(self, fields: int, width: int, dimension: int, heads: int) -> None:
        super().__init__()
        self.attend = Attention(dimension, dimension, heads)
        self.mix = _projection(heads * dimension, dimension)

    def forward(self, order: Tensor, flat: Tensor) -> Tensor:
        return functional.leaky_relu(order + self.mix(self.attend(order, order)))


class Fusion(nn.Module):
    """Fields [N, M, width] to `layers` + 1 orders [N, M, D], and those, flattened, linearly to [N, outputs]."""

    def __init__(
        self, kind: FusionKind, *, fields: int, width: int, dimension: int, layers: int, heads: int, outputs: int
    ) -> None:
        super().__init__()
        layer = {"bitwise": BitwiseLayer, "mlp": MlpLayer, "self-attention": SelfAttentionLayer}[kind]
        self.first = _projection(width, dimension)
        self.layers = nn.ModuleList(layer(fields, width, dimension, heads) for _ in range(layers))
        self.out = nn.Linear((layers + 1) * fields * dimension, outputs, bias=False)

    def forward(self, fields: Tensor) -> Tensor:
        orders = [self.first(fields)]
        flat = fields.flatten(1).to(orders[0].dtype)  # under mixed precision, cast once and not in every head
        for layer in self.layers:
            orders.append(layer(orders[-1], flat))
        return _joined_product([order.flatten(1) for order in orders], self.out)
