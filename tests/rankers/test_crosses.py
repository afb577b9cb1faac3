"""Signals that lie in the context are planted, and the default model must find them and keep working."""

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.errors import DataError
from fvtf.evaluation.metrics import auc
from fvtf.export import export
from fvtf.export.onnx_scores import Exported

ROWS, TRAIN, VALID = 16_000, 12_000, 14_000


def log_with(effects, timed=True):
    """`effects` gives each row's logit from the columns' numbers."""
    random = np.random.default_rng(0)
    user, item, page, site = (random.integers(count, size=ROWS) for count in (60, 30, 4, 40))
    amount, time = random.uniform(-3, 3, ROWS).round(2), 1_700_000_000 + 200 * np.arange(ROWS)
    logit = effects(random, user=user, item=item, page=page, site=site, amount=amount, time=time)
    named = {"user": user, "item": item, "page": page}
    log = pl.DataFrame({name: np.char.add(name[0], numbers.astype(str)) for name, numbers in named.items()})
    log = log.with_columns(site=4711 + 13 * site, amount=amount, time=time, truth=logit)
    log = log.with_columns(label=(random.logistic(size=ROWS) < logit).astype(int))
    return log if timed else log.drop("time")


def trained(log, **tables):
    log = log.drop("truth")
    return fvtf.train(fvtf.Dataset(log[:TRAIN], valid=log[TRAIN:VALID], **tables))


def scores(model, rows):
    return model.predict(rows.drop("truth", "label", strict=False))["score"].to_numpy()


def shortfall(model, rows):
    labels = rows["label"].to_numpy()
    return auc(labels, rows["truth"].to_numpy()) - auc(labels, scores(model, rows))


