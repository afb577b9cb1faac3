"""The `shop` suite: bought together and audiences on Online Retail's later orders, and search on the demo shop."""

import itertools
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from common import heading, row
from splits import order_lines

import fvtf
from fvtf.shop import write_shop
from fvtf.shop.drawing import COLOURS, SHAPES

AUDIENCE = 50
CUT = datetime(2011, 11, 10)


def retail(data, cut):
    """The customers' purchases before the cut and after it, and the former as a data set with the items' names."""
    lines = order_lines(data).rename({"InvoiceNo": "order", "Description": "title"})
    lines = lines.with_columns(pl.col("time").str.to_datetime())
    lines = lines.filter(pl.col("Quantity").cast(int) > 0, pl.col("user").is_not_null())
    lines = lines.unique(["order", "item"], keep="first", maintain_order=True)
    earlier, later = lines.filter(pl.col("time") < cut), lines.filter(pl.col("time") >= cut)
    items = earlier.group_by("item", maintain_order=True).agg(pl.col("title").last())
    return earlier, later, fvtf.Dataset(earlier.select("user", "item", "time"), items=items)


def pairs(lines):
    """Each line with each other item of its order."""
    both = lines.select("order", for_item="item").join(lines.select("order", "item"), on="order")
    return both.filter(pl.col("for_item") != pl.col("item"))


def together(model, earlier, later):
    """For each line of a later order, the top ten of its item against the rest of that order. Means over orders."""
    counts = pairs(earlier).group_by("for_item", "item").len().sort("len", "item", descending=[True, False])
    lists = {
        "same-order counts": counts.group_by("for_item").head(10),
        "`similar`": model.similar_all(),
        "`similar --by together`": model.similar_all(by="together"),
    }
    wanted = pairs(later)
    for name, found in lists.items():
        marked = wanted.join(found.select("for_item", "item", hit=1), on=["for_item", "item"], how="left")
        lines = marked.group_by("order", "for_item").agg(pl.col("hit").sum(), rest=pl.len())
        measures = {"recall@10": pl.col("hit") / pl.col("rest"), "precision@10": pl.col("hit") / 10}
        orders = lines.with_columns(**measures).group_by("order").agg(pl.col(*measures).mean())
        yield name, *orders.select(*measures).mean().row(0)


def audiences(model, earlier, later, most=500):
    """For some items that known customers bought in the next 14 days, the top users against those buyers."""
    soon = later.filter(pl.col("time") < later["time"].min().replace(hour=0, minute=0) + timedelta(14))
    soon = soon.join(earlier, on="user", how="semi").join(earlier, on="item", how="semi")
    buyers = dict(soon.group_by("item").agg(pl.col("user").unique()).sort("item").sample(most, seed=0).rows())
    active = earlier.group_by("user").len().sort("len", "user", descending=True)["user"][:AUDIENCE].to_list()

    def earlier_buyers(item):
        """The most frequent first, then the latest. The most active users fill the list."""
        bought = earlier.filter(item=item).group_by("user").agg(pl.len(), pl.col("time").max())
        return list(dict.fromkeys([*bought.sort("len", "time", "user", descending=True)["user"], *active]))[:AUDIENCE]

    lists = {
        "the most active users": lambda item: active,
        "the item's earlier buyers": earlier_buyers,
        "`audience`": lambda item: model.audience(item, AUDIENCE)["user"],
    }
    for name, users_for in lists.items():
        hits = np.array([len(set(users_for(item)) & set(users)) for item, users in buyers.items()])
        yield name, (hits / [len(users) for users in buyers.values()]).mean(), hits.mean() / AUDIENCE


def words(seed):
    """The share of the top five that has the colour and the shape. Where fewer have them, the list is as short."""
    with tempfile.TemporaryDirectory() as name:
        shop = write_shop(folder := Path(name), seed=seed)
        model = fvtf.train(fvtf.Dataset(folder / "events.csv", items=folder / "items.csv", images=folder / "images"))
    hits = {"items with the shape in their title": [], "`similar --text`": []}
    for colour, shape in itertools.product(COLOURS, SHAPES):
        named = [(item, look.colour) for item, look in zip(shop.items, shop.looks, strict=True) if look.shape == shape]
        matching = {item for item, its_colour in named if its_colour == colour}
        if k := min(len(matching), 5):
            lists = [item for item, _ in named[:k]], model.similar(text=f"{colour} {shape}", k=k)["item"]
            for marks, found in zip(hits.values(), lists, strict=True):
                marks += [item in matching for item in found]
    return [(name, np.mean(marks)) for name, marks in hits.items()]


def on_retail(data):
    earlier, later, dataset = retail(data, CUT)
    model = fvtf.train(dataset)
    return list(together(model, earlier, later)), list(audiences(model, earlier, later))


def show(header, rows):
    heading(*header)
    for name, *figures in rows:
        row(name, *(f"{figure:.4f}" for figure in figures))


def run(work):
    if work.wanted("online-retail"):
        lists, users = work.ours("online-retail", on_retail, work.data)
        show(["list", "recall@10", "precision@10"], lists)
        show(["audience", f"recall@{AUDIENCE}", f"precision@{AUDIENCE}"], users)
    if work.wanted("search"):
        show(["search", "share that matches"], work.ours("search", words, seed=1))  # the demo itself has seed 0
