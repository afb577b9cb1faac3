"""`Plus.forward` in NumPy, so that the default model scores without waiting seconds for PyTorch to load."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fvtf.compiled import in_blocks
from fvtf.data.examples import Examples
from fvtf.data.fields import Coded
from fvtf.models.shape import LOGIT
from fvtf.tracing import constant

Layer = tuple[np.ndarray, np.ndarray]

# Rows in one matrix product, and in one pass through the layers. So small a product starts no threads of its own, and
# so small a pass stays in the processor's cache.
GROUP, BLOCK = 32, 1024


def logits(weights: Mapping[str, np.ndarray], examples: Examples, slots: tuple[int, ...]) -> np.ndarray:
    """`weights` are the network's, by their names in PyTorch. `slots` are those of the context's fields."""
    result, layers = examples.features[:, LOGIT] + weights["out.bias"], _layers(weights)

    def work(rows: slice) -> None:
        inputs, count = examples.features[rows], len(result[rows])
        if slots:
            inputs = _with_context(inputs, weights["embed.weight"], examples.rows.context.take(rows), slots)
        if count % GROUP:
            inputs = np.vstack([inputs, np.zeros((-count % GROUP, inputs.shape[1]), np.float32)])
        hidden = _through(layers, inputs.reshape(-1, GROUP, inputs.shape[1]))
        result[rows] += (hidden @ weights["out.weight"][0]).ravel()[:count]

    in_blocks(work, len(result), BLOCK)
    return result


def traced(weights: Mapping[str, np.ndarray], features: Any, context: Coded, slots: tuple[int, ...]) -> Any:
    """The same for an export, which takes its rows all at once."""
    inputs = _with_context(features, constant(weights["embed.weight"]), context, slots) if slots else features
    return features[:, LOGIT] + weights["out.bias"] + _through(_layers(weights), inputs) @ weights["out.weight"][0]


def _with_context(features: np.ndarray, table: np.ndarray, context: Coded, slots: tuple[int, ...]) -> np.ndarray:
    fields = table.take(context.codes, axis=0) * context.weights[:, :, None]
    if max(slots) > 1:
        fields = np.add.reduceat(fields, np.cumsum([0, *slots[:-1]]), axis=1)
    return np.hstack([features, fields.reshape(-1, len(slots) * table.shape[1])])


def _layers(weights: Mapping[str, np.ndarray]) -> list[Layer]:
    layers: list[Layer] = []
    while (name := f"deep.{2 * len(layers)}") + ".weight" in weights:  # halved, as SiLU(2h) = h + h tanh h
        layers.append((np.ascontiguousarray(weights[f"{name}.weight"].T / 2), weights[f"{name}.bias"] / 2))
    return layers


def _through(layers: list[Layer], hidden: np.ndarray) -> np.ndarray:
    for matrix, bias in layers:
        hidden = hidden @ matrix
        hidden += bias
        gate = np.tanh(hidden)
        gate *= hidden
        hidden += gate
    return hidden
