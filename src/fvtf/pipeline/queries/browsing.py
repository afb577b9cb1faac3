"""What a model holds, for a person to look through: users, items, histories and thumbnails."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from fvtf.data.content import THUMBNAIL
from fvtf.data.entities import UNKNOWN
from fvtf.data.feature_store import FeatureStore
from fvtf.data.schema import ITEM, USER, Column, Entity
from fvtf.io.roles import words
from fvtf.pipeline.queries.catalogue import columns_of, id_list, listed
from fvtf.pipeline.store import Store

SHOWN = 300  # characters of a cell


class Browser:
    """`model.browse`. Answers are JSON values, with ids as text."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def about(self) -> dict[str, Any]:
        """`relative` says that the model learned from clicks alone, so its scores are not probabilities."""
        with self._store.reading() as model:
            data = model.data
            return {
                "model": model.config.model,
                "users": int(listed(data, USER).sum()),
                "items": int(listed(data, ITEM).sum()),
                "pictures": data.content[ITEM].picture is not None,
                "relative": data.schema.label is None,
                "goals": [data.schema.positive, *data.schema.steps] if data.schema.steps else list(data.schema.goals),
                "timed": data.schema.time is not None,
                "title": _title(columns := _columns(data, ITEM)),
                "columns": {name: "date" if column.date else column.kind for name, column in columns.items()},
            }

    def search(
        self, side: Entity, text: str = "", *, ids: Sequence[Any] | None = None, offset: int = 0, limit: int = 50
    ) -> dict[str, Any]:
        """The users or items with `text` in their id or title. Delisted items come only if they are among `ids`."""
        with self._store.reading() as model:
            data = model.data
            rows = np.flatnonzero(listed(data, side)) if ids is None else data.side(side).rows(id_list(ids))
            rows = rows[rows != UNKNOWN]
            if text := text.strip().lower():
                frame, columns = data.side(side).frame, _columns(data, side)
                searched = [side, *([columns[title].name] if (title := _title(columns)) else [])]
                found = [frame[name].str.to_lowercase().str.contains(text, literal=True) for name in searched]
                rows = rows[np.any([each.fill_null(False).to_numpy() for each in found], axis=0)[rows]]
            return {"total": len(rows), f"{side}s": _cards(data, side, rows[offset : offset + limit])}

    def history(self, user: Any, *, offset: int = 0, limit: int = 50) -> dict[str, Any]:
        """The distinct items that the user liked, and those that the user passed over, the latest first."""
        with self._store.reading() as model:
            data = model.data
            past = data.history.of(data.users.rows(id_list([user])))
            answer = {}
            for name, label in (("liked", 1), ("passed", 0)):
                met = pl.Series(past.item[(past.label == label) & (past.item != UNKNOWN)][::-1])
                rows = met.unique(maintain_order=True).to_numpy()
                answer[name] = {"total": len(rows), "items": _cards(data, ITEM, rows[offset : offset + limit])}
            return answer

    def event_counts(self, users: Sequence[str | None]) -> list[int]:
        """The length of each user's past."""
        with self._store.reading() as model:
            return model.data.history.of(model.data.users.rows(users)).counts.tolist()

    def thumbnail(self, item: Any) -> bytes | None:
        """A small JPEG of the item's picture."""
        with self._store.reading() as model:
            items = model.data.items
            return items.records(items.rows(id_list([item]))).row(0, named=True).get(THUMBNAIL)


def _columns(data: FeatureStore, side: Entity) -> dict[str, Column]:
    declared = data.schema.items if side == ITEM else data.schema.users
    return columns_of(data.side(side).records(np.array([UNKNOWN])), declared, side)


def _title(columns: dict[str, Column]) -> str | None:
    """The column by which a person knows a row."""
    texts = [name for name, column in columns.items() if column.kind == "text"]
    candidates = texts + [name for name, column in columns.items() if column.kind == "categorical"]
    named = [name for name in candidates if words(name)[-1:] in (["title"], ["name"])]
    named.sort(key=lambda name: (name not in texts, words(name)[-1] != "title"))
    return next(iter(named + texts), None)


def _cards(data: FeatureStore, side: Entity, rows: np.ndarray) -> list[dict[str, Any]]:
    entities, columns = data.side(side), _columns(data, side)
    title, cards = _title(columns), []
    for row, record in zip(rows, entities.records(rows).iter_rows(named=True), strict=True):
        fields = {name: _shown(record[c.name], c) for name, c in columns.items() if record[c.name] is not None}
        card = {side: record[side], "title": fields.pop(title or "", None), "fields": fields}
        cards.append(card | {"picture": record.get(THUMBNAIL) is not None, "listed": bool(entities.listed[row])})
    return cards


def _shown(value: Any, column: Column) -> Any:
    if column.date:
        with suppress(OverflowError):
            return (date(1970, 1, 1) + timedelta(value)).isoformat()
    if isinstance(value, str | list) and len(value) > SHOWN:
        return value[:SHOWN] + "…" if isinstance(value, str) else value[:SHOWN]
    return value
