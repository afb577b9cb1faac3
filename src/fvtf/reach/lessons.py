"""Which events are held out, and the examples that are made from them."""

import numpy as np

from fvtf.data.history import Past
from fvtf.data.rows import Rows
from fvtf.reach.blend import Lessons
from fvtf.reach.items import POPULAR
from fvtf.reach.model import Reach

SHARE = 0.1  # of the events are held out
TARGETS, DRAWN = 12, 116  # for each user
DRAW_POWER = 0.75  # of an item's popularity, by which it is drawn
FEW = 2000  # validation events are too few to learn from
LATE = 0.7  # events whose mean rank in time is beyond this are the latest ones
SHORTENED, SHORT = 0.1, 6  # this share of the users keep fewer events than this, as visitors have


def hold_out(past: Past, valid: Rows | None, timed: bool, users: int, seed: int) -> tuple[np.ndarray, bool]:
    """A mask over the events, and whether those are the latest ones.

    They are the validation events, which show what will be asked, unless those are few or mostly of users or items
    that have no others. Then they are the latest of a timed log, or else random ones of a few times `users` users.
    """
    owner, ahead = past.owner, timed
    if valid is not None and len(valid) >= FEW:
        size = int(max(past.item.max(initial=0), valid.item.max())) + 1
        asked = np.sort(valid.user.astype(np.int64) * size + valid.item)
        held, ahead = _among(owner.astype(np.int64) * size + past.item, asked), timed and _come_last(valid, past)
        if ahead:
            held &= past.time >= valid.time.min()
        kept = past.where(~held)
        warm = (kept.counts[valid.user] > 0) & (np.bincount(kept.item, minlength=size)[valid.item] > 0)
        if warm.mean() > 0.5 and held.sum() >= FEW:
            return held, ahead
    if ahead and len(past.time):
        held = past.time > np.quantile(past.time[:: len(past.time) // 100_000 + 1], 1 - SHARE)
        if held.any():
            return held, True
    random = np.random.default_rng([seed, 1])
    chosen = random.random(past.owners) * np.count_nonzero(past.counts) < 5 * users
    turn, phase = random.random(past.owners), random.random(past.item.max(initial=0) + 1)
    held = chosen[owner]
    held[held] = (turn[owner[held]] * phase[past.item[held]] * 2**20) % 1 < SHARE  # alike for all events of a pair
    return held, False


def lessons(
    reach: Reach, past: Past, held: np.ndarray, users: int, ahead: bool, random: np.random.Generator
) -> Lessons | None:
    """For up to `users` users, held-out items that they had not met yet, beside items drawn by popularity."""
    owners = random.permutation(np.flatnonzero(past.where(held).counts))[:users]
    start, events = past.places(owners)
    past, held = Past(start, past.item[events], past.time[events], past.label[events]), held[events]
    owner = past.owner
    if ahead:  # half of them are asked later, when they have done things that the tables do not know
        later = past.where(held)
        skipped = (random.random(len(owners)) * 2 - 1).clip(0) * later.counts
        held = past.time >= later.time[later.start[:-1] + skipped.astype(np.int64)][owner]
    given = past.where(~held)
    pairs = owner.astype(np.int64) * reach.size + past.item
    seen = np.sort(pairs[~held])
    fresh = np.flatnonzero(held & ~_among(pairs, seen))
    fresh = fresh[np.argsort(-past.label[fresh], kind="stable")]
    fresh = random.permutation(fresh[np.unique(pairs[fresh], return_index=True)[1]])
    if not len(fresh):
        return None
    fresh = fresh[np.argsort(owner[fresh], kind="stable")]
    slot = np.arange(len(fresh)) - np.searchsorted(owner[fresh], owner[fresh])
    first, slot = fresh[slot < TARGETS], slot[slot < TARGETS]
    items, targets = np.zeros((len(owners), TARGETS), np.int32), np.zeros((len(owners), TARGETS), np.float32)
    items[owner[first], slot] = past.item[first]
    targets[owner[first], slot] = np.where(past.label[first] > 0, 1, reach.unliked)
    targets /= np.maximum(np.count_nonzero(targets, axis=1), 1, dtype=np.float32)[:, None] ** 0.75

    chance = np.exp(DRAW_POWER * reach.items.traits[:, POPULAR].astype(np.float64))
    chance[0] = 1e-9
    chance /= chance.sum()
    items = np.hstack([items, random.choice(reach.size, (len(owners), DRAWN), p=chance)])
    met = _among(np.arange(len(owners))[:, None] * reach.size + items, seen)
    offsets = np.where(met, -1e4, -np.log(chance[items])).astype(np.float32)

    length = np.where(random.random(len(owners)) < SHORTENED, random.integers(SHORT, size=len(owners)), len(pairs))
    given = given.where(np.arange(len(given.item)) >= (given.start[1:] - length)[given.owner])
    return Lessons(reach.score(given, items)[1], targets, offsets)


def _come_last(valid: Rows, past: Past) -> bool:
    """Whether these events are late in the whole log, or late in their own users' pasts."""
    some = valid.take(slice(None, None, len(valid) // 500 + 1))
    times, own = np.sort(past.time[:: len(past.time) // 10_000 + 1]), past.take(some.user)
    earlier = np.bincount(own.owner, np.sign(some.time[own.owner] - own.time), len(some))
    among_own = 0.5 + np.mean(earlier / np.maximum(own.counts - 1, 1)) / 2
    return bool(max(np.searchsorted(times, some.time).mean() / len(times), among_own) > LATE)


def _among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.append(ordered, -1)[np.searchsorted(ordered, values)] == values
