"""Questions for a recommender: given these events of a user, which come next?"""

from typing import NamedTuple

import numpy as np

from fvtf.data import spill
from fvtf.data.history import Past

LONGEST = 2000  # events that a question knows, and that it asks for


class Questions(NamedTuple):
    """Question `n` knows its owner's events of `past` up to `cut[n]`, and asks for those from there to `end[n]`."""

    past: Past
    owner: np.ndarray  # in `past`
    cut: np.ndarray
    end: np.ndarray

    @staticmethod
    def each_step(past: Past, asked: np.ndarray) -> Questions:
        """One for each step that has an `asked` event, from the steps before. A step is a user's events of one time."""
        owner = past.owner
        is_first = (np.diff(past.time, prepend=0) != 0) | (np.diff(owner, prepend=-1) != 0)
        edges = np.append(np.flatnonzero(is_first), len(owner))
        steps = np.unique(is_first.cumsum()[asked]) - 1
        return Questions(past, owner[edges[steps]], edges[steps], edges[steps + 1])

    @staticmethod
    def all_at_once(past: Past, asked: np.ndarray) -> Questions:
        """One for each user who has `asked` events, from all their others."""
        order = np.argsort(2 * past.owner + asked, kind="stable")
        counts = past.where(asked).counts
        owner = np.flatnonzero(counts)
        end = past.start[owner + 1]
        return Questions(past.at(past.start, order), owner, end - counts[owner], end)

    @property
    def size(self) -> int:
        return len(self.cut)

    @property
    def known(self) -> Past:
        return self._between(np.maximum(self.past.start[self.owner], self.cut - LONGEST), self.cut)

    @property
    def wanted(self) -> Past:
        return self._between(self.cut, np.minimum(self.end, self.cut + LONGEST))

    def take(self, which: np.ndarray | slice) -> Questions:
        return Questions(self.past, self.owner[which], self.cut[which], self.end[which])

    def _between(self, first: np.ndarray, end: np.ndarray) -> Past:
        start = spill.starts(end - first)
        return self.past.at(start, np.repeat(first - start[:-1], end - first) + np.arange(start[-1]))
