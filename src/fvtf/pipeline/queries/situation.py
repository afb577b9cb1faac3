"""What a caller says about the moment of a request: events and items that were just liked, and the context."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from fvtf.data.cells import typed
from fvtf.data.feature_store import OWNER, FeatureStore
from fvtf.data.fields import Coded
from fvtf.data.history import Past
from fvtf.data.ids import series_of
from fvtf.data.outcomes import outcomes
from fvtf.data.query import Query
from fvtf.data.schema import TIME, USER
from fvtf.errors import ConfigError
from fvtf.io.reading import typed_events
from fvtf.io.roles import spelled
from fvtf.io.side_tables import key_names
from fvtf.io.tables import name_of, read_table

_ONE_ROW = pl.DataFrame({"\x1f": [0]})


def with_liked(data: FeatureStore, past: Past, liked: Sequence[Sequence[int] | np.ndarray]) -> Past:
    """`past` in which owner `n` has just liked the item rows `liked[n]`."""
    distinct = [np.unique(np.asarray(rows, np.int32)) for rows in liked]
    owner = np.repeat(np.arange(len(liked)), [len(rows) for rows in distinct])
    if not len(owner):
        return past
    data.schema.require(USER, "follow liked items")
    time = data.now_of(past)[owner] - bool(data.schema.time)
    return past.joined(Past.of(owner, np.concatenate(distinct), time, np.ones(len(owner), np.int8), past.owners))


def read_session(data: FeatureStore, query: Query) -> pl.DataFrame:
    """Typed events for `with_history`. A table that names no users belongs to whomever the list is for."""
    data.schema.require(USER, "take a history")
    table = read_table(query.history, query.encoding, data.schema.header)
    anonymous = not key_names(table.columns, data.schema, USER)
    if anonymous and table.width:
        table = table.with_columns(pl.lit("visitor").alias(data.schema.keys(USER)[0]))
    where = name_of(query.history, "history")
    events = typed_events(table, data.schema, where, labelled=True, timed=False, strict=query.strict)
    events = outcomes(events, data.schema)
    return events.drop(USER) if anonymous else events


def with_history(data: FeatureStore, past: Past, names: Sequence[str | None] | pl.Series, events: pl.DataFrame) -> Past:
    """`past`, whose owners have these ids, with their `events`. Those without a time follow it in their order."""
    owners = pl.DataFrame({USER: pl.Series(names, dtype=pl.String)}).with_row_index(OWNER)
    if USER in events:
        events = events.join(owners, on=USER, maintain_order="left")
    else:
        events = owners.join(events, how="cross", maintain_order="left_right")
    if events.is_empty():
        return past
    owner, coded = events[OWNER].to_numpy().astype(np.int64), data.code(events)
    time = coded.time
    if data.schema.time:
        places = events.select(pl.int_range(pl.len()).over(OWNER)).to_series().to_numpy()
        latest = events.select(pl.col(TIME).max().over(OWNER)).to_series().fill_null(0).to_numpy()
        following = np.maximum(data.now_of(past)[owner], latest + 1) + places
        time = np.where(events[TIME].is_null().to_numpy(), following, time)
    return past.joined(Past.of(owner, coded.item, time, coded.label, past.owners))


def neutral_context(data: FeatureStore, given: Mapping[str, Any]) -> Coded:
    """One row of context. A column that is not `given` is empty, as it is for `predict`."""
    if not given:
        return data.context(_ONE_ROW)
    columns = {name: column for column in data.schema.context for name in (column.name, column.source) if name}
    cells = {}
    for key, value in given.items():
        if (name := spelled(columns, str(key))) is None:
            known = ", ".join(column.source or column.name for column in data.schema.context)
            raise ConfigError(f"The model has no context column {key!r}. It has {known or 'none'}.")
        if columns[name].name in cells:
            raise ConfigError(f"The context names the column {name!r} twice.")
        cells[columns[name].name] = typed(series_of([value]).alias(name), columns[name], "the context")
    return data.context(pl.DataFrame(cells))
