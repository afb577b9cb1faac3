"""The `clicks` suite: the default model on click logs with context, beside CatBoost and a logistic regression."""

import json
import time

import numpy as np
import polars as pl
from common import fvtf, heading, row
from measures import mean_of, of_scores
from sources import read
from splits import CLICK_LOGS, DAY, SIGNALS


def tables(split):
    """The categories' names, and the rows to train on, validate on and test. The peers are told which is which."""
    columns, parts = json.loads((split / "columns.json").read_text()), []
    categories, numbers = columns["categories"], columns["numbers"]
    for name in ("train", "valid", "answers"):
        rows = read(split / f"{name}.csv").with_columns(pl.col(categories).fill_null(""), pl.col(numbers).cast(float))
        if "time" in rows:
            rows = rows.with_columns(hour=pl.col("time") % DAY // 3600)
        parts.append((rows.drop("label").to_pandas(), rows["label"].cast(int).to_numpy()))
    return categories, parts


def ours(split, scratch):
    """The time is that of the whole command, which also reads the files, fits retrieval and saves."""
    model, scores = scratch / "model", scratch / "scores.csv"
    usage = fvtf("train", split / "train.csv", "--valid", split / "valid.csv", "--out", model, "--fresh")
    fvtf("predict", model, split / "test.csv", "--out", scores)
    return of_scores(split, read(scores)["score"].cast(float)) | {"CPU": usage.processor}


def catboost(split):
    """With its own defaults, stopped by the validation rows. The times are those of fitting alone."""
    from catboost import CatBoostClassifier

    categories, (train, valid, test) = tables(split)
    model = CatBoostClassifier(cat_features=categories, early_stopping_rounds=50, verbose=0, allow_writing_files=False)
    clock, processor = time.perf_counter(), time.process_time()
    model.fit(*train, eval_set=valid)
    times = {"seconds": time.perf_counter() - clock, "CPU": time.process_time() - processor}
    return of_scores(split, model.predict_proba(test[0])[:, 1]) | times


def regression(split):
    """Over each category's values and each number's deciles, with the penalty that validation prefers."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.preprocessing import OneHotEncoder

    categories, parts = tables(split)
    for name in parts[0][0].columns.difference(categories):
        deciles = parts[0][0][name].quantile(np.arange(1, 10) / 10).unique()
        for cells, _ in parts:
            cells[name] = np.where(cells[name].isna(), -1, np.searchsorted(deciles, cells[name]))
    encoder = OneHotEncoder(handle_unknown="ignore").fit(parts[0][0])
    train, valid, test = ((encoder.transform(cells), labels) for cells, labels in parts)
    models = [LogisticRegression(alpha=1 / c, solver="newton-cg").fit(*train) for c in (0.03, 0.2, 1.5)]
    best = min(models, key=lambda model: log_loss(valid[1], model.predict_proba(valid[0])))
    return of_scores(split, best.predict_proba(test[0])[:, 1])


def run(work):
    heading("log", "log loss", "CatBoost's", "logistic regression's", "AUC", "CatBoost's", "CPU seconds", "CatBoost's")
    for log in filter(work.wanted, CLICK_LOGS + SIGNALS):
        splits = [work.split(f"{log}-{seed}") for seed in range(5 if log in CLICK_LOGS else 1)]
        own = [work.ours(split.name, ours, split, work.scratch) for split in splits]
        trees, linear = (
            [work.theirs(f"{split.name} {peer.__name__}", peer, split) for split in splits]
            for peer in (catboost, regression)
        )
        row(
            log if log in CLICK_LOGS else f"planted: {log}",
            *(mean_of(results, "log loss", 5) for results in (own, trees, linear)),
            *(mean_of(results, "AUC") for results in (own, trees)),
            *(mean_of(results, "CPU", 1) for results in (own, trees)),
        )
