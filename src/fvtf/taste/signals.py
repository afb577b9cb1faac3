"""Walk through each user's events in time order, and describe every row by what came strictly before it.

The walk is an extended Kalman filter over the user's belief, so a stranger becomes known event by event with no
training. Events that share a time are all judged against the state before any of them.
"""

from typing import NamedTuple

import numpy as np

from fvtf.data.history import Past
from fvtf.taste.kernels import F, Lanes, absorb, damping, evidence, inline, kernel, project

SKETCH = 32  # components of a modality by which items are compared
DECAYS = (1.0, 0.97, 0.9, 0.7, 0.0)  # of the running sums, for each later event
SESSIONS = (120.0, 86_400.0)  # seconds in which two more sums fade
SUMS = len(DECAYS) + len(SESSIONS)
RECENT = 2  # the decay of the short-term taste, as a place in DECAYS
COMMON = 24 + 2 * SUMS  # signals, before four for each modality and two for each item field
SECOND = 1e6


class Catalogue(NamedTuple):
    beliefs: np.ndarray  # [any, K + 3]
    sketches: np.ndarray  # [items, modalities × SKETCH], each of unit length or zero
    codes: np.ndarray  # [items, slots]
    slot_field: np.ndarray  # [slots], the number of each slot's field among those compared, or -1
    slot_missing: np.ndarray  # [slots], that field's code for an empty cell


class Queries(NamedTuple):
    owner: np.ndarray
    time: np.ndarray
    item: np.ndarray
    hidden: np.ndarray  # without times, the item whose events the row must not see
    belief: np.ndarray  # the item's, as a row of Catalogue.beliefs
    settled: np.ndarray  # the user's belief from all of training, as a row of `settled`, or -1


class State(NamedTuple):
    mean: np.ndarray  # [K]
    covariance: np.ndarray  # [K, K]
    sums: np.ndarray  # [SUMS, 3]: of 1, the residual and the label
    drift: np.ndarray  # [K], the recent items' factors, weighed by their residuals
    looks: np.ndarray  # [4, modalities × SKETCH]: sums over all, all × residual, recent, recent × residual
    tally: np.ndarray  # [codes, 2]: for each value of an item field, the events and their residuals


@inline
def _count(state: State, items: Catalogue, item: int, sign: F, residual: F, label: F) -> None:
    """Add an event to the sums, or take it out."""
    for row in range(SUMS):
        state.sums[row, 0] += sign
        state.sums[row, 1] += sign * residual
        state.sums[row, 2] += sign * label
    looks, sketches = state.looks, items.sketches
    for row in range(4):
        weight = sign * residual if row % 2 else sign
        for k in range(sketches.shape[1]):
            looks[row, k] += weight * sketches[item, k]
    for slot in range(len(items.slot_field)):
        state.tally[items.codes[item, slot], 0] += sign
        state.tally[items.codes[item, slot], 1] += sign * residual


@inline
def _fade(state: State, events: int, seconds: float) -> None:
    for row in range(SUMS):
        left = DECAYS[row] ** events if row < len(DECAYS) else np.exp(-seconds / SESSIONS[row - len(DECAYS)])
        for k in range(3):
            state.sums[row, k] *= left
    recent = F(DECAYS[RECENT] ** events)
    for k in range(len(state.drift)):
        state.drift[k] *= recent
    for row in range(2, 4):
        for k in range(state.looks.shape[1]):
            state.looks[row, k] *= recent


@inline
def _logit(user: np.ndarray, phi: np.ndarray, offset: F, item_variances: tuple[F, F], lanes: Lanes) -> tuple[F, F]:
    """The logit, and its variance from what is not known about the item."""
    logit, length = offset, F(0)
    for k in range(len(lanes)):
        logit += user[k] * phi[k]
        length += user[k] * user[k]
    return logit, item_variances[0] + item_variances[1] * max(length - user[0] * user[0], F(0))


