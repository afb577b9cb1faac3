"""The `speed` suite: fvtf's whole commands beside the peers' fitting and scoring alone."""

import compileall
import os
import shutil
import sys
import tempfile
import timeit
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from clicks import catboost
from common import fvtf, heading, measure, row, split_options
from measures import of_lists, of_scores
from sources import read

import fvtf as package

MILLION = 10**6
RUNS = 3


def seconds(*arguments):
    """The median, which passes over a first run that fills the caches."""
    return median(fvtf(*arguments).seconds for _ in range(RUNS))


def training(model, *arguments, runs=RUNS):
    times = []
    for _ in range(runs):
        shutil.rmtree(model, ignore_errors=True)
        times.append(fvtf("train", *arguments, "--out", model).seconds)
    return median(times)


def called(call):
    return median(timeit.repeat(call, number=1, repeat=RUNS))


def scored(split, scores):
    return of_scores(split, read(scores)["score"].cast(float))


def trained(split, model, *arguments):
    """The seconds to train, and the model's accuracy."""
    time, out = training(model, *arguments), model.with_suffix(".csv")
    fvtf("predict", model, split / "test.csv", "--out", out)
    return {"train": time, **scored(split, out)}


def on_ratings(split, scratch):
    model, pairs, ten, out = (scratch / name for name in ("ratings", "pairs.csv", "ten.csv", "out.csv"))
    test = read(split / "test.csv")
    test[np.arange(MILLION) % len(test)].write_csv(pairs)
    test[:10].write_csv(ten)
    return {
        "quick": trained(split, model, *split_options(split), "--effort", "quick"),
        "normal": trained(split, model, *split_options(split)),
        "predict": seconds("predict", model, pairs, "--out", out),
        "predict in Python": called(lambda: package.load(model).predict(pairs).write_csv(out)),
        "lists": seconds("recommend", model, "--all", "--out", out),
        "lists in Python": called(lambda: package.load(model).recommend_all().write_csv(out)),
        "ten": seconds("predict", model, ten, "--out", out),
        "import torch": median(measure(sys.executable, "-c", "import torch").seconds for _ in range(RUNS)),
    }


def beside_fuxictr(work):
    split, scores = work.split("ml-1m-random-0"), work.scratch / "peer.csv"
    own = work.ours("ratings", on_ratings, split, work.scratch)
    peer = work.theirs("fuxictr", lambda: work.run_peer("fuxictr", split, scores) | scored(split, scores))
    pairs = len(read(split / "users.csv")) * len(read(split / "items.csv"))
    fitting = peer and (f"FuxiCTR's {peer['epochs']} epochs, AUC {peer['AUC']:.4f}", peer["train"])
    scoring = peer and ("FuxiCTR's predict, from coded arrays", peer["predict"])
    ranking = peer and (f"FuxiCTR on all {pairs:,} pairs, at that rate", peer["predict"] * pairs / MILLION)
    for effort in "quick", "normal":
        yield f"`train --effort {effort}` on ML-1M, AUC {own[effort]['AUC']:.4f}", own[effort]["train"], fitting
    yield "`predict`, a million pairs, file to file", own["predict"], scoring
    yield "the same in a running Python, with loading the model", own["predict in Python"], scoring
    yield "`recommend --all`, ten for each user", own["lists"], ranking
    yield "the same in a running Python, with loading the model", own["lists in Python"], ranking
    yield "`predict`, ten rows", own["ten"], ("`import torch`", own["import torch"])


def beside_catboost(work):
    split = work.split("frappe-0")
    own = work.ours(
        "frappe", trained, split, work.scratch / "frappe", split / "train.csv", "--valid", split / "valid.csv"
    )
    peer = work.theirs("catboost", catboost, split)
    fitting = peer and (f"CatBoost, log loss {peer['log loss']:.4f}", peer["seconds"])
    yield f"`train` on Frappe, log loss {own['log loss']:.4f}", own["train"], fitting


def on_sequences(split, scratch):
    model, out = scratch / "sequences", scratch / "out.csv"
    times = {"train": training(model, split / "train.csv"), "lists": seconds("recommend", model, "--all", "--out", out)}
    return times | of_lists(split, read(out))


def beside_rectools(work):
    split, lists = work.split("ml-1m-next"), work.scratch / "peer.csv"
    own = work.ours("sequences", on_sequences, split, work.scratch)
    peer = work.theirs("rectools", lambda: work.run_peer("rectools", split, lists) | of_lists(split, read(lists)))
    epoch = peer and (f"one epoch of RecTools' SASRec, recall@10 {peer['recall@10']:.4f}", peer["train"])
    yield f"`train` on ML-1M's sequences, recall@10 {own['recall@10']:.4f}", own["train"], epoch
    yield "`recommend --all` on that model", own["lists"], peer and ("SASRec's top ten for all", peer["lists"])


def uncached(split, scratch):
    """Every picture and text is encoded, and every kernel compiled. The encoders' weights stay downloaded."""
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, FVTF_CACHE=empty, NUMBA_CACHE_DIR=empty):
        return training(scratch / "first", *split_options(split), runs=1)


def first_train(work):
    time = work.ours("first", uncached, work.split("ml-1m-random-0"), work.scratch)
    yield "the first `train` on ML-1M, with nothing cached", time, None


def run(work):
    compileall.compile_dir(Path(package.__file__).parent, quiet=1)  # as installing does
    heading("work", "fvtf", "against", "its time", "ratio")
    for comparison in beside_fuxictr, beside_catboost, beside_rectools, first_train:
        if work.wanted(comparison.__name__):
            for name, time, peer in comparison(work):
                against = (peer[0], f"{peer[1]:.2f} s", f"{peer[1] / time:.1f}×") if peer else ("", "", "")
                row(name, f"{time:.2f} s", *against)
