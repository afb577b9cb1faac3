"""The fitted crosses as a model keeps them: effects, trees over the cells' counts, and the blend with the network."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fvtf.data.feature_store import FeatureStore
from fvtf.data.state import State, prefixed, under
from fvtf.rankers.crosses.cells import UNSEEN, Cells, Contents, F
from fvtf.rankers.crosses.variables import Array, Rows, Variables
from fvtf.trees import Forest

WARM, COLD_USER, COLD_ITEM = 0, 2, 4
STEPS = 256  # in a logit, to which effects are rounded for the trees


class Inputs(NamedTuple):
    """The trees' features, in this order. All come from whole numbers, so no rounding can send a row another way."""

    amounts: np.ndarray  # variables whose values are in order
    flagged: np.ndarray  # terms, each of which gives 1 where the row is in the cell beside it in `flags`
    flags: np.ndarray
    counted: np.ndarray  # terms, which give the events of the row's cell, and then its shrunken click rate
    rate: np.ndarray  # [1], towards which it is shrunk

    def blocks(self, values: Array, cells: Array, effects: Array, events: Array, clicks: Array) -> list[Array]:
        """Each [features, rows]. `effects` are those of all terms, and `events` and `clicks` of the counted ones."""
        flags, total = cells[self.flagged] == self.flags[:, None], (effects * STEPS).round().sum(0)
        return [values[self.amounts], flags, total[None], events, (2 * clicks + self.rate) / (2 * events + 1)]

    def __call__(self, values: np.ndarray, cells: np.ndarray, found: Contents) -> np.ndarray:
        counts = found.events[self.counted], found.clicks[self.counted]
        return np.vstack(self.blocks(values, cells, found.effects, *counts), dtype=F).T


class Blend(NamedTuple):
    """The weights of the network, the effects, the trees and 1, for each kind of row.

    A user or an item is cold if its id has no cell. A row is partial if it lacks a value that nearly every row of
    training had, and then the trees, which never met such a row, get no weight.
    """

    weights: np.ndarray  # [WARM, COLD_USER or COLD_ITEM, + 1 if partial; 4]
    expected: np.ndarray  # variables
    empty: np.ndarray  # the value of each for an empty cell

    def kind(self, values: Array, cells: Array) -> Array:
        """The terms after the intercept are the user's id and the item's."""
        cold = (COLD_USER * (cells[1] == UNSEEN) + COLD_ITEM * (cells[2] == UNSEEN)).clip(max=COLD_ITEM)
        return cold + (values[self.expected] == self.empty[:, None]).sum(0).clip(max=1)


@dataclass
class Crosses:
    variables: Variables
    cells: Cells
    inputs: Inputs
    forest: Forest
    blend: Blend
    on_network: bool  # whether the effects and the trees correct the network's logit, or stand beside it

    def parts(self, values: np.ndarray, network: np.ndarray, learned: Rows | None = None) -> tuple[np.ndarray, ...]:
        """[4, rows], which the blend weighs, and each row's kind. If these rows were `learned`, each is left out.

        An export runs `logits` and this on the arrays of `fvtf.tracing`, so blocks and threads belong to the caller.
        """
        cells, trees = self.cells.find(values), np.zeros_like(network)
        kind, found = self.blend.kind(values, cells), self.cells.contents(cells)
        if learned:
            found = self.cells.without_own(cells, learned._replace(offset=network * self.on_network))
        if len(self.forest.roots) and (kind % 2 == 0).any():
            trees = self.forest(self.inputs(values, cells, found))
        return np.stack([network, found.effects.cumsum(0)[-1], trees, np.ones_like(network)]), kind

    def logits(self, values: np.ndarray, network: np.ndarray, learned: Rows | None = None) -> np.ndarray:
        """Sums are taken one by one, so that they are the same in any batch."""
        parts, kind = self.parts(values, network, learned)
        return (parts * self.blend.weights[kind].T).cumsum(0)[-1]

    def spreads(self, values: np.ndarray) -> dict[tuple[str, str], float]:
        """For each side and column, the variance over these rows of the effects of the terms that it is part of."""
        result: dict[tuple[str, str], float] = defaultdict(float)
        for term, variance in enumerate(self.cells.mean[self.cells.find(values)].var(1)):
            while term:
                result[self.variables.each[self.cells.variable[term]][:2]] += variance
                term = self.cells.parent[term]
        return result

    def update(self, rows: Rows) -> None:
        """The effects and the counts follow new rows, whose offsets are the network's. The trees and the blend stay."""
        cells = self.cells.find_or_add(rows.values, rows.user)
        self.cells.filter(cells, rows._replace(offset=rows.offset * self.on_network))
        self.cells.count(cells, rows)

    def state(self) -> State:
        parts = {"inputs": self.inputs._asdict(), "forest": self.forest._asdict(), "blend": self.blend._asdict()}
        arrays = prefixed("cells", self.cells.arrays())
        for name, part in parts.items():
            arrays |= prefixed(name, part)
        return State({"variables": self.variables.each, "on_network": self.on_network}, arrays)

    @classmethod
    def restore(cls, data: FeatureStore, state: State) -> Self:
        meta, arrays = state
        kinds = {"cells": Cells, "inputs": Inputs, "forest": Forest, "blend": Blend}
        parts = {name: kind(**under(name, arrays)) for name, kind in kinds.items()}
        return cls(Variables(data, meta["variables"]), on_network=meta["on_network"], **parts)
