"""A model that is updated stays calibrated, and as good as one trained anew."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.evaluation.metrics import auc
from fvtf.pipeline.learning import updating


def step_log(rows, rise_at):
    """The click rate rises from about 5% to about 17%."""
    random = np.random.default_rng(0)
    user, item = random.integers(4000, size=rows), random.integers(60, size=rows)
    logit = -3.1 + random.normal(0, 0.5, 60)[item] + 1.4 * (np.arange(rows) >= rise_at)
    click = (random.logistic(size=rows) < logit).astype(int)
    return pl.DataFrame({"user": user, "item": item, "time": 1_700_000_000 + 60 * np.arange(rows), "click": click})


@pytest.mark.parametrize("name", ["fvtf-plus", "deepfm"])
@pytest.mark.parametrize("rise_at", [22_000, 26_000])
def test_what_is_saved_is_calibrated_to_the_latest_events(name, rise_at):
    log = step_log(42_000, rise_at)
    model, upcoming = fvtf.train(log[:30_000], model=name), log[36_000:]
    for first in (30_000, 33_000, None):
        assert model.predict(upcoming)["score"].mean() == pytest.approx(upcoming["click"].mean(), rel=0.1)
        if first:
            model.update(log[first : first + 3000])


def test_events_that_are_held_are_not_learned_again(world):
    model = fvtf.train(fvtf.Dataset(world.events[:5000], **world.tables))
    assert model.update(world.events[5000:5600])["events"] > 590
    once = model.predict(world.events[5600:])
    assert model.update(world.events[5000:5600])["events"] == 0
    assert model.predict(world.events[5600:]).equals(once)


def test_a_model_that_starts_small_keeps_up_with_a_retraining(shop):
    events = pl.read_csv(shop / "events.csv", try_parse_dates=True)
    tables = {"items": shop / "items.csv", "users": shop / "users.csv", "images": shop / "images"}

    def measured(model):
        return auc(events["clicked"][9000:], model.predict(events[9000:], history=events[9000:])["score"])

    model = fvtf.train(fvtf.Dataset(events[:3000], **tables))
    for first in (3000, 6000):
        model.update(events[first : first + 3000])
    assert measured(model) > measured(fvtf.train(fvtf.Dataset(events[:9000], **tables))) - 0.003


def test_a_fluke_in_the_last_events_does_not_move_every_score():
    rows = np.arange(12_800)
    clicks = np.where(rows < 12_000, rows % 20 == 0, rows % 13 == 0)  # 2.9 standard errors over 5%, in the last 800
    log = step_log(len(rows), len(rows)).with_columns(click=clicks.astype(int))
    assert fvtf.train(log).predict(log[:2000].select("user", "item"))["score"].mean() == pytest.approx(0.052, rel=0.15)


def taste_log(rows, *, labelled=True):
    """Items from 60 on appear only in the last sixth, and so does the banner "sale"."""
    random = np.random.default_rng(0)
    late = np.arange(rows) >= rows * 5 // 6
    user, item = random.integers(300, size=rows), random.integers(60 + 20 * late)
    logit = 1.5 * random.normal(size=80)[item] + random.normal(size=300)[user] * random.normal(size=80)[item]
    banner = np.where(late & (random.random(rows) < 0.2), "sale", random.choice(["a", "b"], rows))
    click = (random.logistic(size=rows) < logit).astype(int)
    time = 1_700_000_000 + 60 * np.arange(rows)
    log = pl.DataFrame({"user": user, "item": item, "time": time, "banner": banner, "click": click})
    return log if labelled else log.filter(click=1).drop("click")


def test_quick_updates_learn_new_items_as_a_full_one_does_and_are_followed_by_one(tmp_path, monkeypatch):
    def measured(model):
        return auc(upcoming["click"], model.predict(upcoming)["score"])

    def absorbed():
        with fvtf.load(tmp_path).store.reading() as model:
            return model.absorbed

    monkeypatch.setattr(updating, "LARGE_LOG", 0)
    monkeypatch.setattr(updating, "FULL_AT", 0.12)
    monkeypatch.setattr("fvtf.rankers.default.OUTGROWN", 2)
    log = taste_log(24_000)
    upcoming = log[23_000:].filter(pl.col("item") >= 60)
    fvtf.train(log[:20_000], out=tmp_path)
    live, stale, full = fvtf.load(tmp_path, live=True), fvtf.load(tmp_path), fvtf.load(tmp_path)
    stale.add(events=log[20_000:23_000])
    full.update(log[20_000:23_000])
    for first in range(20_000, 22_500, 500):
        live.update(log[first : first + 500])
    assert absorbed() == 2500
    assert measured(fvtf.load(tmp_path)) == measured(live) > max(measured(stale) + 0.1, measured(full) - 0.015)
    live.update(log[22_500:23_000])
    assert absorbed() == 0 and measured(live) > measured(full) - 0.01


def test_a_quick_update_takes_any_log_and_needs_no_pytorch(tmp_path):
    for without in ("click", "time", "user"):
        log = taste_log(3000, labelled=without != "click").drop(without, strict=False)
        fvtf.train(log[: -(late := len(log) // 6)], out=tmp_path / without, effort="quick")
        log[-late : -late + 100].write_csv(tmp_path / f"{without}.csv")
    code = """
import sys, fvtf, polars as pl
from fvtf.pipeline.learning import updating
updating.LARGE_LOG, updating.FULL_AT = 0, 0.5
for name in ("click", "time", "user"):
    assert fvtf.load(name, live=True).update(f"{name}.csv")["events"] == 100
    repeat = [pl.read_csv(f"{name}.csv").drop("time", strict=False).row(0, named=True)]
    assert fvtf.load(name, live=True).update(repeat)["events"] == 1
    assert fvtf.load(name).predict(f"{name}.csv")["score"].is_between(0, 1).all()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
