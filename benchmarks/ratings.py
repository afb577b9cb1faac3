"""The `ratings` suite: the default model's accuracy on test rows, beside the user's and the item's like rates."""

import numpy as np
import polars as pl
from common import heading, row
from measures import mean_of, of_scores
from sources import read

import fvtf

RANDOM, TIME, BOOKS = "ml-1m-random-0", "ml-1m-time-0", "book-crossing-random-0"
COLD = [f"ml-1m-cold-{seed}" for seed in range(3)]
SPLITS = {
    "ML-1M random": [RANDOM],
    "ML-1M time": [TIME],
    "ML-1M cold, mean of three seeds": COLD,
    "Book-Crossing random": [BOOKS],
    "Book-Crossing cold": ["book-crossing-cold-0"],
}
SETTINGS = {
    "default": {},
    "--effort quick": {"effort": "quick"},
    "--effort best": {"effort": "best"},
    "--image-encoder siglip2": {"image_encoder": "siglip2"},
}
USELESS = "no pictures", "random vectors", "noise columns"
ROWS = [
    *((label, names, "default") for label, names in SPLITS.items()),
    *(("ML-1M random", [RANDOM], variant) for variant in ("--effort quick", "--effort best", *USELESS)),
    *(("ML-1M cold, seed 0", COLD[:1], variant) for variant in ("default", *USELESS)),
    ("ML-1M cold, mean of three seeds", COLD, "--image-encoder siglip2"),
]


def dataset(split, variant=None):
    items, content, random = read(split / "items.csv"), {"images": split / "images"}, np.random.default_rng(0)
    if variant == "no pictures":
        content = {}
    elif variant == "random vectors":
        content = {"vectors": {"noise": items.select("item", vector=random.normal(size=(len(items), 512)))}}
    elif variant == "noise columns":
        items = items.with_columns(**{f"number{n}": random.normal(size=len(items)) for n in range(5)})
        items = items.with_columns(
            **{f"kind{n}": np.char.add("v", random.integers(4**n, size=len(items)).astype(str)) for n in range(1, 6)}
        )
    return fvtf.Dataset(
        split / "train.csv", valid=split / "valid.csv", items=items, users=split / "users.csv", **content
    )


def ours(split, variant):
    """In the split by time, each test row also sees the test rows before it."""
    model = fvtf.train(dataset(split, variant), **SETTINGS.get(variant, {}))
    history = split / "answers.csv" if split.name == TIME else None
    return of_scores(split, model.predict(split / "test.csv", history=history)["score"])


def like_rates(split):
    """The product of the user's odds and the item's, each drawn to the mean by five events."""
    train, test = read(split / "train.csv").cast({"label": int}), read(split / "test.csv")
    mean = train["label"].mean()
    odds = (1 - mean) / mean
    for side in "user", "item":
        rates = train.group_by(side).agg(rate=(pl.col("label").sum() + 5 * mean) / (pl.len() + 5))
        rate = test.join(rates, on=side, how="left", maintain_order="left")["rate"].fill_null(mean)
        odds *= rate / (1 - rate)
    return of_scores(split, odds / (1 + odds))


def run(work):
    measures = "AUC", "log loss", "calibration error"
    heading("split", "variant", *measures, "AUC of like rates")
    for label, names, variant in ROWS:
        if work.wanted(*names, variant):
            results = [work.ours(f"{name} {variant}", ours, work.split(name), variant) for name in names]
            simple = [work.theirs(name, like_rates, work.split(name)) for name in names]
            row(label, variant, *(mean_of(results, measure) for measure in measures), mean_of(simple, "AUC"))
