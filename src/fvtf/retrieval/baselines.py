"""Lists that take a few lines to make. A model has to beat them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fvtf.data import spill
from fvtf.data.history import Past
from fvtf.retrieval.neighbours import Occurrences, Window, neighbours
from fvtf.retrieval.pairs import among, pair_keys
from fvtf.retrieval.seeds import Seeds, latest
from fvtf.retrieval.sparse import Sparse, greatest, product, weighted_sum

EVENTS = 2_000_000  # the latest likes, or those of some users, that are counted
RECENT = 0.1  # the share of a timed log in which best sellers are counted
PLACES = 5  # items count as met together within so many places of a past
OWN_FADE, NEAR_FADE = 0.95, 0.6  # what is left of an event's weight after each later step
TIE = 1e-6  # the best seller's share in every list
# What each list adds up. Best sellers fill them all up.
PARTS = {"popularity": (), "own_items": ("own",), "item_to_item": ("near",), "own_and_item_to_item": ("own", "near")}


class Baselines(NamedTuple):
    best_sellers: np.ndarray  # the eligible items, best first
    together: Sparse  # the chance of a step from each item to one that stood near it
    eligible: np.ndarray  # a mask over the catalogue
    ordered: bool

    @staticmethod
    def of(log: Past, eligible: np.ndarray, ordered: bool) -> Baselines:
        """They count the likes of `log`."""
        log, size = log.where(log.label > 0), len(eligible)
        if len(log.item) > EVENTS:
            log = latest(log, EVENTS / len(log.item)) if ordered else log.span(0, int(log.start.searchsorted(EVENTS)))
        mass = np.bincount(log.item, minlength=size)
        sales = np.bincount(latest(log, RECENT).item, minlength=size) + mass / (mass.max() + 1) if ordered else mass
        best_sellers = np.argsort(-sales, kind="stable").astype(np.uint32)
        likes = Sparse(log.start, log.item.astype(np.uint32), np.ones(len(log.item), np.float32))
        occurrences = Occurrences.of(likes, np.arange(len(log.item), dtype=np.int32), size)
        window = Window(PLACES, PLACES, 1 / np.arange(PLACES + 1, dtype=np.float32).clip(1))
        together = neighbours(occurrences, window, mass, rarity=0)
        return Baselines(best_sellers[eligible[best_sellers]], together, eligible, ordered)

    def lists(self, known: Past, barred: Past, k: int, names: Iterable[str] = PARTS) -> dict[str, np.ndarray]:
        """By name, [users, k] item rows padded with -1."""
        size = len(self.eligible)
        seeds = Seeds(known.where(known.label > 0), 1.0, self.ordered, size)
        ages = seeds.ages * self.ordered
        start = spill.starts(np.minimum(k + barred.counts, len(self.best_sellers)))
        rank = np.arange(start[-1]) - np.repeat(start[:-1], np.diff(start))
        popular = Sparse(start, self.best_sellers[rank], (TIE / (1 + rank)).astype(np.float32))
        scores = {
            "own": seeds.summed(OWN_FADE**ages),
            "near": product(seeds.summed(NEAR_FADE ** ages.clip(max=20) * (ages < 20)), self.together, size),
        }

        def listed(name: str) -> np.ndarray:
            parts = [popular, *(scores[part] for part in PARTS[name])]
            return self._best(weighted_sum(Sparse.stacked(parts), [1.0] * len(parts), size), barred, k)

        return {name: listed(name) for name in names}

    def _best(self, scores: Sparse, barred: Past, k: int) -> np.ndarray:
        scores = greatest(scores, k + int(barred.counts.max(initial=0)), len(self.eligible))
        is_barred = among(pair_keys(scores.row, scores.item), pair_keys(barred.owner, barred.item))
        best = greatest(scores.holding(scores.value * (self.eligible[scores.item] & ~is_barred)), k, len(self.eligible))
        user, item = best.row, np.where(best.value > 0, best.item.astype(int), -1)
        lists = np.full((scores.rows, k), -1)
        lists[user, np.arange(len(user)) - best.start[user]] = item[np.lexsort((item, -best.value, user))]
        return lists
