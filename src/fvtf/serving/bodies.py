"""The JSON that goes in and out. No value here can become SQL, a path or a URL further on."""

import base64
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StrictInt,
    WithJsonSchema,
    model_validator,
)

from fvtf.data.ids import as_ids
from fvtf.recommender.listing import By, Exclude
from fvtf.serving import limits


def _id(value: Any) -> str:
    if type(value) not in (str, int, float):
        raise ValueError("an id is a string or a number")
    if len(text := str(value)) > limits.MAX_ID:
        raise ValueError(f"an id may have {limits.MAX_ID:,} characters")
    is_plain = type(value) is not float and text and text == text.strip()
    return text if is_plain else as_ids([value])[0]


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
    except (AttributeError, ValueError):
        raise ValueError("give the picture's bytes in base64, not a path or a URL") from None


Id = Annotated[str, PlainValidator(_id), WithJsonSchema({"type": ["string", "number"]})]
Row = Annotated[dict[str, Any], PlainValidator(_row), WithJsonSchema({"type": "object"})]
Table = Annotated[list[Row], Field(max_length=limits.MAX_ROWS, fail_fast=True), AfterValidator(_table)]
Picture = Annotated[bytes, PlainValidator(_picture), WithJsonSchema({"type": "string", "contentEncoding": "base64"})]
Liked = Annotated[tuple[Id, ...], Field(max_length=limits.MAX_LIKED, fail_fast=True)]
K = Annotated[StrictInt, Field(ge=1, le=limits.MAX_K)]


def _example(**body: Any) -> ConfigDict:
    return ConfigDict(extra="forbid", json_schema_extra={"examples": [body]})


class Condition(BaseModel):
    """On a column of several values, it holds if any of them meets it; `!=` and `not in` hold if all do."""

    model_config = _example(column="price", op="<", value=30)
    column: str = Field(max_length=limits.MAX_ID, description="An item column, or `item` for the id.")
    op: Literal["=", "!=", "<", "<=", ">", ">=", "in", "not in"] = "="
    value: Annotated[Any, AfterValidator(_cell)] = Field(description="A list for `in`; null for an empty cell.")


class Predict(BaseModel):
    model_config = _example(rows=[{"user": "1", "item": "2"}])
    rows: Table = Field(description="Each has a user and an item, and may have a time and context columns.")


class Recommend(BaseModel):
    model_config = _example(user="1", k=10)
    user: Id | None = Field(None, description="Left out, the list is for a visitor known only by `liked`.")
    k: K = 10
    liked: Liked = Field((), description="Items added to the user's past, for this call only.")
    where: tuple[Condition, ...] = Field(
        (), max_length=limits.MAX_CONDITIONS, fail_fast=True, description="Items must meet all of these."
    )
    candidates: Annotated[tuple[Id, ...], Field(max_length=limits.MAX_ROWS, fail_fast=True)] | None = None
    exclude: Exclude = Field("seen", description="Which of the user's past items are left out.")
    context: Row | None = Field(None, description="Values of the context columns, such as the device.")
    by: By = Field("relevance", description="`score` orders by the probability alone.")


class Similar(BaseModel):
    model_config = _example(item="2", k=10)
    item: Id | None = None
    image: Picture | None = Field(None, description="A picture in base64, in place of `item`.")
    k: K = 10

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.item is None) == (self.image is None):
            raise ValueError("give either item or image")
        return self


class Explain(BaseModel):
    model_config = _example(user="1", item="2")
    user: Id | None = None
    item: Id
    liked: Liked = ()
    context: Row | None = None


class Events(BaseModel):
    model_config = _example(events=[{"user": "1", "item": "2", "label": 1, "time": "2025-07-05T12:00:00"}])
    events: Table = Field(description="Rows with the columns of the training events.")


class Items(BaseModel):
    model_config = _example(items=[{"item": "2", "price": 19.99}])
    items: Table = Field([], description="Each has an id and the columns to set. The others keep their values.")
    images: dict[Id, Picture] = Field({}, max_length=limits.MAX_PICTURES, description="Pictures in base64, by item.")


class Scores(BaseModel):
    scores: list[float]


class Scored(BaseModel):
    item: str
    score: float


class Recommendations(BaseModel):
    items: list[Scored]


class Neighbour(BaseModel):
    item: str
    similarity: float


class Neighbours(BaseModel):
    items: list[Neighbour]


class PastEffect(BaseModel):
    item: str
    label: int
    effect: float


class FieldEffect(BaseModel):
    side: str
    name: str
    value: Any
    effect: float


class Explanation(BaseModel):
    """Effects are in log odds, largest first."""

    user: str | None
    item: str
    score: float
    history: list[PastEffect]
    fields: list[FieldEffect]


class Refusal(BaseModel):
    detail: str
