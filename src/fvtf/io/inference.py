"""The roles and context columns of a table of events."""

from collections.abc import Collection
from copy import replace

import polars as pl

from fvtf.config import DataConfig, Kind
from fvtf.console import say
from fvtf.data.cells import categories
from fvtf.data.ids import as_text
from fvtf.data.numbers import read_numbers
from fvtf.data.outcomes import is_funnel, outcomes
from fvtf.data.schema import (
    GOAL,
    ITEM,
    LABEL,
    OF_THE_ITEM,
    PERSONAL,
    ROLES,
    SHUFFLED,
    SIDES,
    TIME,
    USER,
    Column,
    LeftOut,
    Schema,
    Table,
    added_column,
)
from fvtf.data.times import TimeError, is_day_first, time_unit
from fvtf.errors import DataError
from fvtf.io.fixed_columns import fixed_by
from fvtf.io.further_roles import faint_weight, further_goals
from fvtf.io.guests import with_guests
from fvtf.io.kinds import FEW, NAMELESS, OCCASION, infer_column
from fvtf.io.labels import check_rule, event_types, is_all_clicks, is_binary, listing, other_steps
from fvtf.io.leaks import AFTER, SUSPECT, leak, names_an_outcome
from fvtf.io.personal import personal_columns
from fvtf.io.reading import typed_events
from fvtf.io.roles import spelled

IGNORED = "--ignore"
POSITIONS_APART = 100  # up to so many, each position is a category


