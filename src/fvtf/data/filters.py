"""A condition on the item columns as a tree, and its one evaluator.

The catalogue keeps categories as text and dates as numbers. Each comparison reads the cells in the type of what they
are compared with, so `in_stock`, `size > 38 OR size = 'XL'` and `added > '2024-05-01'` mean what they say.
"""

import operator
import re
from collections.abc import Callable, Sequence
from copy import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fvtf.data.cells import categories, typed
from fvtf.data.ids import as_text, series_of
from fvtf.data.schema import SIDES, Column
from fvtf.data.spellings import folded, is_folded, spellings
from fvtf.data.times import DAY
from fvtf.errors import ConfigError


class Name(NamedTuple):
    """An item column."""

    name: str


class Call(NamedTuple):
    """One of OPERATIONS, or `=`, `in` or one of ORDERS, on its operands."""

    operation: str
    operands: tuple[Filter, ...]


type Constant = str | int | float | bool | None
type Filter = Name | Call | Constant


class Cells(NamedTuple):
    """A value for each item. `column` says how they were read, and has no name if they are computed."""

    values: pl.Series
    column: Column


Columns = Callable[[str], Cells]
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def call(operation: str, *operands: Filter) -> Call:
    return Call(operation, operands)


def meeting(condition: Filter, columns: Columns, size: int) -> np.ndarray:
    """A mask over the `size` items. As in SQL, an empty cell meets no comparison."""
    try:
        met = _evaluate(condition, columns, size)
    except (pl.exceptions.PolarsError, OverflowError) as error:
        raise ConfigError(f"The condition cannot be used: {str(error).strip().splitlines()[0]}.") from None
    if met.values.dtype not in (pl.Boolean, pl.Null) and not met.column.name:
        raise ConfigError("The condition is not true or false. Write a comparison, such as price < 20.")
    return truth(met).fill_null(False).to_numpy(writable=True)


def _evaluate(node: Filter, columns: Columns, size: int) -> Cells:
    if isinstance(node, Name):
        return columns(node.name)
    if not isinstance(node, Call):
        return _computed(pl.repeat(node, size, eager=True))
    operation, (first, *rest) = node
    if operation in MIRRORED and _is_constant(first) and not _is_constant(rest[0]):
        return _evaluate(call(MIRRORED[operation], rest[0], first), columns, size)
    cells = _evaluate(first, columns, size)
    if operation in ("=", "in") and all(map(_is_constant, rest)):
        return _computed(_for_any(cells, lambda each: _among(each, rest)))
    if operation == "in":
        return _evaluate(call("or", *(call("=", first, other) for other in rest)), columns, size)
    if operation in ORDERS and _is_constant(rest[0]):
        return _computed(_for_any(cells, lambda each: _in_order(each, operation, rest[0])))
    if operation in MATCHES:
        pattern = MATCHES[operation](str(rest[0]))
        return _computed(_for_any(cells, lambda each: text(each).str.contains(pattern)))
    others = [_evaluate(other, columns, size) for other in rest]
    if operation in MIRRORED:
        return _computed(_compare(cells, operation, others[0]))
    return _computed(OPERATIONS[operation](cells, *others))


def folds(column: Column) -> bool:
    """Whether its values compare whatever their case, spacing or width. Codes that no model reads are exact."""
    return column.kind == "categorical" and is_folded(column.name) and not column.unread


def _is_constant(node: Filter) -> bool:
    return not isinstance(node, Name | Call)


def _computed(values: pl.Series) -> Cells:
    return Cells(values, Column(name="", kind="numeric" if values.dtype.is_numeric() else "text"))


def _for_any(cells: Cells, test: Callable[[Cells], pl.Series]) -> pl.Series:
    """A cell of several values passes a test if any of them does."""
    if cells.column.kind != "multi":
        return test(cells)
    flat = cells.values.to_frame("value").with_row_index("row").explode("value")
    single = Cells(flat["value"].alias(cells.values.name), replace(cells.column, kind="categorical"))
    passed = flat.with_columns(test(single).alias("value")).group_by("row", maintain_order=True)
    return passed.agg(pl.col("value").any(ignore_nulls=False))["value"]


def _among(cells: Cells, constants: Sequence[Any]) -> pl.Series:
    values, column = cells
    truths = [each for each in constants if isinstance(each, bool)]
    others = [each for each in constants if each is not None and not isinstance(each, bool)]
    if values.dtype == pl.Boolean:
        return values.is_in([*truths, *(TRUTH.get(str(each).lower()) for each in others)])
    if column.kind == "numeric":
        met = values.cast(pl.Float64).is_in(_as_numbers(others, column).implode())
    elif column.name in SIDES:
        met = values.is_in(as_text(series_of(others)).implode())
    elif column.kind == "categorical":
        wanted = categories(series_of(others)).drop_nulls().to_list()
        met = values.is_in(spellings(values, wanted) if folds(column) else wanted)
    else:
        met = values.is_in([each for each in others if isinstance(each, str)])
    numeric = [float(each) for each in others if not isinstance(each, str)]
    if numeric and values.dtype == pl.String and column.name not in SIDES:
        met |= _read_numbers(cells).is_in(numeric).fill_null(False)
    return met | truth(cells).is_in(truths).fill_null(False) if truths else met


