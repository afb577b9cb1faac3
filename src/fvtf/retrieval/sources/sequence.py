"""A sequence model's chances of the next item, for a large log of long pasts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from fvtf.data.feature_store import FeatureStore
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources.base import Log, Source
from fvtf.retrieval.sparse import Sparse
from fvtf.retrieval.transformer import HIDDEN, NUMPY, WIDTH, WINDOW, Transformer, Windows
from fvtf.retrieval.workspace import with_room

LEAST_LIKES, LARGEST_STEP = 100_000, 3  # it needs so many likes, mostly one at a time
LEAST_PAST, LEAST_PER_ITEM = 20, 20  # likes that make a log dense. A sparse one is soon learned by heart.
MOST_ITEMS = 50_000  # a request scores them all
EPOCH = 1_000_000  # likes at most
RATE, FINAL_RATE, UPDATE_RATE = 0.01, 0.003, 0.001
FINAL_SHARE = 0.3  # of the epochs are run again, once the events that were held out have come back
PROPOSED = 256
GAIN = 5000


class Schedule(NamedTuple):
    epochs: int
    dropout: float


DENSE = {"normal": Schedule(4, 0.1), "best": Schedule(24, 0.2)}  # by effort
SPARSE = {"best": Schedule(10, 0.4)}


@dataclass
class Sequence(Source):
    transformer: Transformer
    events: int  # the likes that it has learned
    repeats: bool  # whether the next item may be one that the user has met
    dropout: float
    final_epochs: float  # that it has still to run over the whole log

    prior = {"sequence": 0.5}

    @classmethod
    def suits(cls, log: Log) -> bool:
        return log.stepwise and log.seeds.size <= MOST_ITEMS and _schedule(log) is not None

    @classmethod
    def fit(cls, log: Log, previous: Self | None) -> Self:
        """An update is a short pass over the latest likes, as many as are new, and as many others."""
        from fvtf.retrieval.transformer_training import train  # it imports PyTorch

        past, random, history = log.seeds.past, log.random, log.store.history
        likes = past.where(past.label > 0)
        count = len(likes.item)

        def anywhere(epochs: float) -> np.ndarray:
            return random.integers(count, size=int(epochs * min(count, EPOCH)) // WINDOW)

        if previous is None:
            epochs, dropout = cast(Schedule, _schedule(log))
            start = Transformer.untrained(log.seeds.size, random)
            trained = train(start, likes, anywhere(epochs), RATE, dropout, random)
            return cls(trained, count, log.exclude != "seen", dropout, FINAL_SHARE * epochs)
        new = min(count - previous.events, EPOCH)
        if previous.final_epochs and len(past.item) >= history.events - history.anonymous.events:
            ends, rate, previous = anywhere(previous.final_epochs), FINAL_RATE, replace(previous, final_epochs=0)
        elif new > previous.events // 100:
            latest = np.argpartition(likes.time, count - new)[count - new :]
            ends = np.append(random.choice(latest, new // WINDOW), random.integers(count, size=new // WINDOW))
            ends, rate = random.permutation(ends), UPDATE_RATE
        else:
            return previous
        start = previous.transformer._replace(items=previous.transformer.items[: log.seeds.size].copy())
        unplaced = ~start.items.any(axis=1)
        start.items[unplaced] = random.standard_normal((np.count_nonzero(unplaced), WIDTH))
        return replace(previous, transformer=train(start, likes, ends, rate, previous.dropout, random), events=count)

    def propose(self, seeds: Seeds) -> dict[str, Sparse]:
        likes, model = seeds.past.where(seeds.past.label > 0), self.transformer
        users, count = np.flatnonzero(likes.counts), min(PROPOSED, seeds.size)
        start = np.append(0, np.cumsum(count * (likes.counts > 0)))
        if not len(users):
            return {"sequence": Sparse.with_room(likes.owners, 0)}
        windows = Windows.of(likes, likes.owner, likes.start[users + 1])
        state = model.states(model.items[windows.item] + model.gaps[windows.gap], windows, NUMPY, wanted=1)
        logits = np.zeros((likes.owners, seeds.size), np.float32)
        logits[users] = (state @ model.items[: seeds.size].T)[:, 0]
        if not self.repeats:
            logits[seeds.user, seeds.items.item] = HIDDEN
        chances = NUMPY.softmax(logits[users])
        best = np.argpartition(-chances, count - 1, axis=1)[:, :count]
        scores = GAIN * np.take_along_axis(chances, best, axis=1)
        return {"sequence": Sparse(start, best.astype(np.uint32).ravel(), scores.ravel())}

    def place(self, store: FeatureStore, rows: np.ndarray, size: int) -> None:
        self.transformer = self.transformer._replace(items=with_room(self.transformer.items, len(store.items)))


def _schedule(log: Log) -> Schedule | None:
    """None where the transformer would not earn its time."""
    likes, items = log.seeds.past.where(log.seeds.past.label > 0), log.seeds.size
    users, steps = np.count_nonzero(likes.counts), np.count_nonzero(np.diff(likes.time) | np.diff(likes.owner))
    if not LEAST_LIKES <= len(likes.item) <= LARGEST_STEP * steps:
        return None
    is_dense = len(likes.item) >= max(LEAST_PAST * int(users), LEAST_PER_ITEM * items)
    return (DENSE if is_dense else SPARSE).get(log.effort)
