"""Guests, funnels, order lines and counts, as shops export them."""

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.data.outcomes import outcomes

START = 1_700_000_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def visits(random):
    """Of three rows each. The even ones are guests'."""
    session = np.repeat(np.arange(200), 3)
    user = np.where(session % 2, session % 40, -1)
    return pl.DataFrame({"session_id": session, "user": user, "item": random.integers(30, size=600)}).with_columns(
        ts=START + 60 * pl.int_range(600)
    )


def rows_of(model, user):
    return model.events().filter(pl.col("user").cast(str) == str(user)).height


def test_each_guest_session_is_a_user_unless_it_signs_in(random):
    log = visits(random).with_columns(user=pl.when(pl.col("ts") == START + 120).then(1).otherwise("user"))
    users = fvtf.Dataset(log).events["user"]
    assert users[:9].to_list() == ["1"] * 6 + ["guest 2"] * 3
    assert users.n_unique() == 99 + 20
    assert fvtf.Dataset(log.with_columns(user=pl.col("session_id") % 40 - 1)).schema.nobody == ()


def test_a_guests_past_joins_the_user_and_is_erased_with_them(random, tmp_path):
    log, folder = visits(random), tmp_path / "model"
    fvtf.train(log, out=folder, effort="quick")
    model = fvtf.load(folder, live=True)
    model.add(events=[{"session_id": 4, "item": 5, "ts": START + 10**5}])
    model.add(events=[{"session_id": 4, "user": 777, "item": 6, "ts": START + 10**5 + 9}])
    for each in (model, fvtf.load(folder), fvtf.train(log, out=folder, effort="quick")):
        assert (rows_of(each, 777), rows_of(each, "guest 4")) == (5, 0)

    fvtf.load(folder, live=True).remove(users=[777])
    again = fvtf.train(log, out=folder, effort="quick")
    assert again.info()["events"] == len(log) - 3
    assert "guest 4" not in again.recommend_all(k=1)["user"]