def _in_order(cells: Cells, operation: str, constant: Any) -> pl.Series:
    if constant is None:
        return pl.repeat(None, len(cells.values), dtype=pl.Boolean, eager=True)
    if cells.column.kind == "numeric":
        return ORDERS[operation](numbers(cells), _as_numbers([constant], cells.column).item())
    if cells.column.name in SIDES and isinstance(constant, int):  # a float would round a long id
        return ORDERS[operation](numbers(cells, pl.Int64), int(constant))
    return _compare(cells, operation, _computed(pl.Series([constant])))


def _compare(left: Cells, operation: str, right: Cells) -> pl.Series:
    compare = ORDERS.get(operation, operator.eq)
    if left.values.dtype != pl.String or right.values.dtype != pl.String:
        return compare(numbers(left), numbers(right))
    if folds(left.column):
        return compare(folded(left.values), folded(right.values))
    return compare(left.values, right.values)


def _as_numbers(constants: Sequence[Any], column: Column) -> pl.Series:
    """Read as the column's cells were, so that a date is its number of days."""
    if column.date and not all(isinstance(each, str) for each in constants):
        raise ConfigError(f"{column.name!r} holds dates. Compare it with one, such as '2024-05-01'.")
    given = series_of(constants)
    read = typed(given, replace(column, decimal_comma=False), "The condition").cast(pl.Float64)
    if read.has_nulls():
        wrong, kind = str(constants[read.is_null().arg_true()[0]])[:60], "date" if column.date else "number"
        raise ConfigError(f"{wrong!r} is not a {kind}, so it cannot be compared with {column.name or 'one'!r}.")
    return read


# The cells in another type. Where a cell has no such reading, it is empty.


def truth(cells: Cells) -> pl.Series:
    return cells.values if cells.values.dtype == pl.Boolean else numbers(cells) != 0


def numbers(cells: Cells, dtype: type[pl.DataType] = pl.Float64) -> pl.Series:
    read = _read_numbers(cells, dtype)
    if cells.values.count() and not read.count():
        name, example = cells.column.name or "The condition", text(cells).drop_nulls()[0][:40]
        raise ConfigError(f"{name!r} holds text, such as {example!r}, where numbers are needed.")
    return read


def _read_numbers(cells: Cells, dtype: type[pl.DataType] = pl.Float64) -> pl.Series:
    if cells.values.dtype not in (pl.String, pl.List):
        return cells.values.cast(dtype)
    words = text(cells)
    read = words.cast(dtype, strict=False)
    if read.count() == words.count():
        return read
    return read.fill_null(words.str.to_lowercase().replace_strict(TRUTH, default=None).cast(dtype))


def text(cells: Cells) -> pl.Series:
    if cells.column.date:
        return times(cells).dt.strftime("%F %T").str.strip_suffix(" 00:00:00")
    if cells.column.kind == "multi":
        return cells.values.list.join("|")
    return cells.values if cells.values.dtype == pl.String else as_text(cells.values)


def times(cells: Cells) -> pl.Series:
    if not cells.column.date:
        raise ConfigError(f"{cells.column.name or 'The condition'!r} holds no dates.")
    return (cells.values * DAY).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def _like(pattern: str) -> str:
    """SQL's pattern as a regular expression."""
    parts = ({"%": ".*", "_": "."}.get(part) or pl.escape_regex(part[-1]) for part in re.findall(r"(?s)\\?.", pattern))
    return f"(?s)^{''.join(parts)}$"


def _on(reading: Callable[[Cells], pl.Series], operation: Callable[..., pl.Series]) -> Callable[..., pl.Series]:
    return lambda *operands: operation(*map(reading, operands))


def _coalesce(*operands: Cells) -> pl.Series:
    all_text = all(each.values.dtype == pl.String for each in operands)
    return reduce(pl.Series.fill_null, map(text if all_text else numbers, operands))


MATCHES: dict[str, Callable[[str], str]] = {  # from the constant operand to a regular expression
    "like": _like,
    "ilike": lambda pattern: "(?i)" + _like(pattern),
    "starts_with": lambda start: "^" + pl.escape_regex(start),
    "ends_with": lambda end: pl.escape_regex(end) + "$",
    "~": str,
}
OPERATIONS: dict[str, Callable[..., pl.Series]] = {
    "and": _on(truth, lambda *tests: reduce(operator.and_, tests)),
    "or": _on(truth, lambda *tests: reduce(operator.or_, tests)),
    "not": _on(truth, operator.invert),
    "is null": lambda cells: cells.values.is_null(),
    "is true": _on(truth, lambda test: test.fill_null(False)),
    "+": _on(numbers, operator.add),
    "-": _on(numbers, operator.sub),
    "*": _on(numbers, operator.mul),
    "/": _on(numbers, lambda left, right: left / right.replace(0, None)),
    "%": _on(numbers, lambda left, right: left % right.replace(0, None)),
    "abs": _on(numbers, pl.Series.abs),
    "floor": _on(numbers, pl.Series.floor),
    "ceil": _on(numbers, pl.Series.ceil),
    "round": _on(numbers, lambda values, digits=(0,): values.round(int(digits[0]), "half_away_from_zero")),
    "number": numbers,
    "text": text,
    "upper": _on(text, lambda words: words.str.to_uppercase()),
    "lower": _on(text, lambda words: words.str.to_lowercase()),
    "trim": _on(text, lambda words: words.str.strip_chars()),
    "length": _on(text, lambda words: words.str.len_chars()),
    "array_length": lambda cells: cells.values.list.len(),
    "year": _on(times, lambda dates: dates.dt.year()),
    "month": _on(times, lambda dates: dates.dt.month()),
    "day": _on(times, lambda dates: dates.dt.day()),
    "coalesce": _coalesce,
}
