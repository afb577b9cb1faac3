"""Which column is the user, the item, the label and the time, from the names that people give them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from fvtf.data.schema import GOAL, ITEM, LABEL, TIME, USER
from fvtf.errors import DataError

ID_WORDS = ("id", "ids", "key", "no", "nr", "number", "code", "idx", "uuid")


def _keys(nouns: str) -> list[set[str]]:
    """With an ending such as "id" first: beside `product_id`, `product` is the product's name."""
    endings = (ID_WORDS, ("", "s"))
    tiers = [{noun + end for noun in nouns.split() for end in ends} for ends in endings]
    return [tiers[0] | {"id" + noun for noun in nouns.split()}, tiers[1]]


NO_HEADER = "The first row looks like data: add a header row, or name the events' columns with --columns user,item,..."
_PEOPLE = "customer cust client visitor member account reader viewer listener shopper buyer reviewer player person"
_GROUPS = "household family subscriber student patient"
_THINGS = "product prod movie film book article video song track ad news listing content game recipe post offer goods"
_CLICKS = {"click", "clicked", "isclick", "isclicked", "hasclicked", "wasclicked", "clk"}
_PURCHASES = {"converted", "conversion", "purchase", "purchased", "bought"}
_REQUESTS = "request req impression slate query search srch pageview display auction serp ranking"
_SHOWN = ("", "ad", "item", "display", "list", "result", "slot", "banner")
# For each role, tiers of plain names. A name in an earlier tier wins; two in one tier are a question for the user.
NAMES: dict[str, list[set[str]]] = {
    USER: [*_keys("user"), {"uid"}, *_keys(_PEOPLE), {"username", "cookieid"}, *_keys("session"), _keys(_GROUPS)[0]],
    ITEM: [
        *_keys("item"),
        {"iid"},
        _keys(_THINGS)[0] | {"sku", "skuid", "isbn", "asin", "stockcode"},
        {"productsku", "itemsku", "variantsku", "lineitemsku", "parentasin", "variantid", "variationid"},
        _keys(_THINGS)[1],
        {"creativeid", "bannerid"},
    ],
    LABEL: [
        {"label", "labels"},
        _CLICKS,
        {"target", "y", "like", "liked", "response"} | _PURCHASES,
        {"rating", "ratings", "stars", "overall"},
        {"event", "eventtype", "eventname", "action", "actiontype", "interaction", "interactiontype", "feedback"}
        | {"behavior", "behaviour", "behaviortype", "behaviourtype", "outcome"},
        {"type", "score", "clicks", "vote", "grade"},
    ],
    TIME: [
        {"timestamp", "ts", "datetime", "eventtime", "eventtimestamp", "unixtime", "unixtimestamp", "unixreviewtime"}
        | {"timestampms", "tsms", "timems", "epoch", "epochms"},
        {"time"},
        {"createdat", "created", "date", "eventdate", "dt"},
        {noun + "date" for noun in ("order", "invoice", "purchase", "transaction", "review")} | {"datecreated"},
    ],
    "session": [*_keys("session visit"), {"usersession", "sid", "sessionhash"}],
    "order": [
        _keys("order invoice transaction basket receipt")[0] - {"ordernumber"} | {"order", "invoice", "basket"},
        {"ordernumber"},
    ],
    "count": [
        {
            "quantity",
            "qty",
            "units",
            "lineitemquantity",
            "itemquantity",
            "quantityrefund",
            "qtyordered",
            "quantitypurchased",
        },
        {kind + "count" for kind in ("", "purchase", "play", "listen", "view", "click")} | {"cnt", "plays", "listens"},
    ],
    "status": [{"financialstatus", "paymentstatus"}, {"orderstatus"}, {"status"}],
    "request": [_keys(_REQUESTS)[0] | {"qid", "request", "slate"}],
    "position": [{kind + place for kind in _SHOWN for place in ("position", "pos", "rank")}, {"slot"}],
    "weight": [{kind + "weight" for kind in ("sample", "sampling", "instance", "row", "importance")}, {"weight"}],
    "impressions": [{"impressions", "imps", "impr", "impressioncount"}, {"views", "shown", "displays"}],
    GOAL: [_CLICKS | _PURCHASES],
}


def bare(name: str) -> str:
    """Without the type that RecBole's headers give."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


def plain(name: str) -> str:
    """`User-ID`, `userId`, `user_id` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r"[\W_]+", "", bare(name).casefold())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare(name)).casefold())


def spelled(columns: Iterable[str], name: str) -> str | None:
    """The column called `name`, or the only one that differs from it in case and punctuation alone."""
    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if plain(column) == plain(name) != ""]
    return alike[0] if len(alike) == 1 else None


def usual_names(columns: Iterable[str], role: str) -> list[list[str]]:
    """The columns that could have `role`, in tiers from the likeliest down."""
    ranked = [(tier, column) for column in columns if (tier := _tier(column, role)) is not None]
    return [[column for at, column in ranked if at == tier] for tier in sorted({tier for tier, _ in ranked})]


def find_role(columns: Sequence[str], role: str, where: str) -> str | None:
    tiers = usual_names(columns, role)
    if tiers and len(tiers[0]) > 1:
        raise DataError(f"{where}: the {role} could be {' or '.join(map(repr, tiers[0]))}. Choose with --{role}-col.")
    return tiers[0][0] if tiers else None


def names_an_id(name: str) -> bool:
    return bool(set(ID_WORDS) & set(words(name)[-1:]))


def names_an_item(name: str) -> bool:
    """Such as `game-title` or `Lineitem name`."""
    return plain(name) in {noun + end for noun in ("item", "lineitem", *_THINGS.split()) for end in ("name", "title")}


def looks_like_data(header: Iterable[str]) -> bool:
    return any(re.fullmatch(r"[\d.]+", name) for name in header)


def no_column(where: str, role: str, columns: Sequence[str], fix: str) -> DataError:
    fix = NO_HEADER if looks_like_data(columns) else fix
    shown = ", ".join(column[:60] for column in columns[:40]) or "none"
    return DataError(f"{where} has no {role} column. Its columns are: {shown}. {fix}")


@lru_cache(4096)
def _tier(column: str, role: str) -> int | None:
    name = plain(column)
    if role == LABEL and words(column)[-1:] == ["rating"] and not {"avg", "average", "mean"} & set(words(column)):
        name = "rating"  # Book-Rating, star_rating
    return next((tier for tier, names in enumerate(NAMES[role]) if name in names), None)
