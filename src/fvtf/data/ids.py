"""Ids are text. A whole number is the same id whether it was typed as an integer or as a float."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from fvtf.errors import DataError


def as_ids(values: Iterable[Any]) -> list[str]:
    """7, 7.0 and "7" are one id; "007" and "7.0" are others."""
    ids = id_column(series_of([values] if isinstance(values, str) else values), "the ids")
    if ids.has_nulls():
        raise DataError(f"Id number {ids.is_null().arg_true()[0] + 1} is empty. Leave it out.")
    return ids.to_list()


def id_column(cells: pl.Series, where: str) -> pl.Series:
    """Ids as text without surrounding spaces, and null where there is none."""
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise DataError(f"{where}: {cells.name!r} holds {cells.dtype} values. Give one id, a number or text, a row.")
    if cells.dtype.is_float():
        exact = {pl.Float64: 2**53, pl.Float32: 2**24}.get(cells.dtype.base_type(), 2**11)
        if len(rounded := cells.filter(cells.is_finite() & (cells.abs() >= exact))):
            raise DataError(
                f"{where}: the id {rounded[0]:.0f} in {cells.name!r} is stored as a float, which has lost its last "
                "digits. Load the ids as text or integers."
            )
    return as_text(cells)


def as_text(cells: pl.Series) -> pl.Series:
    """Any column as trimmed text, with whole floats written as integers and null for empty cells."""
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        whole = cells.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == cells).fill_null(False), cells.cast(pl.String))
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        texts = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in cells.to_list()
        ]
        return pl.Series(cells.name, texts, pl.String)
    if cells.dtype == pl.Binary:
        try:
            cells = cells.cast(pl.String)
        except pl.exceptions.PolarsError:  # raw bytes, such as a UUID's
            return cells.bin.encode("hex")
    elif cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds()
    cells = cells.cast(pl.String).str.strip_chars()
    empty = cells == ""
    return cells.set(empty.fill_null(False), None) if empty.any() else cells


def series_of(values: Iterable[Any]) -> pl.Series:
    """A column from Python values. Values of several types become text, each by itself, so none is rounded."""
    if isinstance(values, pl.Series) or (isinstance(values, np.ndarray) and values.dtype != object):
        return pl.Series(values)
    cells = [cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell for cell in values]
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    types = {type(cell) for cell in cells} - {type(None)}
    try:
        if len(types) <= 1 and not types & {list, tuple, set}:
            column = pl.Series(cells)
            if column.dtype != pl.Object:
                return column
        elif types <= {list, tuple, set}:
            lengths = [None if cell is None else len(cell) for cell in cells]
            flat = series_of([value for cell in cells if cell is not None for value in cell])
            if {type(value) for cell in cells if cell for value in cell} == {int, float}:
                flat = flat.cast(pl.Float64)
            starts = np.cumsum([0, *(length or 0 for length in lengths)])
            lists = [None if n is None else flat.slice(at, n) for at, n in zip(starts, lengths, strict=False)]
            return pl.Series(lists, dtype=pl.List(flat.dtype))
    except OverflowError:  # integers too long for any integer type
        pass
    return pl.Series([_text(cell) for cell in cells], dtype=pl.String)


def _text(cell: object) -> str | None:
    if isinstance(cell, list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return None if cell is None else str(cell)
