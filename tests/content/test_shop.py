import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from fvtf.errors import FolderError
from fvtf.shop import COLOURS, PATTERNS, draw_product, write_shop

TINY = {"items": 12, "users": 9, "events": 100}


def events_of(folder, **options):
    """The shop, and its events with their items' columns and the hidden liking."""
    shop = write_shop(folder, **options)
    events = pl.read_csv(folder / "events.csv", try_parse_dates=True).join(pl.read_csv(folder / "items.csv"), on="item")
    rows, columns = np.searchsorted(shop.users, events["user"]), np.searchsorted(shop.items, events["item"])
    return shop, events.with_columns(liking=shop.liking[rows, columns]).sort("timestamp")


def test_tastes_drive_clicks_and_visits_and_some_arrive_late(tmp_path):
    shop, events = events_of(tmp_path)
    assert roc_auc_score(events["clicked"], events["liking"]) > 0.85
    assert events["liking"].mean() > shop.liking.mean() + 0.5
    for key in ("user", "item"):
        assert len(set(events[27_000:][key]) - set(events[:24_000][key])) >= 10
    assert not events["title"].str.to_lowercase().str.contains_any([*COLOURS, *PATTERNS]).any()
    for item, look in zip(shop.items[:10], shop.looks, strict=False):
        written = np.asarray(Image.open(tmp_path / "images" / f"{item}.jpg"), float)
        distances = {name: np.abs(written - draw_product(look._replace(colour=name))).mean() for name in COLOURS}
        assert min(distances, key=distances.get) == look.colour


@pytest.mark.parametrize("pictures_only", [False, True])
def test_columns_explain_clicks_unless_only_pictures_may(pictures_only, tmp_path):
    shop, events = events_of(tmp_path, pictures_only=pictures_only)
    truthful = np.mean(
        pl.read_csv(tmp_path / "items.csv")["category"].to_numpy() == [look.shape for look in shop.looks]
    )
    rates = events.group_by("device").agg(pl.col("clicked").mean())["clicked"]
    assert truthful < 0.3 if pictures_only else truthful == 1
    assert (rates.max() - rates.min() < 0.03) == pictures_only


def test_the_seed_decides_every_byte_and_an_earlier_shop_is_replaced(tmp_path):
    def files(folder, **options):
        write_shop(folder, **TINY | options)
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}

    first = files(tmp_path / "a")
    assert files(tmp_path / "b", seed=1, items=20) != first
    (tmp_path / "b/model").mkdir()
    assert files(tmp_path / "b") == first


@pytest.mark.parametrize("name", ["notes.txt", "events.csv"])
def test_a_folder_that_holds_other_things_is_refused(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FolderError, match=name):
        write_shop(tmp_path, **TINY)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]
