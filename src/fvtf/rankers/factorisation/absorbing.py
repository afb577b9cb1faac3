"""Follow a few new events, at a cost that does not depend on the size of the log.

Their users are refitted to all of their own pairs. An item's pairs lie all over the log, so its posterior stands in
for the earlier ones, as the prior of the new ones (assumed density filtering). The maps to the priors stay.
"""

import numpy as np

from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events, distinct
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.rankers.factorisation.gaussian import (
    BIAS,
    BIAS_VARIANCE,
    FACTOR_VARIANCE,
    FACTORS,
    PAIRS,
    F,
    means,
    stored,
    variances,
)
from fvtf.rankers.factorisation.model import Factorisation
from fvtf.rankers.factorisation.pairs import Pairs, as_evidence
from fvtf.rankers.factorisation.solver import Estimates, sweep

SWEEPS = 2


def absorb(model: Factorisation, data: FeatureStore, new: Events, negatives: int, random: np.random.Generator) -> None:
    """The history holds the events already, and the vocabulary may have grown."""
    for side, prior in model.priors.items():
        unseen = data.vocabulary.unseen_codes(len(prior.table))
        model.priors[side] = prior._replace(table=np.concatenate([prior.table, prior.table[unseen]]))
    if not len(new := new.take(new.user != UNKNOWN)):
        return
    users, owner = distinct(new.user, len(data.users))
    past = data.history.of(users)
    first = _are_of_new_pairs(owner, new.item, past)
    every = as_evidence(data, (past.owner, past.item, past.label), negatives, random)
    fresh = as_evidence(data, (owner[first], new.item[first], new.label[first]), negatives, random)

    # From here on, users and items are numbered among those that take part.
    items, place = distinct(np.append(every[1], fresh[1]), len(data.items))
    of_users = Pairs([(every[0], place[: len(every[1])], every[2])], len(users), len(items)).of_users
    of_items = Pairs([(fresh[0], place[len(every[1]) :], fresh[2])], len(users), len(items)).of_items
    user_table, item_table = model.posteriors["user"].fitted, model.posteriors["item"].fitted
    user = Estimates(
        *_moments(user_table[users]), model.posteriors["user"].prior_mean[users], model.prior_variances["user"][None]
    )
    before = item_table[items]
    open_variance = _left_open(before, model.prior_variances["item"], (user.mean**2 + user.variance).mean(0))
    item = Estimates(*_moments(before), means(before).copy(), open_variance)
    active, moved = np.flatnonzero(of_users.counts), np.flatnonzero(of_items.counts)
    for _ in range(SWEEPS):
        sweep(active, of_users, user, item, model.base)
        sweep(moved, of_items, item, user, model.base)

    user_table[users] = stored(user.mean, user.variance, of_users.counts)
    after = stored(item.mean, item.variance, before[:, PAIRS] + of_items.counts)
    after[:, FACTOR_VARIANCE] *= before[:, FACTOR_VARIANCE] / open_variance[:, FACTORS].mean(1)  # as a share of before
    item_table[items[moved]] = after[moved]
    model.until = data.history.last_time


def _moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return means(table).copy(), variances(table)


def _left_open(table: np.ndarray, prior_variance: np.ndarray, user_squares: np.ndarray) -> np.ndarray:
    """[rows, K] variances. Only the factors' mean is stored, which hides that a few of them may hold all the taste.

    The pairs gave the bias a precision Σ τ, and so each factor about that times the users' mean square in it.
    """
    gained = (1 / table[:, [BIAS_VARIANCE]] - 1 / prior_variance[BIAS]).clip(min=0) * (table[:, [PAIRS]] > 0)
    variance = 1 / (1 / prior_variance + gained * user_squares)
    variance[:, BIAS] = table[:, BIAS_VARIANCE]
    return np.ascontiguousarray(variance, F)


def _are_of_new_pairs(owner: np.ndarray, item: np.ndarray, past: Past) -> np.ndarray:
    """Whether `past` holds no other event of each one's pair. An item must not count a pair twice."""
    keys, which, counts = np.unique(owner.astype(np.int64) << 32 | item, return_inverse=True, return_counts=True)
    held = np.sort(past.owner.astype(np.int64) << 32 | past.item)
    return (np.searchsorted(held, keys, "right") - np.searchsorted(held, keys) <= counts)[which]
