"""The user and item tables of a data set: several sources joined, typed, and given a row for every id."""

import os
import re
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fvtf.config import DataConfig, Kind
from fvtf.console import say
from fvtf.data.cells import typed
from fvtf.data.ids import as_text, id_column
from fvtf.data.schema import ITEM, ROLES, Column, Entity, LeftOut, Schema, Table
from fvtf.errors import ConfigError, DataError
from fvtf.io.inference import free_name, infer_features
from fvtf.io.movielens import with_year
from fvtf.io.nested import flattened
from fvtf.io.picture_cells import first_pictures, holds_pictures
from fvtf.io.picture_folder import URL, find_pictures, picture_paths
from fvtf.io.roles import spelled
from fvtf.io.side_tables import find_key, first_filled, one_row_each, picture_folders
from fvtf.io.tables import Source, name_of, stack
from fvtf.io.variants import inherited, is_option, merged, product_column, shared_texts
from fvtf.io.vectors import read_vectors


@dataclass
class Catalogue:
    """`table` has the key first, then `columns`. `listed` are the ids that the side tables name."""

    table: pl.DataFrame
    listed: pl.Series | None = None
    keys: list[str] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    product: str | None = None
    pictures: int = 0
    has_views: bool = False

    @classmethod
    def read(
        cls,
        sources: Sequence[Source],
        raw: Sequence[pl.DataFrame],
        side: Entity,
        known: pl.Series,
        schema: Schema,
        config: DataConfig,
        images: str | Path | None = None,
    ) -> Catalogue:
        """`raw` are the tables read from `sources`. `known` are the distinct ids in the events."""
        ids = known.alias(side).to_frame()
        if not sources:
            return cls(ids.sort(side))
        tables: list[pl.DataFrame] = []
        keys, product = [], None
        for source, table in zip(sources, raw, strict=True):
            where = name_of(source, f"{side}s")
            if table.is_empty():
                raise DataError(f"{where} has no rows. Fill it, or leave it out.")
            key = find_key(table, schema, side, where, known)
            table = with_year(table) if side == ITEM and schema.year_from_title and not tables else table
            table = flattened(table, whole={key, *(spelled(table.columns, n) for n in (*config.ignore, *config.kinds))})
            if side == ITEM:
                table = merged(table, key, where, is_option)
                table = inherited(table, key, own := product_column(table, key))
                product = product or own
            tables.append(_keyed(table, key, side, config, where, picture_folders(source, images)))
            _check_overlap(tables[-1][side], known, side, where)
            keys.append(key)
        where = " and ".join(dict.fromkeys(name_of(source, f"{side}s") for source in sources))
        table = _joined(tables, side, where).sort(side)
        what: Table = "items" if side == ITEM else "users"
        features = table.drop(side).rename(lambda name: name.removeprefix(_FEATURE))
        texts: dict[str, Kind] = dict.fromkeys(shared_texts(features, product), "text")
        columns, left_out = infer_features(features, what, replace(config, kinds=texts | config.kinds), where)
        cells = [typed(features[column.source or column.name], column, where, table[side]) for column in columns]
        columns = [_with_width(column, values) for column, values in zip(columns, cells, strict=True)]
        whole = pl.DataFrame([table[side], *cells]).join(ids, on=side, how="full", coalesce=True)
        return cls(whole.sort(side), table[side], keys, columns, left_out, product)

    def add_vectors(self, sources: Mapping[str, Source], schema: Schema, encoding: str | None) -> None:
        known = self.table[ITEM]
        for name, source in sources.items():
            if name in self.table or name in ROLES:
                raise ConfigError(f"--vectors {name}=...: a column is already called {name!r}. Choose another name.")
            vectors = read_vectors(name, source, schema, known=known, encoding=encoding)
            _check_overlap(vectors[ITEM], known, "item", name_of(source, f"{name} vector"))
            self.table = self.table.join(vectors, on=ITEM, how="full", coalesce=True).sort(ITEM)
            self.columns.append(_with_width(Column(name=name, kind="vector"), vectors[name]))

    def add_pictures(self, folder: str | Path | None) -> None:
        """The main picture comes from a column of files, else from the folder, else from URLs. Its column is first.

        Further columns of files count too, and so do those of URLs where there is no folder.
        """
        columns = [column for column in self.columns if column.kind == "image"]
        files = {c.name: sum(map(os.path.isfile, self.table[c.name].drop_nulls())) for c in columns}
        urls = {c.name: int(self.table[c.name].str.contains(URL).sum()) for c in columns}
        usable = {c.name: files[c.name] + (0 if folder else urls[c.name]) for c in columns}
        best = max(columns, key=lambda c: usable[c.name], default=None)
        paths = None
        if best and (files[best.name] or not folder):
            self.pictures = files[best.name] + urls[best.name]
            tried = f"{self.table[best.name].drop_nulls().first()!s} (from the column {best.name!r})"
        elif folder:
            found, self.has_views = find_pictures(folder, self.table[ITEM])
            paths = pl.Series(found, dtype=pl.String)
            best, self.pictures = None, paths.count()
            tried = f"{Path(folder, self.table[ITEM][0])}.jpg (or .png, .webp, ...)"
        else:
            return
        if not self.pictures:
            raise DataError(
                f"No picture matches any item. One path that was tried is {tried}. Give --images the folder with the "
                "pictures, each named after its item's id or in a column of the item table; --ignore drops a column."
            )
        for column in columns:
            if column is not best:
                self.columns.remove(column)
                if usable[column.name]:
                    self.columns.append(column)
                    continue
                self.table = self.table.drop(column.name)
                reason = f"pictures come from {repr(best.name) if best else 'the folder'}"
                self.left_out.append(LeftOut(table="items", name=column.name, reason=reason))
        if paths is not None:
            name = free_name("image", self.table.columns)
            self.table = self.table.with_columns(paths.alias(name))
            self.columns.append(Column(name=name, kind="image"))


