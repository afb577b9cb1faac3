"""How scores and lists are judged. Nothing here uses fvtf."""

import numpy as np
import polars as pl
from sources import read

K = 20


def of_scores(split, scores):
    """`scores` has a probability for each row of the split's test.csv, in order."""
    labels, scores = read(split / "answers.csv")["label"].cast(int).to_numpy(), np.asarray(scores, float)
    rows = pl.DataFrame({"label": labels, "score": scores})
    clicks, others = labels.sum(), len(labels) - labels.sum()
    auc = (rows["score"].rank().to_numpy() @ labels - clicks * (clicks + 1) / 2) / (clicks * others)
    tenth = ((pl.col("score").rank("ordinal").cast(int) - 1) * 10 / (len(rows) - 1)).ceil().clip(1)
    gaps = rows.group_by(tenth.alias("tenth")).agg(gap=(pl.col("score") - pl.col("label")).mean().abs())
    chances = np.where(labels, scores, 1 - scores).clip(np.finfo(float).eps)
    return {"AUC": auc, "log loss": -np.log(chances).mean(), "calibration error": gaps["gap"].mean()}


def of_lists(split, lists):
    """Means over the asked users. `lists` has the columns user, rank and item."""
    answers, lists = read(split / "answers.csv"), lists.select("user", "item", pl.col("rank").cast(int))
    repeats = any(lists.select("user", column).is_duplicated().any() for column in ("item", "rank"))
    if repeats or lists["rank"].min() < 1:
        raise ValueError("A list repeats an item or a rank, or does not count from 1")
    rank = pl.col("rank").fill_null(np.inf)  # an answer that is not in the list
    ideal = (1 / (pl.int_range(pl.len().clip(0, 10)) + 2).log(2)).sum()
    measures = {
        "recall@10": (rank <= 10).mean(),
        "ndcg@10": ((rank <= 10) / (rank + 1).log(2)).sum() / ideal,
        "recall@20": (rank <= K).mean(),
        "mrr@20": ((rank <= K) / rank).max(),
    }
    users = answers.join(lists, on=["user", "item"], how="left").group_by("user").agg(**measures)
    return users.drop("user").mean().row(0, named=True)


def mean_of(results, measure, digits=4):
    """A table's cell, which is empty if a result is missing."""
    return f"{np.mean([each[measure] for each in results]):.{digits}f}" if all(results) else ""