def infer_events(
    table: pl.DataFrame, roles: dict[str, str], config: DataConfig, where: str
) -> tuple[Schema, pl.DataFrame]:
    """The schema of the events, as yet without side tables, and the events read with it."""
    schema = Schema.model_validate({**roles, "positive": config.positive, "negative": config.negative})
    if schema.label and not schema.impressions and is_all_clicks(table[schema.label], schema.positive, schema.negative):
        schema = _as_clicks(schema, table[schema.label], where)
    schema = with_guests(schema, table, where)
    features = table.drop({name for role, name in roles.items() if role != "position"})
    chosen = {spelled(features.columns, name) for name in (*config.ignore, *config.kinds)} | {schema.position}
    if schema.label and not schema.impressions:
        others = [spelled(table.columns, goal) or goal for goal in config.goals[1:]]
        others = others or further_goals(table, features.drop(filter(None, chosen)), schema.label)
        types = event_types(table[schema.label], schema.positive, schema.negative)
        steps = {} if others or not schema.has_pairs else other_steps(types, schema.positive)
        goals = (schema.label, *others, *steps) if others or steps else ()
        schema = replace(schema, goals=goals, steps=steps, history_goal=goals[0] if goals else None)
        features = features.drop(others)
    if schema.position:
        positions = categories(table[schema.position]).drop_nulls().sort()
        numbers = read_numbers(positions)[0]
        kind: Kind = "numeric" if numbers.n_unique() > POSITIONS_APART else "categorical"
        config = replace(config, kinds={schema.position: kind} | config.kinds)
        in_order = positions.gather(numbers.arg_sort())
        schema = replace(schema, middle_position=in_order[len(positions) // 2] if len(positions) else None)
    moved = []
    if not schema.label:  # a drawn negative would keep the clicked item's value, and be known by it
        free = features.drop(filter(None, chosen))
        moved = fixed_by(table[roles[ITEM]], free, table[roles[USER]])
    context, left_out = infer_features(features.drop(moved), "events", config, where)
    left_out += [LeftOut(table="events", name=name, reason=OF_THE_ITEM) for name in moved]
    schema = replace(schema, context=tuple(context), left_out=(*schema.left_out, *left_out))
    try:
        if schema.time:
            times = table[schema.time]
            schema = replace(schema, time_unit=time_unit(times), day_first=is_day_first(times, where))
        elif schema.request and schema.user:
            schema = replace(schema, time=SHUFFLED, time_unit="us")
        events = typed_events(table, schema, where, labelled=True)
    except TimeError as error:
        raise DataError(f"{error} Or name another column with --time-col, or leave this out with --ignore.") from None
    if schema.label:
        _check_classes(events[LABEL], table[schema.label], schema, where)
    if schema.label and schema.has_pairs and not schema.impressions:
        has_types = bool(event_types(table[schema.label], schema.positive, schema.negative))
        # Carts are failures that follow a view too, so many of them can hide the funnel from the purchases' label.
        readings = events, *(events.with_columns(pl.col(GOAL + step).alias(LABEL)) for step in schema.steps)
        schema = replace(schema, funnel=any(is_funnel(each, has_types=has_types) for each in readings))
    elif schema.weight and not schema.label and (faint := faint_weight(events)):
        schema = replace(schema, faint=faint)
        events = typed_events(table, schema, where, labelled=True)
    if schema.goals:
        schema = replace(schema, history_goal=_commonest_goal(events, schema.goals))
        events = events.with_columns(events[f"{GOAL}{schema.history_goal}"].fill_null(events[LABEL]).alias(LABEL))
    return _without_leaks(schema, events, chosen)


def _commonest_goal(events: pl.DataFrame, goals: tuple[str, ...]) -> str:
    """Of the first and those that go with it, as a click goes with a purchase and a complaint does not."""
    rates = {goal: events[GOAL + goal].mean() or 0 for goal in goals}
    along = events.filter(events[LABEL] == 1)
    return max((g for g in goals if (along[GOAL + g].mean() or 0) > rates[g]), key=rates.__getitem__, default=goals[0])  # type: ignore[operator,arg-type]


def _without_leaks(schema: Schema, events: pl.DataFrame, chosen: Collection[str | None]) -> tuple[Schema, pl.DataFrame]:
    """The columns that the user has `chosen` a kind for stay."""
    context, left_out, suspects = list(schema.context), list(schema.left_out), {}
    judged = outcomes(events, schema)
    for column in schema.context:
        name, cells = column.source or column.name, judged[column.name]
        if name in chosen:
            continue
        reason, alone = leak(cells, judged[LABEL]) if schema.label else (None, 0.5)
        if _is_one_occasion(events, column):
            reason = OCCASION
        elif schema.label and not reason and names_an_outcome(cells.alias(name), aggregated=bool(schema.impressions)):
            is_fixed = any(fixed_by(judged[side], cells.to_frame()) for side in SIDES if getattr(schema, side))
            reason = None if is_fixed else AFTER
        if reason:
            context.remove(column)
            left_out.append(LeftOut(table="events", name=name, reason=reason))
            events = events.drop(column.name)
        elif alone >= SUSPECT:
            suspects[name] = round(alone, 4)
    return replace(schema, context=tuple(context), left_out=tuple(left_out), suspects=suspects), events


def infer_features(
    table: pl.DataFrame, what: Table, config: DataConfig, where: str
) -> tuple[list[Column], list[LeftOut]]:
    ignored = {spelled(table.columns, name) for name in config.ignore}
    kinds = {spelled(table.columns, name): kind for name, kind in config.kinds.items()}
    personal = set() if what == "items" else personal_columns(table, of_users=what == "users") - set(kinds)
    reasons = dict.fromkeys(ignored, IGNORED) | dict.fromkeys(personal, PERSONAL)
    columns, left_out = [], []
    for cells in table:
        try:
            found = reasons.get(cells.name) or infer_column(cells, what, where, kinds.get(cells.name))
        except TimeError as error:
            raise DataError(f"{error} Or leave the column out with --ignore.") from None
        if what == "items" and isinstance(found, str) and found not in (IGNORED, NAMELESS):
            found = replace(added_column(cells), name=cells.name, source=None, unread=found)
        if isinstance(found, str):
            left_out.append(LeftOut(table=what, name=cells.name, reason=found))
        elif cells.name in ROLES:
            columns.append(replace(found, name=free_name(cells.name, table.columns), source=cells.name))
        else:
            columns.append(found)
    return columns, left_out


def free_name(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _is_one_occasion(events: pl.DataFrame, column: Column) -> bool:
    """Whether each value belongs to one user at one time, as the number of an order does."""
    if column.kind != "categorical" or TIME not in events or not events[USER].count():
        return False
    values = events[column.name].drop_nulls().n_unique()
    if values < max(FEW, len(events) / 100):
        return False
    return events.select(column.name, USER, TIME).drop_nulls().n_unique() == values


def _as_clicks(schema: Schema, labels: pl.Series, where: str) -> Schema:
    """A label that is the same in every row says only that these things happened."""
    say(f"{where}: {labels.name!r} is {listing(labels.unique())} in every row, so the log counts as clicks alone.")
    if not (schema.positive or schema.negative or is_binary(labels)):
        schema = replace(schema, positive=as_text(labels.drop_nulls().head(1))[0])
    left_out = (*schema.left_out, LeftOut(table="events", name=labels.name, reason="the same label in every row"))
    return replace(schema, label=None, constant_label=labels.name, left_out=left_out)


def _check_classes(labels: pl.Series, cells: pl.Series, schema: Schema, where: str) -> None:
    if labels.n_unique() < 2:
        found = "no row has a class" if labels.is_empty() else f"every row is {'positive' if labels[0] else 'negative'}"
        raise DataError(
            f"{where}: {found}, so there is nothing to learn. {schema.label!r} holds {listing(cells.unique())}. "
            f"Check --label-col and --positive, or count every row as a click with --ignore '{schema.label}'."
        )
    for option, rule in (("--positive", schema.positive), ("--negative", schema.negative)):
        check_rule(cells, option, rule, where)
