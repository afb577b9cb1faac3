"""The features for an export: the formulas of `features`, on traced arrays that are read from each user's final state.

B is the number of rows. Every export is checked against the kernel before it is kept.
"""

from typing import Any

import numpy as np

from fvtf.data.events import SECOND, Events
from fvtf.data.examples import Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.data.row_arrays import UNKNOWN
from fvtf.rankers.base import TracedRows
from fvtf.rankers.factorisation import features, kalman
from fvtf.rankers.factorisation.features import ALL, LIMIT, RECENT, SESSIONS, Blocks, ContentSums, Recency, Sums
from fvtf.rankers.factorisation.gaussian import BIAS, SUMMARY, F, Posterior, means
from fvtf.rankers.factorisation.model import Factorisation
from fvtf.rankers.factorisation.portable import dot
from fvtf.rankers.factorisation.states import final_states
from fvtf.tracing import SparseTable, constant


def traced_features(data: FeatureStore, model: Factorisation, rows: TracedRows) -> Any:
    """`Factorisation.features`."""
    return _Readout(data, model, rows).standardised()


class _Readout:
    def __init__(self, data: FeatureStore, model: Factorisation, rows: TracedRows) -> None:
        self.data, self.model, self.user, self.item, self.later = data, model, rows.user, rows.item, rows.later[:, None]
        self.past = data.history.whole(len(data.users))
        self.now, self.states = data.now_of(self.past), final_states(data, model, self.past)

    def standardised(self) -> Any:
        met, kept = self._pairs()[self.user * len(self.data.items) + self.item]
        recency = self._recency(kept)
        decayed = Sums(*np.unstack(constant(self.states.decayed)[self.user], axis=2))
        sessions = Sums(*np.unstack(constant(self.states.sessions)[self.user], axis=2))
        overall, recent = (Sums(*(sums[:, row, None] for sums in decayed)) for row in (ALL, RECENT))
        blocks = Blocks(
            pair=self._pair_features(overall, recency),
            decay=features.decay_features(decayed),
            session=features.session_features(sessions, np.array(SESSIONS, F), recency.since_last),
            content=self._content_features(overall, recent) if self.model.layouts["item"].spans else None,
            value=self._value_features(overall) if len(self.model.placement.field_slots) else None,
        )
        raw = np.hstack([np.stack(block, 2).reshape(-1, len(block) * block[0].shape[1]) for block in blocks if block])
        standardised = ((raw - self.model.shift) * self.model.scale).clip(-LIMIT, LIMIT)
        return standardised if self.model.timed else np.where(met[:, None], kept, standardised)

    def _pairs(self) -> SparseTable:
        """What is kept of each user and item that have met."""
        data, past = self.data, self.past
        keys, last = np.unique((past.owner.astype(np.int64) * len(data.items) + past.item)[::-1], return_index=True)
        last = len(past.item) - 1 - last  # of each pair's events
        user, item = past.owner[last], past.item[last]
        if self.model.timed:
            events, residuals = (self.states.innovations[last, n] for n in (kalman.ITEM_EVENTS, kalman.ITEM_RESIDUALS))
            values = np.stack([events, (self.now[user] - past.time[last]) / SECOND, residuals], axis=1).astype(F)
            values[item == UNKNOWN] = 0  # two unknown items are not the same item
        else:  # a pair must not see its own events, so the final state does not serve it: all its features are kept
            time, label = np.zeros(len(last), np.int64), np.zeros(len(last), np.int8)
            rows = Events(user, item, time, label, data.context(data.items.frame.clear()))
            values = self.model.features(data, Instances(rows, user, past, item))
        return SparseTable(keys, values)

    def _recency(self, kept: Any) -> Recency:
        if not self.model.timed:
            return Recency(*[np.zeros_like(self.later)] * len(Recency._fields))
        active, since_last, ties, since_first = _columns(constant(_clock(self.past, self.now))[self.user])
        item_events, since_item, item_residuals = _columns(kept)
        since_last, since_first = since_last + active * self.later, since_first + active * self.later
        since_item = since_item + (item_events > 0) * self.later
        return Recency(since_last, ties, since_first, item_events, since_item, item_residuals)

    def _pair_features(self, overall: Sums, recency: Recency) -> features.PairFeatures:
        model, user, users = self.model, self.user, self.model.posteriors["user"]
        is_bias = (np.arange(model.width) == BIAS).astype(F)

        def posterior(table: np.ndarray, rows: Any) -> Posterior:
            bias, *summary = _columns(constant(table[:, [BIAS, *SUMMARY]])[rows])
            return Posterior(bias, constant(means(table) * (1 - is_bias))[rows, None], *summary)

        item, cold_start = posterior(model.posteriors["item"].fitted, self.item), posterior(users.cold_start, user)
        fitted = cold_start if model.timed else posterior(users.fitted, user)  # a timed row comes after training
        vectors, phi = constant(self.states.vectors)[user], item.factors + is_bias
        mean, drift = vectors[:, kalman.MEAN, None], vectors[:, kalman.DRIFT, None]  # [B, 1, K]
        variance = dot(phi @ constant(self.states.covariance)[user], phi).clip(min=0)
        filtered = features.Filtered(mean[:, :, BIAS], mean * (1 - is_bias), variance, drift, overall.events)
        return features.pair_features(F(model.base), item, filtered, fitted, cold_start, recency)

    def _content_features(self, overall: Sums, recent: Sums) -> features.ContentFeatures:
        sketches = self.model.posteriors["item"].sketch.reshape(len(self.data.items), -1, kalman.SKETCH)
        sums = ContentSums(*np.unstack(constant(self.states.content)[self.user], axis=1))
        return features.content_features(constant(sketches)[self.item], sums, overall, recent)

    def _value_features(self, overall: Sums) -> features.ValueFeatures:
        states, size, codes = self.states, self.data.vocabulary.size, self.data.items.codes
        tally = SparseTable(states.tally_user * size + states.tally_code, states.tally)
        events, residuals = np.unstack(tally[self.user[:, None] * size + constant(codes)[self.item]][1], axis=2)
        slots, (first, end) = np.arange(codes.shape[1])[:, None], self.model.placement.field_slots.T
        fields = ((first <= slots) & (slots < end)).astype(F)  # [slots, compared fields]
        return features.value_features(events @ fields, features.value_affinity(events, residuals, overall) @ fields)


def _columns(array: Any) -> Any:
    """[B, n] to n of [B, 1]."""
    return np.unstack(array[:, :, None], axis=1)


def _clock(past: Past, now: np.ndarray) -> np.ndarray:
    """[users, 4]: 1 if there are events, the seconds since the last, the others at its time, and since the first."""
    clock, active = np.zeros((past.owners, 4), F), past.counts > 0
    first, last = past.time[past.start[:-1][active]], past.last_times[active]
    ties = past.where(past.time == np.repeat(last, past.counts[active])).counts[active] - 1
    now = now[active]
    clock[active] = np.stack([np.ones(len(last)), (now - last) / SECOND, ties, (now - first) / SECOND], axis=1)
    return clock
