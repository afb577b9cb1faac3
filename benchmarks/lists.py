"""The `lists` suite: what each user comes to next, beside lists that take a few lines to make."""

import numpy as np
import polars as pl
from common import fvtf, heading, row
from measures import K, of_lists
from scipy import sparse
from sources import read

MEASURES = {
    "ml-1m": "recall@10",
    "beauty": "recall@10",
    "diginetica": "recall@20",
    "ta-feng": "ndcg@10",
    "online-retail": "ndcg@10",
}


def ours(split, effort, scratch):
    def if_there(name):
        return [f"--{name}", split / f"{name}.csv"] if (split / f"{name}.csv").exists() else []

    model, lists = scratch / "model", scratch / "lists.csv"
    usage = fvtf("train", split / "train.csv", *if_there("items"), "--effort", effort, "--out", model, "--fresh")
    fvtf("recommend", model, "--for", split / "ask.csv", *if_there("history"), "-k", K, "--out", lists)
    return of_lists(split, read(lists)) | {"seconds": usage.seconds}


def in_order(path):
    events = pl.read_csv(path, columns=["user", "item", "time"], schema_overrides={"user": str, "item": str})
    return events.drop_nulls("user").sort("time", maintain_order=True)


def followers(events, items):
    """For each item, the shares of those within five events of it. Nearer ones count more, and earlier ones half."""
    pairs = pl.concat(
        events.select("code", later=pl.col("code").shift(-gap).over("user"), weight=1 / gap).drop_nulls()
        for gap in range(1, 6)
    )
    counts = sparse.csr_array((pairs["weight"], (pairs["code"], pairs["later"])), shape=(items, items))
    counts += counts.T / 2
    return sparse.diags_array(1 / np.maximum(counts.sum(1), 1)) @ counts


def simple(split):
    """Recent best sellers, what follows the user's latest items and, where items recur, the user's own items."""
    train, users = in_order(split / "train.csv"), read(split / "ask.csv")["user"]
    items, recur = train["item"].unique(maintain_order=True), train.select("user", "item").is_duplicated().any()
    codes = items.to_frame().with_row_index("code")
    train = train.join(codes, on="item", maintain_order="left")
    past = in_order(split / "history.csv").join(codes, on="item") if (split / "history.csv").exists() else train
    past = past.join(users.to_frame().with_row_index("asked"), on="user")
    age = past.select(pl.col("time").rank("dense", descending=True).over("user") - 1).to_series().to_numpy()
    own, latest = (
        sparse.csr_array((decay**age, (past["asked"], past["code"])), shape=(len(users), len(items)))
        for decay in (0.95, 0.6)
    )
    recent = np.bincount(train["code"].tail(len(train) // 10), minlength=len(items))

    def top(scores):
        """Best sellers break the ties."""
        for first in range(0, len(users), 1000):
            block = scores[first : first + 1000].toarray() + 1e-9 * recent
            if not recur:
                block[own[first : first + 1000].nonzero()] = -1
            best = np.argpartition(-block, K)[:, :K]
            yield np.take_along_axis(best, np.argsort(-np.take_along_axis(block, best, 1)), 1).ravel()

    methods = {"best sellers": sparse.csr_array(own.shape), "what follows": latest @ followers(train, len(items))}
    if recur:
        methods |= {"own items": own, "own items and what follows": own + methods["what follows"]}
    places = users.to_frame().join(pl.DataFrame({"rank": range(1, K + 1)}), how="cross", maintain_order="left_right")
    return {
        name: of_lists(split, places.with_columns(items.gather(np.concatenate(list(top(scores))))))
        for name, scores in methods.items()
    }


def run(work):
    heading("task", "measure", "effort", "fvtf", "seconds to train", "best sellers", "the best simple list")
    for effort in "normal", "best":
        for task, measure in MEASURES.items():
            if work.wanted(f"{task} {effort}"):
                split = work.split(f"{task}-next")
                own, baselines = work.ours(f"{task} {effort}", ours, split, effort, work.scratch), ["", ""]
                if lists := work.theirs(task, simple, split):
                    figure, name = max((figures[measure], name) for name, figures in lists.items())
                    baselines = f"{lists['best sellers'][measure]:.4f}", f"{figure:.4f}, {name}"
                row(task, measure, effort, f"{own[measure]:.4f}", f"{own['seconds']:.0f}", *baselines)
