"""Lists are no worse than the best baseline, also on logs that suit a baseline best."""

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.retrieval import fitting
from fvtf.retrieval.baselines import PARTS

START, ITEMS = 1_700_000_000, 300


def best_sellers(user, step, random):
    return (ITEMS * random.random(len(user)) ** 4).astype(int)


def staples(user, step, random):
    return (user * 37 + 11 * (14 * random.random(len(user)) ** 2).astype(int)) % ITEMS


def neighbours(user, step, random):
    return (user * 37 + 2 * step + random.integers(12, size=len(user))) % ITEMS


def trained(shape, users, steps, timed=True):
    """A model of each user's first `steps` events, and their next ones, of which there are about 2,000."""
    user, step = (each.ravel() for each in np.indices((users, steps + 2000 // users)))
    item = shape(user, step, np.random.default_rng(0))
    events = pl.DataFrame({"user": user, "item": item, "time": START + 86_400 * step + user})
    events = events if timed else events.drop("time")
    return fvtf.train(events.filter(step < steps), effort="quick"), events.filter(step >= steps)


def share_of_best_baseline(model, later):
    lists = model.evaluate(later)["ranking"]
    return lists["ndcg"] / max(lists[name]["ndcg"] for name in PARTS if name in lists)


@pytest.mark.parametrize(
    ("shape", "users", "steps", "timed"),
    [
        (best_sellers, 500, 8, True),
        (best_sellers, 500, 8, False),
        (best_sellers, 40, 8, True),
        (staples, 200, 20, True),
        (staples, 20, 15, True),
        (neighbours, 500, 6, True),
    ],
)
def test_lists_match_the_best_baseline(shape, users, steps, timed):
    assert share_of_best_baseline(*trained(shape, users, steps, timed)) > 0.98


def test_a_reranker_that_learned_nonsense_gives_way_also_after_an_update(monkeypatch, tmp_path):
    def backwards(examples, count, prior, *_):
        return type(prior).untrained(prior.names, {name: -weight for name, weight in prior.rough_weights.items()})

    monkeypatch.setattr(fitting, "learn", backwards)
    model, later = trained(staples, 200, 20)
    assert share_of_best_baseline(model, later) > 0.95
    model.save(tmp_path / "model")
    model, is_next = fvtf.load(tmp_path / "model"), pl.col("time") < START + 86_400 * 23
    model.update(later.filter(is_next))
    assert share_of_best_baseline(model, later.filter(~is_next)) > 0.95
    assert len(model.recommend(0, k=150, exclude="seen")) == 150
