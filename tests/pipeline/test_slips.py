"""What a shop does by accident: each gets the right result, a refusal or a note."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fvtf
from fvtf.serving import calls
from fvtf.serving.bodies import Recommend

SKUS = [f"{100 + n:06}" for n in range(60)]


@pytest.fixture(scope="module")
def tables():
    random = np.random.default_rng(0)
    user, item = random.integers(250, size=6000), random.integers(60, size=6000)
    liked = random.logistic(size=6000) < 3.0 * (user % 4 == item % 4) - 2.5
    events = {
        "Customer ID": [f"c{n}" for n in user],
        "Product SKU": [SKUS[n] for n in item],
        "event": np.where(liked, random.choice(["cart", "purchase"], 6000), "view"),
        "time": 1_700_000_000 + 600 * np.arange(6000),
        "device": random.choice(["mobile", "desktop"], 6000),
    }
    items = {"sku": SKUS, "price": np.linspace(5, 90, 60), "In Stock?": ["Yes", "Yes", "No"] * 20}
    return pl.DataFrame(events), pl.DataFrame(items)


@pytest.fixture(scope="module")
def folder(tables, tmp_path_factory):
    out = tmp_path_factory.mktemp("slips")
    fvtf.train(fvtf.Dataset(tables[0], items=tables[1], positive=["cart", "purchase"]), out=out)
    return out


@pytest.fixture
def model(folder):
    return fvtf.load(folder)


def test_one_newcomers_purchase_does_not_put_a_new_item_first_for_all(model):
    model.add(items=[{"sku": "000999", "price": 20}], events=[{"user": "new", "item": "000999", "event": "purchase"}])
    model.update()
    assert (model.recommend_all(k=1)["item"] == "000999").mean() < 0.1


def test_ids_that_have_lost_their_zeros_are_refused_as_changes_and_noted_as_questions(model, capsys):
    before, event = model.info(), {"user": "c1", "item": 107, "event": "cart", "time": 1_800_000_000}
    for change in (
        lambda: model.add(items=[{"sku": 107, "price": 1}]),
        lambda: model.add(events=[event]),
        lambda: model.update([event]),
    ):
        with pytest.raises(fvtf.DataError, match="'107' is unknown, and looks like '000107'"):
            change()
    assert model.info() == before
    model.predict([event])
    assert "looks like '000107'" in capsys.readouterr().err
    model.add(items=[{"sku": "5"}])  # like no known id. From now on short ids are usual.
    model.add(items=[{"sku": "107"}])
    assert model.info()["items"] == 62


def test_a_misspelt_label_is_refused_and_one_yet_to_come_is_not(tables):
    with pytest.raises(fvtf.ConfigError, match=r"'purchse'.*Write 'purchase'"):
        fvtf.Dataset(tables[0], positive="cart,purchse")
    assert fvtf.Dataset(tables[0], positive="cart,purchase,wishlist").events["label"].sum() > 0


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_ids_may_come_as_any_pandas_array(model, dtype):
    ids = pd.Series(["c1", "c2", "c1"], dtype=dtype)
    for given in (ids.unique(), pd.Index(ids)):
        assert list(model.recommend(given, 2)["item"]) == list(model.recommend(["c1", "c2"], 2)["item"])


@pytest.mark.parametrize(("op", "value", "count"), [("=", True, 40), ("!=", False, 40), ("in", [False], 20)])
def test_true_and_false_in_a_request_match_yes_and_no(model, op, value, count):
    request = Recommend(k=100, where=[{"column": "In Stock?", "op": op, "value": value}])
    assert len(calls.recommend(model, request)["items"]) == count


def test_slips_in_a_request_are_noted(model):
    slips = [{"user": "C1"}, {"context": {"device": "Mobil"}}, {"where": [{"column": "In Stock?", "value": "maybe"}]}]
    *noted, clean = (calls.recommend(model, Recommend(**body)) for body in [*slips, {"user": "c1"}])
    for answer, word in zip(noted, ("new user", "'device'", "No item passes"), strict=True):
        assert word in answer["notes"][0]
    assert "notes" not in clean


def test_popularity_does_not_see_the_events_that_it_is_measured_on(model):
    """The last item of the catalogue becomes the most popular through these events alone."""
    events = [{"user": f"fan{n}", "item": SKUS[-1], "event": "cart", "time": 1_800_000_000} for n in range(500)]
    before = model.evaluate(events, k=1)["ranking"]["popularity"]["recall"]
    model.add(events=events)
    assert model.evaluate(events, k=1)["ranking"]["popularity"]["recall"] == before == 0


def test_data_options_given_to_train_point_to_the_dataset(tables):
    with pytest.raises(fvtf.ConfigError, match=r"Dataset\(events, items="):
        fvtf.train(tables[0], items=tables[1])
