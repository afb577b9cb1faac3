"""Who met what and when, grouped by user and in time order."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fvtf.data import spill
from fvtf.data.events import Events, distinct
from fvtf.data.row_arrays import UNKNOWN
from fvtf.data.spill import starts

NEVER = np.iinfo(np.int64).min
QUORUM = 5  # users who must have reached a time before it is the log's present
EVENTS_PER_USER = 2000  # copying so many costs what keeping one user's past apart does


class Past(NamedTuple):
    """The events of some users. Those of owner `n` are rows `start[n]` to `start[n + 1]`, oldest first.

    Events that share a time are ordered by a hash, so neither row order nor item ids carry a signal.
    """

    start: np.ndarray  # [owners + 1] int64
    item: np.ndarray  # int32
    time: np.ndarray  # int64
    label: np.ndarray  # int8

    @staticmethod
    def of(owner: np.ndarray, item: np.ndarray, time: np.ndarray, label: np.ndarray, owners: int) -> Past:
        start = starts(spill.counts(owner, owners))
        return Past(start, *spill.concat(map(_ordered, spill.grouped(owner, [item, time, label], start))))

    @staticmethod
    def empty(owners: int) -> Past:
        return Past(np.zeros(owners + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int8))

    @staticmethod
    def concat(parts: Sequence[Past]) -> Past:
        """The owners of all the parts, one after another."""
        start = starts(np.concatenate([part.counts for part in parts]))
        return Past(start, *(np.concatenate(column) for column in zip(*(part[1:] for part in parts), strict=True)))

    @property
    def owners(self) -> int:
        return len(self.start) - 1

    @property
    def counts(self) -> np.ndarray:
        return self.start[1:] - self.start[:-1]

    @property
    def owner(self) -> np.ndarray:
        """Of each event."""
        counts, spans = self.counts, spill.spans(self.start)
        return spill.concat([np.repeat(np.arange(*span, dtype=np.int32), counts[slice(*span)])] for span in spans)[0]

    @property
    def last_times(self) -> np.ndarray:
        """Of each owner. NEVER for one without events."""
        times, active = np.full(self.owners, NEVER), self.counts > 0
        times[active] = self.time[self.start[1:][active] - 1]
        return times

    def span(self, first: int, end: int) -> Past:
        """The owners from `first` to `end`, with no copy. A later owner has no events."""
        start = self.start[np.minimum(np.arange(first, end + 1), self.owners)]
        return Past(start - start[0], *(column[start[0] : start[-1]] for column in self[1:]))

    def places(self, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of `owners` starts once they stand alone, and their events' rows. A later owner has none."""
        start = starts(counts := self.counts_of(owners))
        return start, np.repeat(self.start[np.minimum(owners, self.owners)] - start[:-1], counts) + np.arange(start[-1])

    def counts_of(self, owners: np.ndarray) -> np.ndarray:
        return self.start[np.minimum(owners + 1, self.owners)] - self.start[np.minimum(owners, self.owners)]

    def take(self, owners: np.ndarray) -> Past:
        return self.at(*self.places(owners))

    def at(self, start: np.ndarray, rows: np.ndarray) -> Past:
        """These events, of new owners who begin at `start`."""
        return Past(start, self.item[rows], self.time[rows], self.label[rows])

    def where(self, keep: np.ndarray) -> Past:
        if len(keep) <= spill.CHUNK:
            return Past(starts(keep)[self.start], self.item[keep], self.time[keep], self.label[keep])
        parts = ((self.span(a, b).start, keep[self.start[a] : self.start[b]]) for a, b in spill.spans(self.start))
        counts = np.concatenate([np.diff(starts(kept)[start]) for start, kept in parts])
        chunks = ([column[rows][keep[rows]] for column in self[1:]] for rows in spill.chunks(len(keep)))
        return Past(starts(counts), *spill.concat(chunks))

    def holds(self, owner: np.ndarray, item: np.ndarray, time: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Whether each of these events is among them."""
        theirs = pl.DataFrame([owner.astype(np.int32), item, time, label])
        mine = pl.DataFrame([self.owner, *self[1:]]).filter(self.time >= time.min(initial=-NEVER - 1))
        held = theirs.with_row_index().join(mine, on=mine.columns, how="semi")["index"].to_numpy()
        return np.bincount(held, minlength=len(item)) > 0

    def joined(self, other: Past, *, repeats: bool = False) -> Past:
        """With the events of `other`, owner by owner. Those already held count once, unless `repeats`."""
        if not len(other.item):
            return self
        if not len(self.item) and self.owners <= other.owners:
            return other
        if not repeats and len(self.item):
            other = other.where(~self.holds(other.owner, *other[1:]))
        owners = max(self.owners, other.owners)
        start = self.span(0, owners).start + other.span(0, owners).start

        def merged(span: tuple[int, int]) -> list[np.ndarray]:
            columns = zip(*((part.owner, *part[1:]) for part in (self.span(*span), other.span(*span))), strict=True)
            return _ordered([np.concatenate(column) for column in columns])

        return Past(start, *spill.concat(map(merged, spill.spans(start))))

    def replaced(self, owners: np.ndarray, other: Past) -> Past:
        """With owner `n` of `other` in place of `owners[n]`, which ascend. The others' events are only copied."""
        counts = self.span(0, max(self.owners, int(owners[-1]) + 1)).counts
        changed = np.zeros(len(counts), bool)
        changed[owners], counts[owners] = True, other.counts
        start = starts(counts)

        def spliced(span: tuple[int, int]) -> list[np.ndarray]:
            old, new, own = self.span(*span), other.span(*np.searchsorted(owners, span)), slice(*span)
            stays, is_new = np.repeat(~changed[own], old.counts), np.repeat(changed[own], counts[own])
            columns = [np.empty(len(is_new), column.dtype) for column in old[1:]]
            for column, earlier, later in zip(columns, old[1:], new[1:], strict=True):
                column[~is_new], column[is_new] = earlier[stays], later
            return columns

        return Past(start, *spill.concat(map(spliced, spill.spans(start))))

    def last_likes(self, owner: np.ndarray, time: np.ndarray | None, hidden: np.ndarray, count: int) -> np.ndarray:
        """[N, count]: each row's latest liked items, newest first and padded with -1.

        With times they are strictly earlier than the row. Without, they are any but the row's `hidden` item.
        """
        if not count:
            return np.empty((len(owner), 0), np.int32)
        likes = self.where(self.label > 0)
        first, end = likes.start[owner], likes.start[owner + 1]
        if time is None:  # each item once, so that at most one has to be skipped
            fresh = np.diff(likes.item, prepend=-1).astype(bool) | np.diff(likes.owner, prepend=-1).astype(bool)
            likes = likes.where(fresh)
            first, end = likes.start[owner], likes.start[owner + 1]
        elif len(likes.item):
            end = _first_not_before(likes.time, first, end, time)
        places = end[:, None] - np.arange(1, count + 2)
        items = np.append(likes.item, np.int32(-1))[np.where(places >= first[:, None], places, -1)]
        if time is not None:
            return np.ascontiguousarray(items[:, :count])
        skipped = np.logical_or.accumulate(items[:, :count] == hidden[:, None], axis=1)
        return np.where(skipped, items[:, 1:], items[:, :count])


class Anonymous(NamedTuple):
    events: int = 0
    latest: Sequence[int] = ()  # times, in ascending order


class History:
    """The past of all users, by their rows. Adding an event costs a pass over that user's events only.

    `last_time` is how far the log as a whole has come. It moves on once QUORUM users have events beyond it, so one
    wrong clock moves nobody else. Any number of threads may read at once, while none writes.

    Events without a user are nobody's past. Only their number and their latest times are kept.
    """

    def __init__(self, past: Past, last_time: int | None = None, anonymous: Anonymous | None = None) -> None:
        self.anonymous = anonymous or Anonymous()
        self._parts: tuple[Past, dict[int, Past]] = past, {}  # and the users whose events have changed since
        self.last_time = robust_last(past.last_times) if last_time is None else last_time

    @property
    def events(self) -> int:
        base, changed = self._parts
        replaced = int(base.counts_of(np.fromiter(changed, np.int64)).sum())
        return self.anonymous.events + len(base.item) - replaced + sum(len(past.item) for past in changed.values())

    @property
    def parts(self) -> tuple[Past, dict[int, Past]]:
        """The past as `whole` last gave it, and by user all the events of those who have changed since."""
        return self._parts

    def of(self, users: np.ndarray) -> Past:
        """A Past whose owner `n` is `users[n]`."""
        base, changed = self._parts
        past = base.take(users)
        places = [n for n, user in enumerate(users.tolist()) if user in changed] if changed else []
        if not places:
            return past
        owners = np.arange(len(users))
        owners[places] = len(users) + np.arange(len(places))
        return Past.concat([past, *(changed[users[n]] for n in places)]).take(owners)

    def whole(self, users: int = 0) -> Past:
        """The past of all rows, of which there are at least `users`."""
        base, changed = self._parts
        if users > base.owners:
            base = base.span(0, users)
        if rows := sorted(changed):
            base = base.replaced(np.array(rows), Past.concat([changed[user] for user in rows]))
        self._parts = base, {}
        return base

    def add(self, rows: Events) -> None:
        """An event that is already held counts again: see `holds`."""
        if len(rows) and rows.user.min() == UNKNOWN:
            self._count(rows.time[rows.user == UNKNOWN])
            rows = rows.take(rows.user != UNKNOWN)
        if not len(rows):
            return
        users, owner = distinct(rows.user, int(rows.user.max()) + 1)
        if len(rows) + self._parts[0].counts_of(users).sum() > spill.CHUNK:  # too many to take into memory
            base = self.whole(int(users[-1]) + 1)
            new = Past.of(rows.user, rows.item, rows.time, rows.label, base.owners)
            self._parts = (base := base.joined(new, repeats=True)), {}
            self._advance(users, base.last_times[users])
        else:
            new = Past.of(owner, rows.item, rows.time, rows.label, len(users))
            past = self.of(users).joined(new, repeats=True)
            self._advance(users, past.last_times)
            self.rewrite(users, past)

    def rewrite(self, users: np.ndarray, past: Past) -> None:
        """Owner `n` of `past` is all that `users[n]` has from now on."""
        if len(users) > 100 + len(self._parts[0].item) // EVENTS_PER_USER:
            order = np.argsort(users)
            self._parts = self.whole().replaced(users[order], past.take(order)), {}
        else:
            self._parts[1].update({user: past.take(np.array([n])) for n, user in enumerate(users.tolist())})

    def holds(self, rows: Events) -> np.ndarray:
        users, owner = np.unique(rows.user, return_inverse=True)
        return self.of(users).holds(owner, rows.item, rows.time, rows.label)

    def settle(self) -> None:
        """Move `last_time` on to the last event that follows the others closely enough."""
        self.last_time = max(self.last_time, self._robust_last())

    def erase(self, users: np.ndarray) -> None:
        self._parts[1].update(dict.fromkeys(users.tolist(), Past.empty(1)))
        self.last_time = min(self.last_time, self._robust_last())
        self.__dict__.pop("_ahead", None)

    def _robust_last(self) -> int:
        return robust_last(np.append(self.whole().last_times, np.array(self.anonymous.latest, np.int64)))

    def _count(self, times: np.ndarray) -> None:
        """Each event without a user counts as a user towards the QUORUM."""
        latest = sorted([*self.anonymous.latest, *np.sort(times)[-10 * QUORUM :].tolist()])[-10 * QUORUM :]
        self.anonymous = Anonymous(self.anonymous.events + len(times), latest)
        if len(latest) >= QUORUM:
            self.last_time = max(self.last_time, latest[-QUORUM])

    @cached_property
    def _ahead(self) -> dict[int, int]:
        """The last times of the users who have events beyond `last_time`."""
        times = self.whole().last_times
        return {user: int(times[user]) for user in self._leading(times).tolist()}

    def _leading(self, times: np.ndarray) -> np.ndarray:
        """The places of the latest QUORUM of these times that lie beyond `last_time`."""
        beyond = np.flatnonzero(times > self.last_time)
        return beyond[np.argsort(times[beyond])[-QUORUM:]]

    def _advance(self, users: np.ndarray, last_times: np.ndarray) -> None:
        self._ahead.update({int(users[n]): int(last_times[n]) for n in self._leading(last_times)})
        times = sorted((time for time in self._ahead.values() if time > self.last_time), reverse=True)
        if len(times) >= QUORUM:
            self.last_time = times[QUORUM - 1]
        self._ahead = {user: time for user, time in self._ahead.items() if time > self.last_time}


def robust_last(last_times: np.ndarray) -> int:
    """The latest of the users' last times, leaving out the few that lie far beyond all others."""
    times = np.sort(last_times[last_times > NEVER])[::-1]
    if not len(times):
        return int(NEVER)
    quorum = min(QUORUM, (len(times) + 1) // 2)
    agreed, earlier = int(times[quorum - 1]), int(times[: 10 * quorum][-1])
    return int(times[times <= agreed + (agreed - earlier)][0])


def event_order(owner: np.ndarray, item: np.ndarray, time: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The permutation that puts events as a Past has them."""
    mixed = (item.astype(np.uint32) ^ time.astype(np.uint32)) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B)  # one to one for each time, so an item's events adjoin
    keys = pl.DataFrame([owner, time, mixed, label])
    return keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series().to_numpy()


def _ordered(columns: list[np.ndarray]) -> list[np.ndarray]:
    """From owner, item, time and label to the columns of a Past."""
    order, dtypes = event_order(*columns), (np.int32, np.int64, np.int8)
    return [column[order].astype(dtype, copy=False) for column, dtype in zip(columns[1:], dtypes, strict=True)]


def _first_not_before(times: np.ndarray, low: np.ndarray, high: np.ndarray, time: np.ndarray) -> np.ndarray:
    """A binary search for each row at once, each in its own range."""
    while (wide := low < high).any():
        middle = (low + high) // 2
        earlier = wide & (times[np.minimum(middle, len(times) - 1)] < time)
        low, high = np.where(earlier, middle + 1, low), np.where(earlier, high, middle)
    return low
