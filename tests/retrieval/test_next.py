"""What comes next: order, repeats and the present, and how lists are measured."""

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.data.history import Past
from fvtf.retrieval.baselines import Baselines
from fvtf.retrieval.returns import what_to_exclude

START = 1_700_000_000


def walks(first, count, random):
    """Sessions of six clicks on a ring of 200 items. Four times in five the next is the one after."""
    jumps = np.where(random.random((count, 6)) < 0.8, 1, random.integers(2, 190, (count, 6)))
    item = (random.integers(200, size=(count, 1)) + jumps.cumsum(axis=1)) % 200
    order = np.arange(6 * first, 6 * (first + count))
    return pl.DataFrame({"user": order // 6, "item": item.ravel(), "time": START + 60 * order})


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring") / "model"
    events = walks(0, 2000, np.random.default_rng(0)).unique(["user", "item"], keep="first")
    fvtf.train(events, effort="quick", out=folder)
    return folder


@pytest.fixture(scope="module")
def grocer():
    """Each week user u buys most of the staples 4u to 4u + 3, modulo 300, and one item at random."""
    random = np.random.default_rng(0)
    user, week, slot = (each.ravel() for each in np.indices((200, 11, 5)))
    item = np.where(slot < 4, (4 * user + slot) % 300, random.integers(300, size=len(user)))
    events = pl.DataFrame({"user": user, "item": item, "time": START + 604_800 * week + 60 * user})
    events = events.filter(random.random(len(user)) < 0.7).unique(maintain_order=True)
    last = pl.col("time") >= START + 604_800 * 10
    return fvtf.train(events.filter(~last), effort="quick"), events.filter(last)


def test_the_latest_event_of_a_session_leads(ring):
    model = fvtf.load(ring)
    for items in ([10, 70, 130], [130, 10, 70]):
        history = {"user": ["guest"] * 3, "item": items, "time": START + 10**6 + np.arange(3)}
        found = model.recommend(["guest"], history=history)["item"]
        assert found[0] == items[-1] + 1
        assert not set(found) & set(items)


def test_new_sessions_are_measured_click_by_click(ring):
    model = fvtf.load(ring)
    lists = model.evaluate(walks(2000, 200, np.random.default_rng(1)), k=1)["ranking"]
    assert (lists["users"], lists["questions"]) == (200, 1200)
    assert lists["recall"] == pytest.approx(0.8 * 5 / 6, abs=0.04)  # a first click cannot be foretold
    assert lists["recall"] > lists["item_to_item"]["recall"] - 0.01 > 0.4
    assert lists["popularity"]["recall"] < 0.03
    assert model.info()["training"]["lists"]["recall"] > 0.6


def test_added_buyers_move_an_item_at_once_and_one_eager_buyer_does_not(tmp_path):
    random = np.random.default_rng(0)
    item, order = (300 * random.random(12_000) ** 3).astype(int), np.arange(12_000)
    model = fvtf.train({"user": order // 4, "item": item, "time": START + 60 * order}, effort="quick")
    later = START + 10**6 + np.arange(500)
    model.add(events={"user": ["fan"] * 500, "item": [280] * 500, "time": later})
    assert not {280, 290} & set(model.recommend(k=30)["item"])
    model.add(events={"user": [f"new{n}" for n in range(500)], "item": [290] * 500, "time": later})
    assert 290 in model.recommend(k=5)["item"]
    assert (model.recommend(range(100), k=10)["item"] == 290).sum() > 80
    model.save(tmp_path / "model")
    assert 290 in fvtf.load(tmp_path / "model").recommend(k=5)["item"]


def test_staples_come_back_by_default(grocer):
    model, _ = grocer
    lists = model.recommend_all(k=4)
    assert ((lists["item"] - 4 * lists["user"]) % 300 < 4).mean() > 0.97
    lists = model.recommend_all(k=4, exclude="seen")
    assert ((lists["item"] - 4 * lists["user"]) % 300 < 4).mean() < 0.01
    assert 8 not in model.recommend(liked=[8])["item"]


def test_repeats_and_new_finds_are_measured_apart(grocer):
    model, last_week = grocer
    lists = model.evaluate(last_week, k=4)["ranking"]
    assert lists["repeats"] > 0.9 > 0.1 > lists["new_finds"]
    assert lists["recall"] >= lists["own_items"]["recall"] - 0.01 > 0.7


@pytest.mark.parametrize(
    ("again", "first_label", "timed", "expected"),
    [(0.3, 1, True, "none"), (0.3, 1, False, "none"), (0.3, 0, True, "liked"), (0.005, 1, True, "seen")],
)
def test_what_auto_leaves_out_follows_the_log(again, first_label, timed, expected):
    random = np.random.default_rng(0)
    user, item = np.arange(3000) % 300, random.integers(1, 100_000, 3000)
    rows = np.append(np.arange(3000), np.flatnonzero(random.random(3000) < again))
    order = np.arange(len(rows))
    past = Past.of(user[rows], item[rows], order * timed, np.where(order < 3000, first_label, 1), 300)
    assert what_to_exclude(past, timed, random) == expected


def test_impressions_that_recur_by_chance_are_no_returns():
    random = np.random.default_rng(0)
    user, item, label = random.integers(100, size=4000), random.integers(1, 100, 4000), random.random(4000) < 0.4
    assert what_to_exclude(Past.of(user, item, np.arange(4000), label, 100), True, random) == "seen"


def test_baselines_on_a_worked_example():
    user, item = np.array([0, 0, 0, 1, 1, 2, 2, 3, 3]), np.array([1, 2, 2, 1, 3, 4, 5, 4, 1])
    log = Past.of(user, item, np.arange(9), np.ones(9), 4)
    baselines, known = Baselines.of(log, np.array([0, 1, 1, 1, 1, 1], bool), False), log.take(np.array([0, 2]))
    lists = baselines.lists(known, Past.empty(2), 2)
    assert lists["popularity"].tolist() == [[1, 2], [1, 2]]
    assert lists["own_items"][0].tolist() == [2, 1]
    assert baselines.lists(known, known, 4)["item_to_item"][1].tolist() == [1, 2, 3, -1]


def test_a_rare_taste_is_followed_as_a_common_one_is():
    """Items come in four looks. One user in twelve likes look 0, and the others are spread over the rest."""
    random = np.random.default_rng(0)
    taste = random.choice(4, 600, p=[0.08, 0.6, 0.16, 0.16])
    user, item = random.integers(600, size=24_000), random.integers(200, size=24_000)
    label = random.logistic(size=24_000) < 2.5 * (item % 4 == taste[user]) - 2
    looks = np.eye(4)[np.arange(200) % 4] + 0.2 * random.normal(size=(200, 4))
    items = pl.DataFrame({"item": np.arange(200), "look": looks.astype(np.float32)})
    model = fvtf.train(fvtf.Dataset({"user": user, "item": item, "label": label}, items=items), effort="quick")
    for look in (0, 1):
        lists = [model.recommend(liked=look + 4 * random.choice(50, 3, replace=False)) for _ in range(10)]
        assert (pl.concat(lists)["item"] % 4 == look).mean() > 0.8
