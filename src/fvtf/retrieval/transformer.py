"""A small causal transformer over a user's latest items. The same lines score in NumPy and train in PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fvtf.data.history import Past

WINDOW, WIDTH, HEADS, LAYERS = 64, 64, 2, 2
GAPS = 32  # kinds of pause before an event, by the logarithm of its seconds
HIDDEN = -1e4  # the attention logit of an event that may not be seen
DISTANCES = (np.arange(WINDOW)[:, None] - np.arange(WINDOW)).clip(0)


class Operations(NamedTuple):
    """What the two libraries spell differently. Each works on the last axis."""

    normalise: Callable  # to a mean of 0 and a mean square of 1
    silu: Callable
    softmax: Callable
    dropout: Callable


class Windows(NamedTuple):
    """[B, WINDOW] events in a row, which may be of several users."""

    item: Any
    gap: Any
    mask: Any  # [B, 1, WINDOW, WINDOW]: 0 where the column is the row, or an earlier event of its user; else HIDDEN

    @staticmethod
    def of(past: Past, owner: np.ndarray, ends: np.ndarray) -> Windows:
        """Those that end before the events `ends`. `owner` is that of each event."""
        events = ends[:, None] + np.arange(-WINDOW, 0)
        user = np.where(events >= 0, owner.take(events, mode="clip"), -1)
        is_first = (events <= 0) | (owner.take(events - 1, mode="clip") != user)
        seconds = (past.time.take(events, mode="clip") - past.time.take(events - 1, mode="clip")).clip(0) / 1e6
        gap = np.where(is_first, GAPS - 1, np.ceil(np.log2(1 + seconds)).clip(max=GAPS - 2)).astype(np.int64)
        visible = (user[:, :, None] == user[:, None, :]) & np.tri(WINDOW, dtype=bool)
        item = past.item.take(events, mode="clip").astype(np.int64)
        return Windows(item, gap, (~visible * np.float32(HIDDEN))[:, None])


class Transformer(NamedTuple):
    """Attention has a learned bias by distance in place of positions, and a gate in place of a feed-forward block."""

    items: Any  # [items, WIDTH], for input and output alike, with a mean square of 1
    gaps: Any  # [GAPS, WIDTH]
    inward: Any  # [LAYERS, WIDTH, 4 WIDTH]: to queries, keys, values and gates
    outward: Any  # [LAYERS, WIDTH, WIDTH]
    distance: Any  # [LAYERS, HEADS, WINDOW]
    gain: Any  # [WIDTH]

    @staticmethod
    def untrained(items: int, random: np.random.Generator) -> Transformer:
        def normal(scale: float, *shape: int) -> np.ndarray:
            return scale * random.standard_normal(shape, np.float32)

        near = -np.log1p(np.arange(WINDOW, dtype=np.float32))
        inward, outward = normal(WIDTH**-0.5, LAYERS, WIDTH, 4 * WIDTH), normal(WIDTH**-0.5, LAYERS, WIDTH, WIDTH)
        distance, gain = np.tile(near, (LAYERS, HEADS, 1)), np.ones(WIDTH, np.float32)
        return Transformer(normal(1, items, WIDTH), normal(0, GAPS, WIDTH), inward, outward, distance, gain)

    def states(self, vectors: Any, windows: Windows, ops: Operations, wanted: int = WINDOW) -> Any:
        """[B, wanted, WIDTH] for the last events, from the items' `vectors` plus those of their gaps.

        A state's product with an item's vector is the logit that it comes next.
        """
        state, size = ops.dropout(vectors), len(vectors)
        for layer, (inward, outward, distance) in enumerate(zip(self.inward, self.outward, self.distance, strict=True)):
            rows = slice(-wanted if layer == LAYERS - 1 else 0, None)  # the next layer reads all
            parts = (ops.normalise(state) @ inward).reshape(size, WINDOW, 4, HEADS, -1)
            query, key, value, gate = parts.swapaxes(1, 3).swapaxes(0, 2).swapaxes(1, 2)  # [B, HEADS, WINDOW, ·]
            bias = distance[:, DISTANCES[rows]] + windows.mask[:, :, rows]
            logits = (query[:, :, rows] * (WIDTH / HEADS) ** -0.5) @ key.swapaxes(2, 3) + bias
            mixed = (ops.softmax(logits) @ value) * ops.silu(gate[:, :, rows])
            state = state[:, rows] + ops.dropout(mixed.swapaxes(1, 2).reshape(size, -1, WIDTH) @ outward)
        return ops.normalise(state) * (self.gain * WIDTH**-0.5)


def _normalise(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(axis=-1, keepdims=True)
    return values / np.sqrt(np.square(values).mean(axis=-1, keepdims=True) + 1e-6)


def _softmax(logits: np.ndarray) -> np.ndarray:
    shares = logits - logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(shares, -60, out=shares), out=shares)  # denormal numbers are slow
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares


NUMPY = Operations(_normalise, lambda values: values * (1 + np.tanh(values / 2)) / 2, _softmax, lambda values: values)
