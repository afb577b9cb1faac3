"""The liked events as baskets, and the lists that come straight from them: best sellers, and what goes together."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fvtf.data.entities import UNKNOWN
from fvtf.data.events import SECOND
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import History, Past
from fvtf.data.schema import USER
from fvtf.data.spill import starts
from fvtf.data.times import DAY

GAPS = (0, 1800 * SECOND, np.inf)  # between the events of one basket: an order, a visit, or all of a user's
EVER, SLOW, FAST = np.inf, 1 / 3, 1 / 30  # half-lives, as shares of the log's length
PRIOR = 5  # baskets' worth of evidence that an item goes with the best sellers
LARGE = 5  # further items at which a basket says half as much about each pair in it
APART = 1 / 50  # the share of the log that users with new events may hold before all of it is read again
DRIFT = 1 / 1000  # the share of its length by which the present may move on before that

_made: WeakKeyDictionary[History, Baskets] = WeakKeyDictionary()


def baskets_of(data: FeatureStore) -> Baskets:
    """A write costs a pass over its users' events. Now and then, and after a new item, one over all events."""
    data.schema.require(USER, "keep the events that this list is made from")
    (base, changed), known = data.history.parts, _made.get(data.history)
    pasts = list(changed.values())
    if known and (log := known.log).past is base and log.items == len(data.items):
        if len(known.changed) == len(pasts) and all(map(operator.is_, known.changed, pasts, strict=True)):
            return known
        few = sum(len(past.item) for past in pasts) < APART * len(base.item)
        if few and abs(data.now - log.now) <= DRIFT * log.length:
            users = np.fromiter(changed, np.int32)
            before, after = (
                Likes(past, users, log.items, log.now, log) for past in (base.take(users), Past.concat(pasts))
            )
            _made[data.history] = known = Baskets(log, [(-1, before), (1, after)], pasts, data.now)
            return known
    past = data.history.whole(len(data.users))
    log = Likes(past, np.arange(past.owners, dtype=np.int32), len(data.items), data.now)
    _made[data.history] = known = Baskets(log, [], [], data.now)
    return known


