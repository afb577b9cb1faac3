"""The Retriever: sources propose candidates, an index adds more, and a reranker orders them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np

from fvtf.compiled import spread
from fvtf.config import Effort
from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.data.query import Exclude
from fvtf.data.state import State, prefixed, under
from fvtf.retrieval import index as indexing
from fvtf.retrieval import similarity
from fvtf.retrieval.index import Index
from fvtf.retrieval.pairs import among, pair_keys
from fvtf.retrieval.reranker import CONSTANT, Reranker
from fvtf.retrieval.search import Choice, search
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources import SOURCES, Embeddings, Popularity, RandomWalk, Source
from fvtf.retrieval.sources.base import Barred, Candidates, Features, Log, barred_events
from fvtf.retrieval.sparse import Sparse, compress, looked_up, weighted_sum

CANDIDATES = 128  # more than twice the shortlist are reranked, and as many again in a large catalogue
AT_ONCE = 32  # users
USER_COST = 150  # of a search, as `spread` counts: in events
DRIFT = 0.25  # of an item's bias, at which added events have it indexed again


class Proposals(NamedTuple):
    """The sparse features of some users, stacked."""

    names: list[str]
    values: Sparse


@dataclass
class Retriever:
    """It holds nothing about any one user, and its queries change nothing. Item row 0 is never found."""

    sources: dict[str, Source]
    reranker: Reranker
    index: Index
    size: int  # the number of items; arrays may have room for more
    unliked: float  # what an event that is no like counts for
    ordered: bool  # whether it was taught to foretell later events from earlier ones
    exclude: Barred  # what "auto" stands for
    ranker_weight: float  # of the log of the ranker's probability, beside the logit
    focus: float  # from 0 to 1: how closely the lists of someone known by likes alone keep to those
    depth: int  # the length of a shortlist from which the ranker's probabilities pick nearly the best ten

    @property
    def embeddings(self) -> Embeddings:
        return cast(Embeddings, self.sources["embeddings"])

    @property
    def popularity(self) -> Popularity:
        return cast(Popularity, self.sources["popularity"])

    @staticmethod
    def fit(store: FeatureStore, valid: Events | None, effort: Effort, seed: int) -> tuple[Retriever, Any]:
        """Also gives the measures of its lists on held-out events.

        `valid` are the user's own validation events, which the store's history holds too.
        """
        from fvtf.retrieval import fitting  # it imports PyTorch

        return fitting.fit(store, valid, effort, seed)

    def update(self, store: FeatureStore, effort: Effort, seed: int, past: Past | None = None) -> None:
        """Fit the sources to all of the store's events, or to `past`. The reranker stays."""
        past = store.history.whole(len(store.users)) if past is None else past
        random = np.random.default_rng(seed)
        self.place(store, np.empty(0, np.int64))
        log = Log(self.seeds(past), store, self.exclude, effort, random)
        for name, source in self.sources.items():  # one by one, so that the old tables are freed on the way
            self.sources[name] = source.fit(log, source)
        self.build_index(random)

    def place(self, store: FeatureStore, rows: np.ndarray) -> None:
        """Take in the store's new items, and the changed ones in `rows`. What their events have taught stays."""
        rows = np.union1d(rows, np.arange(self.size, len(store.items))).astype(np.int64)
        if len(rows):
            for source in self.sources.values():
                source.place(store, rows, self.size)
            self.size = len(store.items)
            self.index = indexing.put(self.index, self._indexed, rows)

    def observe(self, store: FeatureStore, events: Events) -> None:
        """Take in events that are about to join the store's history. Only a user's first with an item counts."""
        users, owner = np.unique(events.user, return_inverse=True)
        past = store.history.of(users)
        pairs, first = np.unique(pair_keys(owner, events.item), return_index=True)
        events = events.take(first[~among(pairs, pair_keys(past.owner, past.item))])
        if not len(events):
            return
        for source in self.sources.values():
            source.observe(events, np.where(events.label > 0, 1, self.unliked))
        rows = np.unique(events.item)
        drift = np.abs(self._bias(rows) - self.index.entries.bias[self.index.place[rows]])
        if len(moved := rows[drift > DRIFT]):
            self.index = indexing.put(self.index, self._indexed, moved)

    def barred(self, past: Past, exclude: Exclude) -> Past:
        """The events whose items a list leaves out."""
        return barred_events(past, self.exclude if exclude == "auto" else exclude)

    def shortlist(self, past: Past, barred: Past, eligible: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[B, count] items for each owner, the most promising first and padded with -1, and their logits.

        They are true in the mask `eligible`, and not among the owner's `barred` events.
        """
        if len(eligible) != self.size:  # compiled code checks no bounds
            raise ValueError(f"The retriever knows {self.size} items, but the mask has {len(eligible)}.")
        items, logits = np.empty((past.owners, count), np.int32), np.empty((past.owners, count), np.float32)
        pool = 2 * count + CANDIDATES * (2 if self.size > indexing.SCAN else 1)

        def work(first: int, end: int) -> None:
            seeds = self.seeds(past.span(first, end))
            proposals = self.propose(seeds)
            found = self.search(seeds, proposals, Choice(eligible, barred.span(first, end)), pool)
            scores = self._logits(seeds, proposals, found)
            promise = np.where(found == UNKNOWN, -np.inf, scores + self._approval(found))
            best = np.arange(end - first)[:, None], np.argsort(-promise, axis=1, kind="stable")[:, :count]
            items[first:end], logits[first:end] = found[best], scores[best]

        _in_parts(work, past.owners)
        items[items == UNKNOWN] = -1
        return items, logits

    def score(self, past: Past, items: np.ndarray) -> np.ndarray:
        """The logits of each owner's `items` [B, C]."""
        seeds, rows = self.seeds(past), items.astype(np.uint32, order="C")
        return self._logits(seeds, self.propose(seeds), rows)

    def similar(self, item: int) -> np.ndarray:
        """Each item's similarity to this one."""
        return similarity.to_item(self.embeddings, cast(RandomWalk, self.sources["random_walk"]), item, self.size)

    def similar_to(self, modality: int, components: np.ndarray) -> np.ndarray:
        """Each item's similarity to a picture or a text."""
        return similarity.to_content(self.embeddings, modality, components, self.size)

    def state(self) -> State:
        meta: dict[str, Any] = vars(self) | {"reranker": self.reranker.names, "sources": {}}
        arrays = prefixed("reranker", self.reranker.arrays()) | prefixed("index", meta.pop("index").arrays())
        for name, source in self.sources.items():
            meta["sources"][name], own = source.state()
            arrays |= prefixed(name, own)
        return State(meta, arrays)

    @classmethod
    def restore(cls, state: State) -> Self:
        meta, arrays = state.meta, {name: np.asarray(array) for name, array in state.arrays.items()}
        sources = {
            name: SOURCES[name].restore(State(own, under(name, arrays))) for name, own in meta["sources"].items()
        }
        values: dict[str, Any] = meta | {"sources": sources, "index": Index.of(under("index", arrays))}
        values["reranker"] = Reranker(meta["reranker"], **under("reranker", arrays))
        return cls(**values)

    # The stages of a shortlist, which training also runs.

    def seeds(self, past: Past) -> Seeds:
        return Seeds(past, self.unliked, self.ordered, self.size)

    def propose(self, seeds: Seeds) -> Proposals:
        scores = _merged(source.propose(seeds) for source in self.sources.values())
        values = Sparse.stacked(list(scores.values()))
        compress(values.value)
        return Proposals(list(scores), values)

    def search(self, seeds: Seeds, proposals: Proposals, choice: Choice, count: int) -> np.ndarray:
        """The best items by the reranker's rough weights."""
        weights = [self.reranker.rough_weights.get(name, 0) for name in proposals.names]
        bonus = weighted_sum(proposals.values, weights, self.size)
        return search(self.index, self.embeddings.profiles(seeds.items), bonus, choice, count)

    def features(self, seeds: Seeds, proposals: Proposals, candidates: Candidates) -> np.ndarray:
        """[B, features, C], in the reranker's order."""
        named = self.named_features(seeds, proposals, candidates)
        users, count = candidates.rows.shape
        result = np.empty((users, len(self.reranker.names), count), np.float32)
        for number, name in enumerate(self.reranker.names):
            result[:, number] = named[name]
        return result

    def named_features(self, seeds: Seeds, proposals: Proposals, candidates: Candidates) -> Features:
        sparse = dict(zip(proposals.names, looked_up(proposals.values, candidates.learned, self.size), strict=True))
        pairs = _merged(source.of_pairs(seeds, candidates) for source in self.sources.values())
        return {CONSTANT: np.ones(1)} | sparse | self.item_features(candidates.learned) | pairs

    def item_features(self, rows: np.ndarray) -> Features:
        return _merged(source.of_items(rows) for source in self.sources.values())

    def build_index(self, random: np.random.Generator) -> None:
        rows = random.permutation(self.size)[: indexing.SAMPLE]
        learned = rows.copy()
        learned[::8] = UNKNOWN  # items that are added later need their directions too
        sample = self.embeddings.weighted(self.reranker.rough_weights, rows, learned)
        self.index = indexing.build(self._indexed, self.size, sample, random)

    def _indexed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.embeddings.weighted(self.reranker.rough_weights, rows, rows), self._bias(rows)

    def _bias(self, rows: np.ndarray) -> np.ndarray:
        weights, features = self.reranker.rough_weights, self.item_features(rows)
        rough = sum(weights.get(name, 0) * values for name, values in features.items())
        return rough + self.popularity.surge[rows] + self._approval(rows)

    def _approval(self, rows: np.ndarray) -> np.ndarray:
        """The ranker's term for an average user, going by each item's share of likes."""
        return self.ranker_weight * self.popularity.liked[rows]

    def _logits(self, seeds: Seeds, proposals: Proposals, rows: np.ndarray) -> np.ndarray:
        """Someone who is known by likes alone has said what they want, however few others like it."""
        logits = self.reranker.logits(self.features(seeds, proposals, Candidates(rows, rows)))
        likes = np.bincount(seeds.user, seeds.items.value == 1, len(rows))
        focus = self.focus * likes / (likes + 0.5) * 0.5 ** (seeds.items.counts - likes)
        return logits + self.popularity.surge[rows] - focus[:, None].astype(np.float32) * self._approval(rows)


def _merged(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {name: value for part in parts for name, value in part.items()}


def _in_parts(work: Callable[[int, int], None], users: int) -> None:
    """A few users at a time, so that their features stay in the cache, and on several threads if there are many."""

    def some(first: int, end: int) -> None:
        for low in range(first, end, AT_ONCE):
            work(low, min(low + AT_ONCE, end))

    spread(some, users, np.arange(1, users + 1) * USER_COST)
