"""What a folder was told, joined with the files of the next training into it."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data import spill
from fvtf.data.content import DIGEST, ENCODED
from fvtf.data.history import robust_last
from fvtf.data.schema import ITEM, SIDES, TIME, USER, Entity
from fvtf.io.dataset import Dataset
from fvtf.pipeline.swapping import load_model
from fvtf.pipeline.writes import merging
from fvtf.pipeline.writes.merging import Reading
from fvtf.pipeline.writes.told_events import (
    DAYS_AHEAD,
    are_among,
    as_typed,
    guests_of,
    horizon,
    identified,
    identities,
    relabelled,
)
from fvtf.storage.destination import holds_writes
from fvtf.storage.erasures import Erasures
from fvtf.storage.ledger import BASE, LISTED, WRITTEN, Edits, Ledger

EDITED = "\x1fedited"


@dataclass
class Inheritance:
    """`told` is the ledger of the folder's model, and `ledger` becomes that of the new one."""

    told: Ledger
    reading: Reading | None  # None where nothing but erasures is inherited
    ledger: Ledger

    @classmethod
    def of(cls, path: Path | None, dataset: Dataset, *, fresh: bool) -> Inheritance:
        ledger = Ledger()
        if path is None or not holds_writes(path):
            return cls(Ledger(), None, ledger)
        old = load_model(path, "cpu")[0]
        ledger.erasures = old.ledger.erasures
        if fresh:
            return cls(Ledger(), None, ledger)
        cause = merging.unrelated(old.data, dataset.users[USER], dataset.items[ITEM])
        if cause := cause or merging.misfit(old.ledger, old.data.schema, dataset.schema):
            raise merging.refusal(cause)
        return cls(old.ledger, Reading.of(old.data), ledger)

    @property
    def mark(self) -> list[int]:
        """Changes with every write."""
        tables = [*self.told.learned, *self.told.pending, *(edits.table for edits in self.told.edits())]
        return [max((int(table[WRITTEN].to_numpy().max()) for table in tables), default=0), len(self.ledger.erasures)]

    def with_events(self, dataset: Dataset) -> Dataset:
        """With the events that the folder was told, and without those of erased users or of the far future."""
        dataset = copy.copy(dataset)
        _drop_far_future(dataset)
        if self.ledger.erasures:
            _drop_erased(dataset, self.ledger.erasures, self.told)
        for edits in self.told.edits():
            if edits.side == ITEM:
                dataset.schema = dataset.schema.with_item_columns(edits.table)
        self.ledger.uncatalogued = set(self.told.uncatalogued)
        if (told := self.told.events) is None:
            return dataset

        told = relabelled(told, dataset.schema)
        self.ledger.record(told, learned=True)
        if guests := guests_of(told, dataset.schema):
            signed_in = pl.col(USER).replace(guests)
            dataset.events, told = dataset.events.with_columns(signed_in), told.with_columns(signed_in)
            dataset.valid = None if dataset.valid is None else dataset.valid.with_columns(signed_in)
        keys = identified(told, dataset.schema)
        theirs = pl.col(USER if dataset.schema.user else ITEM).is_in(
            keys[USER if dataset.schema.user else ITEM].implode()
        )
        parts = [dataset.events[rows] for rows in spill.chunks(len(dataset.events))]
        parts += [] if dataset.valid is None else [dataset.valid]
        log = pl.concat(identities(part, dataset.schema).filter(theirs) for part in parts)
        new = as_typed(told.filter(~are_among(keys, log)), dataset.schema)
        say(f"The folder was told {len(told):,} events in use. The {len(new):,} that these files lack are learned too.")
        dataset.events = pl.concat(
            [dataset.events, new.select(dataset.events.columns)], how="vertical_relaxed", rechunk=False
        )
        if dataset.schema.request:
            dataset.order_requests(dataset.schema)
        if dataset.schema.has_catalogue:
            self.ledger.uncatalogued |= set(new[ITEM].unique()) - set(dataset.items[ITEM])
        for side in SIDES:
            setattr(dataset, f"{side}s", _with_ids(getattr(dataset, f"{side}s"), new[side]))
        return dataset

    def with_edits(self, table: pl.DataFrame, side: Entity, reading: Reading, device: str) -> pl.DataFrame:
        """An `encoded` table of users or items, with the cells that were changed in use and that it has left alone."""
        if self.reading is None:
            return table
        standing = [self._standing(edits, table, reading, device) for edits in self.told.edits() if edits.side == side]
        if side == ITEM:
            described = table.filter(pl.any_horizontal(pl.lit(False), pl.exclude(ITEM).is_not_null()))
            self.ledger.uncatalogued -= set(described[ITEM])
        for edits in standing:
            self.ledger.edit(edits)
            if edits.column != LISTED:
                table = _edited(_with_ids(table, edits.table[side]), edits)
                self.ledger.uncatalogued -= set(edits.table[side]) if side == ITEM else set()
        return table

    def _standing(self, edits: Edits, table: pl.DataFrame, reading: Reading, device: str) -> Edits:
        assert self.reading
        if edits.column == LISTED:
            return edits
        rebased = edits.table.with_columns(merging.table_cells(edits, table).alias(BASE))
        kept = rebased.filter(merging.survives(edits, table))
        if edits.column != edits.side and len(edits.table):
            changed = f"{len(edits.table):,} {edits.side}s had their {edits.column!r} changed in use."
            say(f"{changed} {len(kept):,} keep that value; for the others, the table has changed since.")
        return edits._replace(table=merging.translated(kept, edits.side, self.reading, reading, device))


