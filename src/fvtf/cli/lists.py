"""The commands that give lists."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from fvtf.cli.library import load, together
from fvtf.cli.options import (
    Circumstances,
    Device,
    Encoding,
    History,
    Length,
    Liked,
    Model,
    Results,
    Table,
    assignments,
    table_option,
)
from fvtf.errors import ConfigError
from fvtf.process import one_blas_thread

if TYPE_CHECKING:
    from fvtf.data.query import Options

Where = Annotated[str | None, Option(metavar="SQL", help="A condition on item columns, as in 'price < 20'.")]
Candidates = Annotated[Table | None, table_option("A table of the only items to offer.")]
Value = Annotated[str | None, Option(metavar="COLUMN", help="Rank by expected value: times this item column.")]
Boost = Annotated[
    list[str] | None, Option(metavar="SQL FACTOR", help="Favour the items that meet a condition. Repeatable.")
]
Distinct = Annotated[str | None, Option(metavar="COLUMN", help="One item for each value, such as one size of a shirt.")]
Diversity = Annotated[float, Option(metavar="0..1", help="How much an item loses for being like those above it.")]
Pin = Annotated[list[str] | None, Option(metavar="ID", help="An item that comes first. Repeatable.")]
Exclude = Annotated[
    Literal["auto", "seen", "liked", "none"],
    Option(help="Which past items to leave out. Auto lets back what this log shows that people come back to."),
]


def recommend(
    model: Model,
    user: Annotated[list[str] | None, Option(metavar="ID", help="A user, known or not. Repeatable.")] = None,
    table: Annotated[Table | None, table_option("A table with a user column.", "--for")] = None,
    everyone: Annotated[bool, Option("--all", help="Every known user.")] = False,
    liked: Liked = None,
    history: History = None,
    k: Length = 10,
    out: Results = None,
    exclude: Exclude = "auto",
    context: Circumstances = None,
    by: Annotated[
        Literal["relevance", "score"], Option(help="The order. Relevance also weighs what the user would come to.")
    ] = "relevance",
    goal: Annotated[str | None, Option(metavar="NAME", help="The goal to rank by, if not the first.")] = None,
    where: Where = None,
    candidates: Candidates = None,
    value: Value = None,
    boost: Boost = None,
    distinct: Distinct = None,
    diversity: Diversity = 0,
    pin: Pin = None,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """List the best items for users or a visitor.

    Gives user, rank, item and score. With no user, the list is for a visitor known only by --liked or --history.
    """
    if sum(map(bool, (user, table, everyone))) > 1:
        raise ConfigError("--user, --for and --all each say whom the lists are for. Give one of them.")
    circumstances = assignments("--context", context, "device=phone")
    options = _options(where, candidates, value, boost, distinct, diversity, pin, encoding)
    one_blas_thread()
    with together(device) as first:
        from fvtf.cli import output
        from fvtf.console import say
        from fvtf.data.query import EVERYONE, Query

        output.check_destination(out)
        users = EVERYONE if everyone else table or user or None
        if users is None and not liked and not history:
            say("This is the list for a visitor with no past. For others, give --user, --for, --all or --liked.")
        query = Query(
            users=users,
            k=k,
            liked=liked or (),
            history=history,
            exclude=exclude,
            context=circumstances,
            by=by,
            goal=goal,
            **options,
        )
        loaded = load(model, device)
        with loaded.store.writing_out(out if first else None):
            output.give_table(loaded.recommend_in_parts(query), out, first)


def similar(
    model: Model,
    item: Annotated[list[str] | None, Option(metavar="ID", help="An item. Repeatable, as for a cart.")] = None,
    everything: Annotated[bool, Option("--all", help="A list for every item.")] = False,
    image: Annotated[Path | None, Option(metavar="FILE", help="Any picture.")] = None,
    text: Annotated[str | None, Option(metavar="WORDS", help="Words to find in the pictures and the text.")] = None,
    by: Annotated[Literal["alike", "together"], Option(help="What is alike, or what is bought together.")] = "alike",
    user: Annotated[str | None, Option(metavar="ID", help="Lean to this user's taste.")] = None,
    k: Length = 10,
    out: Results = None,
    where: Where = None,
    candidates: Candidates = None,
    value: Value = None,
    boost: Boost = None,
    distinct: Distinct = None,
    diversity: Diversity = 0,
    pin: Pin = None,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """List what is like some items, a picture or words.

    Gives rank, item and similarity. With --all, the column for_item comes first.
    """
    if [item or None, everything or None, image, text].count(None) != 3:
        raise ConfigError("Say what the items should be like, with either --item, --all, --image or --text.")
    options = _options(where, candidates, value, boost, distinct, diversity, pin, encoding)
    from fvtf.cli import output
    from fvtf.data.query import Query

    output.check_destination(out)
    loaded = load(model, device)
    if everything:
        output.give_table(loaded.similar_in_parts(Query(users=user, k=k, **options), by), out)
    else:
        output.give_table([loaded.similar(item or None, k, image=image, text=text, by=by, user=user, **options)], out)


def popular(
    model: Model,
    days: Annotated[float | None, Option(metavar="N", help="Count only the log's last days.")] = None,
    trending: Annotated[bool, Option("--trending", help="Rank by the rise over the days before.")] = False,
    k: Length = 10,
    out: Results = None,
    where: Where = None,
    candidates: Candidates = None,
    value: Value = None,
    boost: Boost = None,
    distinct: Distinct = None,
    diversity: Diversity = 0,
    pin: Pin = None,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """List best sellers, or what is trending.

    Gives rank, item and score: the number of positive events.
    """
    options = _options(where, candidates, value, boost, distinct, diversity, pin, encoding)
    from fvtf.cli import output

    output.check_destination(out)
    output.give_table([load(model, device).popular(k, days=days, trending=trending, **options)], out)


def audience(
    model: Model,
    item: Annotated[str, Option(metavar="ID", help="The item, which may be new.")],
    k: Length = 10,
    out: Results = None,
    exclude: Exclude = "auto",
    where: Annotated[str | None, Option(metavar="SQL", help="A condition on user columns.")] = None,
    candidates: Annotated[Table | None, table_option("A table of the only users to list.")] = None,
    value: Annotated[str | None, Option(metavar="COLUMN", help="Rank by expected value: times this column.")] = None,
    boost: Annotated[
        list[str] | None, Option(metavar="SQL FACTOR", help="Favour the users who meet a condition. Repeatable.")
    ] = None,
    distinct: Annotated[str | None, Option(metavar="COLUMN", help="One user for each value, such as a home.")] = None,
    pin: Annotated[list[str] | None, Option(metavar="ID", help="A user who comes first. Repeatable.")] = None,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """List the best users for an item.

    Gives rank, user and score.
    """
    options = _options(where, candidates, value, boost, distinct, 0, pin, encoding)
    from fvtf.cli import output

    output.check_destination(out)
    loaded = load(model, device)
    users = loaded.audience(item, k, exclude=exclude, **options)
    with loaded.store.writing_out(out):
        output.give_table([users], out)


def with_boosts_split(arguments: list[str]) -> list[str]:
    """Typer has no repeatable option of two values, so `--boost A B` becomes `--boost A --boost B`."""
    split: list[str] = []
    for place, argument in enumerate(arguments):
        before = ["", "", *arguments][place : place + 2]
        is_factor = before[0] == "--boost" or before[1].startswith("--boost=")
        split += ["--boost", argument] if is_factor else [argument]
    return split


def _options(
    where: str | None,
    candidates: Table | None,
    value: str | None,
    boost: list[str] | None,
    distinct: str | None,
    diversity: float,
    pin: list[str] | None,
    encoding: str | None,
) -> Options:
    conditions, factors = (boost or [])[::2], (boost or [])[1::2]
    try:
        boosts = list(zip(conditions, map(float, factors), strict=True))
    except ValueError:
        raise ConfigError("--boost takes a condition in quotes and a factor, as in --boost 'price < 20' 1.5.") from None
    rules: Options = {"value": value, "boost": boosts, "distinct": distinct, "diversity": diversity, "pin": pin or ()}
    return rules | {"where": where, "candidates": candidates, "encoding": encoding}
