"""Attention between fields, and over a user's history."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fvtf.nn.fields import take


class Attention(nn.Module):
    """Each of [N, Q, width] attends to [N, K, width]; gives the heads side by side, [N, Q, heads·size]."""

    def __init__(self, width: int, size: int, heads: int, scaled: bool = True) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, heads * size, bias=False) for _ in range(3))
        self.size, self.scale = size, size**-0.5 if scaled else 1

    def forward(self, asking: Tensor, asked: Tensor) -> Tensor:
        # With a dozen tokens, the time goes to the number of small products. So the keys' map folds into the
        # queries', the values' comes last, and the heads are further queries: two small products for all heads.
        query, key, value = (part.weight.unflatten(0, (-1, self.size)) for part in (self.query, self.key, self.value))
        queries = functional.linear(asking, (key.mT @ query * self.scale).flatten(0, 1))  # [N, Q, heads·width]
        weights = (asked @ queries.unflatten(2, (-1, asked.shape[2])).flatten(1, 2).mT).softmax(1)  # [N, K, Q·heads]
        own = torch.eye(len(value), dtype=value.dtype, device=value.device)[:, None, :, None]
        values = (own * value.unsqueeze(2)).flatten(2).flatten(0, 1)  # block-diagonal, [heads·size, heads·width]
        return functional.linear((weights.mT @ asked).view_as(queries), values)


def pool(scores: Tensor, values: Tensor, present: Tensor) -> Tensor:
    """The softmax-weighted mean of [L, B, width] over L, leaving out padding. An empty history gives zeros."""
    # A finite floor, not -inf, so that an empty history gives no NaN.
    weights = scores.masked_fill(~present, -1e9).softmax(0) * present  # [L, B]
    return (weights.unsqueeze(-1) * values).sum(0)


def clicked(history: Tensor, *tables: Tensor) -> tuple[Tensor, ...]:
    """For a [B, L] history: where it is present, [L, B], and its rows of each table, [L, B, width]."""
    rows = history.T.contiguous()  # with L first, sums and softmaxes over it run along whole vectors
    return rows >= 0, *(take(table, rows.clamp(min=0)) for table in tables)


class VisualPreference(nn.Module):
    """Σ_i α_i W_V I_i over the clicked pictures I_i, with α = softmax_i ⟨W_Q I_v, W_K I_i⟩ for the target's I_v."""

    def __init__(self, picture: int, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(picture, width, bias=False) for _ in range(3))

    def forward(self, pictures: Tensor, item: Tensor, history: Tensor) -> Tensor:
        # pictures: [I, picture], each projected once; item: [B]; history: [B, L]
        present, keys, values = clicked(history, self.key(pictures), self.value(pictures))
        return pool((take(self.query(pictures), item) * keys).sum(-1), values, present)  # [B, width]


class AttentivePool(nn.Module):
    """Pools a history's [L, B, width] with weights from a small network over each entry and a [B, query]."""

    def __init__(self, width: int, query: int, hidden: int) -> None:
        super().__init__()
        self.entry, self.query = nn.Linear(width, hidden, bias=False), nn.Linear(query, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)

    def forward(self, query: Tensor, values: Tensor, present: Tensor) -> Tensor:
        return pool(self.score((self.entry(values) + self.query(query)).relu()).squeeze(-1), values, present)


class TransformerLayer(nn.Module):
    """[N, Q, width] attends to [N, K, width], then passes a feed-forward block; each adds to what it read."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        size = -(-width // heads)
        self.attend, self.mix = Attention(width, size, heads), nn.Linear(heads * size, width, bias=False)
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, asking: Tensor, asked: Tensor) -> Tensor:
        tokens = asking + self.mix(self.attend(asking, asked))
        return tokens + self.feed(tokens)
