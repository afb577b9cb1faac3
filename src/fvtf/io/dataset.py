"""Everything that a model is trained on, read, checked and typed."""

from collections.abc import Mapping, Sequence
from copy import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import RenderableType

from fvtf.config import DataConfig, Kind
from fvtf.console import say
from fvtf.data import spill
from fvtf.data.schema import ITEM, LABEL, REQUEST, SHUFFLED, TIME, USER, WEIGHT, Schema
from fvtf.errors import ConfigError, DataError
from fvtf.forks import check_not_forked
from fvtf.io.catalogue import Catalogue
from fvtf.io.fixed_columns import item_table
from fvtf.io.further_roles import sharing_times
from fvtf.io.inference import infer_events
from fvtf.io.labels import event_types, has_one_class, usual_rule
from fvtf.io.movielens import NEGATIVE, POSITIVE, movielens
from fvtf.io.reading import typed_events
from fvtf.io.role_finding import find_roles
from fvtf.io.roles import no_column, spelled
from fvtf.io.summary import summarise
from fvtf.io.tables import Source, frame_kind, name_of, read_batches, read_table, stack

MAX_FEATURES, SPARE_COLUMNS = 2000, 10  # of the events, the items or the users; and room for their roles


class Dataset:
    """Events, with optional tables of items and users, pictures and vectors. Roles and kinds are inferred.

    `events` and `valid` have the columns user, item, label and, where the log has one, time, then the context.
    `users` and `items` have a row for every id named anywhere, sorted by id.
    """

    def __init__(
        self,
        events: Source,
        *,
        items: Source | Sequence[Source] | None = None,
        users: Source | Sequence[Source] | None = None,
        images: str | Path | None = None,
        vectors: Mapping[str, Source] | None = None,
        valid: Source | None = None,
        columns: str | Sequence[str] | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        label_col: str | Sequence[str] | None = None,
        time_col: str | None = None,
        session_col: str | None = None,
        order_col: str | None = None,
        request_col: str | None = None,
        position_col: str | None = None,
        weight_col: str | None = None,
        impressions_col: str | None = None,
        positive: str | Sequence[Any] | None = None,
        negative: str | Sequence[Any] | None = None,
        ignore: Sequence[str] = (),
        kinds: Mapping[str, Kind] | None = None,
        encoding: str | None = None,
    ) -> None:
        check_not_forked()
        self.name, self.kind_of_frame = name_of(events, "events"), frame_kind(events)
        item_sources, user_sources = _several(items), _several(users)
        ignore = [ignore] if isinstance(ignore, str) else ignore
        if folder := movielens(events):
            events, images = folder.ratings, images or folder.posters
            item_sources.insert(0, folder.movies)
            user_sources = [folder.users, *user_sources] if folder.users else user_sources
            if positive is None and negative is None and "rating" not in ignore:
                positive, negative = POSITIVE, NEGATIVE
        roles = {"user_col": user_col, "item_col": item_col, "label_col": label_col, "time_col": time_col}
        roles |= {"session_col": session_col, "order_col": order_col, "request_col": request_col}
        roles |= {"position_col": position_col, "weight_col": weight_col, "impressions_col": impressions_col}
        rules = {"positive": _rule(positive), "negative": _rule(negative)}
        config = DataConfig.parse({**roles, **rules, "ignore": ignore, "kinds": kinds or {}, "encoding": encoding})

        header = tuple(name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns or ()))
        batches, where = read_batches(events, encoding, header), name_of(events, "events")
        table = next(batches)
        item_tables, user_tables = ([read_table(s, encoding) for s in each] for each in (item_sources, user_sources))
        for title, tables in ((where, [table]), ("The items", item_tables), ("The users", user_tables)):
            _check_width(tables, config.ignore, title)
        found = find_roles(table, config, where, item_tables)
        for side, described in ((USER, user_sources), (ITEM, item_sources or images or vectors)):
            if described and side not in found:
                raise no_column(
                    where, side, table.columns, f"The {side}s' features need one: name it with --{side}-col."
                )
        # A log that is sorted by its label must be judged by rows from all over it, and then read anew.
        later = []
        is_class = LABEL in found and "impressions" not in found
        if is_class and config.positive is None and config.negative is None:
            config = replace(config, positive=usual_rule(table[found[LABEL]]))
        if is_class and has_one_class(table[found[LABEL]], where, config.positive, config.negative):
            later = [_with_every_label(batch, found[LABEL]) for batch in batches]
        schema, first = infer_events(stack([table, *later]), found, config, where)
        if later:
            batches, table, first = read_batches(events, encoding, header), table.clear(), first.clear()
        dtypes, sizes = table.schema, [len(table)]
        label_values: set[str] = set()

        item_rows: list[pl.DataFrame] = []

        def note(rows: pl.DataFrame) -> None:
            if schema.of_the_item and {found[ITEM], *schema.of_the_item} <= set(rows.columns):
                item_rows.append(item_table(rows, found[ITEM], schema.of_the_item))
            if name := spelled(rows.columns, schema.label or schema.constant_label or ""):
                label_values.update(event_types(rows[name], schema.positive, schema.negative))

        note(table)
        del table

        def typed(batch: pl.DataFrame) -> pl.DataFrame:
            sizes.append(len(batch))
            note(batch)
            return typed_events(batch, schema, where, labelled=True).select(first.columns)

        self.events = spill.stack(chain([first], map(typed, batches)))
        schema = replace(schema, year_from_title=folder is not None)
        self.valid = None
        if valid is not None:
            table = read_table(other.ratings if (other := movielens(valid)) else valid, encoding, header)
            note(table)
            self.valid = typed_events(table, schema, name_of(valid, "events"), labelled=True)
            if self.valid.is_empty():
                raise DataError(f"{name_of(valid, 'validation')} has no labelled rows. Fill it, or leave --valid out.")
            self.valid = pl.concat([self.events.clear(), self.valid], how="diagonal")
        if schema.request:
            self.order_requests(schema)
        if schema.weight:
            schema = replace(schema, mean_weights=_mean_weights(self.events, schema))

        people = Catalogue.read(user_sources, user_tables, "user", self._ids(USER, where), schema, config)
        given = len(item_sources)
        if item_rows:
            item_tables.append(item_table(stack(item_rows), found[ITEM], schema.of_the_item))
            item_sources.append(item_tables[-1])
        things = Catalogue.read(item_sources, item_tables, "item", self._ids(ITEM, where), schema, config, images)
        things.keys = things.keys[:given]  # the events do not say what else there is to recommend
        things.add_vectors(vectors or {}, schema, encoding)
        things.add_pictures(images)
        self.users, self.items = people.table, things.table
        update: dict[str, Any] = {"left_out": (*schema.left_out, *people.left_out, *things.left_out)}
        update |= {"label_values": tuple(sorted(label_values)), "product": things.product, "header": header}
        update["picture_views"] = things.has_views
        for side, catalogue, name in ((USER, people, schema.user), (ITEM, things, schema.item)):
            ids = catalogue.table[side]
            ids = ids.filter(~ids.str.starts_with(schema.guest_prefix)) if schema.guest_prefix else ids
            whole = name and dtypes[name].is_numeric() and ids.cast(pl.Int64, strict=False).cast(pl.String).equals(ids)
            update[f"{side}s"], update[f"{side}_keys"] = tuple(catalogue.columns), tuple(catalogue.keys)
            update[f"{side}_type"] = "int" if whole else "text"
        self.schema = replace(schema, **update)
        _check_names(self.schema, config)
        self._rows_read, self._catalogues = sum(sizes), (people, things)

    def summary(self) -> RenderableType:
        """What was read and how, for a person to check before training."""
        return summarise(self.schema, self.events, self.valid, self._rows_read, *self._catalogues)

    def order_requests(self, schema: Schema) -> None:
        """Give the rows of a request one time, though they came in different batches or files."""
        if not schema.time:
            return
        parts = [self.events] if self.valid is None else [self.events, self.valid]
        keys = pl.concat([part.select(REQUEST, TIME) for part in parts])
        if schema.time == SHUFFLED:
            drawn = pl.col(REQUEST).fill_null((pl.int_range(pl.len()).hash() // 2).cast(pl.Int64)) % 2**40
            keys = keys.with_columns(pl.col(TIME).fill_null(drawn))
        times, count = sharing_times(keys)[TIME], len(self.events)
        self.events = self.events.with_columns(times[:count])
        self.valid = None if self.valid is None else self.valid.with_columns(times[count:])

    def _ids(self, side: str, where: str) -> pl.Series:
        ids = (self.events.clear() if self.valid is None else self.valid)[side]
        for rows in spill.chunks(len(self.events)):
            ids = pl.concat([ids, self.events[side][rows]]).unique()
        ids = ids.drop_nulls()
        if len(rounded := ids.filter(ids.str.contains(r"^\d[.,]\d+E\+\d\d$"))):
            raise DataError(
                f"{where}: the {side} id {rounded[0]!r} is a long number that a spreadsheet has rounded, so different "
                f"{side}s may now share it. Export the table again with the ids formatted as text."
            )
        if len(ids) and ids.str.contains(r"^\d+\.0$").all():
            say(f"{where}: the {side} ids are written like {ids.min()!r}. Other files must keep that .0 to match them.")
        return ids


def _check_width(tables: list[pl.DataFrame], ignored: Sequence[str], where: str) -> None:
    count = sum(table.width - sum(bool(spelled(table.columns, name)) for name in ignored) for table in tables)
    if count > MAX_FEATURES + SPARE_COLUMNS:
        raise DataError(
            f"{where}: {count:,} columns are too many, as a model takes {MAX_FEATURES:,} beside ids, labels and times. "
            "Leave some out with --ignore, or give the numbers of an item's embedding with --vectors."
        )


def _mean_weights(events: pl.DataFrame, schema: Schema) -> tuple[float, float]:
    """What only differs between the classes needs no ranker: it moves all log odds alike, and calibration does that."""
    some = spill.sample(events.select(LABEL, WEIGHT))
    classes = [some.filter(pl.col(LABEL) == label) if schema.label and not schema.goals else some for label in (0, 1)]
    negative, positive = (float(rows[WEIGHT].abs().to_numpy().mean()) for rows in classes)
    return negative, positive


def _with_every_label(batch: pl.DataFrame, label: str) -> pl.DataFrame:
    """A hundredth of the rows."""
    return batch.filter(pl.col(label).is_first_distinct() | (pl.int_range(pl.len()) % 100 == 0))


def _rule(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list | tuple | set) else given


def _several(sources: Any) -> list[Source]:
    if sources is None:
        return []
    if not isinstance(sources, list | tuple):
        return [sources]
    # A list of dicts is one table, unless they are dicts of columns.
    rows = sources and all(isinstance(row, Mapping) for row in sources)
    if rows and any(isinstance(cell, str | int | float) for cell in sources[0].values()):
        return [sources]
    return list(sources)


def _check_names(schema: Schema, config: DataConfig) -> None:
    """A misspelt name would silently leave its column as it is."""
    names = [column.source or column.name for column in (*schema.context, *schema.users, *schema.items)]
    names += [column.name for column in schema.left_out]
    for option, given in (("--ignore", config.ignore), ("kinds", config.kinds)):
        for name in given:
            if not any(spelled([column], name) for column in names):
                known = ", ".join(dict.fromkeys(names)) or "none"
                raise ConfigError(f"{option} names {name!r}, which is no feature of any table. These are: {known}.")