def _with_ids(table: pl.DataFrame, ids: pl.Series) -> pl.DataFrame:
    """With a row for each of these too. The rows stay sorted by id, and the unknown one first."""
    new = ids.filter(~ids.is_in(table[ids.name].drop_nulls().implode())).drop_nulls().unique()
    return pl.concat([table, new.to_frame()], how="diagonal").sort(ids.name) if len(new) else table


def _edited(table: pl.DataFrame, edits: Edits) -> pl.DataFrame:
    side = edits.side
    cells = edits.table.drop(BASE, WRITTEN).with_columns(pl.lit(True).alias(EDITED))
    cells = table.select(side).join(cells, on=side, how="left", maintain_order="left")
    edited = cells[EDITED].is_not_null()
    for column in cells.drop(side, EDITED):
        if column.name in table and table[column.name].count():
            table = table.with_columns(column.cast(table.schema[column.name]).zip_with(edited, table[column.name]))
        elif column.name in table or (side == ITEM and not column.name.startswith((ENCODED, DIGEST))):
            table = table.with_columns(column)
    return table


def _drop_erased(dataset: Dataset, erasures: Erasures, told: Ledger) -> None:
    """A user who has come back, with later events, keeps those and their row of the user table."""
    ids = dataset.users[USER]
    erased = ids.filter(erasures.cover(ids)).implode()
    returned, dropped = [part[USER] for part in (*told.learned, *told.pending)], 0

    def kept(events: pl.DataFrame) -> pl.DataFrame:
        nonlocal dropped
        places = events[USER].is_in(erased).arg_true()
        theirs, gone = events[places], np.zeros(len(events), bool)
        gone[places] = covered = erasures.cover(theirs[USER], theirs.get_column(TIME, default=None))
        returned.append(theirs[USER].filter(~covered))
        dropped += int(covered.sum())
        return events.filter(~gone)

    dataset.events = spill.stack(kept(dataset.events[rows]) for rows in spill.chunks(len(dataset.events)))
    dataset.valid = None if dataset.valid is None else kept(dataset.valid)
    dataset.users = dataset.users.filter(~ids.is_in(erased) | ids.is_in(pl.concat(returned).unique().implode()))
    if dropped:
        say(f"{dropped:,} events of users who were erased from this folder are left out.")


def _drop_far_future(dataset: Dataset) -> None:
    if (limit := horizon(dataset.schema, 0)) is None or dataset.events[TIME].max() <= limit:  # type: ignore[operator]
        return
    some = spill.sample(dataset.events.select(USER, TIME))
    last_times = (some.group_by(USER).max() if dataset.schema.user else some)[TIME].to_numpy()
    in_time = dataset.events[TIME] <= horizon(dataset.schema, robust_last(last_times))
    if late := len(in_time) - int(in_time.sum()):
        say(f"{late:,} events are dated more than {DAYS_AHEAD} days after both today and the rest. They are left out.")
        dataset.events = dataset.events.filter(in_time)
