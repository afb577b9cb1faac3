"""An erased user leaves no trace, and stays erased."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf.pipeline.learning import fitting

QUICK = {"epochs": 1, "effort": "quick"}
OLD = {"user": "user-01", "item": "i3", "label": 1, "time": 1_750_000_000}


@pytest.fixture
def text(files):
    """All that can be read in a folder."""

    def text(folder):
        tables = (pl.read_parquet(body) for name, body in files(folder).items() if name.suffix == ".parquet")
        return str(files(folder)) + str([table.rows() for table in tables])

    return text


@pytest.mark.parametrize(("live", "kind"), [(True, "fvtf-plus"), (False, "fvtf-plus"), (True, "deepfm")])
def test_an_erased_user_is_in_no_file_and_scores_as_a_new_one(tiny_tables, tmp_path, text, live, kind):
    events, tables = tiny_tables()
    theirs = pl.col("user") == "user-01"
    events = events.with_columns(
        device=pl.when(theirs).then(pl.lit("203.0.113.77")).otherwise("device"),
        basket=pl.when(theirs).then(987654.25).otherwise(pl.int_range(900) % 50 + 0.5),
    )
    tables["users"]["income"] = [1000.5 + n for n in range(30)]
    tables["users"]["income"][1] = 7654321.5
    for _ in range(2):  # so that there is an earlier model too
        fvtf.train(fvtf.Dataset(events, **tables), out=tmp_path, model=kind, **QUICK)
    fvtf.load(tmp_path, live=True).add(
        events=[OLD, OLD | {"user": "user-02"}], users=[{"user": "user-01", "city": "Elsewhere"}]
    )
    model, secrets = fvtf.load(tmp_path, live=live), ["user-01", "Lonelyville", "falconry", "203.0.113.77", "Elsewhere"]
    assert all(secret in text(tmp_path) for secret in secrets)
    with model.store.reading() as trained:
        codes = trained.data.vocabulary.values.filter(pl.col("value").is_in(secrets))["code"].to_list()
    others = [{"user": f"user-{n:02}", "item": "i1"} for n in range(2, 30)]
    before = model.predict(others)

    model.remove(users=["user-01"])
    if not live:
        model.save(tmp_path)
    assert [secret for secret in [*secrets, "98765", "765432"] if secret in text(tmp_path)] == []
    assert len(list(tmp_path.glob("snapshot-*"))) == 1
    for each in (model, fvtf.load(tmp_path)):
        erased, new = each.predict([{"user": user, "item": "i1"} for user in ("user-01", "nobody")])["score"]
        assert erased == pytest.approx(new, abs=1e-6)
        assert each.predict(others).equals(before)
        assert each.info()["events_not_yet_trained_on"] == 1
        assert each.events()["user"].n_unique() == 29
        with each.store.reading() as trained:
            size, state = trained.data.vocabulary.size, trained.ranker.state().arrays
            by_code = [array for array in state.values() if array.shape[:1] == (size,)]
            assert len(codes) == (3 if kind == "fvtf-plus" else 4)
            assert by_code and not any(array[codes].any() for array in by_code)
            assert not trained.data.users.ids(trained.recent.user).has_nulls()


def test_a_value_that_two_users_shared_goes_with_the_second(tiny_tables, tmp_path, text):
    events, _ = tiny_tables()
    household = pl.col("user").is_in(["user-01", "user-02"])
    events = events.with_columns(device=pl.when(household).then(pl.lit("203.0.113.77")).otherwise("device"))
    fvtf.train(events, out=tmp_path, model="lr", **QUICK)
    for user, stays in (("user-01", True), ("user-02", False)):
        fvtf.load(tmp_path, live=True).remove(users=[user])
        assert ("203.0.113.77" in text(tmp_path)) == stays


def test_old_events_and_rows_do_not_bring_a_user_back_but_a_new_event_does(folder, tiny_data, text, past):
    model = fvtf.load(folder, live=True)
    model.add(events=[OLD])
    for _ in range(2):  # a retry is no mistake
        model.remove(users=["user-01"])
    assert not any(model.add(events=[OLD], users=[{"user": "user-01", "city": "Lonelyville"}]).values())
    assert model.update([OLD])["events"] == 0
    for fresh in (False, True):
        fvtf.train(tiny_data(), out=folder, fresh=fresh, **QUICK)
        assert "user-01" not in text(folder) and "Lonelyville" not in text(folder)
    model.add(events=[OLD | {"time": None}])
    assert len(past(fvtf.train(tiny_data(), out=folder, **QUICK), "user-01")) == 1


def test_without_times_no_event_brings_a_user_back(tiny_data, tmp_path):
    fvtf.train(tiny_data(without=["time"]), out=tmp_path, model="lr", **QUICK)
    model = fvtf.load(tmp_path, live=True)
    model.remove(users=["user-01"])
    assert model.add(events=[{"user": "user-01", "item": "i1", "label": 1}])["events"] == 0


def test_an_erasure_during_a_training_holds(folder, tiny_data, text, monkeypatch):
    def erase_and_fit(*arguments):
        fvtf.load(folder, live=True).remove(users=["user-01"])
        assert not (folder / "checkpoint").exists()
        return fit_ranker(*arguments)

    fit_ranker = fitting.fit_ranker
    monkeypatch.setattr(fitting, "fit_ranker", erase_and_fit)
    monkeypatch.setattr("fvtf.training.checkpoints.MIN_SECONDS", 0)
    model = fvtf.train(tiny_data(), out=folder, **QUICK)
    assert "user-01" not in text(folder)
    assert "user-01" not in model.events()["user"]


def test_an_event_written_during_an_erasure_is_erased_too(folder, text, past, monkeypatch):
    def slowly(*arguments):
        other.add(events=[OLD, OLD | {"user": "ann"}])
        return write_snapshot(*arguments)

    other, write_snapshot = fvtf.load(folder, live=True), fvtf.storage.folder.write_snapshot
    monkeypatch.setattr("fvtf.storage.folder.write_snapshot", slowly)
    fvtf.load(folder, live=True).remove(users=["user-01"])
    assert "user-01" not in text(folder)
    assert past(fvtf.load(folder), "ann")


def test_saving_a_stale_model_undoes_no_erasure(folder, tiny_data, text):
    stale = fvtf.load(folder)
    fvtf.load(folder, live=True).remove(users=["user-01"])
    with pytest.raises(fvtf.FolderError, match="rewritten after"):
        stale.save(folder)
    fvtf.train(tiny_data(), out=folder, **QUICK)
    stale.save(folder)
    assert "user-01" not in text(folder)


def test_what_killed_processes_left_is_cleared(folder, tmp_path):
    pytest.importorskip("onnxruntime")
    (folder / "checkpoint").mkdir()
    (folder / "checkpoint" / "run.safetensors").touch()
    killed = (
        "import os, sys, fvtf.export.folder as f; f.convert = lambda *_: None;"
        "f.check = lambda *_: os.kill(os.getpid(), 9); import fvtf; f.export(fvtf.load(sys.argv[1]), sys.argv[2])"
    )
    (out := tmp_path / "exports").mkdir()
    assert subprocess.run([sys.executable, "-c", killed, folder, out / "onnx"]).returncode == -signal.SIGKILL
    assert "user-01" in next(out.rglob("users.json")).read_text()
    fvtf.load(folder, live=True).remove(users=["user-01"])
    assert not os.listdir(out) and not (folder / "checkpoint").exists()


def test_a_folder_of_format_1_forgets_too(tmp_path, text):
    folder = Path(shutil.copytree(Path(__file__).with_name("format-1") / "model", tmp_path / "model"))
    fvtf.load(folder, live=True).remove(users=["user-01", "ann"])
    assert [secret for secret in ("user-01", "'ann'", "Lonelyville", "falconry") if secret in text(folder)] == []
    assert np.isfinite(fvtf.load(folder).predict([{"user": "user-02", "item": "new"}])["score"][0])


def test_a_user_is_erased_where_a_user_column_has_thousands_of_values():
    ids = np.arange(4200)
    users = {"user": ids, "town": [f"town{n // 2}" for n in ids]}
    data = fvtf.Dataset({"user": ids, "item": ids % 7, "label": ids % 2}, users=users, kinds={"town": "categorical"})
    model = fvtf.train(data, model="lr", epochs=1)
    assert model.remove(users=[5])["users"] == 1
    assert model.browse.search("user", ids=[4, 5])["total"] == 1
