"""Typed columns to integers. Every field is a weighted bag of rows in one shared embedding table."""

from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from fvtf.config import Strict
from fvtf.data.entities import FEW
from fvtf.data.quantiles import by_rank, quantiles_of, without_outliers
from fvtf.data.schema import USER, Column
from fvtf.data.spellings import fold, folded, is_folded, respelled

Side = Literal["user", "item", "context"]
MIN_COUNT = 2  # a value met in fewer training events shares its field's row for rare values
MAX_VALUES = 2**20  # and so do all but so many of a field's commonest
MAX_SLOTS = 32  # values kept from one multi-valued cell
FEW_HOLDERS = 8  # users of a context value that are remembered, so that it can be erased with the last of them
# `holders` are users' rows, and null for a value that is not personal or that many have.
VALUES = pl.Schema({"field": pl.Int32(), "value": pl.String(), "code": pl.Int32(), "holders": pl.List(pl.Int32)})


class Coded(NamedTuple):
    """codes, weights: [rows, slots]. A slot that is not in use has weight 0."""

    codes: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Coded:
        return Coded(self.codes[rows], self.weights[rows])


class Field(Strict):
    """`missing` is the code of an empty cell. `other` is that of a rare or unseen value, or of any number."""

    side: Side
    name: str
    kind: Literal["id", "categorical", "multi", "numeric"]
    missing: int
    slots: int = 1
    quantiles: tuple[float, ...] = ()
    exact: bool = False  # whether the quantiles may be single users' own values, as in format 1

    @property
    def other(self) -> int:
        return self.missing + 1

    @property
    def folds(self) -> bool:
        """Whether another spelling of a value is that value."""
        return self.kind != "id" and is_folded(self.name)


def with_slots(fields: Iterable[Field]) -> Iterator[tuple[Field, slice]]:
    """Each field of one side, with its columns in a `Coded`."""
    end = 0
    for field in fields:
        yield field, slice(end, end := end + field.slots)


