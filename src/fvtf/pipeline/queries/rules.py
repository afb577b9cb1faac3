"""A shop's rules on one list: pins, boosts, expected value, one item for each product, and diversity."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data.content import unit
from fvtf.data.filters import folds, numbers
from fvtf.data.query import Query
from fvtf.data.schema import Entity, Schema
from fvtf.data.spellings import folded
from fvtf.errors import ConfigError
from fvtf.pipeline.model import Model
from fvtf.pipeline.queries.catalogue import cells_of, known_rows, matching

POOL = 400  # the fewest items among which the rules choose
TINY = 1e-30


class Ranked(NamedTuple):
    """Item rows, best first. `scores` are shown, and `merit` is the log of what the list is ordered by."""

    items: np.ndarray
    scores: np.ndarray
    merit: np.ndarray

    def take(self, places: np.ndarray | slice) -> Ranked:
        return Ranked(*(column[places] for column in self))


class Ranking(NamedTuple):
    """A list before the rules. `best(mask, count)` ranks the items of a mask, and `scores(rows)` scores any items."""

    best: Callable[[np.ndarray, int], Ranked]
    scores: Callable[[np.ndarray], np.ndarray]
    exact: bool  # whether ranking all items costs no more than ranking a few


class Rules:
    """Those of one query, read once for all of its lists. In an audience, users stand where items do here."""

    def __init__(self, model: Model, query: Query, allowed: np.ndarray) -> None:
        self.model, self.query = model, query
        side, schema = query.side, model.data.schema
        frame, pins = model.data.side(side).frame, known_rows(model.data, query.pin, f"pinned {side}s", side)
        if barred := np.count_nonzero(~allowed[pins]):
            say(f"{barred:,} pinned {side}s are delisted or do not pass the filters, and are left out.")
        self.pins = pins[allowed[pins]][: query.k]
        self.allowed = allowed.copy()
        self.allowed[pins] = False
        self.gain = np.zeros(len(allowed))  # added to each item's merit
        self.favoured = []  # masks of items that may rise from anywhere
        for condition, factor in query.boost:
            met = matching(frame, schema, condition, side)
            self.gain += met * np.log(factor)
            self.favoured.append(met if factor > 1 else ~met)
        if query.value is not None:
            values = numbers(cells_of(frame, schema, query.value, side)).fill_null(0).to_numpy()
            self.gain += np.log(np.maximum(values, TINY))
        self.groups = None if query.distinct is None else _groups(frame, schema, query.distinct, side)

    def apply(self, ranking: Ranking, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The item rows of the list, and their scores. The `own` items, which it is for, count as shown already."""
        pins = self.pins if own is None else self.pins[~np.isin(self.pins, own)]
        shown = pins if own is None else np.append(pins, own)
        wanted, usual = self.query.k - len(pins), max(POOL, 4 * self.query.k)
        size = len(self.allowed) if ranking.exact else usual
        chosen = pool = self._pool(ranking, self.allowed, size)
        if (groups := self.groups) is not None:
            chosen = _first_of_each(pool, groups, shown)
            while len(chosen.items) < wanted and len(pool.items) >= size:  # look further, among the other groups
                others = self.allowed & ~np.isin(groups, groups[np.append(shown, chosen.items)])
                pool = self._pool(ranking, others, size)
                chosen = _joined([chosen, _first_of_each(pool, groups, shown)])
        chosen = chosen.take(slice(usual))
        chosen = chosen.take(self._varied(chosen.items, pins, wanted) if self.query.diversity else slice(wanted))
        return np.append(pins, chosen.items), np.append(ranking.scores(pins), chosen.scores)

    def _pool(self, ranking: Ranking, allowed: np.ndarray, size: int) -> Ranked:
        masks = [allowed, *(allowed & mask for mask in self.favoured if not ranking.exact)]
        found = _joined([ranking.best(mask, size) for mask in masks])
        pool = found.take(_firsts(found.items))
        return pool.take(np.argsort(-(pool.merit + self.gain[pool.items]), kind="stable"))

    def _varied(self, items: np.ndarray, pins: np.ndarray, count: int) -> np.ndarray:
        """Places by maximal marginal relevance. Relevance falls from 1 to 0 with the log of an item's place."""
        vectors = unit(self.model.retriever.embeddings.vectors[np.append(items, pins)].astype(np.float32))
        vectors, pinned = vectors[: len(items)], vectors[len(items) :]
        relevance = 1 - np.log1p(np.arange(len(items))) / np.log(len(items) + 2)
        likeness = (vectors @ pinned.T).max(axis=1, initial=0)  # to the nearest item that is already in the list
        places, diversity = np.empty(min(count, len(items)), np.int64), self.query.diversity
        for number in range(len(places)):
            marginal = (1 - diversity) * relevance - diversity * likeness
            marginal[places[:number]] = -np.inf
            places[number] = marginal.argmax()
            likeness = np.maximum(likeness, vectors @ vectors[places[number]])
        return places


def _joined(parts: list[Ranked]) -> Ranked:
    return Ranked(*map(np.concatenate, zip(*parts, strict=True)))


def _first_of_each(pool: Ranked, groups: np.ndarray, shown: np.ndarray) -> Ranked:
    pool = pool.take(~np.isin(groups[pool.items], groups[shown]))
    return pool.take(_firsts(groups[pool.items]))


def _firsts(keys: np.ndarray) -> np.ndarray:
    """The place of each key's first occurrence, in order."""
    return np.sort(np.unique(keys, return_index=True)[1])


def _groups(frame: pl.DataFrame, schema: Schema, name: str, side: Entity) -> np.ndarray:
    """A number for each item, equal where the column is. Items with an empty cell each stand alone."""
    values, column = cells_of(frame, schema, name, side)
    if column.kind == "multi":
        raise ConfigError(f"distinct needs a column of one value for each {side}, and {name!r} holds lists.")
    numbered = (folded(values) if folds(column) else values).rank("dense").cast(pl.Int64)
    return numbered.fill_null(-pl.int_range(len(values), eager=True)).to_numpy()


def ranking_by(scores: np.ndarray, order: np.ndarray) -> Ranking:
    """From a score and a figure to order by for every item. An item whose figure is 0 is in no list."""

    def best(mask: np.ndarray, count: int) -> Ranked:
        rows = greatest(order, mask & (order != 0), count)
        return Ranked(rows, scores[rows], np.log(np.maximum(order[rows], TINY)))

    return Ranking(best, scores.take, exact=True)


def greatest(values: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
    """The rows of the mask with the greatest values, in order. Of equals, the earlier comes first."""
    rows = np.flatnonzero(mask)
    if len(rows) > count:
        rows = rows[values[rows] >= np.partition(values[rows], -count)[-count]]
    return rows[np.argsort(-values[rows], kind="stable")[:count]]
