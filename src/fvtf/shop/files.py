"""Shoppers with hidden tastes, half a year of their visits, and the files that a real shop would have."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fvtf.errors import FolderError
from fvtf.shop.drawing import COLOURS, PATTERNS, SHAPES, Look, draw_product

MARKER = ".fvtf-shop"  # tells a folder written here from a real shop's, which has the same file names
FILES = {MARKER, "events.csv", "items.csv", "users.csv", "orders.csv", "variants.csv", "images"}
MODELS = {"model", "orders-model"}  # what `fvtf demo` trains there
START, SECONDS = np.datetime64("2025-01-06T00:00:00", "ms"), 180 * 86_400
LATE = 0.2  # the share of items, and of users, that arrive after the start
COMPANIONS = {"t-shirt": "cap", "cap": "t-shirt", "bag": "shoe", "shoe": "bag", "mug": "lamp", "lamp": "mug"}
NAMES = "Al Bel Cor Dal El Fen Hal Is Jun Kel Lor Mar Nor Or Pel Quin Ren Sol Tor Vel".split()  # noqa: SIM905
ENDINGS = "a by den dra io is la lo mar mi na o ra sen ta ton va wick".split()  # noqa: SIM905


class Shop(NamedTuple):
    """What the files do not say. `liking[u, i]` is the taste of `users[u]` for `items[i]`, in log odds."""

    users: list[str]
    items: list[str]
    looks: list[Look]
    liking: np.ndarray


def write_shop(
    folder: Path,
    *,
    items: int = 300,
    users: int = 600,
    events: int = 30_000,
    seed: int = 0,
    pictures_only: bool = False,
) -> Shop:
    """Write the FILES. An earlier shop there is replaced; its MODELS are left.

    With `pictures_only`, no column says anything about clicks: titles and categories are dealt out at random, and
    price and device have no effect.
    """
    random = np.random.default_rng(seed)
    traits = [list(SHAPES), list(COLOURS), list(PATTERNS)]
    choices = [random.integers(len(values), size=items) for values in traits]
    looks = [Look(*(values[i] for values, i in zip(traits, row, strict=True))) for row in zip(*choices, strict=True)]
    liking = sum(
        weight * _tastes(random, users, len(values))[:, chosen]
        for weight, values, chosen in zip((0.8, 1.5, 1.1), traits, choices, strict=True)
    )
    shop = Shop(_ids("u", users), _ids("p", items), looks, np.asarray(liking))

    kind = random.permutation(choices[0]) if pictures_only else choices[0]
    markup = random.normal(0, 0.3, items)
    category = [traits[0][i] for i in kind]
    catalogue = {
        "item": shop.items,
        "title": [f"{random.choice(NAMES)}{random.choice(ENDINGS)} {name}" for name in category],
        "category": category,
        "price": np.round(np.array([24, 12, 38, 19, 70, 55])[kind] * np.exp(markup)) - 0.01,
        "in_stock": random.random(items) < 0.9,
    }
    people = {
        "user": shop.users,
        "age": random.integers(18, 71, users),
        "region": random.choice(["north", "south", "east", "west"], users),
    }

    time, user, item = _visits(random, shop.liking, events)
    device = random.choice(3, events, p=[0.55, 0.35, 0.1])
    odds = shop.liking[user, item] - 1.6
    if not pictures_only:
        odds += np.array([-0.15, 0.25, 0.0])[device] - 0.8 * markup[item]
    log = {
        "user": np.array(shop.users)[user],
        "item": np.array(shop.items)[item],
        "clicked": (random.logistic(size=events) < odds).astype(int),
        "timestamp": START + (time * SECONDS).astype("timedelta64[s]"),
        "device": np.array(["phone", "desktop", "tablet"])[device],
    }
    drawings = random.integers(2**32, size=items)
    tables: dict[str, Any] = {"events": log, "items": catalogue, "users": people}
    causes = {"taste": shop.liking[user, item], "markup": markup[item]}
    tables |= {"orders": _orders(random, shop, pl.DataFrame(log | causes)), "variants": _variants(shop)}

    try:
        _clear(folder)
        for name, table in tables.items():
            pl.DataFrame(table).write_csv(folder / f"{name}.csv", datetime_format="%FT%T", float_precision=2)
        for name, look, variant in zip(shop.items, looks, drawings, strict=True):
            draw_product(look, variant).save(folder / "images" / f"{name}.jpg", quality=92, subsampling=0)
    except OSError as error:
        raise FolderError(f"Cannot write the shop to {folder}: {error}. Give --out another folder.") from error
    return shop


def _variants(shop: Shop) -> pl.DataFrame:
    """Items that look the same are one product in several sizes."""
    table = pl.DataFrame({"item": shop.items, "look": [" ".join(look) for look in shop.looks]})
    return table.select("item", product=pl.col("item").first().over("look"), size=pl.cum_count("item").over("look"))


def _orders(random: np.random.Generator, shop: Shop, log: pl.DataFrame) -> pl.DataFrame:
    """The funnel behind the clicks: each is a view, and some go on to a cart and an order, often with a companion.

    Taste fills the cart, and a low price completes the order.
    """
    views = log.filter(clicked=1)
    carts = views.filter(views["taste"] - 1.5 > random.logistic(size=len(views)))
    bought = carts.filter(1 - 4 * carts["markup"] > random.logistic(size=len(carts)))
    by_look = {(look.shape, look.colour): item for item, look in zip(shop.items, shop.looks, strict=True)}
    companions = [by_look.get((COMPANIONS[look.shape], look.colour)) for look in shop.looks]
    offered = bought.with_columns(pl.col("item").replace(shop.items, companions)).drop_nulls()
    added = offered.filter(random.random(len(offered)) < 0.6)
    steps = [(views, "view", 0), (carts, "cart", 1), (bought, "purchase", 5)]
    steps += [(offered, "view", 2), (added, "cart", 3), (added, "purchase", 5)]
    return pl.concat(
        rows.select("user", "item", pl.col("timestamp") + pl.duration(minutes=minutes), event=pl.lit(event))
        for rows, event, minutes in steps
    ).sort("timestamp", maintain_order=True)


def _ids(letter: str, count: int) -> list[str]:
    return [f"{letter}{number:04}" for number in range(1, count + 1)]


def _tastes(random: np.random.Generator, users: int, values: int) -> np.ndarray:
    """[users, values]: a fashion that all follow, and each shopper's own taste around it."""
    fashion = random.permutation(np.linspace(-0.6, 0.6, values))
    own = random.normal(size=(users, values))
    return fashion + own - own.mean(1, keepdims=True)


