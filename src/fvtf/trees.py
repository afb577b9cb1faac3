"""Boosted trees as plain arrays. LightGBM fits them, and is not needed to save, open or ask them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fvtf.compiled import kernel

if TYPE_CHECKING:
    from lightgbm import Booster

BLOCK = 64  # rows that go down a tree together, so that none waits for its own next node


class Forest(NamedTuple):
    """A row goes from a node to `left`, or to the node after that if its `feature` is over the `threshold`.

    A leaf leads to itself. Features must not be NaN.
    """

    roots: np.ndarray  # [trees]
    depths: np.ndarray  # [trees]
    feature: np.ndarray  # [nodes]
    threshold: np.ndarray  # [nodes]
    left: np.ndarray  # [nodes]
    value: np.ndarray  # [nodes]

    @staticmethod
    def of(booster: Booster | None) -> Forest:
        """The trees up to the best iteration, which must have numeric splits only. Without a booster, no trees."""
        roots, depths = [], []
        nodes: list[tuple] = []
        for tree in booster.dump_model()["tree_info"] if booster else []:
            root, queue = len(nodes), [(tree["tree_structure"], 0)]
            for node, depth in queue:
                if "split_feature" in node:
                    nodes.append((node["split_feature"], node["threshold"], root + len(queue), 0))
                    queue += [(node["left_child"], depth + 1), (node["right_child"], depth + 1)]
                else:
                    nodes.append((0, np.finfo(np.float32).max, len(nodes), node["leaf_value"]))
            roots.append(root)
            depths.append(depth)
        feature, exact, left, value = np.array(nodes).reshape(-1, 4).T
        threshold = exact.astype(np.float32)  # rounded down, so that it parts float32 numbers where it did
        threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
        trees = np.array(roots, np.uint32), np.array(depths, np.uint32)
        return Forest(*trees, feature.astype(np.uint32), threshold, left.astype(np.uint32), value.astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """[rows, features] to the sum of each row's leaves, which is the same in any batch."""
        sums = np.zeros(len(features), np.float32)
        if len(self.roots):
            _descend(*self, np.require(features, np.float32, ["C", "W"]), np.empty(BLOCK, np.uint32), sums)
        return sums


@kernel
def _descend(
    roots: np.ndarray,
    depths: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    value: np.ndarray,
    features: np.ndarray,
    nodes: np.ndarray,
    sums: np.ndarray,
) -> None:
    for first in range(0, len(features), BLOCK):
        block, out = features[first : first + BLOCK], sums[first : first + BLOCK]
        for tree in range(len(roots)):
            for row in range(len(block)):
                nodes[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = nodes[row]
                    nodes[row] = left[node] + (block[row, feature[node]] > threshold[node])
            for row in range(len(block)):
                out[row] += value[nodes[row]]
