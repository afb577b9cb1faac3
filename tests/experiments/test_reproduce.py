"""All of the paper's experiments, on a tiny folder in the layout of MovieLens-1M."""

import re
import shutil

import numpy as np
import polars as pl
import pytest

from fvtf import DataError, models
from fvtf.cli import run
from fvtf.experiments import paper
from fvtf.experiments.reproduce import reproduce


@pytest.fixture
def folder(tmp_path, shop):
    """Film 40 has no poster."""
    folder, random = tmp_path / "ml", np.random.default_rng(0)
    (folder / "posters").mkdir(parents=True)
    for film, picture in enumerate(sorted((shop / "images").iterdir())[:39], 1):
        shutil.copy(picture, folder / "posters" / f"{film}{picture.suffix}")
    pairs = [(user, film) for user in range(1, 6) for film in range(1, 41)]
    lines = {
        "ratings": [f"{u}::{f}::{1 + (u + f) % 5}::{978300000 + random.integers(10**6)}" for u, f in pairs],
        "movies": [f"{f}::Film {f} ({1990 + f % 9})::{['Drama', 'Drama|War'][f % 2]}" for f in range(1, 41)],
        "users": [f"{u}::{'MF'[u % 2]}::25::{u % 3}::0100{u % 2}" for u in range(1, 6)],
    }
    for name, rows in lines.items():
        (folder / f"{name}.dat").write_text("\n".join(rows) + "\n")
    return folder


def test_runs_every_experiment_once(folder, tmp_path, trainings, read_page, capsys, monkeypatch):
    monkeypatch.setattr(paper, "PAPER_ENCODER", "clip")  # its shorter vectors make every run quicker
    monkeypatch.setattr(paper, "QUICK_EPOCHS", 1)
    monkeypatch.setattr(paper, "MORE_SEEDS", 1)
    out = tmp_path / "out"
    assert run(["reproduce", str(folder), "--out", str(out), "--quick"]) == 0
    results, page = pl.read_csv(out / "results.csv"), read_page(out / "report.html")
    sizes = {"Models": 13, "Fusion": 3, "Layers": 6, "Dimension": 5, "Heads": 4, "Ablations": 4, "Cold items": 6}
    assert dict(results.filter(ids=False)["experiment"].value_counts().rows()) == sizes
    assert set(results.filter(experiment="Models", ids=True)["model"]) == set(models.NAMES)
    for experiment in sizes:  # each variant really is another model, and another again with ids
        assert results.filter(experiment=experiment)["logloss"].is_unique().all()
    assert ["5", "39", "156", "78"] in [row[:4] for row in page.rows]
    assert len(page.charts) == 15 and "quick trial" in page.text and "DICM" in capsys.readouterr().out
    pictures = re.findall(r"\]\((.*)\)", (out / "report.md").read_text("utf-8"))
    assert len(pictures) == 15 and all((out / picture).is_file() for picture in pictures)

    trainings.clear()
    before, verdicts = (out / paper.TIMES).read_text(), pl.read_csv(out / "claims.csv")
    assert reproduce(folder, out, quick=True) == verdicts.select("claim", "verdict", "evidence").rows()
    assert (verdicts["evidence"] != verdicts["evidence with ids"]).any()
    assert not trainings and (out / paper.TIMES).read_text() == before


def test_reads_only_the_papers_features(folder):
    (folder / "users.dat").write_text(
        "".join(f"{u}::{'MF'[u % 2]}::{u + 20}::{u % 3}::0{u % 2}\n" for u in range(1, 6))
    )
    schema = paper.read(folder, None, quick=False).schema
    assert [column.name for column in (*schema.users, *schema.items)] == list(paper.FEATURES)


def test_the_defaults_of_fvtf_are_the_papers():
    assert models.network_class("fvtf").Settings().model_dump(include=set(paper.PAPERS)) == paper.PAPERS


def test_needs_movielens_and_its_posters(folder, tmp_path):
    with pytest.raises(DataError, match="not a MovieLens folder"):
        reproduce(tmp_path, tmp_path / "out")
    shutil.rmtree(folder / "posters")
    with pytest.raises(DataError, match="fvtf posters"):
        reproduce(folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()
