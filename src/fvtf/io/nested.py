"""Nested records in a side table, typed or as JSON, become columns such as `details.Brand`."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

import polars as pl

from fvtf.data.ids import series_of
from fvtf.io.picture_cells import holds_pictures

COMMON = 0.05  # the share of rows that must fill a field


def flattened(
    table: pl.DataFrame, whole: Collection[str | None], wanted: Collection[str] | None = None
) -> pl.DataFrame:
    """With the `wanted` fields, or else the common ones, in place of their records. The `whole` columns stay."""
    for cells in table:
        prefix = cells.name + "."
        if cells.name in whole or (wanted is not None and not any(name.startswith(prefix) for name in wanted)):
            continue
        records = [{" ".join(name.split()): value for name, value in each.items()} for each in _records(cells)]
        counts = Counter(name for record in records for name, value in record.items() if value is not None)
        if wanted is None:
            names = [name for name, count in counts.items() if count >= COMMON * len(table)]
        else:
            names = [name.removeprefix(prefix) for name in wanted if name.startswith(prefix)]
        if names and records:
            fields = [series_of([record.get(name) for record in records]).alias(prefix + name) for name in names]
            table = table.drop(cells.name).with_columns(fields)
    return table


def _records(cells: pl.Series) -> list[dict[str, Any]]:
    """One for each cell, or none if the column holds other things."""
    if cells.dtype == pl.Struct and not holds_pictures(cells):
        return [record or {} for record in cells.to_list()]
    if cells.dtype != pl.String or not cells.count() or not cells.str.starts_with("{").all():
        return []
    try:
        return [json.loads(cell or "{}") for cell in cells]
    except ValueError, RecursionError:
        return []
