"""Weights, aggregated rows, requests, orders, positions and goals: which columns they are, and how they are read."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data.ids import as_text, refuse_first
from fvtf.data.numbers import filled_text, read_numbers
from fvtf.data.schema import GIVEN, GOAL, ITEM, LABEL, REQUEST, SIDES, TIME, USER, WEIGHT, Schema
from fvtf.data.times import TimeError, read_times, time_unit
from fvtf.errors import DataError
from fvtf.io.fixed_columns import fixed_by
from fvtf.io.labels import check_labels, is_binary, read_labels
from fvtf.io.roles import plain, usual_names

AMBIGUOUS = {"weight", "rank", "itemrank", "quantity", "count"}  # names that a feature may have too
VOID = r"(?i)^(wc-)?(cancell?ed|failed|refunded|returned|void(ed)?|declined)$"  # the statuses of what was not bought
FAINT_SHARE = 0.15
MOST_POSITIONS = 1000
LONGEST_REQUEST = 3600e6  # microseconds, in which most requests are over


def counted_clicks(table: pl.DataFrame, free: pl.DataFrame, roles: Mapping[str, str]) -> dict[str, str]:
    """The roles of aggregated rows. Beside a plain click, `views` is rather how often the user has seen the item."""
    impressions = roles.get("impressions") or next(iter(_named(free, "impressions")), None)
    label = roles.get(LABEL) or next((name for name in free.columns if plain(name) == "clicks"), None)
    if not (impressions and label):
        return {}
    if "impressions" not in roles:
        is_plain = is_binary(table[label]) and plain(label) != "clicks"
        has_other = LABEL not in roles and any(is_binary(free[name]) for name in _named(free.drop(label), LABEL))
        within = read_numbers(table[label])[0] <= read_numbers(table[impressions])[0]
        if is_plain or has_other or within.sum() < 0.9 * len(table):
            return {}
    return {LABEL: label, "impressions": impressions}


def by_name(table: pl.DataFrame, free: pl.DataFrame, roles: Mapping[str, str]) -> dict[str, str]:
    """The further roles among the `free` columns, where the values bear the name out."""

    def is_own(cells: pl.Series) -> bool:
        """A parcel's weight and a sales rank are the item's. A position may stay with an item nearly always."""
        ids = [table[roles[side]] for side in SIDES if side in roles and plain(cells.name) in AMBIGUOUS]
        return not any(fixed_by(each, cells.to_frame(), least=0.98) for each in ids)

    def is_weight(cells: pl.Series) -> bool:
        numbers = read_numbers(cells)[0]
        return "impressions" not in roles and (numbers >= 0).sum() == len(cells) and is_own(cells)

    def is_position(cells: pl.Series) -> bool:
        numbers = read_numbers(cells)[0]
        whole = (numbers % 1 == 0) & numbers.is_between(0, MOST_POSITIONS)
        return whole.sum() > len(cells) / 2 and is_own(cells)

    def is_count(cells: pl.Series) -> bool:
        return (read_numbers(cells)[0] > 0).sum() > len(cells) / 2 and is_own(cells)

    def is_request(cells: pl.Series) -> bool:
        return _is_request(table, cells, roles)

    def is_status(cells: pl.Series) -> bool:
        of_orders = plain(cells.name) != "status" or "order" in roles or "order" in found
        return of_orders and 0 < as_text(cells).str.contains(VOID).sum() < len(cells) / 2

    tests = {"session": lambda cells: USER in roles, "order": is_request}
    if LABEL in roles:
        tests |= {"weight": is_weight, "position": is_position, "request": is_request}
    else:
        tests |= {"count": is_count, "status": is_status}
    found: dict[str, str] = {}
    for kind, test in tests.items():
        role = "weight" if kind == "count" else kind
        names = (name for name in _named(free, kind) if free[name].n_unique() > 1 and test(free[name]))
        if role not in roles and (name := next(names, None)):
            found[role] = name
    return found


def further_goals(table: pl.DataFrame, free: pl.DataFrame, label: str) -> list[str]:
    """Such as `click` beside `purchase`."""
    names = [name for name in _named(free, GOAL) if is_binary(table[name]) and table[name].drop_nulls().n_unique() == 2]
    return [name for name in names if not as_text(table[name]).equals(as_text(table[label]))]


def with_further_roles(
    events: pl.DataFrame, cells: Mapping[str, pl.Series], schema: Schema, where: str, *, strict: bool = False
) -> pl.DataFrame:
    """Typed events, whose label is the first goal's, with what the `cells` of the further roles say."""
    empty = pl.repeat(None, len(events), dtype=pl.String, eager=True)
    if name := schema.weight or schema.impressions:
        weights = amounts(cells.get(name, empty), where, signed=not schema.label).fill_null(1)
        if not schema.label:  # a strength, of which a hundred plays have more than one, but not a hundred times more
            weights = weights.sign() * weights.abs().log1p()
            liked = ((weights > schema.faint) | (weights < 0)).cast(pl.Int8)
            events = events.with_columns(liked.set(events[LABEL].is_null(), None).alias(LABEL))
        events = events.with_columns(weights.alias(WEIGHT))
    if schema.status and schema.status in cells:
        is_void = _are_void(cells[schema.status], cells.get(schema.order or "", empty))
        events = events.with_columns(events[LABEL].set(is_void, None))
        if is_void.any():
            say(f"{where}: {is_void.sum():,} lines of cancelled, failed or refunded orders are left out.")
    if schema.request:
        names = as_text(cells.get(schema.request, empty))
        events = events.with_columns(_hashed(pl.DataFrame([events[USER], names.alias("")])).set(names.is_null(), None))
    elif schema.impressions:  # so that the clicked and the other part of a row stay together
        situation = (USER, ITEM, TIME, *(column.name for column in schema.context))
        events = events.with_columns(_hashed(events.select(c for c in events if c.name in situation)))
    if schema.goals:
        events = events.with_columns(events[LABEL].alias(GOAL + schema.goals[0]))
        for goal in schema.goals[1:]:
            if goal in schema.steps:
                labels = read_labels(cells.get(schema.goals[0], empty), where, schema.steps[goal], None)
            else:
                labels = _goal(cells.get(goal, empty), schema, where, strict)
            events = events.with_columns(labels.cast(pl.Int8).alias(GOAL + goal))
        held = events[f"{GOAL}{schema.history_goal}"].fill_null(events[LABEL])
        events = events.with_columns(held.set(events[LABEL].is_null(), None).alias(LABEL))
    return events


