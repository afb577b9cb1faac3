"""The questions that the reranker learns from: which events are held out, and what is known when each is asked for."""

from typing import NamedTuple

import numpy as np

from fvtf.data.events import Events
from fvtf.data.history import Past
from fvtf.retrieval.pairs import among, pair_keys, turns
from fvtf.retrieval.questions import Questions
from fvtf.retrieval.sources.base import Barred

PERIOD, LONGEST_PERIOD = 0.05, 0.2  # of a timed log's events
PERIOD_EVENTS = 100  # a tiny log's period is longer, to hold so many
PERIODS = 3  # at most
PER_USER = 10  # questions of one period
QUIET = 0.5  # at most this share of the questions are of users with no event in the period
RETURNS = 0.4  # none are, if this share of the period's steps show what such users do when they come back
SHARE = 0.1  # of the events of a log without times are held out
FEW = 2000  # fewer validation events are too few to learn from
LATE = 0.7  # events whose mean rank in time is beyond this are the latest ones


class Fold(NamedTuple):
    kept: Past  # what the sources may learn from
    questions: Questions  # in random order
    is_validation: bool = False


def folds(
    past: Past, valid: Events | None, timed: bool, exclude: Barred, users: int, steps: int, random: np.random.Generator
) -> tuple[list[Fold], bool]:
    """Questions for so many `users` or `steps`, in folds that each keep more events, and whether they look ahead.

    Validation events show what will be asked, unless they are few or mostly of users or items that have no others.
    Else a timed log asks for each next step, and one without times for a random share of the events.
    """
    ahead = timed
    if valid is not None and len(valid) >= FEW:
        ahead = timed and _come_last(valid, past)
        held = _among_validation(past, valid, ahead, exclude)
        kept = past.where(~held)
        met = np.bincount(kept.item, minlength=valid.item.max() + 1) > 0
        if np.mean((kept.counts[valid.user] > 0) & met[valid.item]) > 0.5 and held.sum() >= FEW:
            return [Fold(kept, _all_at_once(past, held, users, random), is_validation=True)], ahead
    if ahead and (result := _next_steps(past, steps, random)):
        return result, True
    held = _at_random(past, exclude, users, random)
    return [Fold(past.where(~held), _all_at_once(past, held, users, random))], False


def _next_steps(past: Past, count: int, random: np.random.Generator) -> list[Fold]:
    """Each step of the latest period, and the last step of users who were quiet in it. Then the period before."""
    result: list[Fold] = []
    while len(result) < PERIODS and count > 0 and len(past.time):
        times = past.time[:: len(past.time) // 100_000 + 1]
        share = np.clip(PERIOD_EVENTS / len(past.time), PERIOD, LONGEST_PERIOD)
        since = np.quantile(times, 1 - share, method="higher")
        if np.mean(times >= since) > 0.5:  # too few different times to tell an order by
            break
        fold = _period(past, since, count, random)
        result.insert(0, fold)
        past, count = fold.kept, count - fold.questions.size if fold.questions.size < 0.7 * count else 0
    return result


def _period(past: Past, since: int, count: int, random: np.random.Generator) -> Fold:
    held = past.time >= since
    users = np.flatnonzero(past.counts)
    first, last = past.start[users], past.start[users + 1] - 1
    active = held[last]
    quiet = ~active & (past.time[first] < past.time[last])
    share = QUIET * max(1 - _share_of_returns(past, held) / RETURNS, 0)
    chosen = [random.permutation(users[which])[:most] for which, most in ((active, count), (quiet, int(share * count)))]
    start, events = past.places(np.concatenate(chosen))
    some = past.at(start, events)
    asked = some.time >= np.minimum(some.time[start[1:] - 1], since)[some.owner]
    held[events[asked]] = True

    questions = Questions.each_step(some, asked)
    questions = questions.take(random.permutation(questions.size))
    fair = turns(questions.owner) < PER_USER
    is_active = questions.owner < len(chosen[0])
    room = count - np.count_nonzero(~is_active)
    fair[np.flatnonzero(fair & is_active)[room:]] = False
    return Fold(past.where(~held), questions.take(fair))


def _share_of_returns(past: Past, held: np.ndarray) -> float:
    """Of the held steps, those of a user whose step before is not held."""
    latest = past.where(held)
    steps = Questions.each_step(latest, np.ones(len(latest.item), bool)).size
    return np.count_nonzero((latest.counts > 0) & (latest.counts < past.counts)) / steps


def _all_at_once(past: Past, held: np.ndarray, count: int, random: np.random.Generator) -> Questions:
    """For each of up to `count` users, all their held events from all their others."""
    users = random.permutation(np.flatnonzero(past.where(held).counts))[:count]
    start, events = past.places(users)
    return Questions.all_at_once(past.at(start, events), held[events])


def _among_validation(past: Past, valid: Events, ahead: bool, exclude: Barred) -> np.ndarray:
    if exclude != "seen" and past.time.any():  # the earlier events of a pair stay, to be come back to
        return Past.of(valid.user, valid.item, valid.time, valid.label, past.owners).holds(
            past.owner, past.item, past.time, past.label
        )
    pairs = pair_keys(past.owner, past.item)
    held = among(pairs, pair_keys(valid.user, valid.item))
    if exclude != "seen":
        held &= np.diff(pairs, prepend=-1) != 0
    return held & (past.time >= valid.time.min()) if ahead else held


def _at_random(past: Past, exclude: Barred, count: int, random: np.random.Generator) -> np.ndarray:
    """A share of the events of a few times `count` users. Unless items recur, a pair's events stay together."""
    owner = past.owner
    chosen = random.random(past.owners) * np.count_nonzero(past.counts) < 5 * count
    held = chosen[owner]
    if exclude == "seen":
        turn, phase = random.random(past.owners), random.random(past.item.max(initial=0) + 1)
        held[held] = (turn[owner[held]] * phase[past.item[held]] * 2**20) % 1 < SHARE
    else:
        held[held] = random.random(np.count_nonzero(held)) < SHARE
    return held


def _come_last(valid: Events, past: Past) -> bool:
    """Whether these events are late in the whole log, or late in their own users' pasts."""
    some = valid.take(slice(None, None, len(valid) // 500 + 1))
    times, own = np.sort(past.time[:: len(past.time) // 10_000 + 1]), past.take(some.user)
    earlier = np.bincount(own.owner, np.sign(some.time[own.owner] - own.time), len(some))
    among_own = 0.5 + np.mean(earlier / np.maximum(own.counts - 1, 1)) / 2
    return bool(max(np.searchsorted(times, some.time).mean() / len(times), among_own) > LATE)
