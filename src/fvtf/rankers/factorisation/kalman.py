"""An extended Kalman filter over one user's bias and factors, with running sums of their events beside it.

It starts from the cold-start posterior, so a new user becomes known event by event with no training. An event is
linearised once, at the mean μ₀ before its time, which gives its residual r and precision τ (see `evidence`). Then

    Σ⁻¹ ← Σ⁻¹ + τφφᵀ        μ ← μ + Σφ (r − τ φᵀ(μ − μ₀))

So events that share a time never see one another, their order does not matter, and one can be taken out again.
"""

from typing import NamedTuple

import numpy as np

from fvtf.compiled import inline
from fvtf.data.events import SECOND
from fvtf.data.history import Past
from fvtf.rankers.factorisation.features import DECAYS, RECENT, SESSIONS, ContentSums
from fvtf.rankers.factorisation.gaussian import (
    BIAS,
    F,
    Lanes,
    Lookup,
    absorb,
    aligned,
    as_phi,
    diagonal,
    evidence,
    logit_variance,
    posterior_at,
    set_diagonal,
)
from fvtf.rankers.factorisation.portable import Vector, dot, fading
from fvtf.rankers.factorisation.simd import load, put, store, zeros

SKETCH = 32  # components of a modality by which items are compared
SKETCH_LANES = (0,) * SKETCH
MEAN, DRIFT = VECTORS = range(2)
EVENTS, RESIDUALS, LIKES = SUMS = range(3)
TALLIES = EVENTS, RESIDUALS
RESIDUAL, PRECISION, PREFERENCE, ITEM_EVENTS, ITEM_RESIDUALS = INNOVATION = range(5)


class ItemTraits(NamedTuple):
    """What items are compared by."""

    sketches: np.ndarray  # [items × modalities, SKETCH], each of unit length or zero
    codes: np.ndarray  # [items, slots]
    slot_other: np.ndarray  # [slots]: `Field.other`. Only a higher code stands for one value.


class FilterState(NamedTuple):
    """One user, after some of their events."""

    covariance: np.ndarray  # [K, K]
    vectors: np.ndarray  # [VECTORS, K]: the MEAN, and the DRIFT of `Filtered`
    decayed: np.ndarray  # [DECAYS, SUMS]
    sessions: np.ndarray  # [SESSIONS, SUMS], at the time of the last event
    content: ContentSums  # each [modalities, SKETCH]
    tally: np.ndarray  # [codes, TALLIES], for each value of an item field
    latest: np.ndarray  # [items]: the end of each one's events among the user's, or 0
    # [the user's events, INNOVATION]: each one's RESIDUAL r, PRECISION τ and PREFERENCE φᵀμ₀, and the ITEM_EVENTS up
    # to it with their ITEM_RESIDUALS
    innovations: np.ndarray

    @staticmethod
    def blank(width: int, modalities: int, codes: int, items: int) -> FilterState:
        return FilterState(
            covariance=aligned(width, width),
            vectors=aligned(len(VECTORS), width),
            decayed=np.zeros((len(DECAYS), len(SUMS)), F),
            sessions=np.zeros((len(SESSIONS), len(SUMS)), F),
            content=ContentSums(*(aligned(modalities, SKETCH) for _ in ContentSums._fields)),
            tally=np.zeros((codes, len(TALLIES)), F),
            latest=np.zeros(items, np.int64),
            innovations=np.zeros((0, len(INNOVATION)), F),
        )

    def with_room(self, events: int) -> FilterState:
        """The same arrays, but for the innovations of up to so many events."""
        return self._replace(innovations=np.empty((events, len(INNOVATION)), F))


class Observed(NamedTuple):
    """The events that the filter takes in."""

    past: Past
    items: Lookup  # of each event
    traits: ItemTraits
    base: F


@inline
def start(state: FilterState, cold_start: np.ndarray, owner: int, lanes: Lanes) -> None:
    """Before the owner's first event. `tally` and `latest` must be zero."""
    prior = posterior_at(cold_start, owner, lanes)
    store(state.vectors, MEAN, load(cold_start, owner, lanes))
    store(state.vectors, DRIFT, zeros(lanes))
    set_diagonal(state.covariance, put(zeros(lanes) + prior.factor_variance, BIAS, prior.bias_variance), lanes)
    for row in range(len(DECAYS)):
        _scale(state.decayed, row, F(0))
    for row in range(len(SESSIONS)):
        _scale(state.sessions, row, F(0))
    for sums in state.content:
        for modality in range(len(sums)):
            store(sums, modality, zeros(SKETCH_LANES))


@inline
def clear(state: FilterState, observed: Observed, first: int, end: int) -> None:
    """Zero `tally` and `latest` after these events. It costs the events, and not the catalogue."""
    for event in range(first, end):
        item = observed.past.item[event]
        state.latest[item] = 0
        for slot in range(len(observed.traits.slot_other)):
            code = observed.traits.codes[item, slot]
            state.tally[code, EVENTS], state.tally[code, RESIDUALS] = 0, 0


@inline
def advance(state: FilterState, observed: Observed, first: int, low: int, end: int, lanes: Lanes) -> int:
    """Take in the event `low` and its ties, of the user's events from `first` to `end`. Gives their number."""
    time, high = observed.past.time, low + 1
    while high < end and time[high] == time[low]:
        high += 1
    elapsed = time[low] - time[max(low - 1, first)]
    _fade(state, high - low, F(elapsed / SECOND), lanes)
    _linearise(state, observed, first, low, high, lanes)
    for event in range(low, high):
        _update(state, observed, first, event, F(1), lanes)
    return high - low


