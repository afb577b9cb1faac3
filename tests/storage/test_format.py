"""Every release opens the folders of every earlier format. `python tests/storage/test_format.py` writes the current
format's sample; once that format is released, its sample is never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.storage.folder import FORMAT

HERE = Path(__file__).parent
PAIRS = [{"user": user, "item": item} for user in ("user-01", "ann", "nobody") for item in ("i1", "i2", "new", "?")]


def tiny_tables():
    random = np.random.default_rng(0)
    tastes, sounds = random.normal(size=(30, 4)), random.normal(size=(20, 4))
    user, item = random.integers(30, size=900), random.integers(20, size=900)
    users, items = pl.Series([f"user-{n:02}" for n in range(30)]), pl.Series([f"i{n}" for n in range(20)])
    events = {
        "user": users[user],
        "item": items[item],
        "label": ((tastes[user] * sounds[item]).sum(1) + random.normal(size=900) > 0).astype(int),
        "time": 1_700_000_000 + 60 * np.arange(900),
        "device": random.choice(["phone", "desk"], 900),
    }
    return pl.DataFrame(events), dict(  # noqa: C408
        items={"item": items, "price": random.uniform(1, 90, 20).round(2), "colour": ["red", "blue"] * 10},
        users={
            "user": users,
            "city": ["Oslo", "Lonelyville"] + ["Oslo", "Lima"] * 14,
            "tags": ["a|b", "a|falconry"] + ["a|c", "b|c"] * 14,
        },
        vectors={"sound": {"item": items, "sound": sounds.tolist()}},
    )


def tiny_data(without=()):
    events, tables = tiny_tables()
    return fvtf.Dataset(events.drop(without), **tables)


def answers(model):
    lists = model.recommend(["user-01", "ann"], k=3, exclude="none")
    on_phones = model.predict([pair | {"device": "phone"} for pair in PAIRS])
    return {
        "scores": model.predict(PAIRS)["score"].to_list(),
        "lists": lists["item"].to_list(),
        "scores_on_phones": on_phones["score"].to_list(),
    }


def write_sample(home):
    """It has crosses and repeats, a ledger with learned events and an erasure, and a journal."""
    shutil.rmtree(home, ignore_errors=True)
    events, tables = tiny_tables()
    red_on_phones = (pl.col("device") == "phone") & pl.col("item").str.contains("[02468]$")
    label = pl.when(red_on_phones).then(1).otherwise("label")
    events = events.with_columns(label=label, user=pl.col("user").str.replace("user-2", "user-1"))  # so more come back
    fvtf.train(fvtf.Dataset(events, **tables), out=home / "model", epochs=1, effort="quick", device="cpu")
    model = fvtf.load(home / "model", live=True)
    with model.store.reading() as trained:
        assert "crosses" in trained.ranker.stages.present and "repeats" in trained.retriever.sources
    model.add(items=[{"item": "i1", "price": 7}])
    model.update([{"user": "user-01", "item": "i5", "label": 1, "device": "phone"}])
    model.remove(users=["user-03"])
    model.add(
        items=[{"item": "new", "price": 5, "colour": "red"}],
        users=[{"user": "ann", "city": "Lima"}],
        vectors={"sound": {"item": ["new"], "sound": [[1.0, 0.0, -1.0, 0.5]]}},
        events=[{"user": "ann", "item": "i3", "label": 1, "device": "desk"}],
    )
    model.remove(items=["i4"])
    (home / "answers.json").write_text(json.dumps(answers(model), indent=1) + "\n")
    for lock in (home / "model").glob(".*.lock"):
        lock.unlink()


@pytest.mark.parametrize("home", sorted(HERE.glob("format-*")), ids=lambda home: home.name)
def test_a_folder_of_each_format_gives_the_answers_that_it_gave_when_written(home):
    found = answers(fvtf.load(home / "model"))
    for name, expected in json.loads((home / "answers.json").read_text()).items():
        assert found[name] == pytest.approx(expected, abs=1e-4), name


if __name__ == "__main__":
    write_sample(HERE / f"format-{FORMAT}")
