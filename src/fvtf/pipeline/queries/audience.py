"""The best users for an item: those who lately liked it, or items like it."""

from typing import Any

import numpy as np
import polars as pl

from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.filters import Filter
from fvtf.data.query import Exclude, check_choice, check_k
from fvtf.data.schema import USER
from fvtf.pipeline.calibration import EPSILON
from fvtf.pipeline.model import Model
from fvtf.pipeline.queries.baskets import Likes, baskets_of
from fvtf.pipeline.queries.catalogue import item_rows, matching
from fvtf.pipeline.queries.rules import greatest
from fvtf.pipeline.queries.situation import neutral_context

MAX_USERS = 10_000_000
HALF_LIFE = 1  # as a share of the log's length
SHARPNESS = 10  # a liked item counts e times more for each 1 / SHARPNESS of similarity
NEIGHBOURS = 3  # likes of the item itself that one like of every other item is worth
ACTIVITY = 0.15  # the power of the number of a user's baskets
FIRST, SHORTLIST = 30, 1000  # users whom the ranker scores at least and at most, beyond twice the list


def audience(model: Model, item: Any, k: int, where: Filter, exclude: Exclude) -> pl.DataFrame:
    """The columns rank, user and score, which is what `predict` gives for the pair."""
    check_k(k, MAX_USERS)
    check_choice("exclude", exclude, Exclude)
    data, row = model.data, item_rows(model.data, [item])[0]
    baskets = baskets_of(data)
    allowed = data.users.frame[USER].is_not_null().to_numpy(writable=True)
    if where is not None:
        allowed &= matching(data.users.frame, data.schema, where, USER)

    def barring(part: Likes) -> np.ndarray:
        places = np.flatnonzero(part.past.item == row)
        met = part.past.at(np.searchsorted(places, part.past.start), places)
        return np.bincount(part.users[model.retriever.barred(met, exclude).owner], minlength=len(allowed))

    allowed &= baskets.total(barring) == 0
    allowed[UNKNOWN] = False

    interest = _interest(model, row)
    users = greatest(interest, allowed, 2 * k + SHORTLIST).astype(np.int32)
    ceiling = np.log(interest[users] + EPSILON)  # of each one's merit, which a probability can only lower

    def merits(scores: np.ndarray) -> np.ndarray:
        return ceiling[: len(scores)] + model.retriever.ranker_weight * np.log(np.maximum(scores, EPSILON))

    scores = _probabilities(model, users[: 2 * k + FIRST], row)
    if len(scores) < len(users):
        hopeful = np.count_nonzero(ceiling >= np.sort(merits(scores))[-k])
        scores = np.append(scores, _probabilities(model, users[len(scores) : hopeful], row))
    best = np.argsort(-merits(scores), kind="stable")[:k]
    return pl.DataFrame(
        {"rank": np.arange(len(best)) + 1, USER: data.outward(USER, users[best]), "score": scores[best]}
    )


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
