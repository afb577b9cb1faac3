"""The rows that each benchmark learns from and is tested on. Nothing here uses fvtf."""

import json
from functools import partial

import numpy as np
import polars as pl
from sources import read_dat

CLICK_LOGS = "frappe", "depaul", "coupon", "criteo", "ipinyou"
SIGNALS = "page-item", "page-user", "page-device", "shape", "hour", "code", "drift"
DAY = 86_400
LAST = 10_000  # the time of each user's last event, in a log that has an order but no clock


def shuffled(rows, seed):
    """So that the order of the rows tells nothing."""
    return rows[np.random.RandomState(seed).permutation(len(rows))]


def codes(column):
    return column.rank("dense").to_numpy().astype(np.uint64) - 1


# Ratings: 8:1:1 by row (random), by item (cold) or by time.


def film_ratings(data):
    rows = read_dat(data.content("ml-1m/ratings.dat"), ["user", "item", "rating", "time"])
    return rows.cast({"rating": pl.Int64, "time": pl.Int64})


def films(data):
    label = (pl.col("rating") > 3).cast(int)
    events = film_ratings(data).filter(pl.col("rating") != 3).select("user", "item", label.alias("label"), "time")
    plots = data.table("ml-1m/plots.csv").rename({"movieId": "item"}).drop("released")
    items = (
        read_dat(data.content("ml-1m/movies.dat"), ["item", "title", "genres"])
        .with_columns(year=pl.col("title").str.extract(r"\((\d{4})\)\s*$"))
        .join(plots, on="item", how="left", maintain_order="left")
        .with_columns(pl.col("director", "actors").str.replace_all(", ", "|"))
    )
    users = read_dat(data.content("ml-1m/users.dat"), ["user", "gender", "age", "occupation", "zip"])
    return events, items, users, data.pictures("ml-1m/posters", items["item"])


def books(data):
    def table(name, *columns):
        return data.table(f"book-crossing/{name}.csv", new_columns=columns, null_values=["N/A", "n/a", "NA"])

    events = table("ratings", "user", "item", "label").with_columns((pl.col("label").cast(int) >= 8).cast(int))
    items = table("books", "item", "title", "author", "year", "publisher")
    users = table("users", "user", "location", "age")
    return events, items, users, data.pictures("book-crossing/covers", items["item"])


def splitmix64(keys, seed):
    """A hash that is the same on every machine."""
    state = keys + np.uint64(((seed << 44) + 0x9E3779B97F4A7C15) % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ (state >> shift)) * np.uint64(factor)
    return state ^ (state >> 31)


def ratings(source, kind, seed, data):
    events, items, users, pictures = source(data)
    events = shuffled(events, seed)
    if kind == "time":
        place = events["time"].to_numpy()
        train_end, valid_end = np.quantile(place, [0.8, 0.9])
    else:
        keys = codes(events["item"]) + (0 if kind == "cold" else codes(events["user"]) << 20)
        place, train_end, valid_end = splitmix64(keys, seed) % 10, 7, 8
    answers = events.filter(place > valid_end)
    return {
        "train.csv": events.filter(place <= train_end),
        "valid.csv": events.filter((place > train_end) & (place <= valid_end)),
        "test.csv": answers.drop("label"),
        "answers.csv": answers,
        "items.csv": items,
        "users.csv": users,
        "images": pictures,
    }


# Click logs: 7:1:2, at random, or by time where the log is generated.


def with_other_apps(used, random):
    """Each use of an app, and as negatives two apps that the user never used in that situation."""
    apps = used["item"].unique(maintain_order=True)
    situation = used.select(pl.struct(pl.exclude("item")).rank("dense")).to_series().to_numpy().astype(int) * len(apps)
    taken = situation + used["item"].cast(pl.Enum(apps)).to_physical().to_numpy()
    parts = [used.with_columns(label=1)]
    for _ in range(2):
        other, clash = np.zeros(len(used), int), np.ones(len(used), bool)
        while clash.any():
            other[clash] = random.integers(len(apps), size=clash.sum())
            clash = np.isin(situation + other, taken)
        parts.append(used.with_columns(item=apps.gather(other), label=0))
    return pl.concat(parts)


