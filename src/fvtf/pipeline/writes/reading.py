"""The users, items, pictures and vectors given to `add`, read and encoded as the model's own were."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from fvtf.console import say
from fvtf.data.content import DIGEST, ENCODED, THUMBNAIL, Modality
from fvtf.data.entities import UNKNOWN
from fvtf.data.ids import as_ids
from fvtf.data.schema import GIVEN, ITEM, USER, Entity
from fvtf.encoders.content import encoded, verified
from fvtf.encoders.encode import picture_digests
from fvtf.errors import DataError
from fvtf.io.fixed_columns import item_table
from fvtf.io.picture_folder import first_views, picture_files
from fvtf.io.reading import read_entities
from fvtf.io.refusals import check_ids
from fvtf.io.tables import Source
from fvtf.io.vectors import read_vectors
from fvtf.pipeline.store import Store
from fvtf.pipeline.writes.merging import Reading
from fvtf.storage.journal import Change

Tables = Source | Sequence[Source] | None
Pictures = str | Path | Mapping[Any, str | Path | bytes]


class Additions:
    """Collects `changes`, and `counts` what they hold. The model is held only for a look, never while encoding."""

    def __init__(self, store: Store, encoding: str | None) -> None:
        self.store, self.encoding = store, encoding
        with store.reading() as model:
            self.schema, self.content, self.device = model.data.schema, model.data.content, model.config.device
            self.reading = Reading.of(model.data)
        self.changes: list[Change] = []
        self.counts = dict.fromkeys(("items", "users", "images", "vectors"), 0)

    def users(self, source: Tables) -> None:
        self.changes += [Change(USER, table) for table in self._tables(source, USER, None)]

    def items(self, source: Tables, images: Pictures | None) -> None:
        tables = self._tables(source, ITEM, None if isinstance(images, Mapping) else images)
        content = self.content[ITEM]
        if content.picture is None and images:
            raise DataError("This model was trained without pictures, so it cannot take any. Leave them out.")
        for table in tables:
            to_encode = [each for each in content.modalities if each.encoder and each.name in table]
            plain = table.drop(each.name for each in to_encode)
            self.changes.append(Change(ITEM, encoded(plain, ITEM, content.modalities, self.device)))
            for modality in to_encode:
                if content.modalities.index(modality) != content.picture:
                    cells = self._encoded(table.select(table[ITEM], table[modality.name]), modality)
                    self.changes.append(Change(ITEM, cells.drop(THUMBNAIL, strict=False)))
        if content.picture is not None:
            self._main_pictures(tables, images, content.modalities[content.picture])

    def items_of(self, events: pl.DataFrame) -> None:
        """The new items that these events describe. A picture's cell is not followed: it may have come over HTTP."""
        kinds = {column.source or column.name: column.kind for column in self.schema.items}
        names = [n for n in self.schema.of_the_item if GIVEN + n in events and kinds.get(n, "image") != "image"]
        with self.store.reading() as model:
            new = events.filter(model.data.items.rows(events[ITEM]) == UNKNOWN)
        if names and len(new):
            table = item_table(new, ITEM, [GIVEN + name for name in names])
            self.items(table.rename({GIVEN + name: name for name in names}), None)

    def vectors(self, name: str, source: Source) -> None:
        names = [column.name for column in self.schema.items if column.kind == "vector"]
        if name not in names:
            known = ", ".join(names) or "none"
            raise DataError(f"The model was not trained with vectors called {name!r}. It has: {known}.")
        bare = hasattr(source, "ndim") or (isinstance(source, str | Path) and Path(source).suffix.lower() == ".npy")
        with self.store.reading() as model:
            ids = model.data.items.frame[ITEM].drop_nulls() if bare else None
        table = read_vectors(name, source, self.schema, known=ids, encoding=self.encoding)
        check_ids(table[ITEM], ITEM, f"The vectors {name!r}")
        self.changes.append(Change(ITEM, encoded(table, ITEM, self.content[ITEM].modalities, self.device)))
        self.counts["vectors"] += len(table)

    def _tables(self, source: Tables, side: Entity, images: str | Path | None) -> list[pl.DataFrame]:
        """Dicts are read in groups with the same keys: a key that one of them lacks must not empty its cell."""
        sources: list[Any] = [] if source is None else [source]
        if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
            alike = defaultdict(list)
            for row in source:
                alike[frozenset(row)].append(row)
            sources = list(alike.values())
        elif isinstance(source, list | tuple):
            sources = list(source)
        tables = []
        for each in sources:
            tables.append(read_entities(each, self.schema, side, self.encoding, images=images, strict=True))
            self.schema = self.schema.with_item_columns(tables[-1]) if side == ITEM else self.schema
        self.counts[f"{side}s"] = len({name for table in tables for name in table[side]})
        return tables

    def _encoded(self, table: pl.DataFrame, modality: Modality) -> pl.DataFrame:
        """Those of the cells that differ from the stored ones. The others need no encoder, which a host may lack."""
        name, content = modality.name, self.content[ITEM]
        witness = name if modality.kind == "text" else DIGEST + name
        given = (
            table[name]
            if modality.kind == "text"
            else pl.Series(picture_digests(table[name].to_list()), dtype=pl.String)
        )
        with self.store.reading() as model:
            items = model.data.items
            stored = items.records(items.rows(table[ITEM]))[witness]
            whole = None if modality.fingerprint else (items.frame, items.content)
        table = table.filter(given.ne_missing(stored) | given.is_null())
        if whole and len(table):
            modality = verified(content, content.modalities.index(modality), *whole, self.device)
        return encoded(table, ITEM, [modality], self.device) if len(table) else table.select(ITEM)

    def _main_pictures(self, tables: list[pl.DataFrame], images: Pictures | None, modality: Modality) -> None:
        """One that cannot be used never replaces another."""
        name, named = modality.name, {}
        sources: dict[str, Any] = {}
        for table in tables:
            sources |= dict(zip(table[ITEM], table[name], strict=True)) if name in table else {}
        sources = {item: source for item, source in sources.items() if source is not None}
        if isinstance(images, Mapping):
            sources |= (named := dict(zip(as_ids(list(images)), images.values(), strict=True)))
        elif images is not None and not any(map(os.path.isfile, sources.values())):  # else it is where the paths start
            if not (files := picture_files(images)):
                raise DataError(f"{images} holds no pictures. Name each after its item, as in <item>.jpg.")
            if self.schema.picture_views:
                with self.store.reading() as model:
                    known = {name for table in (model.data.items.frame, *tables) for name in table[ITEM]}
                files = first_views(files, known)
            sources |= dict(zip(as_ids(list(files)), files.values(), strict=True))
        if not sources:
            return

        cells = pl.Series(name, [os.fspath(s) if isinstance(s, Path) else s for s in sources.values()], pl.Object)
        check_ids(ids := pl.Series(ITEM, list(sources)), ITEM, "The pictures")
        table = self._encoded(pl.DataFrame([ids, cells]), modality)
        unusable = table.filter(table[ENCODED + name].is_null())[ITEM].to_list() if len(table) else []
        none_usable = images and len(unusable) == len(sources)
        if refused := unusable if none_usable else [item for item in unusable if item in named]:
            raise DataError(
                f"The picture of item {refused[0]!r} cannot be used, so nothing was added. Give a whole JPEG, PNG, "
                "WebP or GIF file."
            )
        if unusable:
            say(f"The {len(unusable):,} items whose new picture cannot be used keep any picture that they had.")
        self.changes.append(Change(ITEM, table.filter(~table[ITEM].is_in(unusable))))
        self.counts["images"] = len(sources) - len(unusable)