_FEATURE = "\0"  # marks a feature that has the key's name, until features get their final names


def _keyed(
    table: pl.DataFrame, key: str, side: Entity, config: DataConfig, where: str, folders: list[Path]
) -> pl.DataFrame:
    ignored = {spelled(table.columns, name) for name in config.ignore}
    kinds = {spelled(table.columns, name): kind for name, kind in config.kinds.items()}
    columns = [id_column(table[key], where).alias(side)]
    for cells in table.drop(key):
        if cells.name in ignored or re.match(r"Unnamed: \d", cells.name):  # differences there are no conflict
            cells = cells.clear(len(cells))
        elif side == ITEM and kinds.get(cells.name, "image" if holds_pictures(cells) else None) == "image":
            cells = picture_paths(first_pictures(cells), folders)
        columns.append(cells.alias(_FEATURE + side) if cells.name == side else cells)
    return one_row_each(pl.DataFrame(columns), side, where)


def _joined(tables: list[pl.DataFrame], side: Entity, where: str) -> pl.DataFrame:
    """Where two tables fill the same cell, the first one counts."""
    if len(tables) == 1:
        return tables[0]
    rows = stack(tables)
    for name in rows.columns[1:]:
        if sum(name in table for table in tables) > 1:
            versions = pl.DataFrame([rows[side], as_text(rows[name])]).drop_nulls().unique()
            if clashes := len(versions) - versions[side].n_unique():
                say(f"{where} differ in {name!r} for {clashes:,} {side}s. The table given first counts.")
    return first_filled(rows, side)


def _check_overlap(ids: pl.Series, known: pl.Series, side: Entity, where: str) -> None:
    if not known.is_in(ids.implode()).any():
        raise DataError(
            f"No {side} in {where} occurs in the events: it has ids such as {ids.min()!r}, and the events have "
            f"{known.min()!r}. Write the ids alike in both, or name the events' column with --{side}-col."
        )


def _with_width(column: Column, cells: pl.Series) -> Column:
    return replace(column, width=cells.dtype.size) if isinstance(cells.dtype, pl.Array) else column
