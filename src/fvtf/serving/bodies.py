"""The JSON that comes in. No value here can become SQL, a path or a URL further on."""

import base64
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictInt,
    WithJsonSchema,
    model_validator,
)

from fvtf.data.filters import ORDERS, Call, Name, call
from fvtf.data.query import By, Exclude, Likeness, Options, Query
from fvtf.data.schema import SIDES
from fvtf.serving import limits

_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in "\x1c\x1d\x1e\x1f")  # Unicode's


def _id(value: Any) -> str:
    """As `as_ids` reads it, which would take longer for one id than the rest of a request does."""
    if type(value) not in (str, int, float):
        raise ValueError("an id is a string or a number")
    if type(value) is float:
        if not abs(value) < 2**53:
            raise ValueError("this id is a float that has lost its last digits. Send it as a string")
        value = int(value) if value.is_integer() else value
    if not 0 < len(text := str(value).strip(_SPACES)) <= limits.MAX_ID:
        raise ValueError(f"an id may not be empty, or longer than {limits.MAX_ID:,} characters")
    return text


def _cell(value: Any) -> Any:
    if type(value) is list and len(value) > limits.MAX_LIST:
        raise ValueError(f"a list may have {limits.MAX_LIST:,} values")
    for part in value if type(value) is list else (value,):
        if type(part) in (list, dict):
            raise ValueError("a value is a string, a number, true, false, null or a list of those")
        if type(part) is str and len(part) > limits.MAX_TEXT:
            raise ValueError(f"a value may have {limits.MAX_TEXT:,} characters")
    return value


def _row(row: Any) -> dict[str, Any]:
    if type(row) is not dict:
        raise ValueError("give an object of column names and values")
    if len(row) > limits.MAX_COLUMNS:
        raise ValueError(f"a row may have {limits.MAX_COLUMNS:,} columns")
    for value in row.values():
        _cell(value)
    return row


