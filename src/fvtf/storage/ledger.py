"""All that a model was told in use: the user's own data, which outlives updates, rollbacks and retraining."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import polars as pl

from fvtf.data.content import DIGEST, ENCODED, THUMBNAIL
from fvtf.data.ids import as_text
from fvtf.data.schema import ITEM, USER, Entity
from fvtf.io.tables import stack
from fvtf.storage.erasures import Erasures

# Columns beside those of the user.
WRITTEN = "\x1fwritten"  # by the wall clock, in nanoseconds. No two events share it
STAMPED = "\x1fstamped"  # the event came without a time, and was given one
OCCURRENCE = "\x1foccurrence"  # in a log without times, how many equal events there were before this one
BASE = "\x1fbase"  # of an edit: as text, what the training's own table held in that cell
LISTED = "\x1flisted"
NOT_RECORDED = "?"  # the digest of a picture or a vector in a model of format 1


class Edits(NamedTuple):
    """The cells of one column that were changed in use. That of the ids has the users or items that were added.

    `table` has the id, the cell in all its forms (such as a picture's vector, digest and thumbnail), WRITTEN and BASE.
    """

    side: Entity
    column: str
    table: pl.DataFrame

    @property
    def witness(self) -> str:
        """The column that shows whether two such cells are the same."""
        return DIGEST + self.column if DIGEST + self.column in self.table else self.column


@dataclass
class Ledger:
    """Events have the roles under their usual names, and every other column under GIVEN + the user's own name.

    So nothing here depends on how one model reads its tables.
    """

    since: int = field(default_factory=time.time_ns)  # when the model's own tables had been read
    learned: list[pl.DataFrame] = field(default_factory=list)  # events
    pending: list[pl.DataFrame] = field(default_factory=list)  # events that count as history, and wait for `update`
    uncatalogued: set[str] = field(default_factory=set)  # items that only events have named
    erasures: Erasures = field(default_factory=Erasures.none)
    _edits: dict[tuple[Entity, str], list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def __bool__(self) -> bool:
        return bool(self.learned or self.pending or self._edits or self.erasures)

    @property
    def events(self) -> pl.DataFrame | None:
        parts = [*self.learned, *self.pending]
        return stack(parts) if parts else None

    def record(self, events: pl.DataFrame, *, learned: bool) -> None:
        _append(self.learned if learned else self.pending, events)

    def mark_learned(self) -> None:
        self.learned, self.pending = [*self.learned, *self.pending], []

    def edits(self) -> list[Edits]:
        """For each cell its latest value, with the base of its first edit."""
        found = []
        for (side, column), parts in self._edits.items():
            table = stack(parts).with_columns(pl.col(BASE).first().over(side))
            latest = table.sort(WRITTEN, maintain_order=True).unique(side, keep="last", maintain_order=True)
            found.append(Edits(side, column, latest))
        return found

    def edit(self, edits: Edits) -> None:
        if len(edits.table):
            _append(self._edits[edits.side, edits.column], edits.table)

    def edit_rows(self, side: Entity, table: pl.DataFrame, before: pl.DataFrame) -> None:
        """`table` is about to be written over the records `before`."""
        for column, forms in _cells(table, side).items():
            edits = Edits(side, column, table.select(table[name] for name in (side, *forms, WRITTEN)))
            base = as_text(before[edits.witness]) if edits.witness in before else pl.lit(None, pl.String)
            self.edit(edits._replace(table=edits.table.with_columns(base.alias(BASE))))

    def mark(self, side: Entity, table: pl.DataFrame, column: str) -> None:
        """Record an edit that no table has a cell for: that ids were added, or LISTED."""
        self.edit(Edits(side, column, table.with_columns(pl.lit(None, pl.String).alias(BASE))))

    @property
    def delisted(self) -> set[str]:
        parts = self._edits.get((ITEM, LISTED))
        if not parts:
            return set()
        latest = pl.concat(parts).sort(WRITTEN, maintain_order=True).unique(ITEM, keep="last")
        return set(latest.filter(~pl.col(LISTED))[ITEM])

    def after(self, written: int) -> Ledger:
        """The events and edits that came later."""
        later, ledger = pl.col(WRITTEN) > written, Ledger(self.since)
        for part in (*self.learned, *self.pending):
            ledger.record(part.filter(later), learned=False)
        for edits in self.edits():
            ledger.edit(edits._replace(table=edits.table.filter(later)))
        return ledger

    def rename_users(self, names: dict[str, str]) -> None:
        renamed = pl.col(USER).replace(names)
        self.learned, self.pending = ([part.with_columns(renamed) for part in p] for p in (self.learned, self.pending))

    def forget(self, users: list[str]) -> None:
        def without(parts: list[pl.DataFrame]) -> list[pl.DataFrame]:
            kept = (part.filter(~part[USER].is_in(users)) for part in parts)
            return [part for part in kept if len(part)]

        self.learned, self.pending = without(self.learned), without(self.pending)
        for key in [key for key in self._edits if key[0] == USER]:
            if kept := without(self._edits.pop(key)):
                self._edits[key] = kept

    def state(self) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
        edits = self.edits()
        tables = {f"edits_{number}": each.table for number, each in enumerate(edits)}
        tables |= {name: stack(parts) for name in ("learned", "pending") if (parts := getattr(self, name))}
        if self.uncatalogued:
            tables["uncatalogued"] = pl.DataFrame({ITEM: sorted(self.uncatalogued)})
        if self.erasures:
            tables["erasures"] = self.erasures.table
        return {"since": self.since, "edits": [[each.side, each.column] for each in edits]}, tables

    @classmethod
    def restore(cls, meta: dict[str, Any], tables: dict[str, pl.DataFrame]) -> Self:
        ledger = cls(meta["since"])
        for name in {"learned", "pending"} & set(tables):
            ledger.record(tables[name], learned=name == "learned")
        for number, (side, column) in enumerate(meta["edits"]):
            ledger.edit(Edits(side, column, tables[f"edits_{number}"]))
        if "uncatalogued" in tables:
            ledger.uncatalogued = set(tables["uncatalogued"][ITEM])
        if "erasures" in tables:
            ledger.erasures = Erasures(tables["erasures"])
        return ledger


def _cells(table: pl.DataFrame, side: Entity) -> dict[str, list[str]]:
    """For each of the user's columns, the forms in which `table` has it."""
    forms = defaultdict(list)
    for name in table.columns:
        if name not in (side, WRITTEN, THUMBNAIL):
            forms[name.removeprefix(ENCODED).removeprefix(DIGEST)].append(name)
    if THUMBNAIL in table:  # the main picture comes in a table of its own
        next(iter(forms.values())).append(THUMBNAIL)
    return forms


def _append(parts: list[pl.DataFrame], table: pl.DataFrame) -> None:
    """Parts are merged as they double in size, so they stay few and no write costs a pass over all."""
    if len(table):
        parts.append(table)
    while len(parts) > 1 and len(parts[-2]) <= len(parts[-1]):
        parts[-2:] = [stack(parts[-2:]).rechunk()]
