import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.data.history import Past
from fvtf.retrieval.sources import sequence
from fvtf.retrieval.transformer import NUMPY, Transformer, Windows

START = 1_700_000_000


def strides(first, users, length):
    """Each user goes round a ring of 101 items with a stride of 1 to 3, which the last item alone does not tell."""
    user, step = (each.ravel() for each in np.indices((users, length)))
    user += first
    item = (user * 37 + (user % 3 + 1) * step) % 101
    return pl.DataFrame({"user": user, "item": item, "time": START + 3600 * user + step})


def test_a_state_sees_only_its_own_users_earlier_events():
    random = np.random.default_rng(0)
    model, owner = Transformer.untrained(50, random), np.repeat([0, 1], [30, 20])

    def states(item):
        past = Past(np.array([0, 30, 50]), item, 10**6 * np.arange(50), np.ones(50, np.int8))
        windows = Windows.of(past, owner, np.array([50]))
        return model.states(model.items[windows.item] + model.gaps[windows.gap], windows, NUMPY)[0, -50:]

    item = random.integers(1, 50, 50)
    changed = np.abs(states(item) - states(np.where(np.isin(np.arange(50), [25, 45]), 0, item))).max(axis=1) > 1e-6
    assert np.flatnonzero(changed).tolist() == [*range(25, 30), *range(45, 50)]


def test_it_learns_what_the_last_two_items_say_and_survives_changes(monkeypatch, tmp_path):
    monkeypatch.setattr(sequence, "LEAST_LIKES", 1000)
    monkeypatch.setattr(sequence, "RATE", 0.03)
    monkeypatch.setitem(sequence.DENSE, "quick", sequence.Schedule(10, 0.1))
    fvtf.train(strides(0, 1200, 25), effort="quick", out=tmp_path / "model")
    model, history = fvtf.load(tmp_path / "model"), strides(5000, 40, 11)
    last = pl.col("time") == pl.col("time").max().over("user")

    def share_foretold():
        with model.store.reading() as inner:
            rows = inner.data.code(history.filter(~last).cast({"user": str, "item": str}))
            past = Past.of(np.repeat(np.arange(40), 10), rows.item, rows.time * 10**6, np.ones(400), 40)
            retriever = inner.retriever
            chances = retriever.sources["sequence"].propose(retriever.seeds(past))["sequence"]
            best = chances.item.reshape(40, -1)[np.arange(40), chances.value.reshape(40, -1).argmax(axis=1)]
            return (inner.data.items.ids(best).cast(int) == history.filter(last)["item"]).mean()

    assert share_foretold() > 0.8  # the last item alone would tell one in three
    lists = model.recommend(history["user"].unique(), k=1, history=history.filter(~last))
    assert (lists["item"] == history.filter(last)["item"]).mean() > 0.8
    model.update(strides(1200, 100, 25).with_columns(pl.col("item").replace(100, 500)))
    assert share_foretold() > 0.7
    assert model.recommend(5, k=200)["item"].n_unique() == pytest.approx(102 - 25, abs=1)
