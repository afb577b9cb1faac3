from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fvtf
from fvtf.data.events import Events
from fvtf.data.fields import Coded
from fvtf.data.history import Past
from fvtf.retrieval import holdout, index


def test_what_is_held_out_follows_the_validation_events():
    random, order = np.random.default_rng(0), np.arange(30_000)
    user, item = random.integers(500, size=30_000), random.integers(1, 3000, 30_000)
    past = Past.of(user, item, order, np.ones(30_000), 500)
    rows = Events(user, item, order, np.ones(30_000), Coded(np.zeros((30_000, 0)), np.zeros((30_000, 0))))
    (fold,), ahead = holdout.folds(past, rows.take(order % 10 == 0), True, "seen", 1000, 4000, random)
    assert not ahead
    assert (fold.kept.time % 10).all()
    assert len(fold.kept.time) > 26_700
    assert np.isin(order[::10], fold.questions.wanted.time).all()
    cold = rows.take(item < 400)  # such items teach nothing
    (fold,), _ = holdout.folds(past, cold, True, "seen", 1000, 4000, random)
    assert 0.85 < np.sum(fold.kept.item < 400) / np.sum(item < 400) < 0.95


def test_a_timed_log_asks_for_each_next_step_from_those_before_it():
    random = np.random.default_rng(0)
    user, item, time = random.integers(900, size=9000), random.integers(1, 3000, 9000), random.integers(200, size=9000)
    folds, ahead = holdout.folds(Past.of(user, item, time, np.ones(9000), 900), None, True, "seen", 1000, 4000, random)
    assert ahead
    assert len(folds) == 3
    for kept, questions, _ in folds:
        known, wanted = questions.known, questions.wanted
        assert (known.last_times[wanted.owner] < wanted.time).all()
        assert (wanted.last_times[wanted.owner] == wanted.time).all()
        assert np.isin(wanted.time * 3000 + wanted.item, kept.time * 3000 + kept.item).mean() < 0.03  # by chance


@pytest.fixture
def filed(clubs_model, monkeypatch):
    """The model with its 1,200 items in cells, of which a request scans a few."""
    monkeypatch.setattr(index, "SCAN", 200)
    with clubs_model.store.rewriting() as model:
        model.retriever.update(model.data, "quick", 0)
        assert len(model.retriever.index.centres) > 30
        return model


def test_retrieval_keeps_the_best_of_all_items(filed):
    past, listed = filed.data.history.of(np.arange(1, 101)), filed.data.items.listed
    logits = filed.retriever.score(past, np.tile(np.arange(len(listed)), (100, 1)))
    logits[past.owner, past.item] = logits[:, 0] = -np.inf
    found, their = filed.retriever.shortlist(past, past, listed, 10)
    np.testing.assert_allclose(their, np.take_along_axis(logits, found, 1), atol=1e-4)
    assert np.mean(their >= np.sort(logits)[:, -10, None] - 1e-4) >= 0.95


def test_a_narrow_filter_is_searched_to_the_last_cell(filed, clubs_model):
    lists = clubs_model.recommend(range(50), where="sku % 97 = 0", k=20, exclude="none")
    assert lists["item"].sort().to_list() == sorted(list(range(0, 1200, 97)) * 50)


def test_added_and_changed_items_are_found_once_before_and_after_filing(filed, clubs, clubs_model, tmp_path):
    for first in range(0, 120, 30):
        clubs_model.add(items=clubs[1].slice(first, 40).with_columns(clubs[1]["sku"].slice(first, 40) + 2000))
        found = clubs_model.recommend(3, k=5000, exclude="none")["item"]
        assert found.sort().to_list() == [*range(1200), *range(2000, 2040 + first)]
    lists = clubs_model.recommend(range(40), k=3, where="sku >= 2000")
    assert (lists["user"] % 20 == lists["item"] % 20).mean() > 0.95
    clubs_model.save(tmp_path / "model")
    assert fvtf.load(tmp_path / "model").recommend(range(40), k=3, where="sku >= 2000").equals(lists)


def test_threads_do_not_disturb_one_another(clubs_model):
    expected = clubs_model.recommend(range(300))["item"]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: clubs_model.recommend(range(300))["item"].equals(expected), range(8)))


@pytest.mark.parametrize("model", ["fvtf-plus", "fm"])
def test_a_tiny_log_gives_lists(model):
    events = {"user": list("abcde") * 20, "item": list("wxyz") * 25, "label": [1, 0, 0] * 33 + [1]}
    lists = fvtf.train(events, model=model).recommend(["a", "new"], exclude="none")
    assert lists["item"].sort().to_list() == sorted("wxyz" * 2)