def faint_weight(events: pl.DataFrame) -> float:
    """Where each pair has one row with its count: the greatest count that is low, and next to nothing of the total."""
    if events.n_unique([USER, ITEM]) < 0.95 * len(events):
        return 0
    weights, rows = np.unique(events[WEIGHT].to_numpy().clip(min=0), return_counts=True)
    totals = np.cumsum(np.expm1(weights) * rows)
    is_faint = (totals <= FAINT_SHARE * totals[-1]) & (weights < np.average(weights, weights=rows))
    return float(weights[is_faint].max(initial=0))


def amounts(cells: pl.Series, where: str, *, signed: bool = False) -> pl.Series:
    """Weights or counts. Those that are `signed` may be below 0, as a return is."""
    numbers = read_numbers(cells)[0]
    faulty = ((numbers < 0) & (not signed)).zip_with(numbers.is_not_null(), filled_text(cells).is_not_null())
    refuse_first(cells, faulty, where, "is not a number" + " of 0 or more" * (not signed))
    return numbers


def as_weighted_rows(events: pl.DataFrame, clicks: pl.Series, schema: Schema) -> pl.DataFrame:
    """Each aggregated row as its clicks, followed by its other impressions."""
    parts = []
    for label, weight in ((1, clicks), (0, events[WEIGHT] - clicks)):
        part = events.with_columns(weight.alias(WEIGHT), pl.lit(label, pl.Int8).alias(LABEL))
        given = {f"{GIVEN}{schema.impressions}": weight, f"{GIVEN}{schema.label}": weight * label}
        if any(name in events for name in given):
            part = part.with_columns(as_text(cells).alias(name) for name, cells in given.items())
        parts.append(part.with_row_index(GIVEN).filter(weight > 0))
    return pl.concat(parts).sort(GIVEN, maintain_order=True).drop(GIVEN)


def sharing_times(events: pl.DataFrame) -> pl.DataFrame:
    """A row sees only strictly earlier events. So each row of a request takes the time of its first."""
    if REQUEST not in events or TIME not in events:
        return events
    first = pl.col(TIME).min().over(REQUEST)
    return events.with_columns(pl.when(pl.col(REQUEST).is_not_null()).then(first).otherwise(TIME).alias(TIME))


def _are_void(statuses: pl.Series, orders: pl.Series) -> pl.Series:
    """Some shops write the status on the first line of an order alone."""
    lines = pl.DataFrame({"void": as_text(statuses).str.contains(VOID), "order": as_text(orders)})
    of_order = pl.when(pl.col("order").is_not_null()).then(pl.first("void").over("order"))
    return lines.select(pl.coalesce("void", of_order, False)).to_series()


def _goal(cells: pl.Series, schema: Schema, where: str, strict: bool) -> pl.Series:
    rules: Sequence[str | None] = (None, None) if is_binary(cells) else (schema.positive, schema.negative)
    if strict:
        check_labels(cells.drop_nulls(), where, rules[0], rules[1], ())
    elif not any(rules) and not is_binary(cells):
        raise DataError(f"{where}: the goal {cells.name!r} must hold 0/1, true/false or yes/no.")
    return read_labels(cells, where, rules[0], rules[1])


def _is_request(table: pl.DataFrame, cells: pl.Series, roles: Mapping[str, str]) -> bool:
    """Its values recur, and mostly with one user and within a short time."""
    rows = pl.DataFrame({REQUEST: as_text(cells)})
    if USER in roles:
        rows = rows.with_columns(table[roles[USER]].alias(USER))
    if TIME in roles and "clock" not in roles:
        try:
            rows = rows.with_columns(
                read_times(table[roles[TIME]], "", time_unit(table[roles[TIME]]), True).alias(TIME)
            )
        except TimeError:
            return False
    tests = [pl.len() > 1]
    tests += [pl.col(USER).n_unique() == 1] * (USER in rows)
    tests += [pl.col(TIME).max() - pl.col(TIME).min() < LONGEST_REQUEST] * (TIME in rows)
    return rows.drop_nulls(REQUEST).select(pl.all_horizontal(tests).over(REQUEST).mean() > 0.5).item() or False


def _named(table: pl.DataFrame, role: str) -> list[str]:
    return [name for tier in usual_names(table.columns, role) for name in tier if not table[name].dtype.is_nested()]


def _hashed(rows: pl.DataFrame) -> pl.Series:
    return (rows.hash_rows() // 2).cast(pl.Int64).alias(REQUEST)