def everything(random, user, item, page, site, amount, time):
    walk = random.normal(0, 0.4, (30, 40)).cumsum(1)[item, (time - time[0]) // 86_400]
    slope = 6 * (amount > site / 7 - 3) * (amount < 2.4)  # which trees draw better than bins
    return random.normal(size=(4, 60))[page, user] + walk + slope + np.sin(time / 86_400 * 2 * np.pi) - 3


@pytest.fixture(scope="module")
def log():
    return log_with(everything)


@pytest.fixture(scope="module")
def model(log):
    items = pl.DataFrame(
        {"item": [f"i{n}" for n in range(30)], "tags": [["a|b", "b|c", "c"][n % 3] for n in range(30)]}
    )
    model = trained(log, items=items)
    with model.store.reading() as inner:
        assert inner.ranker.stages.drift
        assert len(inner.ranker.stages.crosses.forest.roots)
    return model


@pytest.fixture
def reopened(model, tmp_path):
    model.save(tmp_path / "model")
    return fvtf.load(tmp_path / "model")


SIGNALS = {
    "page and item": lambda random, page, item, **_: random.normal(size=(4, 30))[page, item],
    "three at once": lambda random, page, item, site, **_: (
        1.5 * ((page + item % 2 + (site > 15)) % 2) + item % 2 * page
    ),
    "a wave": lambda random, amount, **_: 1.3 * np.sin(2.5 * amount),
    "a code": lambda random, site, **_: random.normal(size=40)[site],
    "the hour": lambda random, time, **_: 1.2 * np.sin(time / 86_400 * 2 * np.pi),
    "the weekday": lambda random, time, **_: 1.5 * (time // 86_400 % 7 < 2),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_in_the_context_is_found(name):
    log = log_with(SIGNALS[name], timed=name.startswith("the "))
    assert shortfall(trained(log), log[VALID:]) < (0.05 if name == "three at once" else 0.02)


def test_all_signals_are_found_together(model, log):
    assert shortfall(model, log[VALID:]) < 0.06


def test_a_log_without_such_signals_gets_no_crosses():
    log = log_with(lambda random, user, item, **_: random.normal(size=60)[user] + random.normal(size=30)[item])
    with trained(log.select("user", "item", "time", "label", "truth")).store.reading() as inner:
        assert not inner.ranker.stages.present


def test_a_score_is_the_same_alone_and_after_saving(model, reopened, log):
    rows = log[VALID:][:300]
    together = scores(model, rows)
    assert [scores(model, rows[n])[0] for n in range(20)] == together[:20].tolist()
    assert (scores(reopened, rows) == together).all()


def test_an_export_scores_as_the_model(model, log, tmp_path):
    rows = log[VALID:].drop("truth", "label")
    rows = pl.concat([rows, rows[:50].with_columns(page=None), rows[:50].with_columns(item=pl.lit("new"), amount=None)])
    export(model, tmp_path)
    assert Exported(tmp_path).score(rows.to_dicts()) == pytest.approx(scores(model, rows), abs=1e-4)


def test_an_update_learns_a_new_value_and_a_new_rate(reopened, log):
    model, later = reopened, log[VALID:].drop("truth")
    turned = pl.when(item="i3").then(1).when(item="i4").then(0)
    new_page = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit("new")).otherwise("page")
    later = later.with_columns(page=new_page).with_columns(label=turned.when(page="new").then(1).otherwise("label"))
    kinds = [later.filter(item="i3"), later.filter(item="i4"), later.filter(page="new")]
    before = np.array([scores(model, rows).mean() for rows in kinds])
    model.update(later)
    after = np.array([scores(model, rows).mean() for rows in kinds])
    assert (np.abs(after - [1, 0, 1]) < 0.6 * np.abs(before - [1, 0, 1])).all()


def test_erasing_a_user_leaves_no_cell_of_theirs(reopened):
    model = reopened
    with model.store.reading() as inner:
        row, table = inner.data.users.rows(["u7"])[0], inner.ranker.stages.crosses.cells
        values = inner.ranker.stages.crosses.variables(inner.data, inner.recent)
        before, theirs = table.find(values), inner.recent.user == row
        own = np.setdiff1d(before[:, theirs], before[:, ~theirs])
        own = own[table.events[own] > 0]
    assert len(own) > 4  # the user, the user on each page, and what nobody else had
    model.remove(users=["u7"])
    with model.store.reading() as inner:
        table = inner.ranker.stages.crosses.cells
        assert (table.key[own] == -1).all()
        assert not np.any([table.mean[own], table.events[own], table.clicks[own]])
        assert (table.find(values)[:, ~theirs] == before[:, ~theirs]).all()


def test_explain_gives_the_score_and_the_effect_of_a_cross(model, log):
    row = {"user": "u1", "item": "i2", "page": "p1", "site": 4711, "amount": 1.0}
    found = model.explain("u1", "i2", context={name: row[name] for name in ("page", "site", "amount")})
    assert found["score"] == pytest.approx(scores(model, pl.DataFrame(row))[0], abs=1e-6)
    effects = {field["name"]: field["effect"] for field in found["fields"]}
    assert abs(effects["tags"]) < abs(effects["amount"])


def test_a_new_item_counts_from_its_features_where_crosses_rule():
    log = log_with(lambda random, page, item, **_: item / 7 - 2 + random.normal(size=(4, 30))[page, item], timed=False)
    model = trained(log, items=pl.DataFrame({"item": [f"i{n}" for n in range(30)], "price": np.arange(30) + 0.5}))
    model.add(items={"item": ["poor", "good"], "price": [1.5, 28.5]})
    poor, good = scores(model, pl.DataFrame({"user": "u1", "item": ["poor", "good"], "page": "p1"}))
    assert good > poor + 0.3


def test_training_says_what_each_column_adds():
    log = log_with(lambda random, page, item, user, **_: item / 10 + page * (user % 2) - 2, timed=False)
    noise = np.random.default_rng(1).integers(3, size=60).astype(str)
    items = pl.DataFrame({"item": [f"i{n}" for n in range(30)], "colour": noise[:30], "price": np.arange(30) + 0.5})
    users = pl.DataFrame({"user": [f"u{n}" for n in range(60)], "plan": noise, "member": ["no", "yes"] * 30})
    rows = {row["name"]: row for row in trained(log, items=items, users=users).info()["training"]["columns"]}
    assert rows["page"]["gain"] > 0.03
    assert min(rows["price"]["new"], rows["member"]["new"]) > 0.03
    assert (
        max(abs(rows["site"]["gain"]), abs(rows["amount"]["gain"]), rows["colour"]["new"], rows["plan"]["new"]) < 0.005
    )


def test_a_small_log_whose_pairs_met_at_random_is_not_underfitted():
    random = np.random.default_rng(0)
    user, item = random.integers(150, size=5000), random.integers(80, size=5000)
    logit = 1.5 * (random.normal(size=(150, 3))[user] * random.normal(size=(80, 3))[item]).sum(1) - 1.5
    log = pl.DataFrame({"user": user, "item": item, "label": (random.logistic(size=5000) < logit).astype(int)})
    assert fvtf.train(log).info()["training"]["test"]["auc"] > 0.76


def test_a_new_user_gets_the_crosses_of_context_and_item():
    log = log_with(SIGNALS["page and item"], timed=False)
    assert shortfall(trained(log), log[VALID:].with_columns(user=pl.lit("visitor"))) < 0.02


def test_taking_in_the_validation_rows_keeps_the_mean_score():
    random = np.random.default_rng(0)
    columns = {f"c{number}": random.integers(5, size=ROWS) for number in range(20)}
    logit = sum(random.normal(0, 0.3, 5)[values] for values in columns.values()) - 1.5
    log = pl.DataFrame(columns | {"truth": logit, "label": (random.logistic(size=ROWS) < logit).astype(int)})
    model = trained(log)
    assert scores(model, log[VALID:]).mean() == pytest.approx((1 / (1 + np.exp(-logit[VALID:]))).mean(), abs=0.012)
    with model.store.reading() as inner:
        assert abs(inner.calibration.offset[0]) < 0.1  # so it had nothing to undo


def test_the_few_useful_columns_of_a_wide_context_are_found_and_named():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(3000, 90)).round(2)  # as bins, more variables than are fitted
    logit = numbers[:, -1] - numbers[:, -2]
    log = pl.DataFrame({f"c{n}": column for n, column in enumerate(numbers.T)})
    log = log.with_columns(truth=logit, label=(random.logistic(size=len(log)) < logit).astype(int))
    model = fvtf.train(fvtf.Dataset(log[:2000].drop("truth"), valid=log[2000:2400].drop("truth")))
    assert shortfall(model, log[2400:]) < 0.03
    gains = {row["name"]: row["gain"] for row in model.info()["training"]["columns"]}
    assert min(gains["c88"], gains["c89"]) > 0.05
    assert sum(gain is not None for gain in gains.values()) == 40


def test_a_table_of_too_many_columns_is_refused():
    log = pl.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "label": [0, 1]})
    items = pl.DataFrame({"item": ["x", "y"]} | {f"c{n}": [1, 2] for n in range(2100)})
    with pytest.raises(DataError, match=r"The items: 2,101 columns are too many, as a model takes 2,000"):
        fvtf.Dataset(log, items=items)
