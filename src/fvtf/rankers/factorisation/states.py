"""Where the Kalman filter ends for each user."""

from typing import NamedTuple

import numpy as np

from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.rankers.factorisation.extraction import Targets
from fvtf.rankers.factorisation.gaussian import F
from fvtf.rankers.factorisation.model import Factorisation


class FinalStates(NamedTuple):
    """The parts of `FilterState`, with a first axis for the users."""

    covariance: np.ndarray
    vectors: np.ndarray
    decayed: np.ndarray
    sessions: np.ndarray
    content: np.ndarray  # [users, ContentSums, modalities, SKETCH]
    innovations: np.ndarray  # a row for each event of the past
    tally_user: np.ndarray  # the rows of all users' tallies for the values that they have met, by user and then by code
    tally_code: np.ndarray
    tally: np.ndarray


def final_states(data: FeatureStore, model: Factorisation, past: Past) -> FinalStates:
    """Filter each user up to a row that sees all of their events. A user costs their events, not the catalogue."""
    everyone, nothing = np.arange(past.owners), np.full(past.owners, -1, np.int32)
    targets = Targets(everyone.astype(np.int32), data.now_of(past), np.zeros_like(nothing), nothing, model.timed)
    extraction = model.extraction(data, past, everyone, targets, model.fitted_sources(past, nothing))
    state = model.blank_state(len(data.items)).with_room(past.counts.max(initial=0))
    unread, counts, tallies = np.empty((past.owners, model.feature_count), F), past.counts.tolist(), []
    whole: tuple = state.covariance, state.vectors, state.decayed, state.sessions, state.content
    tables = [np.empty((past.owners, *np.shape(part)), F) for part in whole]
    innovations = np.empty((len(past.item), state.innovations.shape[1]), F)
    for user, events in enumerate(map(slice, past.start[:-1], past.start[1:], strict=True)):
        extraction.run(everyone[user : user + 1], state, unread)
        for table, part in zip(tables, whole, strict=True):
            table[user] = part
        innovations[events] = state.innovations[: counts[user]]
        codes = np.sort(data.items.codes.take(past.item[events], axis=0), axis=None)
        codes = np.append(codes[:1], codes[1:][codes[1:] != codes[:-1]])  # np.unique takes five times as long
        tallies.append((np.full(len(codes), user), codes, state.tally.take(codes, axis=0)))
        state.tally[codes], state.latest[past.item[events]] = 0, 0  # as the next run must find them
    return FinalStates._make([*tables, innovations, *map(np.concatenate, zip(*tallies, strict=True))])
