"""What a data set holds and how it was understood, printed before training."""

import os

import polars as pl
from rich.console import Group
from rich.text import Text

from fvtf.console import table_of
from fvtf.data.schema import GOAL, ITEM, LABEL, TIME, USER, WEIGHT, Column, Schema
from fvtf.data.spellings import folded, is_folded
from fvtf.errors import DataError
from fvtf.io.catalogue import Catalogue
from fvtf.io.kinds import is_constant
from fvtf.io.pictures import decode, read_file

FEW_EVENTS = 1000
TINY = 1000  # bytes
WITHOUT = {
    USER: "With no user column (--user-col) there are no histories, no personal lists, and no users to erase.",
    ITEM: "With no item column (--item-col) there are scores, and no lists, similar items or explanations.",
}


def summarise(
    schema: Schema, events: pl.DataFrame, valid: pl.DataFrame | None, rows: int, users: Catalogue, items: Catalogue
) -> Group:
    """`rows` is the number of rows in the events' source, of which `events` were kept."""
    labels, total, heading = events.get_column(f"{GOAL}{schema.label}", default=events[LABEL]), len(events), ""
    if WEIGHT in events and schema.label:
        labels, total, heading = labels * events[WEIGHT], round(events[WEIGHT].sum()), f"{rows:,} rows stand for "
    positives = round(labels.sum())
    classes = f"{positives:,} positive ({positives / total:.1%})" if schema.label else "all clicks"
    heading += f"{total:,} events, {classes}"
    heading += f"; {len(users.table):,} users" * bool(schema.user) + f"; {len(items.table):,} items" * bool(schema.item)
    heading += "" if valid is None else f"; {len(valid):,} validation events"

    table = table_of("table", "column", "used as", "empty", "notes")

    def add(*cells: str) -> None:
        table.add_row(*map(Text, cells))

    rules = [f"{name} {rule}" for name in ("positive", "negative") if (rule := getattr(schema, name))]
    remarks = {
        LABEL: ", ".join(rules),
        TIME: _period(events, schema),
        "position": f"lists take {schema.middle_position}",
    }
    for name, role in schema.roles:
        add("events", name, role, "", remarks.get(role, ""))
    for what, columns, frame, keys in (
        ("events", [c for c in schema.context if c.name != schema.position], events, ()),
        ("users", schema.users, users.table, schema.user_keys),
        ("items", schema.items, items.table, schema.item_keys),
    ):
        for key in dict.fromkeys(keys):
            add(what, key, "key", "", "")
        for column in columns:
            cells = frame[column.name]
            add(
                what,
                column.source or column.name,
                "filter" if column.unread else column.kind,
                _empty(cells),
                _note(column, cells),
            )
        for unused in schema.left_out:
            if unused.table == what:
                add(what, unused.name, "left out", "", unused.reason)

    notes = [note for side, note in WITHOUT.items() if not getattr(schema, side)]
    if schema.anonymous:
        notes.append(
            f"{events[USER].null_count():,} events have no user. They are learned from, and are nobody's history."
        )
    elif schema.nobody:
        fate = (
            f"Each {schema.visit!r} of theirs is a user" if schema.visit else "With no --session-col they are left out"
        )
        notes.append(f"The user {' or '.join(map(repr, schema.nobody))} stands for guests. {fate}.")
    if schema.funnel:
        notes.append("The log is a funnel: the steps of one user towards one item count as one event.")
    if WEIGHT in events and (returns := (events[WEIGHT] < 0).sum()):
        notes.append(f"{returns:,} rows are returns. Each takes back the purchase before it, unless a part was kept.")
    if rows > len(events) and not schema.impressions:
        reason = "not bought" if schema.status else "neither positive nor negative"
        notes.append(f"{rows - len(events):,} of {rows:,} rows are left out: {reason}, or unfilled.")
    for side, catalogue in ((USER, users), (ITEM, items)):
        if catalogue.listed is not None and len(catalogue.listed) < len(catalogue.table):
            absent = events[side].filter(~events[side].is_in(catalogue.listed.implode()))
            if len(absent):
                notes.append(
                    f"{len(absent):,} events name {absent.n_unique():,} {side}s that the {side} table lacks, such as "
                    f"{absent[0]!r}. They are trained on with empty features."
                )
    if items.pictures:
        notes.append(f"{items.pictures:,} of {len(items.table):,} items have a picture file or URL.")
        paths = next(items.table[column.name] for column in schema.items if column.kind == "image")
        if blanks := sum(map(_is_placeholder, paths.drop_nulls())):
            notes[-1] += f" {blanks:,} of those are placeholders or blank files, and count as no picture."
    if len(events) < FEW_EVENTS:
        notes.append(f"{len(events):,} events are too few to learn much from, or to measure a model on.")
    return Group(Text(heading, style="bold"), table, *map(Text, notes))


def _is_placeholder(path: str) -> bool:
    """Only tiny files are opened here. Encoding finds every other unusable picture."""
    if not os.path.isfile(path) or os.path.getsize(path) > TINY:
        return False
    try:
        decode(read_file(path))
    except DataError:
        return True
    return False


def _period(events: pl.DataFrame, schema: Schema) -> str:
    if not schema.time or schema.time_unit not in ("epoch", "hour"):
        return "gives the order only"
    first, last = pl.Series([events[TIME].min(), events[TIME].max()]).cast(pl.Datetime("us")).dt.to_string("%F")
    return f"{first} to {last}"


def _empty(cells: pl.Series) -> str:
    share = cells.null_count() / len(cells)
    return "" if not share else "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _note(column: Column, cells: pl.Series) -> str:
    if column.unread:
        return f"no model reads it: {column.unread}"
    if is_constant(column, cells):
        return "the same in every row: only for filters"
    if column.kind == "numeric" and cells.count():
        return "dates" if column.date else f"{cells.min():g} to {cells.max():g} {column.unit or ''}"  # type: ignore[str-bytes-safe]
    if column.kind in ("categorical", "multi"):
        values = (cells.explode() if column.kind == "multi" else cells).drop_nulls().unique()
        return f"{(folded(values) if is_folded(column.name) else values).n_unique():,} values"
    return f"{column.width} numbers" if column.kind == "vector" else ""