class Vocabulary:
    """The fields, and a code for each of their values. Codes are only ever appended, so weights stay valid."""

    def __init__(self, fields: Sequence[Field] = (), values: pl.DataFrame | None = None, size: int = 0) -> None:
        self.fields = tuple(fields)
        self.values = pl.DataFrame(schema=VALUES) if values is None else values
        self.size = size
        self._by_field = {key[0]: part for key, part in self.values.partition_by("field", as_dict=True).items()}
        self._index: dict[int, dict[str, int]] = {}  # for a few values, since a join costs a pass over all
        self._folded: dict[int, dict[str, int]] = {}

    def of(self, side: Side) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.side == side)

    def with_fields(self, side: Side, columns: Sequence[Column], table: pl.DataFrame, key: str | None) -> Self:
        """Add the id column `key`, if any, and the columns that can be fields. `table` holds training rows only."""
        specs: list[dict] = [{"name": key, "kind": "id"}] if key else []
        for column in columns:
            cells = table.get_column(column.name, default=pl.Series())
            if column.kind == "numeric":
                quantiles = quantiles_of(cells, None if side == "item" else table[USER])
                specs.append({"name": column.name, "kind": "numeric", "quantiles": quantiles.tolist()})
            elif column.kind == "categorical":
                specs.append({"name": column.name, "kind": "categorical"})
            elif column.kind == "multi":
                longest = cells.list.len().fill_null(0).to_numpy().max(initial=1)
                specs.append({"name": column.name, "kind": "multi", "slots": min(int(longest), MAX_SLOTS)})
        fields = [Field(side=side, missing=self.size + 2 * n, **spec) for n, spec in enumerate(specs)]
        return type(self)([*self.fields, *fields], self.values, self.size + 2 * len(fields))

    def with_values(self, side: Side, table: pl.DataFrame, counts: np.ndarray, users: np.ndarray | None = None) -> Self:
        """Give codes to the values that have none yet. `counts` is the number of training events of each row.

        For the context, `users` has each row's user.
        """
        parts, size = [self.values], self.size
        for number, field in enumerate(self.fields):
            if field.side != side or field.kind == "numeric" or field.name not in table:
                continue
            cells = pl.DataFrame({"value": table[field.name], "count": counts, "user": users})
            cells = cells.explode("value") if field.kind == "multi" else cells
            cells = cells.with_columns(respelled(cells["value"])) if field.folds else cells
            holders = pl.col("user").unique().head(FEW_HOLDERS + 1).alias("holders")
            common = cells.drop_nulls("value").group_by("value").agg(pl.col("count").sum(), holders)
            common = common.filter(pl.col("count") >= MIN_COUNT)
            if field.kind != "id":
                common = common.top_k(MAX_VALUES, by=["count", "value"])
            new = common.filter(self._codes(number, common["value"]) == field.other).sort("value")
            few = (pl.col("holders").list.len() <= FEW_HOLDERS) & (users is not None)
            new = new.with_columns(pl.when(few).then("holders"), field=number, code=size + pl.int_range(pl.len()))
            parts.append(new.select(VALUES.names()).cast(VALUES))
            size += len(new)
        return type(self)(self.fields, pl.concat(parts), size)

    def without_users(self, rows: np.ndarray, users: pl.DataFrame) -> tuple[Self, np.ndarray]:
        """With nothing that only the users in these rows had, and the codes that went. `users` are those that stay.

        A value of a user column goes when nobody has it, since it may be a former one of theirs.
        """
        values = self.values.with_columns(pl.col("holders").list.filter(~pl.element().is_in(rows.tolist())))
        gone = (pl.col("holders").list.len() == 0).fill_null(False)
        for number, field in enumerate(self.fields):
            if field.side == USER and field.kind != "numeric":
                held = users[field.name].explode() if field.kind == "multi" else users[field.name]
                in_use = pl.Series(self._codes(number, held.drop_nulls().unique())).cast(pl.Int32)
                gone |= (pl.col("field") == number) & ~pl.col("code").is_in(in_use.implode())
        fields = [
            replace(field, quantiles=tuple(without_outliers(field.quantiles).tolist()), exact=False)
            if field.exact
            else field
            for field in self.fields
        ]
        return type(self)(fields, values.filter(~gone), self.size), values.filter(gone)["code"].to_numpy()

    def encode(self, side: Side, table: pl.DataFrame) -> Coded:
        """Code the rows of a typed table. A column that it lacks counts as empty."""
        width = sum(field.slots for field in self.of(side))
        codes, weights = np.empty((len(table), width), np.int32), np.zeros((len(table), width), np.float32)
        numbers = [number for number, field in enumerate(self.fields) if field.side == side]
        for number, (field, own) in zip(numbers, with_slots(self.of(side)), strict=True):
            start = own.start
            codes[:, own], weights[:, start] = field.missing, 1
            if field.name in table and table[field.name].count():
                rows, slots, code, weight = self._entries(number, table[field.name])
                codes[rows, start + slots], weights[rows, start + slots] = code, weight
            if field.kind == "id":  # no id and an unseen id are the same
                codes[codes[:, start] == field.missing, start] = field.other
        return Coded(codes, weights)

    def unseen_codes(self, first: int) -> np.ndarray:
        """For each code from `first` on, the one that its field gives to unseen values."""
        fields = self.values.filter(pl.col("code") >= first).sort("code")["field"].to_numpy()
        return np.array([field.other for field in self.fields], np.int64)[fields]

    def folded_codes(self, number: int) -> dict[str, int]:
        """A field's codes by folded value. Where several spellings have codes, the first one's counts."""
        if number not in self._folded:
            known = self._known(number).sort("code", descending=True)
            self._folded[number] = dict(zip(folded(known["value"]).to_list(), known["code"].to_list(), strict=True))
        return self._folded[number]

    def _known(self, number: int) -> pl.DataFrame:
        return self._by_field.get(number, self.values.clear())

    def _entries(self, number: int, cells: pl.Series) -> tuple[np.ndarray, ...]:
        """The row, slot, code and weight of each value in `cells`."""
        field = self.fields[number]
        entries = pl.DataFrame({"value": cells}).with_row_index("row")
        if field.kind == "multi":
            entries = entries.with_columns(pl.col("value").list.head(field.slots)).explode("value")
        entries = entries.drop_nulls()
        rows = entries["row"].to_numpy().astype(np.int64)
        slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
        if field.kind == "numeric":
            return rows, slots, np.full(len(rows), field.other), by_rank(entries["value"].to_numpy(), field.quantiles)
        codes = self._codes(number, entries["value"])
        if field.kind == "multi":  # two spellings in one cell count once
            keep = codes == field.other
            keep[np.unique(rows * self.size + codes, return_index=True)[1]] = True
            rows, codes = rows[keep], codes[keep]
            slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return rows, slots, codes, 1 / np.bincount(rows)[rows]

    def _codes(self, number: int, values: pl.Series) -> np.ndarray:
        """A value's own code, or else that of another spelling of it."""
        field, codes = self.fields[number], self._exact_codes(number, values)
        unknown = np.flatnonzero(codes == field.other)
        if not field.folds or not len(unknown):
            return codes
        codes, rest, index = codes.copy(), values.gather(unknown), self.folded_codes(number)
        if len(rest) > FEW:
            codes[unknown] = folded(rest).replace_strict(index, default=field.other, return_dtype=pl.Int32).to_numpy()
        else:
            codes[unknown] = [index.get(fold(value), field.other) for value in rest.to_list()]
        return codes

    def _exact_codes(self, number: int, values: pl.Series) -> np.ndarray:
        known, other = self._known(number), self.fields[number].other
        if len(values) > FEW:
            coded = values.to_frame("value").join(known, on="value", how="left", maintain_order="left")
            return coded["code"].fill_null(other).to_numpy()
        if number not in self._index:
            self._index[number] = dict(zip(known["value"].to_list(), known["code"].to_list(), strict=True))
        return np.array([self._index[number].get(value, other) for value in values.to_list()], np.int32)
