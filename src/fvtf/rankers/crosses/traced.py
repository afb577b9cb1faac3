"""The stages for an export. They score with their own code, once their two kernels are replaced."""

from dataclasses import replace
from typing import Any

import numpy as np

from fvtf.data.feature_store import FeatureStore
from fvtf.rankers.base import TracedRows
from fvtf.rankers.crosses.cells import ERASED, ROOT, Cells, key_of
from fvtf.rankers.crosses.model import Crosses
from fvtf.rankers.crosses.stages import Stages
from fvtf.rankers.crosses.variables import Array
from fvtf.tracing import SparseTable, constant
from fvtf.trees import Forest


def traced_stages(data: FeatureStore, stages: Stages, rows: TracedRows, logits: Array) -> Array:
    """`Stages.logits`."""
    fields = rows.fields(data.users, rows.user), rows.fields(data.items, rows.item), rows.context
    codes, weights = map(np.hstack, zip(*fields, strict=True))
    seconds = np.floor(rows.seconds).astype(np.int64)
    for stage in stages.present.values():
        tables = {name: constant(getattr(stage.cells, name)) for name in ("mean", "events", "clicks")}
        parts: dict[str, Any] = {"cells": TracedCells(**stage.cells.arrays() | tables)}
        if isinstance(stage, Crosses):
            parts["forest"] = TracedForest(*stage.forest)
            parts["blend"] = stage.blend._replace(weights=constant(stage.blend.weights))
        values = stage.variables.values((rows.user, rows.item), seconds, codes, weights)
        logits = replace(stage, **parts).logits(values, logits)
    return logits


class TracedCells(Cells):
    def find(self, values: Array) -> Array:
        """All the terms of one depth are looked up together."""
        order = np.argsort(self.key)[np.count_nonzero(self.key == ERASED) :]
        index, found = SparseTable(self.key[order], order), np.zeros(1, int)
        cells = constant(np.array([[ROOT]])) + np.zeros_like(values.sum(0))
        while len(terms := np.setdiff1d(np.flatnonzero(np.isin(self.parent, found)), found)):
            parents = [found.tolist().index(parent) for parent in self.parent[terms]]
            keys = key_of(cells[parents], terms[:, None], values[self.variable[terms]])
            cells, found = np.vstack([cells, index[keys][1]]), np.append(found, terms)
        return cells[np.argsort(found)]


class TracedForest(Forest):
    def __call__(self, features: Array) -> Array:
        feature, threshold, left, value = map(constant, (self.feature, self.threshold, self.left, self.value))
        nodes = self.roots + np.zeros_like(features[:, :1]).astype(np.int64)  # [rows, trees]
        for _ in range(self.depths.max()):
            nodes = left[nodes] + (np.take_along_axis(features, feature[nodes], 1) > threshold[nodes])
        return value[nodes].sum(1)