def planted(signal, random, size=100_000):
    """Impressions of 200 items to 500 users in 60 days, with one signal beside the ids' own effects."""
    user, item, page, device, site = [random.integers(count, size=size) for count in (500, 200, 8, 12, 150)]
    amount = random.uniform(-3, 3, size)
    time = 1_700_000_000 + np.sort(random.integers(60 * DAY, size=size))
    effects = {  # all are drawn, so that every log has the same impressions
        "drift": random.normal(0, 0.2, (200, 61)).cumsum(1)[item, (time - time[0]) // DAY],
        "page-item": random.normal(size=(8, 200))[page, item],
        "page-user": random.normal(size=(8, 500))[page, user],
        "page-device": random.normal(size=(8, 12))[page, device],
        "code": random.normal(size=150)[site],
        "shape": 1.3 * np.sin(2.5 * amount),
        "hour": 1.2 * np.sin(2 * np.pi * (time % DAY) / DAY),
    }
    logit = effects[signal] + random.normal(0, 0.4, 500)[user] + random.normal(0, 0.4, 200)[item] - 1.5
    numbered = {"user": ("u", user), "item": ("i", item), "page": ("page", page), "device": ("d", device)}
    rows = pl.DataFrame({name: prefix + pl.Series(numbers).cast(str) for name, (prefix, numbers) in numbered.items()})
    return rows.with_columns(
        site=1000 + random.permutation(9000)[site],
        amount=amount.round(3),
        time=time,
        label=(random.random(size) < 1 / (1 + np.exp(-logit))).astype(int),
    )


def clicks(log, seed, data):
    random = np.random.default_rng(seed)
    if log in SIGNALS:
        rows, numbers = planted(log, random), ["amount", "time"]
    else:
        rows = data.table(f"context/{log}.csv.gz").rename({"Y": "label", "click": "label"}, strict=False)
        if log == "frappe":
            rows = with_other_apps(rows.drop("cnt"), random)
        elif log == "depaul":
            rows = rows.with_columns(label=(pl.col("rating").cast(int) > 3).cast(int)).drop("rating")
        rows, numbers = shuffled(rows, seed), [f"I{n}" for n in range(1, 14) if log == "criteo"]
    rows = rows.select(pl.exclude("label"), "label")
    valid, test = int(0.7 * len(rows)), int(0.8 * len(rows))
    columns = {"numbers": numbers, "categories": [name for name in rows.columns[:-1] if name not in numbers]}
    return {
        "train.csv": rows[:valid],
        "valid.csv": rows[valid:test],
        "test.csv": rows[test:].drop("label"),
        "answers.csv": rows[test:],
        "columns.json": json.dumps(columns),  # for the peers alone
    }


# Lists: what each asked user comes to next.

TO_GO = pl.int_range(pl.len()).reverse().over("user")  # how many of the user's rows follow this one


def list_task(train, answers, **more):
    answers = answers.select("user", "item").unique(maintain_order=True)
    tables = {
        "train": shuffled(train, 0),
        "answers": answers,
        "ask": answers.select("user").unique(maintain_order=True),
    }
    return {f"{name}.csv": table for name, table in (tables | more).items()}


def last_film(data):
    events = film_ratings(data).drop("rating").sort("time", maintain_order=True)
    return list_task(events.filter(TO_GO > 0), events.filter(TO_GO == 0))


def until_last(events, **more):
    return list_task(events.filter(pl.col("time") < LAST), events.filter(time=LAST), **more)


def last_purchase(data):
    events = data.table("beauty/events.csv.gz").with_columns(time=LAST - TO_GO)
    return until_last(events, items=data.table("beauty/items.csv.gz"))


def last_basket(data):
    basket = pl.col("basket").cast(int)
    lines = data.table("ta-feng/events.csv.gz")
    return until_last(lines.select("user", "item", time=LAST + basket - basket.max().over("user")))


def next_click(data):
    """Each click of a test session but its first is asked for, as a user whose history is the clicks before it."""
    train = data.table("diginetica/train.csv.gz").select(user="session", item="item", time=pl.int_range(pl.len()))
    test = data.table("diginetica/test.csv.gz").with_columns(place=pl.int_range(pl.len()).over("session"))
    asked = test.filter(pl.col("place") > 0).with_columns(user=pl.format("{}-{}", "session", "place"))
    history = (
        asked.select("user", "session", end="place")
        .join(test, on="session", maintain_order="left_right")
        .filter(pl.col("place") < pl.col("end"))
    )
    return list_task(train, asked, history=history.select("user", "item", time=len(train) + pl.col("place")))


def order_lines(data):
    names = {"CustomerID": "user", "StockCode": "item", "InvoiceDate": "time"}
    return data.table("online-retail/lines.csv.gz").rename(names)


def next_fortnight(data):
    lines, time = order_lines(data), pl.col("time")
    train = lines.filter(time < "2011-11-10")
    bought = lines.filter(time >= "2011-11-10", time < "2011-11-24", pl.col("Quantity").cast(int) > 0)
    return list_task(train, bought.join(train, on="user", how="semi", maintain_order="left"))


LIST_TASKS = {
    "ml-1m": last_film,
    "beauty": last_purchase,
    "diginetica": next_click,
    "ta-feng": last_basket,
    "online-retail": next_fortnight,
}
SPLITS = {
    "ml-1m-random-0": partial(ratings, films, "random", 0),
    "ml-1m-time-0": partial(ratings, films, "time", 0),
    **{f"ml-1m-cold-{seed}": partial(ratings, films, "cold", seed) for seed in range(3)},
    **{f"book-crossing-{kind}-0": partial(ratings, books, kind, 0) for kind in ("random", "cold")},
    **{f"{log}-{seed}": partial(clicks, log, seed) for log in CLICK_LOGS for seed in range(5)},
    **{f"{signal}-0": partial(clicks, signal, 0) for signal in SIGNALS},
    **{f"{task}-next": make for task, make in LIST_TASKS.items()},
}


def write_split(name, data, folder):
    draft = folder.with_suffix(".partial")
    draft.mkdir(parents=True, exist_ok=True)
    for file, content in SPLITS[name](data).items():
        (draft / file).unlink(missing_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_csv(draft / file)
        elif isinstance(content, str):
            (draft / file).write_text(content)
        else:
            (draft / file).symlink_to(content)
    draft.rename(folder)
