"""The items, or users, that a request names or lets through, as rows and masks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from os.path import exists
from typing import Any

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data.entities import UNKNOWN
from fvtf.data.feature_store import FeatureStore
from fvtf.data.filters import Cells, Filter, meeting
from fvtf.data.ids import as_ids
from fvtf.data.query import Query
from fvtf.data.schema import ITEM, USER, Column, Entity, Schema
from fvtf.errors import ConfigError, DataError
from fvtf.io.reading import read_ids
from fvtf.io.roles import spelled
from fvtf.io.tables import named_like_a_table


def with_ids_read[Q: Query](data: FeatureStore, query: Q) -> Q:
    """What can be read only once, or only slowly, becomes lists of ids."""
    candidates = None if query.candidates is None else ids_in(data, query.side, query.candidates, query.encoding)
    return replace(
        query, liked=id_list(query.liked), candidates=candidates, pin=list(dict.fromkeys(id_list(query.pin)))
    )


def eligible(data: FeatureStore, query: Query, among: np.ndarray | None = None) -> np.ndarray:
    """A mask of the listed rows that meet the query's condition and are among its candidates. Do not change it."""
    data.schema.require(ITEM, "make lists")
    side = query.side
    if query.where is None and query.candidates is None and among is None:
        return listed(data, side)
    mask = listed(data, side) & (True if among is None else among)
    if query.where is not None:
        mask &= matching(data.side(side).frame, data.schema, query.where, side)
    if query.candidates is not None:
        named = np.zeros(len(mask), bool)
        named[known_rows(data, query.candidates, "candidates", side)] = True
        mask &= named
    if not mask.any():
        say(f"No {side} passes the filters.")
    return mask


def listed(data: FeatureStore, side: Entity) -> np.ndarray:
    """A mask of the items that are not delisted, or of the users who are not erased."""
    return data.items.listed if side == ITEM else data.users.frame[USER].is_not_null().to_numpy()


def matching(frame: pl.DataFrame, schema: Schema, condition: Filter, side: Entity = ITEM) -> np.ndarray:
    """A mask over the rows of the item table, or of the user table. A string is SQL."""
    if isinstance(condition, str):
        from fvtf.data.sql import parse

        condition = parse(condition)
    return meeting(condition, partial(cells_of, frame, schema, side=side), len(frame))


def columns_of(frame: pl.DataFrame, declared: Iterable[Column], key: str) -> dict[str, Column]:
    """The columns that a person can read and filter by, under their names in the user's table, without the id."""
    known = {column.name: column for column in declared}
    columns = [known.get(name) or Column(name=name, kind="categorical") for name in frame.columns if name != key]
    readable = [c for c in columns if c.kind not in ("image", "vector") and not c.name.startswith("\x1f")]
    return {column.source or column.name: column for column in readable}


def cells_of(frame: pl.DataFrame, schema: Schema, name: str, side: Entity = ITEM) -> Cells:
    features = columns_of(frame, schema.items if side == ITEM else schema.users, side)
    columns = dict.fromkeys((*schema.keys(side), side), Column(name=side, kind="text")) | features
    if known := spelled(columns, name):
        return Cells(frame[columns[known].name], columns[known])
    left_out = any(each.table == f"{side}s" and spelled([each.name], name) for each in schema.left_out)
    why = f"The {side} column {name!r} was not kept" if left_out else f"There is no {side} column {name[:60]!r}"
    names = ", ".join([schema.keys(side)[0], *features])
    raise ConfigError(f"{why}. There are: {names}. In SQL, text goes in single quotes.")


def item_rows(data: FeatureStore, items: Any) -> np.ndarray:
    """The rows of ids that must all be known."""
    data.schema.require(ITEM, "be asked about an item")
    ids = id_list(items)
    rows = data.items.rows(ids)
    if len(unknown := np.flatnonzero(rows == UNKNOWN)):
        raise DataError(f"The model knows no item {ids[unknown[0]]!r}. Check the id, or add the item first.")
    return rows


def some_rows(data: FeatureStore, items: Any, what: str) -> np.ndarray:
    """The rows of those ids that are known. It is a mistake if none is."""
    ids = id_list(items)
    return rows if len(rows := known_rows(data, ids, what)) else item_rows(data, ids)


def known_rows(data: FeatureStore, ids: Sequence[str], what: str, side: Entity = ITEM) -> np.ndarray:
    rows, absent = data.side(side).rows(ids), "not in the catalogue" if side == ITEM else "unknown"
    note_unknown(ids, rows, f"{what} are {absent}, and are left out")
    return rows[rows != UNKNOWN]


def note_unknown(ids: Sequence[str], rows: np.ndarray, what: str) -> None:
    if len(unknown := np.flatnonzero(rows == UNKNOWN)):
        say(f"{len(unknown):,} of {len(ids):,} {what}. The first is {ids[unknown[0]]!r}.")


def ids_in(data: FeatureStore, side: Entity, given: Any, encoding: str | None) -> list[str]:
    """The distinct ids in a table, a collection or a lone id. A string is a path unless it is plainly an id."""
    if isinstance(given, str):
        table = not data.known(side, given.strip()) and (named_like_a_table(given) or exists(given))
    elif isinstance(given, list | tuple):
        table = bool(given) and isinstance(given[0], Mapping)
    else:
        table = isinstance(given, PathLike | Mapping | pl.LazyFrame) or hasattr(given, "columns")
    return read_ids(given, data.schema, side, encoding) if table else list(dict.fromkeys(id_list(given)))


def id_list(ids: Any) -> list[str]:
    ids = ids.to_pylist() if hasattr(ids, "to_pylist") else ids
    ids = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    if isinstance(ids, list | tuple) and all(type(each) is str and each and each == each.strip() for each in ids):
        return list(ids)  # as a request has them; reading a column would cost as much as ranking
    return as_ids(ids)