class Baskets(NamedTuple):
    """The whole log as it once was, less the users who have `changed` since, plus those users as they are now."""

    log: Likes
    corrections: list[tuple[int, Likes]]  # each with its sign
    changed: list[Past]
    now: int

    def total(self, figures: Callable[[Likes], np.ndarray]) -> np.ndarray:
        """Of any figures that are sums over users."""
        return np.maximum(sum((sign * figures(part) for sign, part in self.corrections), figures(self.log)), 0)

    def counts(self, days: float = np.inf) -> np.ndarray:
        """Each item's likes in the last days."""
        return self.total(lambda part: part.counts(self.now - days * DAY)).astype(np.float64)

    def trend(self, days: float) -> np.ndarray:
        """By how many standard deviations an item's likes exceed what its share of the four spans before foretold."""
        recent = self.counts(days)
        earlier = self.counts(5 * days) - recent
        expected = recent.sum() * earlier / max(earlier.sum(), 1)
        return np.maximum(recent - expected, 0) / np.sqrt(expected + 1)

    def together(self, item: int, similarity: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Each item's expected share of the rest of a basket that holds `item`, now.

        It is a log-linear blend of its share of such baskets so far, its sales over three spans, the cosine of the
        two items' `factors`, and their `similarity`, which counts for more the fewer baskets there are. The spans tell
        a steady or seasonal seller from one whose launch is fading.
        """
        ever, usual, current = (_shares(each) + 0.1 / len(each) for each in self.total(lambda part: part.sales))
        company = self.total(lambda part: part.company(item))
        company[item], evidence = 0, company[item]
        company = (evidence * _shares(company) + PRIOR * usual) / (evidence + PRIOR)
        near = np.maximum(similarity, 0)
        alike = 1.27 * factors + 6.7 * similarity / np.sqrt(evidence + 1) + 2 * near**2 - 1.55 * near
        expected = company**0.5 * ever**0.64 * usual**-1.13 * current**0.78 * np.exp(alike)
        expected[item] = 0
        return _shares(expected)


class Likes:
    """Those of `users`, who own `past`. A part of a `log` is aged and cut into baskets as that is."""

    def __init__(self, past: Past, users: np.ndarray, items: int, now: int, log: Likes | None = None) -> None:
        likes = past.where((past.label > 0) & (past.item != UNKNOWN))
        self.past, self.users, self.items, self.now, self._log = past, users, items, now, log
        self.user, self.item, self.time = users[likes.owner], likes.item, likes.time
        self._recency: dict[float, np.ndarray] = {}

    @cached_property
    def length(self) -> float:
        """Of the log, in time."""
        if self._log:
            return self._log.length
        return max(np.quantile(self.now - self.time, 0.99), 1) if len(self.time) else 1

    def counts(self, since: float) -> np.ndarray:
        return self._counts if since == -np.inf else np.bincount(self.item[self.time >= since], minlength=self.items)

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.item, minlength=self.items)

    def recency(self, half_life: float) -> np.ndarray:
        """Of each event, from 1 for the present towards 0. `half_life` is a share of the log's length."""
        if half_life not in self._recency:
            self._recency[half_life] = np.exp2(self._age / np.float32(-half_life))
        return self._recency[half_life]

    @cached_property
    def _age(self) -> np.ndarray:
        return np.maximum(self.now - self.time, 0).astype(np.float32) / np.float32(self.length)

    def company(self, item: int) -> np.ndarray:
        """For each other item, the weight of the baskets that hold both. For `item`, that of those with any other."""
        baskets, start = self._holding
        own = baskets[start[item] : start[item + 1]]
        own = own[self._contents.start[own + 1] - self._contents.start[own] > 1]
        recency = self.recency(SLOW)[self.firsts[own]]
        company = self._weighed(self._contents.take(own), recency)
        company[item] = recency.sum()
        return company

    @cached_property
    def sales(self) -> np.ndarray:
        """[3, items]: the weight of the baskets that hold each: ever, over the long run, and lately."""
        weights = (self.recency(half_life)[self.firsts] for half_life in (EVER, SLOW, FAST))
        return np.array([self._weighed(self._contents, each) for each in weights])

    def _weighed(self, baskets: Past, weights: np.ndarray) -> np.ndarray:
        """For each item, the weight of these baskets that hold it."""
        sizes = baskets.counts
        return np.bincount(baskets.item, np.repeat(weights / (sizes + LARGE), sizes), self.items).astype(np.float64)

    @cached_property
    def _contents(self) -> Past:
        """Each basket as an owner of its distinct items."""
        basket = np.repeat(np.arange(len(self.firsts)), np.diff(self.firsts, append=len(self.item)))
        basket, item = _sorted_pairs(basket, self.item)
        unused = np.broadcast_to(0, len(item))
        return Past(starts(np.bincount(basket)), item, unused, unused)

    @cached_property
    def _holding(self) -> tuple[np.ndarray, np.ndarray]:
        """The baskets of each item, one item after another, and where each item's begin."""
        item, basket = _sorted_pairs(self._contents.item, self._contents.owner)
        return basket, starts(np.bincount(item, minlength=self.items))

    @cached_property
    def firsts(self) -> np.ndarray:
        """The events that open a basket."""
        return np.flatnonzero(self._opens(self.gap))

    @cached_property
    def gap(self) -> float:
        """The shortest at which a tenth of the log's events join an earlier basket."""
        if self._log:
            return self._log.gap
        return next((gap for gap in GAPS if self._opens(gap).sum() <= 0.9 * len(self.item)), GAPS[-1])

    def _opens(self, gap: float) -> np.ndarray:
        return (np.diff(self.user, prepend=-1) != 0) | (np.diff(self.time, prepend=0) > gap)


def _sorted_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs, in order. Sorting them as one number takes a fraction of the time of an `argsort`."""
    pairs = first.astype(np.int64) << 32 | second
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1)
