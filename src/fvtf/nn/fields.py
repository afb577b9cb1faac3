"""Fields as tensors, and their embeddings."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SPARSE_FROM = 2**17  # rows of a table from which a step touches only those in its batch


class Fields(NamedTuple):
    """A field's vector is the sum over its slots of weight × embedding[code]."""

    codes: Tensor  # [N, slots], int64
    weights: Tensor  # [N, slots]

    def first(self, count: int | None) -> Fields:
        return Fields(self.codes[:count], self.weights[:count])


class FieldEmbedding(nn.Module):
    """One table for the values of all fields. The trainer applies `Recipe.embedding_l2` to it."""

    def __init__(self, vocabulary: int, width: int, std: float = 0.01) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(vocabulary, width).mul_(std))
        self.sparse = vocabulary >= SPARSE_FROM

    def forward(self, fields: Fields, slots: tuple[int, ...]) -> Tensor:
        """[N, sum(slots)] codes and weights to [N, len(slots), width]."""
        width = self.weight.shape[1]
        if not slots:
            return self.weight.new_zeros(fields.codes.shape[0], 0, width)
        if self.sparse:
            vectors = functional.embedding(fields.codes, self.weight, sparse=True)
        else:
            vectors = take(self.weight, fields.codes)
        vectors = vectors * fields.weights.unsqueeze(-1)  # [N, slots, width]
        if max(slots) == 1:
            return vectors
        bags = vectors.split(list(slots), dim=1)
        return torch.cat([bag.sum(1, keepdim=True) if bag.shape[1] > 1 else bag for bag in bags], dim=1)


def embeddings(network: nn.Module) -> dict[str, FieldEmbedding]:
    """By the names of their weights."""
    return {f"{name}.weight": part for name, part in network.named_modules() if isinstance(part, FieldEmbedding)}


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a backward pass that is repeatable and, on a CPU, several times faster."""
    if table.is_cuda:  # where it is index_select whose sums come in no fixed order
        return table[rows]
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])
