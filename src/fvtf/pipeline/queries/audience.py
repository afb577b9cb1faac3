"""The best users for an item: those who lately liked it, or items like it."""

from typing import Any

import numpy as np
import polars as pl

from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.query import AudienceQuery, Exclude
from fvtf.data.schema import USER
from fvtf.errors import ConfigError
from fvtf.pipeline.calibration import EPSILON
from fvtf.pipeline.model import Model
from fvtf.pipeline.queries.baskets import Likes, baskets_of
from fvtf.pipeline.queries.catalogue import eligible, item_rows, with_ids_read
from fvtf.pipeline.queries.rules import Ranked, Ranking, Rules, greatest
from fvtf.pipeline.queries.situation import neutral_context

HALF_LIFE = 1  # as a share of the log's length
SHARPNESS = 10  # a liked item counts e times more for each 1 / SHARPNESS of similarity
NEIGHBOURS = 3  # likes of the item itself that one like of every other item is worth
ACTIVITY = 0.15  # the power of the number of a user's baskets
FIRST, SHORTLIST = 30, 1000  # users whom the ranker scores at least and at most, beyond twice the list


def audience(model: Model, item: Any, query: AudienceQuery) -> pl.DataFrame:
    """The columns rank, user and score, which is what `predict` gives for the pair."""
    if query.diversity:
        raise ConfigError("An audience has no diversity. For one user of each kind, give distinct a user column.")
    data, row = model.data, item_rows(model.data, [item])[0]
    interest, fresh = _interest(model, row), ~_barred(model, row, query.exclude)
    query = with_ids_read(data, query)
    allowed = eligible(data, query)

    def scores(users: np.ndarray) -> np.ndarray:
        return _probabilities(model, users.astype(np.int32), row)

    def best(mask: np.ndarray, count: int) -> Ranked:
        users = greatest(interest, mask & fresh, 2 * count + SHORTLIST)
        ceiling = np.log(interest[users] + EPSILON)  # of each one's merit, which a probability can only lower

        def merits(chances: np.ndarray) -> np.ndarray:
            return ceiling[: len(chances)] + model.retriever.ranker_weight * np.log(np.maximum(chances, EPSILON))

        chances = scores(users[: 2 * count + FIRST])
        if len(chances) < len(users):
            hopeful = np.count_nonzero(ceiling >= np.sort(merits(chances))[-count])
            chances = np.append(chances, scores(users[len(chances) : hopeful]))
        return Ranked(users, chances, merit := merits(chances)).take(np.argsort(-merit, kind="stable")[:count])

    if query.has_rules:
        users, chances = Rules(model, query, allowed).apply(Ranking(best, scores, exact=False))
    else:
        users, chances, _ = best(allowed, query.k)
    return pl.DataFrame({"rank": np.arange(len(users)) + 1, USER: data.outward(USER, users), "score": chances})


def _barred(model: Model, item: int, exclude: Exclude) -> np.ndarray:
    """A mask of the users who have met the item, and whom `exclude` leaves out."""

    def barring(part: Likes) -> np.ndarray:
        places = np.flatnonzero(part.past.item == item)
        met = part.past.at(np.searchsorted(places, part.past.start), places)
        return np.bincount(part.users[model.retriever.barred(met, exclude).owner], minlength=len(model.data.users))

    return baskets_of(model.data).total(barring) > 0


def _interest(model: Model, item: int) -> np.ndarray:
    """For each user, the sum of their likes, each weighed by how recent it is and how near to the item.

    Those who come often gain a little more.
    """
    baskets, similarity = baskets_of(model.data), model.retriever.similar(item)
    similarity[item] = 0
    nearness = np.exp(SHARPNESS * similarity)
    nearness *= NEIGHBOURS / nearness.sum()
    nearness[item] = 1
    users = len(model.data.users)

    def sums(part: Likes) -> np.ndarray:
        recency = part.recency(HALF_LIFE)
        visits = np.bincount(part.user[part.firsts], recency[part.firsts], users)
        return np.array([np.bincount(part.user, nearness[part.item] * recency, users), visits])

    likes, visits = baskets.total(sums)
    return likes * visits**ACTIVITY


def _probabilities(model: Model, users: np.ndarray, item: int) -> np.ndarray:
    if not len(users):
        return np.zeros(0, np.float32)
    data, count = model.data, len(users)
    past, context = data.history.of(users), neutral_context(data, {}).take(np.zeros(count, np.int64))
    events = Events(users, np.full(count, item, np.int32), data.now_of(past), np.zeros(count, np.int8), context)
    return model.probabilities(Instances(events, np.arange(count), past, events.item))
