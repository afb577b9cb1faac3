"""How many come to each item, overall and lately. It follows added events at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fvtf.data import spill
from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.quantiles import rounded
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Candidates, Features, Log, Source
from fvtf.retrieval.sparse import compress

FADING = {"lately": 0.03, "trending": 0.005}  # the share of the log in which an event's weight falls by e
FEWEST = 1000  # events in that share, or a count would be noise
PRIOR_EVENTS = 5
QUANTILES = 200
COLUMNS = ("popular", "lately", "trending", "liked", "new", "added")  # the fields that are features of an item


@dataclass
class Popularity(Source):
    popular: np.ndarray  # log(1 + the item's users)
    lately: np.ndarray  # the same, fading with age
    trending: np.ndarray
    liked: np.ndarray  # the log of the share of its events that were likes, against that of all items
    new: np.ndarray  # 1 if it has no events, else as `added`
    added: np.ndarray  # 1 if it came after training, and so has not had its chance. Updates lower it as users come.
    surge: np.ndarray  # the log of the factor by which added events have raised its recent users. It joins the logit.
    times: np.ndarray  # evenly spaced quantiles of the log's times, if it has any
    fadings: dict[str, float]  # as FADING

    of_each_item = (*COLUMNS, "surge")
    prior = {"popular": 0.5, "new": 0.5}

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        past, mass, size = log.seeds.past, log.mass, log.seeds.size
        events, likes = spill.counts(past.item, size), spill.sums(past.item, past.label, size)
        rate = (likes.sum() + 1) / (events.sum() + 1)
        came_later = previous.added[:size] > 0 if previous else np.arange(size) == UNKNOWN
        added = came_later / (1 + mass / PRIOR_EVENTS)
        columns = {
            "popular": np.log1p(mass),
            "liked": np.log((likes + PRIOR_EVENTS * rate) / (events + PRIOR_EVENTS) / rate),
            "new": np.maximum(mass == 0, added),
            "added": added,
            "surge": np.zeros(size),
        }
        times = np.empty(0)
        if log.timed and len(past.time):
            sample = past.time[:: len(past.time) // 100_000 + 1]
            times = rounded(np.quantile(sample, np.linspace(0, 1, QUANTILES + 1)))  # so that none is an event's own
        fadings = {name: max(share, FEWEST / max(len(past.time), FEWEST)) for name, share in FADING.items()}
        fadings = previous.fadings if previous else fadings
        faded = {name: np.zeros(size) for name in fadings}
        for part in spill.chunks(len(past.time)):
            age = _age(past.time[part], times)
            for name, fading in fadings.items():
                faded[name] += np.bincount(past.item[part], np.exp(age / -fading), size)
        columns |= {name: np.log1p(sums * mass / np.maximum(events, 1)) for name, sums in faded.items()}
        return cls(
            **{name: column.astype(np.float32) for name, column in columns.items()}, times=times, fadings=fadings
        )

    def of_items(self, rows: np.ndarray) -> Features:
        return {name: getattr(self, name)[rows] for name in COLUMNS}

    def of_pairs(self, seeds: Seeds, candidates: Candidates) -> Features:
        length = seeds.items.counts.astype(np.float32)
        compress(length)
        features: Features = {"user_items": length}
        if seeds.ordered:
            past, users = seeds.past, seeds.items.rows
            idle = np.where(past.counts, _age(past.last_times, self.times), 0)
            features["user_idle"] = np.log1p(idle / FADING["lately"])
            features["user_last_step"] = np.log1p(np.bincount(seeds.user, seeds.faded["last"].value, users))
            for fade in ("last", "long"):
                recent = seeds.recent[fade]
                popular = recent.value * self.popular[recent.item]
                features[f"user_popular_{fade}"] = np.bincount(seeds.user, popular, users)
        return {name: values[:, None] for name, values in features.items()}

    def place(self, store: FeatureStore, rows: np.ndarray, size: int) -> None:
        super().place(store, rows, size)
        self.new[size : len(store.items)] = self.added[size : len(store.items)] = 1

    def observe(self, events: Events, weights: np.ndarray) -> None:
        """The features stay as they were fitted, beside the other sources' tables. Only `surge` moves."""
        rows, which = np.unique(events.item, return_inverse=True)
        fitted = self.popular[rows]
        if len(self.times):
            fitted, weights = (
                self.lately[rows],
                weights * np.exp(_age(events.time, self.times) / -self.fadings["lately"]),
            )
        growth = np.bincount(which, weights) / (np.expm1(fitted) + PRIOR_EVENTS)
        self.surge[rows] = np.log(np.exp(self.surge[rows]) + growth)


def _age(time: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """The share of the log that came after each time. A log without times has no recent events."""
    if not len(quantiles):
        return np.full(len(time), 1e9)
    last = np.append(quantiles[1:] > quantiles[:-1], True)  # of equal quantiles
    return 1 - np.interp(time, quantiles[last], np.flatnonzero(last) / QUANTILES)
