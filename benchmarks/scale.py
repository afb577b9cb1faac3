"""Time and memory beyond one small run.

python benchmarks/scale.py train WORK ROWS USERS ITEMS    train on a generated log
python benchmarks/scale.py update WORK ROWS USERS ITEMS   then update that model with 10,000 events
python benchmarks/scale.py commands WORK EVENTS OPTION...  every command, after `fvtf train EVENTS OPTION...`
python benchmarks/scale.py updates WORK CSV...             the accuracy of ten small updates
python benchmarks/scale.py workers WORK RANDOM_SPLIT       two workers against one
python benchmarks/scale.py limit WORK                      a sweep of the posteriors against the machine's limit
"""

import logging
import os
import shutil
import sys
import time
import timeit
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import torch
from common import auc_of, fvtf, heading, measure, row, split_options

import fvtf as library
from fvtf.evaluation.metrics import auc
from fvtf.pipeline.learning import updating
from fvtf.rankers.factorisation.pairs import Pairs
from fvtf.rankers.factorisation.sweeps import SideEstimator

PART = 10**6


def hidden_factors(random, users, items):
    return [random.standard_normal((size, 5), np.float32) * 0.7 for size in (users, items)]


def drawn(random, hidden, first, count, rows):
    """Of a year with so many `rows`. Users and items are skewed, and users come mostly to one of 50 categories."""
    preference, traits = hidden
    user = (len(preference) * random.random(count) ** 1.5).astype(np.int64)
    item = (len(traits) * random.random(count) ** 3).astype(np.int64)
    item = np.where(random.random(count) < 0.6, item // 50 * 50 + user % 50, item) % len(traits)
    odds = preference[user, 0] + traits[item, 0] + (preference[user, 1:] * traits[item, 1:]).sum(1)
    seconds = 1_700_000_000 + (first + np.arange(count)) * 31_000_000 // rows
    label = (random.logistic(size=count) < odds).astype(np.int8)
    return pl.DataFrame({"user": user, "item": item, "label": label, "time": seconds})


def generate(folder, rows, users, items):
    """Events in Parquet parts, and both tables."""
    if (folder / "users.parquet").exists():
        return
    random = np.random.default_rng(0)
    (folder / "events").mkdir(parents=True, exist_ok=True)
    hidden = _, traits = hidden_factors(random, users, items)
    for first in range(0, rows, PART):
        events = drawn(random, hidden, first, min(PART, rows - first), rows)
        events.write_parquet(folder / "events" / f"{first // PART:04}.parquet")
    category = np.char.add("c", (np.arange(items) % 50).astype(str))
    price = np.exp(3 - traits[:, 0] + random.normal(size=items))
    pl.DataFrame({"item": np.arange(items), "category": category, "price": price}).write_parquet(
        folder / "items.parquet"
    )
    pl.DataFrame({"user": np.arange(users), "age": random.integers(18, 80, users)}).write_parquet(
        folder / "users.parquet"
    )


def train(work, *sizes):
    folder = work / "-".join(sizes)
    generate(folder, *map(int, sizes))
    tables = (f"--{name}={folder / name}.parquet" for name in ("items", "users"))
    used = fvtf("train", folder / "events", *tables, "--out", folder / "model")
    test = library.load(folder / "model").info()["training"]["test"]
    heading(
        "rows", "users", "items", "seconds", "processor seconds", "peak GiB", "of which not mapped files", "test AUC"
    )
    row(
        *(f"{int(size):,}" for size in sizes),
        f"{used.seconds:.0f}",
        f"{used.processor:.0f}",
        f"{used.peak:.2f}",
        f"{used.own:.2f}",
        f"{test['auc']:.4f}",
    )


def commands(work, events, *options):
    model, out = work / "model", ("--out", work / "out.csv")
    trained = fvtf("train", events, *options, "--out", model)
    loaded = library.load(model)
    with loaded.store.reading() as held:
        data = held.data
        past = data.history.whole(len(data.users))
        some = np.random.default_rng(0).integers(len(past.item), size=10_000)
        table = pl.DataFrame({"user": data.users.ids(past.owner[some]), "item": data.items.ids(past.item[some[::-1]])})
    table = table.with_columns(label=past.label[some])
    table = table.with_columns(time=1_800_000_000) if data.schema.time else table
    table.write_csv(many := work / "many.csv")
    table[:1].write_csv(one := work / "one.csv")
    user, item = table.row(0)[:2]
    calls = {
        "predict, one row": (["predict", model, one, *out], lambda: loaded.predict(table[:1])),
        "evaluate, 10,000 rows": (["evaluate", model, many], lambda: loaded.evaluate(table)),
        "recommend, one user": (["recommend", model, "--user", user], lambda: loaded.recommend([user])),
        "similar": (["similar", model, "--item", item], lambda: loaded.similar(item)),
        "explain": (["explain", model, "--user", user, "--item", item], lambda: loaded.explain(user, item)),
        "info": (["info", model], loaded.info),
        "add, one event": (["add", model, "--events", one], lambda: loaded.add(events=table[:1])),
        "add, one item": (["add", model, "--items", one], lambda: loaded.add(items=[{"item": str(time.time())}])),
        "remove, one item": (["remove", model, "--item", item], lambda: loaded.remove(items=[item])),
        "update, 10,000 rows": (["update", model, many], None),
        "export": (["export", model, "--out", work / "onnx"], None),
    }
    heading("work", "command, s", "its peak GiB", "Python call, ms")
    row("train", f"{trained.seconds:.1f}", f"{trained.peak:.2f}", "")
    for name, (arguments, call) in calls.items():
        used, times = fvtf(*arguments), []
        for _ in range((1 if "10,000" in name else 3) if call else 0):
            start = time.perf_counter()
            call()
            times.append(1000 * (time.perf_counter() - start))
        row(name, f"{used.seconds:.1f}", f"{used.peak:.2f}", f"{min(times):.1f}" if times else "")


def update(work, *sizes):
    """After `train` with the same sizes. Three times, the next 10,000 events that its log would have had."""
    folder, (rows, users, items) = work / "-".join(sizes), map(int, sizes)
    shutil.rmtree(model := folder / "updated", ignore_errors=True)
    shutil.copytree(folder / "model", model)
    os.sync()
    hidden = hidden_factors(np.random.default_rng(0), users, items)
    heading("update", "seconds", "processor seconds", "peak GiB")
    for number in range(3):
        events = drawn(np.random.default_rng([1, number]), hidden, rows + number * 10_000, 10_000, rows)
        events.write_csv(new := folder / "new.csv")
        used = fvtf("update", model, new)
        row(number + 1, f"{used.seconds:.1f}", f"{used.processor:.1f}", f"{used.peak:.2f}")


def updates(work, *files):
    """The first 95% of a log train a model. Each 0.5% after them measures it, and is then given to it."""
    events = pl.concat(pl.read_csv(file, columns=roles_in(file), infer_schema=False) for file in files)
    events = events.drop_nulls().sort(pl.col("time").str.zfill(20))
    cuts, labelled = (np.linspace(0.95, 1, 11) * len(events)).astype(int), "label" in events
    library.train(events[: cuts[0]], out=work / "model")
    heading("the events are given to", "processor seconds", "AUC", "recall at 10")
    for name, full_at in (("add", None), ("update", updating.FULL_AT), ("update, each a full one", 0)):
        model, scores, recalls, seconds = library.load(work / "model"), [], [], 0
        updating.FULL_AT = full_at
        for first, end in pairwise(cuts):
            batch = events[first:end]
            scores += [model.predict(batch, history=batch)["score"].to_numpy()] if labelled else []
            wanted = (batch.filter(label="1") if labelled else batch).select("user", "item").unique()
            lists = model.recommend(wanted["user"].unique(), k=10).select(pl.col("user", "item").cast(str), hit=1)
            found = wanted.join(lists, on=["user", "item"], how="left").group_by("user")
            recalls += found.agg(pl.col("hit").sum() / pl.len().clip(upper_bound=10))["hit"].to_list()
            start = time.process_time()
            model.add(events=batch) if full_at is None else model.update(batch)
            seconds += time.process_time() - start
        quality = auc(events[cuts[0] :]["label"].cast(int).to_numpy(), np.concatenate(scores)) if labelled else 0
        row(name, f"{seconds:.1f}", f"{quality:.4f}" if labelled else "", f"{np.mean(recalls):.4f}")


def roles_in(file):
    return [name for name in pl.read_csv(file, n_rows=0).columns if name in ("user", "item", "time", "label")]


def workers(work, split):
    split = Path(split)
    heading("workers", "seconds", "AUC")
    for count in (1, 2):
        launch = "-m", "torch.distributed.run", f"--nproc-per-node={count}", "--master-addr=127.0.0.1", "-m", "fvtf"
        used = measure(sys.executable, *launch, "train", *split_options(split), "--out", work / "model")
        fvtf("predict", work / "model", split / "test.csv", "--out", work / "scores.csv")
        row(count, f"{used.seconds:.1f}", f"{auc_of(split, work / 'scores.csv'):.4f}")


def limit(work):
    """A sweep's arithmetic, which is 4 K² for each pair and side, against a large float32 matrix product."""
    random, (users, items, count, width) = np.random.default_rng(0), (6000, 4000, 600_000, 32)
    events = random.integers(users, size=count), random.integers(items, size=count), random.integers(2, size=count)
    pairs, variance = Pairs([events], users, items), np.full(width, 0.2)
    both = pairs.of_users, pairs.of_items
    sides = [SideEstimator(range(len(edges.counts)), None, edges, 0, variance) for edges in both]
    for side in sides:
        side.mean[:] = random.normal(0, 0.3, side.mean.shape)
    sweep = min(timeit.repeat(lambda: [a.step_together(b, 0, a.active) for a, b in (sides, sides[::-1])], number=1))
    matrix = torch.randn(2048, 2048)
    products = (  # NumPy's BLAS, PyTorch's, and oneDNN: which is the fastest depends on the processor
        lambda: matrix.numpy() @ matrix.numpy(),
        lambda: matrix @ matrix,
        lambda: torch.ops.mkldnn._linear_pointwise(matrix, matrix, None, "none", [], ""),
    )
    peak = 2 * 2048**3 / min(min(timeit.repeat(product, number=1)) for product in products) / 1e9
    reached = 2 * len(pairs) * 4 * width**2 / sweep / 1e9
    heading("a sweep", "its GFLOP/s", "a matrix product's", "share")
    row(f"{1000 * sweep:.0f} ms", f"{reached:.0f}", f"{peak:.0f}", f"{reached / peak:.0%}")


if __name__ == "__main__":
    logging.getLogger("fvtf").setLevel("WARNING")
    (work := Path(sys.argv[2])).mkdir(parents=True, exist_ok=True)
    calls = {call.__name__: call for call in (train, update, commands, updates, workers, limit)}
    calls[sys.argv[1]](work, *sys.argv[3:])
