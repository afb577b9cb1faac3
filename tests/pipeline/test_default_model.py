import copy

import numpy as np
import pandas
import polars as pl
import pytest

import fvtf
from fvtf.evaluation.metrics import auc, calibration_error, user_auc
from fvtf.pipeline.calibration import Calibration
from fvtf.shop import write_shop


@pytest.fixture(scope="module")
def model(world):
    return fvtf.train(fvtf.Dataset(world.events[:5000], valid=world.events[5000:5500], **world.tables))


def scores(model, pairs, **options):
    return model.predict(pairs, **options)["score"].to_numpy()


def test_it_is_accurate_and_calibrated_on_later_events(model, world):
    later = world.events[5500:]
    found = scores(model, later, history=later)
    assert auc(later["label"].to_numpy(), found) > 0.8
    assert calibration_error(later["label"].to_numpy(), found) < 0.06


def test_the_same_seed_gives_the_same_scores_whatever_the_row_order(model, world):
    shuffled = world.events[:5000].sample(fraction=1, shuffle=True, seed=1)
    again = fvtf.train(fvtf.Dataset(shuffled, valid=world.events[5000:5500], **world.tables))
    assert (scores(again, world.events[5500:]) == scores(model, world.events[5500:])).all()


def test_context_counts_and_an_absent_one_is_in_between(model, world):
    pairs = world.events[5500:].select("user", "item")
    desktop, phone = (scores(model, pairs.with_columns(device=pl.lit(each))).mean() for each in ("desktop", "phone"))
    assert desktop + 0.03 < scores(model, pairs).mean() < phone - 0.03


def test_a_new_user_becomes_known_through_a_history(model, world):
    pairs = pl.DataFrame({"user": "visitor", "item": world.items["item"]})[40:]
    agreement = np.zeros(2)
    for liking in world.liking[:10]:
        history = pl.DataFrame(
            {"user": "visitor", "item": world.items["item"], "label": liking > 0, "time": 1_700_000_000}
        )
        both = scores(model, pairs), scores(model, pairs, history=history[:40])
        agreement += [np.corrcoef(found, liking[40:])[0, 1] / 10 for found in both]
    assert agreement[1] > max(agreement[0] + 0.1, 0.8)


def test_a_changed_price_takes_effect_at_once(model, world, tmp_path):
    model.save(tmp_path / "model")
    changed, pairs = fvtf.load(tmp_path / "model"), world.users.select("user", item=pl.lit("i3"))
    means = []
    for price in (6, 49):
        changed.add(items=[{"item": "i3", "price": price}])
        means.append(scores(changed, pairs).mean())
    assert means[0] > means[1] + 0.1


def test_a_past_items_effect_is_the_change_in_the_score_without_it(model):
    def odds(liked):
        score = model.explain(None, "i1", liked=liked)["score"]
        return np.log(score / (1 - score))

    effects = {each["item"]: each["effect"] for each in model.explain(None, "i1", liked=["i2", "i3"])["history"]}
    assert effects["i2"] == pytest.approx(odds(["i2", "i3"]) - odds(["i3"]), abs=1e-4)
    assert effects["i2"] != 0
    with pytest.raises(fvtf.DataError, match="no item 'nothing'"):
        model.explain("u1", "nothing")


def test_without_times_a_file_may_be_its_own_history(world):
    events = world.events.drop("time").unique(["user", "item"], keep="first", maintain_order=True)
    model, test = fvtf.train(fvtf.Dataset(events[:3500], valid=events[3500:4000], **world.tables)), events[4000:]
    before = scores(model, test, history=test)
    assert auc(test["label"].to_numpy(), before) > 0.8
    first = pl.col("user").is_first_distinct()
    after = scores(model, test, history=test.with_columns(label=pl.col("label") ^ first.cast(int)))
    own = test.select(first).to_series().to_numpy()
    assert after[own] == pytest.approx(before[own], abs=1e-5)
    assert np.abs(after - before)[~own].max() > 1e-3
    assert any(each["effect"] for each in model.explain("u1", "i1")["history"])


@pytest.mark.parametrize("name", ["fvtf-plus", "fm"])
def test_clicks_alone_with_no_side_tables(make_world, name, capsys):
    world = make_world(events=8000)
    clicks = world.events.filter(pl.col("label") == 1).select("user", "item").unique(maintain_order=True)
    model = fvtf.train(clicks, model=name)
    assert "scores are relative" in capsys.readouterr().err
    unseen = world.users.join(world.items, how="cross").join(clicks, on=["user", "item"], how="anti")
    user, item = (unseen[side].str.slice(1).cast(int).to_numpy() for side in ("user", "item"))
    assert user_auc(user, world.liking[user, item] > 0, scores(model, unseen)) > 0.7


def test_labels_of_test_rows_never_reach_what_is_measured_on_them(world):
    """With random labels on the test rows, the printed AUC must be that of chance."""
    noise = np.random.default_rng(0).integers(2, size=len(world.events))
    events = world.events.with_columns(label=pl.when(pl.int_range(pl.len()) >= 5390).then(noise).otherwise("label"))
    report = fvtf.train(fvtf.Dataset(events, **world.tables)).info()["training"]
    assert report["valid"]["auc"] > 0.8
    assert report["test"]["auc"] == pytest.approx(0.5, abs=0.07)


