"""What one model was told, put in the terms of another that may read its tables in another way."""

from typing import NamedTuple

import polars as pl

from fvtf.data.cells import typed
from fvtf.data.content import DIGEST, ENCODED, THUMBNAIL, Modality
from fvtf.data.feature_store import FeatureStore
from fvtf.data.ids import as_text
from fvtf.data.schema import ITEM, ROLES, SHUFFLED, SIDES, Entity, Schema, added_column
from fvtf.encoders.content import encoded, same_vectors
from fvtf.errors import FolderError
from fvtf.storage.ledger import BASE, LISTED, NOT_RECORDED, Edits, Ledger

THEIRS = "\x1ftheirs"
LEAST_SHARED = 0.01  # of the known users or items, which data about the same ones has at the least


class Reading(NamedTuple):
    """How a model reads its tables."""

    schema: Schema
    modalities: dict[Entity, list[Modality]]

    @classmethod
    def of(cls, data: FeatureStore) -> Reading:
        return cls(data.schema, {side: data.content[side].modalities for side in SIDES})


def misfit(told: Ledger, old: Schema, new: Schema) -> str | None:
    """Why data of the `new` schema has no place for what a model of the `old` one was told, if it has none."""
    if told.learned or told.pending:
        for role in (*ROLES, "impressions"):
            if (getattr(old, role) in (None, SHUFFLED)) != (getattr(new, role) in (None, SHUFFLED)):
                return f"has {'a' if getattr(new, role) else 'no'} {role} column, unlike the events that were added"
        if old.time_unit != new.time_unit:
            return "counts time in another way than the events that were added"
        shared = {column.name for column in old.context} & {column.name for column in new.context}
        if not (old.user or old.item or shared):
            return "has none of the columns of the events that were added"
    for side, name, _ in told.edits():
        before, after = ({c.name: c for c in getattr(schema, f"{side}s")} for schema in (old, new))
        left_out = [column.name for column in new.left_out if column.table == f"{side}s"]
        if name not in before or before[name].unread or name in left_out:
            continue
        if name not in after:
            return f"has no {side} column {name!r}, which was changed in use"
        kinds = {before[name].kind, after[name].kind}
        if before[name].width != after[name].width or (len(kinds) > 1 and kinds & {"image", "vector"}):
            return f"has another kind or width of {name!r}, which was changed in use"
    return None


def unrelated(known: FeatureStore, users: pl.Series, items: pl.Series) -> str | None:
    """The same, for data about other users and items altogether."""
    if not (known.schema.user or known.schema.item):
        return None
    for entities, ids in ((known.users, users), (known.items, items)):
        ids = ids.drop_nulls()
        if (entities.rows(ids) > 0).sum() > LEAST_SHARED * min(len(ids), len(entities)):
            return None
    return "is about other users and items"


def refusal(cause: str) -> FolderError:
    return FolderError(
        f"The model in that folder has taken writes, which a new model keeps. But the new one's data {cause}. Give "
        "data like the earlier model's, choose another folder, or train with --fresh to drop those writes."
    )


def table_cells(edits: Edits, table: pl.DataFrame) -> pl.Series:
    """As text, what a table of users or items holds for each edited cell. It holds an id if it says anything of it."""
    side, witness = edits.side, edits.witness
    if edits.column == LISTED or witness not in table:
        return edits.table[BASE]
    rows = table.join(edits.table, on=side, how="semi")
    if witness == side:
        rows = rows.filter(pl.any_horizontal(pl.lit(False), *(c.is_not_null() for c in rows if c.name != side)))
    cells = pl.DataFrame([rows[side], as_text(rows[witness]).alias(THEIRS)])
    return edits.table.select(side).join(cells, on=side, how="left", maintain_order="left")[THEIRS]


def survives(edits: Edits, table: pl.DataFrame) -> pl.Series:
    """The three-way merge: an edit stands for as long as the tables keep what they held when it was made."""
    base = edits.table[BASE]
    unrecorded = (base == NOT_RECORDED).fill_null(False) & edits.witness.startswith(DIGEST)
    return base.eq_missing(table_cells(edits, table)) | unrecorded


def translated(table: pl.DataFrame, side: Entity, old: Reading, new: Reading, device: str) -> pl.DataFrame:
    """Users or items that were `encoded` for one model, with the types and the encoders of another."""
    columns = {column.name: column for column in getattr(new.schema, f"{side}s")}
    for cells in table.drop(side):
        if side == ITEM and not cells.name.startswith("\x1f"):
            columns.setdefault(cells.name, added_column(cells))
        if cells.name in columns:
            table = table.with_columns(typed(cells, columns[cells.name], "The changes made in use"))

    for modality in new.modalities[side]:
        name, vector = modality.name, ENCODED + modality.name
        if vector in table and any(same_vectors(modality, each) for each in old.modalities[side]):
            continue
        if modality.kind == "text" and name in table:
            table = encoded(table.drop(vector, strict=False), side, [modality], device)
        elif DIGEST + name in table and modality.kind == "image":  # its thumbnail is all that is left of a picture
            small = table.get_column(THUMBNAIL, default=pl.repeat(None, len(table), dtype=pl.Binary, eager=True))
            pictures = pl.DataFrame([table[side], pl.Series(name, small.to_list(), pl.Object)])
            table = table.with_columns(encoded(pictures, side, [modality], device)[vector])
    wanted = [ENCODED + modality.name for modality in new.modalities[side]]
    return table.select(cells for cells in table if cells.name in wanted or not cells.name.startswith(ENCODED))
