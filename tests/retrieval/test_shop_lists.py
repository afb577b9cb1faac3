"""Bought together, best sellers, audiences and search by words."""

import itertools

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.errors import ConfigError, DataError
from fvtf.shop import write_shop
from fvtf.shop.files import COMPANIONS

DAY = 86_400
END = 1_700_000_000


@pytest.fixture(scope="module")
def orders():
    """User u buys twice from the items i with i % 4 == u % 4, each with its partner i + 40. Item 3 is in fashion."""
    random, lines = np.random.default_rng(0), []
    for user, _ in itertools.product(range(400), range(2)):
        time = END - int(random.integers(100 * DAY))
        for item in random.choice(10, 2, replace=False) * 4 + user % 4:
            lines += [(user, item, time), (user, item + 40, time)]
    lines += [(user, 3, END - user) for user in range(3, 120, 4)]
    return pl.DataFrame(lines, ["user", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def folder(orders, tmp_path_factory):
    items = {"item": list(range(80)), "shelf": [f"s{n % 4}" for n in range(80)]}
    users = {"user": list(range(400)), "region": ["north", "south", "west"] * 133 + ["north"]}
    users["spend"] = [0.0] * 300 + [10.5 + n for n in range(100)]
    out = tmp_path_factory.mktemp("orders") / "model"
    fvtf.train(fvtf.Dataset(orders, items=items, users=users), effort="quick", out=out)
    return out


@pytest.fixture
def model(folder):
    return fvtf.load(folder)


def test_together_finds_what_shares_orders_for_an_item_a_cart_and_all(model):
    assert set(model.similar([4, 9, "gone"], 2, by="together")["item"]) == {44, 49}
    everything = model.similar_all(2, by="together", where="item != 45")
    assert everything.columns == ["for_item", "rank", "item", "similarity"]
    assert everything.filter(for_item=4).drop("for_item").equals(model.similar(4, 2, by="together"))
    best = everything.filter(pl.col("for_item") != 5, rank=1)
    assert ((best["item"] - best["for_item"]).abs() == 40).sum() == 79
    assert 45 not in everything["item"]


def test_the_demo_shops_orders_show_what_goes_together(tmp_path):
    shop = write_shop(tmp_path, items=60, users=200, events=10_000)
    data = fvtf.Dataset(tmp_path / "orders.csv", items=tmp_path / "variants.csv", positive="purchase")
    model = fvtf.train(data, effort="quick")
    assert model.schema.funnel and model.browse.about()["goals"] == ["purchase", "cart"]
    assert 0.55 < model.info()["training"]["test"]["auc"] < 0.9
    best = model.similar_all(1, by="together", distinct="product")
    looks = dict(zip(shop.items, shop.looks, strict=True))
    pairs = [(looks[item], looks[other]) for item, other in best.select("for_item", "item").rows()]
    assert np.mean([(COMPANIONS[one.shape], one.colour) == (other.shape, other.colour) for one, other in pairs]) > 0.6


@pytest.mark.parametrize("days", [None, 10, 0.5])
def test_popular_counts_the_window(model, orders, days):
    counts = dict(orders.filter(pl.col("time") > END - (days or 1000) * DAY)["item"].value_counts().rows())
    found = model.popular(100, days=days)
    assert dict(found.select("item", "score").rows()) == counts
    assert found["score"].is_sorted(descending=True)


def test_a_trend_is_a_rise_and_added_events_count_at_once(model):
    assert model.popular(1, trending=True)["item"][0] == 3
    model.add(events={"user": list(range(200)), "item": [8] * 200, "time": [END] * 200})
    assert model.popular(1)["item"][0] == model.popular(1, trending=True)["item"][0] == 8


def test_a_few_added_events_count_as_they_do_when_the_whole_log_is_read_again(model, tmp_path):
    def lists(model):
        asked = model.popular(80, days=9), model.similar(4, 80, by="together"), model.audience(4, 500, exclude="seen")
        return [{row[1]: row[2] for row in frame.iter_rows()} for frame in asked]

    before = lists(model)
    for user in (0, 1, 999, 1):
        model.add(events=[{"user": user, "item": item, "time": END - DAY + user} for item in (4, 7)])
        after = lists(model)
    model.save(tmp_path / "model")
    assert after == [pytest.approx(each, rel=1e-3) for each in lists(fvtf.load(tmp_path / "model"))]
    assert after[0][7] == before[0].get(7, 0) + 3 and after[1][7] > 2 * before[1][7]
    assert 1 in before[2] and 1 not in after[2]


def test_an_audience_is_of_those_who_buy_such_items_also_for_a_new_one(model):
    model.add(items={"item": [100], "shelf": ["s2"]})
    for item in (6, 100):
        found = model.audience(item, 30)
        assert found.columns == ["rank", "user", "score"]
        assert (found["user"] % 4 == 2).sum() == 30
    np.testing.assert_allclose(found["score"], model.predict(found.select("user", item=100))["score"], atol=1e-5)
    assert (model.audience(6, 30, where="region = 'south'")["user"] % 3 == 1).sum() == 30


def test_an_audience_leaves_out_whom_it_must(model, orders):
    buyers = set(orders.filter(item=6)["user"])
    assert set(model.audience(6, 1000, exclude="seen")["user"]) == set(range(400)) - buyers
    first = model.audience(6, 1)["user"][0]
    model.remove(users=[first])
    assert len(everyone := model.audience(6, 1000, exclude="none")["user"]) == 399 and first not in everyone


def test_an_audience_takes_the_rules_of_a_list(model, orders):
    def users(k=5, **options):
        return model.audience(6, k, **options)["user"].to_list()

    plain, buyer = users(), orders.filter(item=6)["user"][0]
    assert users(pin=[1, "nobody"]) == [1, *plain[:4]]
    assert users(1, pin=[buyer], exclude="seen") == [buyer]
    assert 1 not in users(pin=[1], where="region = 'north'")
    assert sorted(users(candidates=pl.DataFrame({"user": [1, 2, 3]}))) == [1, 2, 3]
    assert sorted(user % 3 for user in users(distinct="region")) == [0, 1, 2]
    assert {user % 3 for user in users(boost={"region = 'west'": 1e6})} == {2}
    assert min(users(value="spend")) >= 300 > min(users(30))
    assert len(users(20_000, exclude="none", pin=[1])) == 400
    pinned = model.audience(6, 1, pin=[1])
    np.testing.assert_allclose(pinned["score"], model.predict(pinned.select("user", item=6))["score"], atol=1e-5)


def test_words_find_colours_that_no_title_names_in_any_order(shop_model, tmp_path):
    shop = write_shop(tmp_path, items=120, users=200, events=1000)
    looks, hits = dict(zip(shop.items, shop.looks, strict=True)), []
    for colour, shape in [("red", "bag"), ("blue", "mug"), ("green", "lamp"), ("yellow", "shoe"), ("pink", "cap")]:
        matching = [item for item, look in looks.items() if (look.colour, look.shape) == (colour, shape)]
        found = shop_model.similar(text=f"{colour} {shape}", k=min(len(matching), 5) or 1)
        hits += [item in matching for item in found["item"] if matching]
        assert shop_model.similar(text=f"{shape.upper()}, {colour}", k=len(found)).equals(found)
    assert len(hits) > 10 and np.mean(hits) >= 0.9


def test_a_search_leans_to_a_users_taste(shop_model):
    def chance(found):
        return shop_model.predict(found.select("item", user=pl.lit("u0006")))["score"].mean()

    plain, leaning = (shop_model.similar(text="mug", k=5, user=user, where="in_stock") for user in (None, "u0006"))
    assert chance(leaning) > chance(plain)
    assert shop_model.similar(text="mug", candidates=leaning, where="category = 'mug'").height == 5


def test_words_find_cells_in_a_model_without_encoders(model):
    assert (model.similar(text="S3", k=50)["item"] % 4 == 3).to_list() == [True] * 20
    assert model.similar(text="nothing").is_empty()
    model.add(items=[{"item": 5, "shelf": "nothing"}])
    assert model.similar(text="nothing")["item"].to_list() == [5]


def test_mistakes_are_named(model, clubs_model):
    for call, message in [
        (lambda: clubs_model.popular(days=7), "no times"),
        (lambda: model.popular(days=0), "above 0"),
        (lambda: model.similar(text=" ?"), "1 to 32 words"),
        (lambda: model.similar(text="s1", by="together"), "only for items"),
        (lambda: model.similar(4, by="near"), "alike, together"),
        (lambda: model.audience(4, where="shelf = 's1'"), "no user column 'shelf'"),
        (lambda: model.audience(4, distinct="shelf"), "no user column 'shelf'"),
        (lambda: model.audience(4, diversity=0.5), "no diversity"),
    ]:
        with pytest.raises(ConfigError, match=message):
            call()
    with pytest.raises(DataError, match="no item"):
        model.audience("gone")