@inline
def swap_hidden(state: FilterState, observed: Observed, first: int, shown: int, hidden: int, lanes: Lanes) -> None:
    """Put back the events of one item, and take out those of another. Either may be -1.

    It is for a log without times, in which a user's events with one item stand together.
    """
    for item, sign in ((shown, F(1)), (hidden, F(-1))):
        if item >= 0 and state.latest[item]:
            count = int(state.innovations[state.latest[item] - 1, ITEM_EVENTS])
            end = first + state.latest[item]
            for event in range(end - count, end):
                _update(state, observed, first, event, sign, lanes)


@inline
def _fade(state: FilterState, events: int, seconds: F, lanes: Lanes) -> None:
    """Age the running sums by so many events and seconds."""
    for row in range(len(DECAYS)):
        _scale(state.decayed, row, _unless_tiny(F(DECAYS[row]) ** events))
    for row in range(len(SESSIONS)):
        _scale(state.sessions, row, _unless_tiny(fading(seconds / F(SESSIONS[row]))))
    left = _unless_tiny(F(DECAYS[RECENT]) ** events)
    store(state.vectors, DRIFT, left * load(state.vectors, DRIFT, lanes))
    for sums in (state.content.recent, state.content.recent_weighted):
        for modality in range(len(sums)):  # the constant keeps a sum that is never fed from becoming slow and denormal
            store(sums, modality, left * load(sums, modality, SKETCH_LANES) + F(1e-20))


@inline
def _linearise(state: FilterState, observed: Observed, first: int, low: int, high: int, lanes: Lanes) -> None:
    """Write the innovations of the events from `low` to `high`, all against the state as it stands."""
    past, innovations = observed.past, state.innovations
    mean, variance = load(state.vectors, MEAN, lanes), diagonal(state.covariance, lanes)
    for event in range(low, high):
        item = posterior_at(observed.items.table, observed.items.row[event], lanes)
        phi = as_phi(item.factors)
        preference = dot(mean, phi)
        logit = observed.base + item.bias + preference
        item_variance = logit_variance(item, put(mean, BIAS, 0))
        residual, precision = evidence(logit, dot(phi * phi, variance), item_variance, F(past.label[event]))

        n, previous = event - first, state.latest[past.item[event]] - 1
        innovations[n, RESIDUAL], innovations[n, PRECISION] = residual, precision
        innovations[n, PREFERENCE] = preference
        innovations[n, ITEM_EVENTS], innovations[n, ITEM_RESIDUALS] = 1, residual
        if previous >= 0:
            innovations[n, ITEM_EVENTS] += innovations[previous, ITEM_EVENTS]
            innovations[n, ITEM_RESIDUALS] += innovations[previous, ITEM_RESIDUALS]
        state.latest[past.item[event]] = n + 1


@inline
def _update(state: FilterState, observed: Observed, first: int, event: int, sign: F, lanes: Lanes) -> None:
    """Add a linearised event to the state or, with the sign −1, take it out."""
    n, item, traits = event - first, observed.past.item[event], observed.traits
    residual, precision = sign * state.innovations[n, RESIDUAL], sign * state.innovations[n, PRECISION]
    phi = as_phi(load(observed.items.table, observed.items.row[event], lanes))
    moved = dot(load(state.vectors, MEAN, lanes), phi) - state.innovations[n, PREFERENCE]
    gain = absorb(state.covariance, phi, precision, lanes)
    _add(state.vectors, MEAN, (residual - precision * moved) * gain, lanes)
    _add(state.vectors, DRIFT, residual * put(phi, BIAS, 0), lanes)

    like = sign * F(observed.past.label[event])
    for row in range(len(DECAYS)):
        _count(state.decayed, row, sign, residual, like)
    for row in range(len(SESSIONS)):
        _count(state.sessions, row, sign, residual, like)
    modalities = len(state.content.all)
    for modality in range(modalities):
        sketch = load(traits.sketches, item * modalities + modality, SKETCH_LANES)
        _add(state.content.all, modality, sign * sketch, SKETCH_LANES)
        _add(state.content.all_weighted, modality, residual * sketch, SKETCH_LANES)
        _add(state.content.recent, modality, sign * sketch, SKETCH_LANES)
        _add(state.content.recent_weighted, modality, residual * sketch, SKETCH_LANES)
    for slot in range(len(traits.slot_other)):
        code = traits.codes[item, slot]
        if code > traits.slot_other[slot]:
            state.tally[code, EVENTS] += sign
            state.tally[code, RESIDUALS] += residual


@inline
def _add(matrix: np.ndarray, row: int, vector: Vector, lanes: Lanes) -> None:
    store(matrix, row, load(matrix, row, lanes) + vector)


@inline
def _count(sums: np.ndarray, row: int, events: F, residual: F, like: F) -> None:
    sums[row, EVENTS] += events
    sums[row, RESIDUALS] += residual
    sums[row, LIKES] += like


@inline
def _scale(sums: np.ndarray, row: int, share: F) -> None:
    for column in (EVENTS, RESIDUALS, LIKES):
        sums[row, column] *= share


@inline
def _unless_tiny(share: F) -> F:
    return share if share > F(1e-9) else F(0)
