"""Where the walk of `fvtf.taste.signals` ends for each user."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fvtf.data.history import Past
from fvtf.recommender.scorer import Scorer
from fvtf.taste import Taste
from fvtf.taste.kernels import F
from fvtf.taste.signals import SKETCH, Catalogue, Queries, walk


class States(NamedTuple):
    """The first four are those of `State`, with a row for each user."""

    covariance: np.ndarray
    vectors: np.ndarray
    sums: np.ndarray
    looks: np.ndarray
    judged: np.ndarray  # a row for each event of the past
    tally_user: np.ndarray  # the rows of all users' tallies that are not zero, by user and then by code
    tally_code: np.ndarray
    tally: np.ndarray


def final_states(scorer: Scorer, taste: Taste, past: Past) -> States:
    """Walk each user to a row that sees all of their events. A user costs their events, not the catalogue."""
    users, items = scorer.users, scorer.items
    everyone, zeros = np.arange(past.owners), np.zeros(past.owners, np.int32)
    queries = Queries(everyone.astype(np.int32), np.full(past.owners, scorer.now), zeros, zeros - 1, zeros, zeros - 1)
    catalogue = Catalogue(items["belief"], items["sketch"].reshape(-1, SKETCH), items["codes"], *taste.slots)
    shared = queries, past, past.item, catalogue, users["stranger"], users["belief"], F(taste.base), taste.timed
    state, unread = taste.blank_state(len(items), len(past.item)), np.empty((past.owners, taste.signals), F)
    tables = [np.empty((past.owners, *part.shape), F) for part in state[:4]]
    codes, tallies = [], []
    for user, (first, end) in enumerate(pairwise(past.start.tolist())):
        own = state._replace(judged=state.judged[first:end])
        walk(everyone[user : user + 1], *shared, own, unread, (0,) * taste.width)
        for table, part in zip(tables, state, strict=False):
            table[user] = part
        met = past.item[first:end]
        touched = np.unique(catalogue.codes[met])
        codes.append(touched[state.tally[touched, 0] > 0])
        tallies.append(state.tally[codes[-1]])
        state.tally[touched], state.latest[met] = 0, 0  # a walk clears only what it has itself written
    covariance, vectors, sums, looks = tables
    tally = np.repeat(everyone, [len(part) for part in codes]), np.concatenate(codes), np.concatenate(tallies)
    return States(covariance, vectors, sums, looks, state.judged, *tally)
