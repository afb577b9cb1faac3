"""The benchmarks' downloads, against a server on loopback, and their splits, measures and kept results."""

import hashlib
import importlib
import json
import os
import pickle
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """The modules, with every address on a local server whose files `put` writes."""
    monkeypatch.syspath_prepend(FOLDER)
    modules = {name: importlib.import_module(name) for name in ("sources", "splits", "measures", "run")}
    root = tmp_path / "served"

    def put(path, content):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in "GITHUB", "GROUPLENS", "POSTERS":
            monkeypatch.setattr(modules["sources"], name, f"http://127.0.0.1:{server.server_port}")
        yield SimpleNamespace(**modules, put=put, data=modules["sources"].Data(tmp_path / "data"))
        server.shutdown()
    for file in FOLDER.glob("*.py"):
        sys.modules.pop(file.stem, None)


def test_sessions_are_rebuilt_from_their_prefixes_and_asked_click_by_click(bench, capsys):
    bench.put(f"{bench.sources.DIGINETICA}/all_train_seq.txt", pickle.dumps([[1, 2], [2, 3]]))
    bench.put(f"{bench.sources.DIGINETICA}/test.txt", pickle.dumps(([[3, 1], [3], [2]], [2, 1, 2])))
    task = bench.splits.next_click(bench.data)
    assert task["answers.csv"].rows() == [("2-1", "1"), ("2-2", "2"), ("3-1", "2")]
    assert task["history.csv"].rows() == [("2-1", "3", 4), ("2-2", "3", 4), ("2-2", "1", 5), ("3-1", "2", 4)]
    assert "not the file of the documented figures" in capsys.readouterr().err


def test_a_download_cannot_run_code(bench):
    bench.put(f"{bench.sources.DIGINETICA}/all_train_seq.txt", pickle.dumps(Path("a")))
    with pytest.raises(pickle.UnpicklingError, match="plain lists"):
        bench.data.table("diginetica/train.csv.gz")


def test_a_failed_download_names_its_address_and_leaves_nothing(bench):
    with pytest.raises(SystemExit, match=r"(?s)tafeng_merged\.json.*--data"):
        bench.data.table("ta-feng/events.csv.gz")
    assert not bench.data.folder.exists()


def test_an_item_may_have_no_picture(bench):
    bench.put("1.jpg", b"picture")
    assert [file.name for file in bench.data.pictures("ml-1m/posters", ["1", "2"]).iterdir()] == ["1.jpg"]


def test_the_measures_of_scores_are_scikit_learns(bench, tmp_path):
    random = np.random.default_rng(0)
    scores = random.uniform(0.1, 0.9, 1000).round(1)
    labels = (random.random(1000) < scores).astype(int)
    pl.DataFrame({"label": labels}).write_csv(tmp_path / "answers.csv")
    figures = bench.measures.of_scores(tmp_path, scores)
    assert figures["AUC"] == pytest.approx(roc_auc_score(labels, scores))
    assert figures["log loss"] == pytest.approx(log_loss(labels, scores))


def test_a_user_without_a_list_counts_as_a_miss(bench, tmp_path):
    (tmp_path / "answers.csv").write_text("user,item\na,1\na,2\nb,1\n")
    lists = pl.DataFrame({"user": ["a", "a"], "rank": [3, 11], "item": ["1", "2"]})
    expected = {"recall@10": 1 / 4, "ndcg@10": 1 / 4 / (1 + 1 / np.log2(3)), "recall@20": 1 / 2, "mrr@20": 1 / 6}
    assert bench.measures.of_lists(tmp_path, lists) == pytest.approx(expected)
    with pytest.raises(ValueError, match="repeats"):
        bench.measures.of_lists(tmp_path, lists.with_columns(item=pl.lit("1")))


def test_a_suite_runs_from_the_download_and_only_fvtf_is_measured_again(bench, tmp_path, capsys):
    """Each customer keeps to a few items, so their own items foretell their last basket."""
    random = np.random.default_rng(0)
    baskets = {user: [((user + random.choice(4, 2, False)) % 60).tolist() for _ in range(6)] for user in range(120)}
    bench.put(f"{bench.sources.TA_FENG}/tafeng_merged.json", json.dumps(baskets))
    command = ["lists", "--only", "ta-feng normal", "--work", str(tmp_path / "work")]

    def written(*options):
        bench.run.main([*command, *options])
        return [next((tmp_path / "work/results" / who).rglob("*.json")).stat().st_mtime_ns for who in ("fvtf", "peers")]

    ours, theirs = written()
    *_, own, _, best_sellers, simple, _ = capsys.readouterr().out.splitlines()[-1].split("|")
    assert min(float(own), float(simple.split(",")[0])) > 0.5 > float(best_sellers)
    assert written() == [ours, theirs]
    again = written("--again")
    assert again[0] > ours and again[1] == theirs


@pytest.mark.parametrize(
    ("split", "digest"),
    [("drift-0", "fa68d0f23323"), ("book-crossing-cold-0", "2ade58e1ed3a"), ("frappe-1", "72db60a9357f")],
)
def test_a_split_holds_the_rows_of_the_documented_figures(bench, split, digest):
    data = bench.sources.Data(Path(os.environ.get("FVTF_DATA", "absent")))
    if split != "drift-0" and not data.folder.exists():
        pytest.skip("FVTF_DATA does not name the real data sets")
    rows = bench.splits.SPLITS[split](data)["valid.csv"]
    assert hashlib.sha256(rows.write_csv().encode()).hexdigest().startswith(digest)
