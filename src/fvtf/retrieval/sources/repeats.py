"""The user's own items, in a log where people come back to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Candidates, Features, Log, Source
from fvtf.retrieval.sparse import Sparse

PRIOR_USERS = 10
SEASON = 0.1  # the share of the log's duration in which an event's weight falls by e
GAIN = 10


@dataclass
class Repeats(Source):
    returning: np.ndarray  # the log of the share of an item's users who came back to it, against that of all items
    season: float  # microseconds

    of_each_item = ("returning",)
    prior = {"own": 1.0, "own_long": 0.5, "own_likes": 0.5}

    @classmethod
    def suits(cls, log: Log) -> bool:
        return log.exclude != "seen"

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        seeds = log.seeds
        items, again = seeds.items.item, seeds.summed(seeds.weights).value > 1
        users, returned = np.bincount(items, minlength=seeds.size), np.bincount(items[again], minlength=seeds.size)
        rate = (returned.sum() + 1) / (users.sum() + 1)
        returning = np.log((returned + PRIOR_USERS * rate) / (users + PRIOR_USERS) / rate).astype(np.float32)
        if previous or not len(items):
            return cls(returning, previous.season if previous else 1.0)
        first, last = np.quantile(seeds.past.time[:: len(seeds.past.time) // 100_000 + 1], [0.01, 0.99])
        return cls(returning, max(SEASON * float(last - first), 1.0))

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        past, items = seeds.past, seeds.items
        likes = seeds.summed(past.label > 0)
        scores = {
            "own": items.holding(np.ones(len(items.item))),
            "own_likes": likes,
            "own_others": seeds.summed(past.label <= 0),
            "own_returning": items.holding(self.returning[items.item]),
        }
        if seeds.ordered:
            last = np.repeat(past.start[1:] - 1, past.counts)
            elapsed = (past.time[last] - past.time) / self.season
            scores["own_season"] = seeds.summed(GAIN * seeds.weights * np.exp(-elapsed))
            scores["own_share"] = items.holding(GAIN * likes.value / _steps(seeds)[seeds.user])
            scores |= {f"own_{fade}": faded.scaled(GAIN) for fade, faded in seeds.faded.items()}
        return scores

    def of_items(self, rows: np.ndarray) -> Features:
        return {"returning": self.returning[rows]}

    def of_pairs(self, seeds: Seeds, candidates: Candidates) -> Features:
        events_per_item = (seeds.past.counts + 1) / (seeds.items.counts + 1)
        features = {"user_repeats": np.log2(events_per_item)}
        if seeds.ordered:
            features["user_steps"] = np.log1p(_steps(seeds))
        return {name: values[:, None] for name, values in features.items()}


def _steps(seeds: Seeds) -> np.ndarray:
    """The number of each user's steps."""
    oldest = np.append(seeds.ages, 0)[seeds.past.start[:-1]]
    return np.where(seeds.past.counts, oldest + 1, 0)
