import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

import fvtf
from fvtf.shop import write_shop


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that all of pytest's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def encoder_cache(common):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FVTF_CACHE", str(common / "cache"))
        yield


@pytest.fixture(scope="session")
def shop(common):
    """A small generated shop: events.csv, items.csv, users.csv and images/. Do not change it."""
    with FileLock(common / "shop.lock"):
        if not (common / "shop").exists():
            write_shop(common / "shop", items=120, users=200, events=10_000)
    return common / "shop"


@pytest.fixture(scope="session")
def shop_data(shop):
    return fvtf.Dataset(shop / "events.csv", items=shop / "items.csv", users=shop / "users.csv", images=shop / "images")


@pytest.fixture(scope="session")
def model_folder(common, shop_data):
    """The default model, trained on the shop. Do not change it: `own_folder` is a copy."""
    with FileLock(common / "model.lock"):
        if not (common / "model").exists():
            fvtf.train(shop_data).save(common / "model")
    return common / "model"


@pytest.fixture
def own_folder(model_folder, tmp_path):
    return Path(shutil.copytree(model_folder, tmp_path / "model"))


@pytest.fixture(scope="session")
def real_data():
    if not Path(os.environ.get("FVTF_DATA", "/nonexistent"), "ml-1m").is_dir():
        pytest.skip("FVTF_DATA does not name a folder with the real data sets")
    return Path(os.environ["FVTF_DATA"]).resolve()
