"""A first run that needs no data."""

import os
import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fvtf.cli.options import Table
from fvtf.cli.plan import make_plan
from fvtf.cli.training import train_into

if TYPE_CHECKING:
    from fvtf import Recommender


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the shop and its models.")] = Path("fvtf-demo"),
) -> None:
    """Generate a small shop, train on it, and show the result."""
    from fvtf.cli.output import grid, show
    from fvtf.console import say
    from fvtf.shop import write_shop

    say(f"Drawing a shop in {out}. Its shoppers' tastes depend on how the products look.")
    shop = write_shop(out)
    folder, orders = out / "model", out / "orders-model"
    say("Training on its clicks, as this command would:")
    model = _train(out, "events.csv", ["items.csv"], folder)
    say("\nTraining on its views, carts and orders, with the products' sizes:")
    funnel = _train(out, "orders.csv", ["items.csv", "variants.csv"], orders, positive="purchase")

    shopper = int(shop.liking.std(axis=1)[:20].argmax())  # somebody with marked tastes
    user, looks = shop.users[shopper], dict(zip(shop.items, shop.looks, strict=True))

    def picture(item: str) -> str:
        return f"{looks[item].colour} {looks[item].pattern} {looks[item].shape}"

    favourites = dict.fromkeys(picture(shop.items[at]) for at in (-shop.liking[shopper]).argsort()[:3])
    best = model.recommend([user], 5).select("rank", "item", "score").rows()
    item = funnel.popular(1)["item"][0]
    together = funnel.similar(item, 3, by="together", distinct="product").select("rank", "item").rows()
    show(
        f"\nShopper {user} has a taste that no file states: {', '.join(favourites)}.",
        "The model has only the clicks and the pictures to go by.",
        _command("recommend", folder, "--user", user, "-k", 5) + "\n",
        grid(("rank", "item", "score", "its picture shows"), [(*row, picture(row[1])) for row in best]),
        f"\nThe best seller is {item}, a {picture(item)}. The orders tell what goes with it.",
        _command("similar", orders, "--item", item, "--by", "together", "--distinct", "product", "-k", 3) + "\n",
        grid(("rank", "item", "its picture shows"), [(*row, picture(row[1])) for row in together]),
        "\nTo see the shop and its recommendations in a browser, at http://127.0.0.1:8000:",
        _command("serve", orders),
    )


def _train(shop: Path, log: str, catalogue: list[str], out: Path, positive: str | None = None) -> Recommender:
    from fvtf.console import say

    events, users, *items = (Table(str(shop / name)) for name in (log, "users.csv", *catalogue))
    tables = [word for table in items for word in ("--items", table)]
    rule = ["--positive", positive] if positive else []
    say(_command("train", events, *tables, "--users", users, "--images", shop / "images", *rule, "--out", out) + "\n")
    return train_into(make_plan(events, items=items, users=[users], images=shop / "images", positive=positive), out)


def _command(*words: object) -> str:
    """As it can be typed here, where the environment may not be active."""
    script = os.path.join(sysconfig.get_path("scripts"), "fvtf")
    return "  " + shlex.join(["fvtf" if shutil.which("fvtf") else os.path.relpath(script), *map(str, words)])