def _visits(random: np.random.Generator, liking: np.ndarray, events: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The time (0 to 1), user and item of each event. Shoppers lean towards what they like, among what is on sale."""
    users, items = liking.shape
    joined, listed = (
        random.permutation(np.r_[np.zeros(count - int(LATE * count)), random.uniform(0.4, 0.97, int(LATE * count))])
        for count in (users, items)
    )
    time = np.sort(random.random(events))
    user = _draw(random, np.exp(random.normal(0, 0.5, size=users)), joined, time)
    item = np.empty(events, int)
    order = np.argsort(user, kind="stable")
    for row, visits in enumerate(np.split(order, np.searchsorted(user[order], np.arange(1, users)))):
        item[visits] = _draw(random, np.exp(0.25 * liking[row]), listed, time[visits])
    return time, user, item


def _draw(random: np.random.Generator, weights: np.ndarray, arrival: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For each time, one of those that have arrived by then, by weight."""
    order = np.argsort(arrival, kind="stable")
    totals = np.cumsum(weights[order])
    reach = totals[np.searchsorted(arrival[order], time, side="right") - 1]
    return order[np.searchsorted(totals, random.random(len(time)) * reach)]


def _clear(folder: Path) -> None:
    found = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if foreign := sorted(found - FILES - MODELS if MARKER in found else found):
        raise FolderError(f"{folder} holds {foreign[0]}, which is not part of a demo shop. Give --out a new folder.")
    if "images" in found:
        shutil.rmtree(folder / "images")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    (folder / "images").mkdir()
