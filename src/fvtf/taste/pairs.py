"""The training events as distinct user-item pairs, seen from either side."""

from typing import NamedTuple

import numpy as np


class Edges(NamedTuple):
    """The pairs of entity `n` are rows `start[n]` to `start[n + 1]`."""

    start: np.ndarray  # int64
    other: np.ndarray  # int32, the entity at the other end
    likes: np.ndarray  # uint8, the share of the pair's events that were positive, out of 255
    events: np.ndarray  # uint8, their number, up to 255

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.start)


class Pairs:
    """A pair's number is its row in `of_users`, where each user's items ascend."""

    def __init__(self, user: np.ndarray, item: np.ndarray, label: np.ndarray, users: int, items: int) -> None:
        self.users, self.items = users, items
        keys = (user.astype(np.int64) * items + item) * 2 + label
        keys.sort()
        liked = (keys & 1).astype(np.int32)
        keys >>= 1
        first = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        events = np.diff(first, append=len(keys))
        likes = np.rint(np.add.reduceat(liked, first) * (255 / events)).astype(np.uint8)
        self._keys = keys[first]
        del keys, liked, first
        owner, other = (part.astype(np.int32) for part in np.divmod(self._keys, items))
        self.of_users = Edges(_start(owner, users), other, likes, events.clip(max=255).astype(np.uint8))
        # Sorting keys that end in the pair's number is several times faster than a stable argsort.
        self.numbers = (np.sort(other.astype(np.int64) * len(other) + np.arange(len(other))) % len(other)).astype(
            np.int32
        )
        self.of_items = Edges(_start(other, items), *(part[self.numbers] for part in (owner, *self.of_users[2:])))

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The numbers of these pairs, which must all be among them."""
        return np.searchsorted(self._keys, user.astype(np.int64) * self.items + item)


def _start(owner: np.ndarray, owners: int) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.bincount(owner, minlength=owners))])