def _table(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    columns = len({name for row in rows for name in row})
    if columns > limits.MAX_COLUMNS or columns * len(rows) > limits.MAX_VALUES:
        raise ValueError(f"the rows together may have {limits.MAX_COLUMNS:,} columns and {limits.MAX_VALUES:,} cells")
    return rows


def _picture(value: Any) -> bytes:
    try:
        return base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
    except AttributeError, ValueError:
        raise ValueError("give the picture's bytes in base64, not a path or a URL") from None


def _few(pictures: Any) -> Any:
    if type(pictures) is dict and len(pictures) > limits.MAX_PICTURES:
        raise ValueError(f"a request may have {limits.MAX_PICTURES:,} pictures")
    return pictures


Id = Annotated[str, PlainValidator(_id), WithJsonSchema({"type": ["string", "number"]})]
Row = Annotated[dict[str, Any], PlainValidator(_row), WithJsonSchema({"type": "object"})]
Table = Annotated[list[Row], Field(max_length=limits.MAX_ROWS, fail_fast=True), AfterValidator(_table)]
Picture = Annotated[bytes, PlainValidator(_picture), WithJsonSchema({"type": "string", "contentEncoding": "base64"})]
Liked = Annotated[tuple[Id, ...], Field(max_length=limits.MAX_LIKED, fail_fast=True)]
Ids = Annotated[tuple[Id, ...], Field(max_length=limits.MAX_ROWS, fail_fast=True)]
K = Annotated[StrictInt, Field(ge=1, le=limits.MAX_K)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        """Stops at the first, where pydantic would build an error for each of a million."""
        for name in given if type(given) is dict else ():
            if name not in cls.__pydantic_fields__:
                raise ValueError(f"there is no field {name[:60]!r}. The fields are: {', '.join(cls.model_fields)}")
        return given


class Condition(Body):
    """On a column of several values, it holds if any of them meets it; `!=` and `not in` hold if all do."""

    column: str = Field(max_length=limits.MAX_ID, description="An item column, or `item` for the id.")
    op: Literal["=", "!=", "<", "<=", ">", ">=", "in", "not in"] = "="
    value: Annotated[Any, AfterValidator(_cell)] = Field(description="A list for `in`; null for an empty cell.")

    @model_validator(mode="after")
    def _fitting_value(self) -> Self:
        if isinstance(self.value, list) != self.op.endswith("in"):
            raise ValueError(f"{self.op!r} takes {'a list' if self.op.endswith('in') else 'one value'}")
        for value in self.values if self.column in SIDES and self.value is not None else ():
            _id(value)
        return self

    @property
    def values(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else [self.value]

    def tree(self) -> Call:
        negated, column = self.op in ("!=", "not in"), Name(self.column)
        if self.op in ORDERS:
            return call(self.op, column, self.value)
        test = call("is null", column) if self.value is None else call("in", column, *self.values)
        return call("not", test) if negated else test


class Predict(Body):
    rows: Table = Field(description="Each has the ids that training had, and may have a time and context columns.")


Where = Annotated[tuple[Condition, ...], Field(max_length=limits.MAX_CONDITIONS, fail_fast=True)]
ColumnName = Annotated[str, Field(max_length=limits.MAX_ID)]


def tree(conditions: Where) -> Call | None:
    return call("and", *(each.tree() for each in conditions)) if conditions else None


class Boost(Body):
    where: Where = Field(min_length=1)
    factor: float = Field(gt=0, allow_inf_nan=False)


class Listing(Body):
    """What every list takes. The columns and ids are those of items, or in an audience of users."""

    k: K = 10
    where: Where = Field((), description="Those listed must meet all of these.")
    candidates: Ids | None = Field(None, description="The only ones to list.")
    value: ColumnName | None = Field(None, description="Rank by expected value: times this column, such as the price.")
    boost: tuple[Boost, ...] = Field((), max_length=limits.MAX_BOOSTS, fail_fast=True, description="Below 1, buries.")
    distinct: ColumnName | None = Field(None, description="One entry for each value of this column.")
    diversity: float = Field(0, ge=0, le=1, description="How much an item loses for being like those above it.")
    pin: tuple[Id, ...] = Field((), max_length=limits.MAX_K, fail_fast=True, description="These come first.")

    def options(self) -> Options:
        return {
            "where": tree(self.where),
            "candidates": self.candidates,
            "value": self.value,
            "boost": tuple((tree(each.where), each.factor) for each in self.boost),
            "distinct": self.distinct,
            "diversity": self.diversity,
            "pin": self.pin,
        }


class Personal(Listing):
    user: Id | None = None
    signature: str = Field("", max_length=64, description="Of `user`. Only the read token needs it.")


class Recommend(Personal):
    user: Id | None = Field(None, description="Left out, the list is for a visitor known only by `liked` or `history`.")
    liked: Liked = Field((), description="Items added to the user's past, for this call only.")
    history: Table | None = Field(None, description="Events added to the user's past, in order, for this call only.")
    exclude: Exclude = Field("auto", description="Which of the user's past items are left out.")
    context: Row | None = Field(None, description="Values of the context columns, such as the device.")
    goal: ColumnName | None = Field(None, description="Of a model with several: the one to rank by.")
    by: By = Field("relevance", description="`score` orders by the probability alone.")

    @property
    def is_quick(self) -> bool:
        """Whether it costs little enough to be ranked with others, but for any rules and the user's past."""
        values = len(self.liked) + len(self.history or ()) + len(self.candidates or ())
        values += sum(len(each.values) for each in self.where)
        few = values <= limits.BATCHED_VALUES and len(self.where) <= limits.BATCHED_CONDITIONS
        return few and self.k <= limits.BATCHED_K and self.by == "relevance"

    def query(self) -> Query:
        return Query(
            users=self.user,
            k=self.k,
            liked=self.liked,
            history=self.history or None,
            exclude=self.exclude,
            context=self.context,
            goal=self.goal,
            by=self.by,
            strict=True,
            **self.options(),
        )


class Similar(Personal):
    item: Id | None = None
    items: tuple[Id, ...] = Field((), max_length=limits.MAX_CART, fail_fast=True, description="Several, as in a cart.")
    image: Picture | None = Field(None, description="A picture in base64.")
    text: str | None = Field(None, max_length=limits.MAX_ID, description="Words to find in the pictures and the text.")
    by: Likeness = Field("alike", description="`together` gives what is bought with the items.")
    user: Id | None = Field(None, description="The order leans to this user's taste.")

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if [self.item, self.items or None, self.image, self.text].count(None) != 3:
            raise ValueError("give either item, items, image or text")
        return self


class Popular(Listing):
    days: float | None = Field(None, gt=0, description="Count only the log's last days.")
    trending: bool = Field(False, description="Rank by the rise over the days before.")


class Audience(Listing):
    item: Id
    k: int = Field(10, ge=1, le=limits.MAX_ROWS, strict=True)
    diversity: float = Field(0, ge=0, le=0, description="An audience has none.")
    exclude: Exclude = Field("auto", description="Whether users who have met the item are left out.")


class Explain(Body):
    user: Id | None = None
    item: Id
    liked: Liked = ()
    context: Row | None = None


class Events(Body):
    events: Table = Field(description="Rows with the columns of the training events.")


class Items(Body):
    items: Table = Field([], description="Each has an id and the columns to set. The others keep their values.")
    images: Annotated[dict[Id, Picture], BeforeValidator(_few)] = Field({}, description="Pictures in base64, by item.")
    relist: Ids = Field((), description="Delisted items to offer again. No other change does that.")


class Remove(Body):
    users: Ids = Field(default=(), description="All that is stored about them is erased, for good.")
    items: Ids = Field(default=(), description="They are delisted: in no list until they are relisted.")
