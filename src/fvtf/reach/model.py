"""The chance that a user comes to an item."""

from typing import Any, Self

import numpy as np

from fvtf.data.history import Past


class Reach:
    weight = 1.0  # of the log of the ranker's probability

    def __init__(self, counts: np.ndarray) -> None:
        self.counts = counts

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {}, {"counts": self.counts}

    @classmethod
    def restore(cls, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(arrays["counts"])

    def shortlist(
        self, past: Past, barred: Past, masks: tuple[np.ndarray, np.ndarray], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        popular = np.log1p(np.pad(self.counts, (0, len(masks[0]) - len(self.counts))))
        logits = np.tile(np.where(masks[0] & masks[1], popular, -np.inf), (past.owners, 1))
        logits[barred.owner, barred.item] = logits[:, 0] = -np.inf
        items = np.argsort(-logits, axis=1, kind="stable")[:, :count]
        logits = np.take_along_axis(logits, items, 1)
        return np.where(logits > -np.inf, items, -1).astype(np.int32), logits