def test_it_says_which_modality_helps(world, capsys):
    noise = world.vectors.with_columns(vector=np.random.default_rng(0).normal(size=(80, 12)).astype(np.float32))
    data = fvtf.Dataset(world.events, items=world.items, vectors={"look": world.vectors, "noise": noise})
    look, noise = fvtf.train(data).info()["training"]["worth"]
    assert look["new_items"] > 0.05 > 0.005 > noise["new_items"]
    lines = capsys.readouterr().err.splitlines()
    assert "does not help" in next(line for line in lines if line.startswith("noise"))


def test_results_come_in_the_callers_ids_and_kind_of_frame(world):
    events = world.events.with_columns(pl.col("user", "item").str.slice(1).cast(int)).to_pandas()
    lists = fvtf.train(events, effort="quick").recommend([3], k=2)
    assert isinstance(lists, pandas.DataFrame)
    assert lists["user"].tolist() == [3, 3]
    assert lists["item"].dtype == np.int64


@pytest.mark.parametrize("more", [{}, {"clicked": [1] + [0] * 9, "time": list(range(10))}])
def test_a_first_try_with_ten_rows_trains_and_is_not_measured(more, capsys):
    model = fvtf.train({"user": list("aabbccddee"), "item": [1, 2, 1, 2, 3, 4, 1, 3, 2, 4], **more})
    said = capsys.readouterr().err
    assert "too small to measure" in said and "AUC that" not in said
    assert set(model.recommend(["a"], exclude="seen")["item"]) == {3, 4}


def test_too_little_to_learn_from_is_refused(world):
    with pytest.raises(fvtf.DataError, match="3 events are too few"):
        fvtf.train(world.events.select("user", "item")[:3])
    with pytest.raises(fvtf.ConfigError, match="needs a time column"):
        fvtf.train(world.events.drop("time"), split="time")


def test_several_picture_columns_are_all_used(shop):
    files = sorted(map(str, (shop / "images").iterdir()))
    backs = pl.Series(files).shuffle(seed=0).scatter([0, 1], None)
    items = pl.read_csv(shop / "items.csv").select("item", back=backs, front=pl.Series(files))
    model = fvtf.train(fvtf.Dataset(shop / "events.csv", items=items), image_encoder="efficientnet-b0-64")
    front, back = model.info()["training"]["worth"]
    assert (front["name"], back["name"]) == ("front", "back")
    assert front["new_items"] > 0.02 > back["new_items"]
    pairs = {"user": ["u0001"], "item": ["p0001"]}
    before = scores(model, pairs)
    model.add(items=[{"item": "p0001", "back": files[5]}])
    assert scores(model, pairs) != before
    assert model.similar(image=files[0], k=1)["item"].to_list() == ["p0001"]


@pytest.fixture(scope="module")
def pictured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictured")
    write_shop(folder, items=200, users=150, events=18_000, pictures_only=True)
    return fvtf.Dataset(folder / "events.csv", images=folder / "images")


@pytest.mark.parametrize(("name", "least"), [("fvtf", 0.6), ("fvtf-plus", 0.7)])  # fvtf: 0.64 to 0.67, by seed
def test_new_items_are_ranked_by_their_pictures_and_not_by_shuffled_ones(pictured, name, least):
    shuffled = copy.copy(pictured)
    shuffled.items = pictured.items.with_columns(pl.col("image").shuffle(seed=0))
    settings = {"model": name, "split": "cold", "image_encoder": "efficientnet-b0-64"}
    right, wrong = (fvtf.train(data, **settings).info()["training"]["test"] for data in (pictured, shuffled))
    assert right["new_items"]["rows"] == right["rows"]
    assert right["user_auc"] > least
    assert wrong["user_auc"] < 0.56


def test_validation_on_new_items_leaves_the_line_of_known_ones_alone(model_folder):
    random = np.random.default_rng(0)
    logits = random.normal(size=5000)
    labels = random.logistic(size=5000) < logits + 1
    with fvtf.load(model_folder).store.reading() as held:
        pairs = pl.DataFrame({"user": "u0001", "item": "unknown", "label": labels})
        new, known = (held.data.code(pairs.with_columns(item=pl.lit(item))) for item in ("unknown", "p0001"))
        calibration = Calibration.fit(held.data, new, logits)
        assert calibration(held.data, new, logits).mean() == pytest.approx(labels.mean(), abs=0.01)
        assert calibration(held.data, known, logits) == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-4)


def test_the_latest_rate_does_not_move_the_scores_of_earlier_rows(model_folder):
    logits, labels = np.zeros(5000), np.arange(5000) % 5 == 0
    with fvtf.load(model_folder).store.reading() as held:
        pairs = pl.DataFrame({"user": "u0001", "item": "p0001", "label": labels})
        earlier, latest, later = (held.data.code(pairs.with_columns(time=pl.lit(n * 10**12))) for n in (1, 2, 3))
        calibration = Calibration().following(held.data, latest, logits)
        assert calibration(held.data, earlier, logits) == pytest.approx(0.5)
        assert calibration(held.data, later, logits) == pytest.approx(0.2, abs=1e-3)
