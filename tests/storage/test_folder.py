import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fvtf
from fvtf import FolderError
from fvtf.storage.destination import check_destination
from fvtf.storage.folder import read_snapshot, write_snapshot
from fvtf.storage.snapshot import Snapshot

LIKE = [{"user": "ann", "item": "i3", "label": 1}]


def test_a_moved_folder_scores_as_before_with_the_training_files_gone(tiny_data, tmp_path, scores):
    tiny_data().events.write_parquet(events := tmp_path / "events.parquet")
    model = fvtf.train(events, out=tmp_path / "deep" / "model", model="fm", epochs=1)
    events.unlink()
    assert scores(fvtf.load((tmp_path / "deep" / "model").rename(tmp_path / "moved"))) == scores(model)


def test_arrays_of_any_shape_come_back_and_writing_to_them_leaves_the_file_alone(tmp_path):
    arrays = {
        "none": np.zeros((3, 0), np.float32),
        "flags": np.array([True, False, True]),
        "one": np.array(3),
        "turned": np.arange(6.0).reshape(2, 3).T,
        "backwards": np.arange(5, dtype=np.float16)[::-2],
    }
    manifest = write_snapshot(tmp_path, Snapshot({}, arrays, {}), None)
    for _ in range(2):
        for name, array in read_snapshot(tmp_path, manifest).arrays.items():
            np.testing.assert_array_equal(array, arrays[name], strict=True)
            array[...] = 0
    assert len({file.stat().st_mode for file in (tmp_path / manifest.snapshot).iterdir()}) == 1


@pytest.mark.parametrize("harm", ["delete", "empty", "cut", "flip"])
def test_damage_to_any_file_is_named(folder, files, harm):
    live = fvtf.load(folder, live=True)
    live.add(events=LIKE)
    live.save(folder)
    live.add(events=LIKE)
    found = files(folder)
    assert {name.suffix for name in found} == {".json", ".safetensors", ".parquet", ".sqlite"}
    for name, content in found.items():
        at = {"journal.sqlite": content.find(b"ann"), "model.json": 0}.get(name.name, len(content) // 2)
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        (folder / name).write_bytes({"cut": content[: len(content) // 2], "flip": flipped}.get(harm, b""))
        if harm == "delete":
            (folder / name).unlink()
        with pytest.raises(FolderError, match=f"damaged.*{name.name}"):
            fvtf.load(folder)
        (folder / name).write_bytes(content)


def test_a_manifest_that_leaves_out_a_file_is_damaged(folder):
    manifest = json.loads((folder / "model.json").read_text())
    del manifest["checksums"]["users.parquet"]
    (folder / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(FolderError, match=r"damaged.*users"):
        fvtf.load(folder)


def test_a_journal_that_lost_an_entry_is_damaged(folder):
    live = fvtf.load(folder, live=True)
    live.add(events=LIKE), live.add(events=LIKE)
    with closing(sqlite3.connect(next(folder.glob("*/journal.sqlite")), isolation_level=None)) as database:
        database.execute("DELETE FROM entries WHERE number = 1")
    with pytest.raises(FolderError, match=r"damaged.*entry 2"):
        fvtf.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"fvtf_format": 99}, "format 99.*Upgrade"), ({"snapshot": "../x"}, "damaged"), ({"checksums": []}, "damaged")],
)
def test_a_newer_or_altered_manifest_is_neither_loaded_nor_overwritten(tiny, folder, files, change, message):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    before = files(folder)
    with pytest.raises(FolderError, match=message):
        fvtf.load(folder)
    with pytest.raises(FolderError, match=message):
        fvtf.load(tiny).save(folder)
    assert files(folder) == before


def test_a_path_without_a_model_says_so(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "absent", tmp_path / "file"):
        with pytest.raises(FolderError, match="no model"):
            fvtf.load(path)


@pytest.mark.parametrize("name", ["notes.txt", "model.json", "snapshot-1/a", "checkpoint", "checkpoint/thesis.tex"])
def test_a_folder_of_other_things_is_refused_before_any_work(tiny, tmp_path, files, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(FolderError, match="other than a model"):
        fvtf.train("not even read.csv", out=tmp_path)
    with pytest.raises(FolderError, match="other than a model"):
        fvtf.load(tiny).save(tmp_path)
    with pytest.raises(FolderError, match="not a folder"):
        check_destination(tmp_path / name / "below")
    assert sorted(tmp_path.rglob("*")) == before


def test_a_save_clears_away_leftovers_and_keeps_the_users_files(tiny, folder, scores):
    shutil.copytree(next(folder.glob("snapshot-*")), folder / "snapshot-00000000-00000000")
    (folder / "model.json").rename(folder / ".model.json.new")  # as after a first save that was killed
    (folder / "checkpoint").mkdir()
    (folder / "checkpoint" / "run.safetensors").touch()
    fvtf.load(tiny).save(folder)
    (folder / "notes.txt").touch()
    fvtf.load(tiny).save(folder)
    left = sorted(each.name[:9] for each in folder.iterdir() if each.suffix != ".lock")
    assert left == ["model.jso", "notes.txt", "snapshot-", "snapshot-"]
    assert scores(fvtf.load(folder)) == scores(fvtf.load(tiny))


def test_writes_whose_manifest_is_lost_are_not_taken_for_leftovers(folder):
    fvtf.load(folder, live=True).add(events=LIKE)
    (folder / "model.json").unlink()
    with pytest.raises(FolderError, match="damaged"):
        check_destination(folder)


def test_a_read_only_folder_loads_and_refuses_writes(tiny, scores):
    with tempfile.TemporaryDirectory() as scratch:  # pytest's own folders are closed to other users
        folder = Path(shutil.copytree(tiny, scratch, dirs_exist_ok=True))
        live = fvtf.load(folder, live=True)
        live.add(events=LIKE, items=pl.DataFrame({"item": ["new"], "price": [3]}))
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)  # nothing is read-only to root
        try:
            model = fvtf.load(folder, live=True)
            for write in (lambda: model.add(events=LIKE), lambda: model.save(folder), lambda: model.save(folder / "a")):
                with pytest.raises(FolderError, match="cannot be written"):
                    write()
        finally:
            os.seteuid(user)
        assert scores(model) == scores(live)


def test_snapshots_share_the_arrays_that_stay_and_an_erasure_leaves_none_of_the_old(folder, scores, monkeypatch):
    def inodes():
        snapshot = folder / json.loads((folder / "model.json").read_text())["snapshot"]
        return {file.stem: file.stat().st_ino for file in snapshot.glob("*.safetensors")}

    monkeypatch.setattr("fvtf.storage.folder.LARGE", 64)
    live = fvtf.load(folder, live=True)
    live.save(folder)
    before, held = inodes(), next(folder.glob("*/history.time.safetensors")).read_bytes()
    live.update([{"user": "user-01", "item": "i3", "label": 1}])
    assert inodes()["item.content"] == before["item.content"] and inodes()["history.time"] != before["history.time"]
    assert scores(fvtf.load(folder)) == scores(live)
    live.rollback()
    assert inodes()["item.content"] == before["item.content"] and scores(fvtf.load(folder)) == scores(live)
    live.remove(users=["user-02"])
    assert [file.stat().st_size < len(held) for file in folder.glob("*/history.time.safetensors")] == [True]
    assert scores(fvtf.load(folder)) == scores(live)


def test_a_file_system_without_hard_links_gets_copies(folder, scores, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    before = scores(live := fvtf.load(folder, live=True))
    live.save(folder)
    assert scores(fvtf.load(folder)) == before
