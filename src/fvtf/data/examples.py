"""What rankers read, and what networks read, as arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fvtf.data.events import Events
from fvtf.data.fields import Coded
from fvtf.data.history import Past


class Instances(NamedTuple):
    """Events to score or to learn from. Event `n` sees the strictly earlier events of `past`'s owner `owner[n]`.

    Events with the same owner have the same user. In a log without times, event `n` sees all of those but the ones
    with the item `hidden[n]`: its own, or for a drawn negative that of the click that it stands beside.
    """

    events: Events
    owner: np.ndarray
    past: Past
    hidden: np.ndarray

    @property
    def users(self) -> np.ndarray:
        """Of each owner."""
        users = np.zeros(self.past.owners, np.int32)
        users[self.owner] = self.events.user
        return users

    def take(self, rows: np.ndarray | slice) -> Instances:
        return Instances(self.events.take(rows), self.owner[rows], self.past, self.hidden[rows])

    def part(self, rows: np.ndarray) -> Instances:
        """These rows, which are ordered by owner, with only their own stretch of the past."""
        events, owner, past, hidden = self.take(rows)
        return Instances(events, owner - owner[0], past.span(owner[0], owner[-1] + 1), hidden)


@dataclass(frozen=True)
class Examples:
    """N rows. Their `user` and `item`, and `history`, are row numbers in the whole tables."""

    rows: Events
    history: np.ndarray  # [N, L] int32, -1 is padding
    features: np.ndarray  # [N, S] float32, made by the ranker that the network is a part of
    users: Coded
    items: Coded
    pictures: np.ndarray  # [items, P] float32

    def __len__(self) -> int:
        return len(self.rows)
