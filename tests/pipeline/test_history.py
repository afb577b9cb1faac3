"""Histories, splits and tables of ids, each against a naive version."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fvtf.data import spill
from fvtf.data.entities import Entities, EntityArrays
from fvtf.data.events import Events
from fvtf.data.fields import Coded
from fvtf.data.history import History, Past
from fvtf.data.schema import Schema
from fvtf.data.splits import TEST, TRAIN, VALID, assign

USERS = 5
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
event = st.tuples(st.integers(0, USERS - 1), st.integers(0, 6), st.integers(0, 5), st.integers(0, 1))
logs = st.lists(event, max_size=40)


def rows_of(log):
    columns = np.array(log, np.int64).reshape(-1, 4).T
    nothing = np.zeros((len(log), 0), np.int32)
    dtypes = np.int32, np.int32, np.int64, np.int8
    return Events(
        *(column.astype(dtype) for column, dtype in zip(columns, dtypes, strict=True)), Coded(nothing, nothing)
    )


def past_of(log):
    rows = rows_of(log)
    return Past.of(rows.user, rows.item, rows.time, rows.label, USERS)


def listed(past):
    return list(zip(past.owner.tolist(), *(column.tolist() for column in past[1:]), strict=True))


@quick
@given(logs, st.randoms(use_true_random=False), st.sampled_from([3, 1000]))
def test_a_past_holds_the_events_by_user_and_time_whatever_the_row_order_and_the_chunks(log, random, chunk):
    events = listed(past_of(log))
    assert sorted(events) == sorted(log)
    assert [(user, time) for user, _, time, _ in events] == sorted((user, time) for user, _, time, _ in log)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "CHUNK", chunk)
        assert listed(past_of(random.sample(log, len(log)))) == events


@quick
@given(logs, st.lists(event, min_size=1, max_size=10))
def test_last_likes_are_the_latest_that_are_strictly_earlier(log, queries):
    past, rows = past_of(log), rows_of(queries)
    for (user, _, time, _), found in zip(queries, past.last_likes(rows.user, rows.time, rows.item, 3), strict=True):
        earlier = [item for who, item, when, label in listed(past) if who == user and when < time and label]
        assert found.tolist() == [*earlier[::-1], -1, -1, -1][:3]


@quick
@given(logs, st.lists(event, min_size=1, max_size=10))
def test_without_times_last_likes_never_hold_the_pair_itself(log, queries):
    past, rows = past_of([(user, item, 0, label) for user, item, _, label in log]), rows_of(queries)
    for (user, own, _, _), found in zip(queries, past.last_likes(rows.user, None, rows.item, 3), strict=True):
        others = dict.fromkeys(item for who, item, _, label in listed(past) if who == user and item != own and label)
        assert found.tolist() == [*list(others)[::-1], -1, -1, -1][:3]


@quick
@given(logs, st.lists(logs | st.integers(0, USERS - 1), max_size=4), st.sampled_from([3, 1000]))
def test_a_history_after_additions_and_erasures(log, changes, chunk):
    history, naive = History(past_of(log)), list(log)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "CHUNK", chunk)
        for change in changes:
            if isinstance(change, int):
                history.erase(np.array([change]))
                naive = [each for each in naive if each[0] != change]
            else:
                rows = rows_of(change)
                history.add(rows.take(~history.holds(rows)))
                naive += [each for each in change if each not in naive and each[0]]  # the unknown user has no past
        assert listed(history.of(np.arange(USERS))) == listed(past_of(naive))
        assert listed(history.whole(USERS + 2)) == listed(past_of(naive))


@quick
@given(st.lists(st.dictionaries(st.sampled_from(["7", "007", "NA", "1e3", "Ünï"]), st.floats(0, 9), min_size=1)))
def test_entities_agree_with_a_dict(writes):
    first = pl.DataFrame({"item": [None], "price": [None]}, {"item": pl.String, "price": pl.Float64})
    entities, naive = Entities("item", first, replace(EntityArrays.blank(1), trained=np.array([-1.0]))), {}
    for write in writes:
        rows = entities.put(pl.DataFrame({"item": list(write), "price": list(write.values())}))
        assert entities.trained[rows].tolist() == [naive.get(name, -1) for name in write]
        entities.trained[rows] = list(write.values())
        naive |= write
        assert dict(entities.records(entities.rows(list(naive))).rows()) == naive
    assert entities.frame.rows() == [(None, None), *naive.items()]
    assert entities.rows(pl.Series([*naive, "unknown"] * 3000)).tolist() == [*range(1, len(naive) + 1), 0] * 3000


@settings(quick, max_examples=10)
@given(st.integers(0, 1000), st.sampled_from(["time", "random", "cold"]))
def test_splits_are_eight_to_one_to_one_and_leak_nothing(seed, kind):
    random = np.random.default_rng(seed)
    user, item, time = random.integers(100, size=(3, 3000))
    events = pl.DataFrame({"user": user.astype(str), "item": item.astype(str), "time": time})
    part = assign(events, kind, seed, Schema(user="user", item="item"))
    assert np.bincount(part) / len(part) == pytest.approx([0.8, 0.1, 0.1], abs=0.03)
    keys = {"time": ["time"], "cold": ["item"], "random": events.columns}[kind]
    assert events.with_columns(part=part).group_by(keys).agg(pl.col("part").n_unique())["part"].max() == 1
    assert assign(events.reverse(), kind, seed, Schema(user="user", item="item")).tolist() == part[::-1].tolist()
    if kind == "time":
        assert (
            time[part == TRAIN].max()
            < time[part == VALID].min()
            <= time[part == VALID].max()
            < time[part == TEST].min()
        )


@quick
@given(logs, logs, st.sets(st.integers(0, USERS - 1), min_size=1), st.sampled_from([3, 1000]))
def test_events_are_replaced_and_picked_whatever_the_chunks(log, other, owners, chunk):
    rows, past, theirs = np.array(sorted(owners)), past_of(log), past_of(other)
    mixed = past_of([each for each in log if each[0] not in owners] + [each for each in other if each[0] in owners])
    likes = past.where(past.label > 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "CHUNK", chunk)
        assert listed(past.replaced(rows, theirs.take(rows))) == listed(mixed)
        assert listed(past.where(past.label > 0)) == listed(likes)