@inline
def _load(beliefs: np.ndarray, row: int, phi: np.ndarray, lanes: Lanes) -> tuple[F, tuple[F, F]]:
    """Set φ, and give the item's bias and variances."""
    for k in range(len(lanes)):
        phi[k] = beliefs[row, k]
    phi[0] = 1
    return beliefs[row, 0], (beliefs[row, len(lanes)], beliefs[row, len(lanes) + 1])


@kernel
def walk(
    order: np.ndarray,
    queries: Queries,
    past: Past,
    event_belief: np.ndarray,
    items: Catalogue,
    strangers: np.ndarray,
    settled: np.ndarray,
    base: F,
    timed: bool,
    state: State,
    latest: np.ndarray,
    out: np.ndarray,
    lanes: Lanes,
) -> None:
    """Fill `out[order]`, which must be by owner and then by time. `strangers` has the owners' beliefs before any event.

    `state.tally` and `latest` ([items], each one's last event + 1) come as zeros. `state` is left at the last row.
    """
    width, beliefs, modalities = len(lanes), items.beliefs, items.sketches.shape[1] // SKETCH
    mean, covariance, sums, drift, looks, tally = state
    longest = 0
    for query in order:
        longest = max(longest, past.start[queries.owner[query] + 1] - past.start[queries.owner[query]])
    judged = np.empty(
        (longest, 6), F
    )  # residual, precision, φ·mean; the item's events and residuals; its previous event
    phi, pulled, user = np.empty(width, F), np.empty(width, F), np.empty(width, F)
    owner, first, done, end, ties = -1, 0, 0, 0, 0
    hidden_first, hidden_end, hidden = 0, 0, -1
    for query in order:
        if queries.owner[query] != owner:
            for event in range(first, done):
                latest[past.item[event]] = 0
                for slot in range(len(items.slot_field)):
                    code = items.codes[past.item[event], slot]
                    tally[code, 0], tally[code, 1] = 0, 0
            owner = queries.owner[query]
            first, done, end, ties = past.start[owner], past.start[owner], past.start[owner + 1], 0
            hidden_first, hidden_end, hidden = 0, 0, -1
            covariance.fill(0)
            sums.fill(0)
            looks.fill(0)
            for k in range(width):
                mean[k], drift[k], covariance[k, k] = strangers[owner, k], 0, strangers[owner, width + min(k, 1)]
        while True:
            # One of three jobs: take in the next events, put the last row's hidden ones back, or hide this row's.
            sign = F(1)
            if done < end and (not timed or past.time[done] < queries.time[query]):
                low, high = done, done + 1
                while high < end and past.time[high] == past.time[low]:
                    high += 1
                _fade(state, high - low, (past.time[low] - past.time[max(low - 1, first)]) / SECOND)
                for event in range(low, high):
                    bias, variances = _load(beliefs, event_belief[event], phi, lanes)
                    logit, theirs = _logit(mean, phi, base + bias, variances, lanes)
                    own = F(0)
                    for k in range(width):
                        own += covariance[k, k] * phi[k] * phi[k]
                    n, before = event - first, latest[past.item[event]] - 1 - first
                    judged[n, 0], judged[n, 1] = evidence(logit, own, theirs, F(past.label[event]))
                    judged[n, 2], judged[n, 3], judged[n, 4] = logit - base - bias, 1, judged[n, 0]
                    if before >= 0:
                        judged[n, 3] += judged[before, 3]
                        judged[n, 4] += judged[before, 4]
                    latest[past.item[event]] = event + 1
                done, ties = high, high - low
            elif timed or hidden == queries.hidden[query]:
                break
            elif hidden >= 0:
                low, high, hidden = hidden_first, hidden_end, -1
            else:
                hidden, sign = queries.hidden[query], F(-1)
                hidden_end = latest[hidden]
                hidden_first = hidden_end - int(judged[hidden_end - 1 - first, 3]) if hidden_end else hidden_end
                low, high = hidden_first, hidden_end
            for event in range(low, high):
                _load(beliefs, event_belief[event], phi, lanes)
                residual, precision, moved = (
                    judged[event - first, 0],
                    judged[event - first, 1],
                    -judged[event - first, 2],
                )
                for k in range(width):
                    moved += mean[k] * phi[k]
                gain = sign * (residual - precision * moved) * absorb(covariance, phi, sign * precision, pulled, lanes)
                for k in range(width):
                    mean[k] += gain * pulled[k]
                    drift[k] += sign * residual * phi[k]
                _count(state, items, past.item[event], sign, residual, F(past.label[event]))

        item, row, signals = queries.item[query], queries.belief[query], out[query]
        signals.fill(0)
        bias, variances = _load(beliefs, row, phi, lanes)
        logit, theirs = _logit(mean, phi, base + bias, variances, lanes)
        own = project(covariance, phi, pulled, lanes)
        length, expected, pull = F(-1), base + bias, -drift[0]
        for k in range(width):
            length += phi[k] * phi[k]
            expected += strangers[owner, k] * phi[k]
            pull += drift[k] * phi[k]
        signals[0] = signals[1] = damping(own + theirs) * logit
        signals[2], signals[3], signals[4], signals[5] = logit, np.sqrt(own), np.sqrt(theirs), mean[0]
        signals[6], signals[7], signals[8] = bias, np.sqrt(variances[0]), np.sqrt(max(length, F(0)))
        signals[9], signals[10] = np.log(F(1) + beliefs[row, width + 2]), beliefs[row, width + 2] == 0
        signals[11], signals[12] = expected, pull
        row = queries.settled[query]
        if row >= 0:
            for k in range(width):
                user[k] = settled[row, k]
            logit, theirs = _logit(user, phi, base + bias, variances, lanes)
            own = settled[row, width] + settled[row, width + 1] * max(length, F(0))
            signals[0] = signals[13] = damping(own + theirs) * logit
            signals[14], signals[15], signals[16] = 1, user[0], np.log(F(1) + settled[row, width + 2])
        events, gap = max(sums[0, 0], F(0)), F(0)
        signals[17] = np.log(F(1) + events)
        if timed and done > first:
            gap = F((queries.time[query] - past.time[done - 1]) / SECOND)
            signals[18], signals[19] = np.log(F(1) + gap), np.log(F(ties))
            signals[20] = np.log(F(1) + F((queries.time[query] - past.time[first]) / SECOND))
        last = latest[item] - 1
        if item != 0 and item != hidden and last >= 0:
            signals[21] = np.log(F(1) + judged[last - first, 3])
            signals[22] = judged[last - first, 4] / (judged[last - first, 3] + F(1))
            signals[23] = np.log(F(1) + F((queries.time[query] - past.time[last]) / SECOND))
        for n in range(SUMS):
            left = F(1) if n < len(DECAYS) else np.exp(-gap / F(SESSIONS[n - len(DECAYS)]))
            weight = F(1) + left * max(sums[n, 0], F(0))
            signals[24 + 2 * n] = left * sums[n, 1] / weight
            signals[25 + 2 * n] = (sums[n, 2] + F(0.5)) / weight if n < len(DECAYS) else np.log(weight)
        place = COMMON
        for modality in range(modalities):
            for n in range(2):
                near, liked = F(0), F(0)
                for k in range(SKETCH):
                    value = items.sketches[item, modality * SKETCH + k]
                    near += value * looks[2 * n, modality * SKETCH + k]
                    liked += value * looks[2 * n + 1, modality * SKETCH + k]
                weight = F(1) + max(sums[n * RECENT, 0], F(0))
                signals[place] = near / weight
                signals[place + 1] = (liked - near * sums[n * RECENT, 1] / weight) / np.sqrt(weight)
                place += 2
        for slot in range(len(items.slot_field)):
            code, field = items.codes[item, slot], items.slot_field[slot]
            if field >= 0 and code > items.slot_missing[slot] + 1 and tally[code, 0] > 0:  # neither empty nor unseen
                signals[place + 2 * field] += tally[code, 0]
                signals[place + 2 * field + 1] += (tally[code, 1] - tally[code, 0] * signals[24]) / (
                    tally[code, 0] + F(2)
                )
        for column in range(place, len(signals), 2):
            signals[column] = np.log(F(1) + signals[column])