def funnel(random):
    pairs = random.permutation(100 * 40)[:2000]
    views = pl.DataFrame({"user": pairs // 40, "item": pairs % 40, "ts": START + 600 * np.arange(2000), "type": "view"})
    bought = views.filter(random.random(2000) < np.where(pairs // 40 % 2 == pairs % 2, 0.6, 0.05))
    steps = [bought.with_columns(pl.col("ts") + 30, type=pl.lit("cart"))]
    steps += [bought.sample(fraction=0.7, seed=0).with_columns(pl.col("ts") + 60, type=pl.lit("purchase"))]
    return pl.concat([views, *steps]).sort("ts"), len(bought)


def test_the_steps_of_a_funnel_are_one_success(random):
    log, bought = funnel(random)
    assert fvtf.Dataset(log).schema.positive == "cart,purchase"
    model = fvtf.train(fvtf.Dataset(log, positive="purchase"))
    assert (model.info()["events"], model.events()["cart"].sum()) == (2000, bought)
    assert 0.65 < model.info()["training"]["test"]["auc"] < 0.9
    assert 0.3 < model.recommend_all(k=3)["score"].mean() < 0.8

    assert model.recommend([3], goal="purchase").equals(model.recommend([3]))
    scores = model.predict(log.drop("ts")).select("score", "score_cart").mean().row(0)
    assert scores[1] > scores[0]

    steps = [{"user": 500, "item": 1, "ts": START + 10**7 + n, "type": t} for n, t in enumerate(["view", "purchase"])]
    assert [model.add(events=[step])["events"] for step in (*steps, steps[1])] == [1, 1, 0]
    assert [past["label"] for past in model.explain(500, 3)["history"]] == [1]
    assert model.update()["events"] == 1
    assert model.events()["type"].drop_nulls().to_list() == ["view", "purchase"]


def test_an_ad_that_is_shown_again_and_again_is_no_funnel(random):
    user, item, click = random.integers(20, size=3000), random.integers(3, size=3000), random.random(3000) < 0.1
    log = pl.DataFrame({"user": user, "item": item, "click": click, "ts": START + np.arange(3000)})
    assert not fvtf.Dataset(log).schema.funnel


def test_order_lines(random):
    order = np.repeat(np.arange(100), 4)
    lines = pl.DataFrame({"InvoiceNo": order, "CustomerID": order % 30, "StockCode": random.integers(50, size=400)})
    lines = lines.with_columns(Quantity=random.integers(1, 9, 400), time=START + 10**4 * order + np.arange(400) % 4)
    later = [(101, 70, 1, 6), (102, 70, 2, 6), (103, 70, 1, -6), (103, 70, 2, -1), (104, None, 3, 1)]
    later = pl.DataFrame([(*row, START + 10**4 * row[0]) for row in later], lines.schema, orient="row")
    data = fvtf.Dataset(pl.concat([lines, later]))
    events = outcomes(data.events, data.schema)
    assert events["time"][:400].n_unique() == 100
    assert events[400:].select("user", "item").rows() == [("70", "2"), ("guest 104", "3")]

    model = fvtf.train(data, effort="quick")
    model.add(events=later[:1].with_columns(InvoiceNo=105, Quantity=-6, StockCode=2, time=START + 10**7))
    assert (model.info()["events"], model.events()["Quantity"][-1]) == (402, "-6")


def test_counts_shape_the_lists(random):
    user, item = np.divmod(random.permutation(120 * 100)[:3400], 100)
    plays = np.where(user % 4 == item % 4, random.integers(10, 60, 3400), random.integers(1, 3, 3400))
    lists = fvtf.train(pl.DataFrame({"user": user, "item": item, "plays": plays})).recommend_all(k=5)
    assert (lists["user"] % 4 == lists["item"] % 4).mean() > 0.85


@pytest.mark.parametrize("on_each_line", [True, False])
def test_cancelled_and_refunded_orders_are_no_purchases(random, on_each_line):
    order = np.repeat(np.arange(200), 2)
    status = np.array(["Completed", "Completed", "partially_refunded", "wc-cancelled", "Refunded"])[order % 5]
    lines = pl.DataFrame({"Order Number": order, "Status": status, "customer": order % 40, "Quantity (- Refund)": 1})
    lines = lines.with_columns(SKU=random.integers(30, size=400), ts=START + 60 * pl.col("Order Number"))
    lines = lines.with_columns(pl.col("Quantity (- Refund)") + random.integers(3, size=400))
    if not on_each_line:
        lines = lines.with_columns(pl.when(pl.col("Order Number").is_first_distinct()).then("Status"))
    data = fvtf.Dataset(lines)
    assert (len(data.events), data.schema.weight) == (240, "Quantity (- Refund)")
    assert len(fvtf.Dataset(lines, ignore=["Status"]).events) == 400

    model = fvtf.train(data, effort="quick")
    later = lines.slice(4, 4).with_columns(pl.col("ts") + 10**5)
    assert model.add(events=later)["events"] == 2


def test_numbered_pictures_can_be_added_as_they_were_trained_on(shop, tmp_path):
    for path in sorted((shop / "images").iterdir())[:3]:
        (tmp_path / f"{path.stem}_1.jpg").write_bytes(path.read_bytes())
    events = pl.read_csv(shop / "events.csv").head(500)
    model = fvtf.train(fvtf.Dataset(events, items=pl.read_csv(shop / "items.csv", columns=["item"]), images=tmp_path))
    before = model.info()["items"]
    for view in (1, 2):
        (tmp_path / f"new_{view}.jpg").write_bytes((tmp_path / "p0001_1.jpg").read_bytes())
    model.add(items=[{"item": "new"}], images=tmp_path)
    assert model.info()["items"] == before + 1
    assert model.similar("new", 1)["item"].to_list() == ["p0001"]
