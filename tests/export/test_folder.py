"""What an export holds, what it may replace, and what it refuses."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fvtf
from fvtf.cli import run
from fvtf.errors import ConfigError, FolderError
from fvtf.export import export
from fvtf.export.onnx_scores import Exported
from fvtf.models import register
from fvtf.models.base import Network


def files(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_holds_no_erased_user_and_no_path(default):
    held = files(default[1])
    assert set(map(str, held)) == {"model.onnx", "export.json", "users.json", "items.json", "onnx_scores.py"}
    assert set(json.loads(held[Path("users.json")])) == {*map(str, range(17)), "added"} - {"3"}
    assert not any(str(Path(fvtf.__file__).parent).encode() in content for content in held.values())


def test_the_command_replaces_an_earlier_export(default, train, agree, tmp_path):
    out = Path(shutil.copytree(default[1], tmp_path / "out"))
    (out / "model.onnx.data").write_text("of the earlier export")
    model = train(timed=False, rich=False, model="lr")
    model.save(tmp_path / "model")
    assert run(["export", str(tmp_path / "model"), "--out", str(out)]) == 0
    agree(model, out)
    assert not (out / "model.onnx.data").exists()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model", "out"]


def test_the_default_model_is_exported_without_pytorch(train, tmp_path):
    train(timed=True, rich=False).save(tmp_path / "model")
    script = "import sys, fvtf.cli; print(fvtf.cli.run(sys.argv[1:]), {'torch', 'onnxscript'} & set(sys.modules))"
    command = [sys.executable, "-c", script, "export", tmp_path / "model", "--out", tmp_path / "out"]
    assert subprocess.check_output(command, text=True) == "0 set()\n"


def test_large_tables_go_to_a_second_file(default, agree, tmp_path, monkeypatch):
    monkeypatch.setattr("fvtf.export.writing.MAX_BYTES", 1000)
    export(default[0], tmp_path)
    assert (tmp_path / "model.onnx.data").stat().st_size > 10_000
    agree(default[0], tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "model.onnx", "export.json"])
def test_a_folder_of_other_files_is_refused(name, default, tmp_path):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(FolderError, match=f"other than an export \\({name}\\)"):
        export(default[0], tmp_path)
    with pytest.raises(FolderError, match="not a folder"):
        export(default[0], tmp_path / name)
    assert files(tmp_path) == {Path(name): b"[1]"}


def test_an_export_with_other_files_in_it_is_refused(default, tmp_path):
    out = Path(shutil.copytree(default[1], tmp_path / "out"))
    (out / "scores.csv").write_text("mine")
    with pytest.raises(FolderError, match=r"\(scores.csv\)"):
        export(default[0], out)


def test_the_working_folder_is_refused(default, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FolderError, match="a folder inside it"):
        export(default[0], ".")


@pytest.mark.parametrize(
    ("logits", "message"),
    [
        (lambda rows: rows - rows.mean(), "scores are off"),
        (lambda rows: rows if rows.sum() > 0 else -rows, "cannot be exported"),
    ],
)
def test_a_network_that_fails_leaves_the_earlier_export(logits, message, default, train, tmp_path, monkeypatch):
    monkeypatch.setattr("fvtf.models._registered", {})

    @register("odd")
    class Odd(Network):
        def __init__(self, shape, settings):
            super().__init__(shape, settings)
            self.weight = torch.nn.Parameter(torch.ones(()))

        def forward(self, batch):
            return logits(self.weight * batch.users.codes[batch.user, 0] / 10)

    out = Path(shutil.copytree(default[1], tmp_path / "out"))
    before = files(tmp_path)
    with pytest.raises(ConfigError, match=message):
        export(train(timed=False, rich=False, model="odd"), out)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ({"item": 1}, "no user"),
        ({"user": 1, "item": 1, "time": 1_700_000_620}, "after the last event"),
        ({"user": 1, "item": 1, "time": 1_800_000_000_000}, "Unix seconds"),
        ({"user": 1, "item": 1, "time": "2030-01-01"}, "Unix seconds"),
        ({"user": 1, "item": 1, "price": "1,50 €"}, "plain number"),
        ({"user": 1, "item": 1, "tags": "['new']"}, "JSON list"),
    ],
)
def test_the_example_refuses_what_it_would_score_wrongly(pair, message, default):
    with pytest.raises(ValueError, match=message):
        Exported(default[1]).score([pair])


def test_no_pairs_give_no_scores(default):
    assert Exported(default[1]).score([]).shape == (0,)
