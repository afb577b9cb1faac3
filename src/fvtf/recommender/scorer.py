"""All that turns a user, an item and a past into a probability."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import torch

from fvtf.config import Config
from fvtf.data import spill
from fvtf.data.entities import STRANGER, Entities
from fvtf.data.fields import Coded, Side, Vocabulary
from fvtf.data.history import NEVER, History, Past
from fvtf.data.rows import Rows
from fvtf.data.schema import ITEM, LABEL, TIME, USER, Entity, Schema
from fvtf.models import network_class
from fvtf.models.base import Network, Shape
from fvtf.recommender.calibration import Calibration
from fvtf.recommender.content import ENCODED, Content
from fvtf.taste import Taste
from fvtf.training.batches import Examples
from fvtf.training.scoring import logits

CHUNK = 2**17  # rows whose signals are held at once


@dataclass
class Scorer:
    """`users` and `items` hold these arrays, besides those of `taste`:

    codes, weights   the fields, as `vocabulary` codes them
    content          float16, the components of all modalities side by side, see `Content.spans`
    pictures         the whole picture vector, for a network that takes it; else of width 0
    trained          the number of events that the weights have learned from
    listed           whether it may be recommended
    """

    schema: Schema
    config: Config
    vocabulary: Vocabulary
    content: dict[Entity, Content]
    users: Entities
    items: Entities
    history: History
    device: torch.device
    taste: Taste | None = None
    calibration: Calibration = field(default_factory=Calibration)
    network: Network = field(init=False)

    def side(self, side: Entity) -> Entities:
        return self.users if side == USER else self.items

    def build_network(self) -> None:
        """An untrained network of the size that the tables need."""
        kind = network_class(self.config.model)

        def slots(side: Side) -> tuple[int, ...]:
            return tuple(each.slots for each in self.vocabulary.of(side))

        ids = any(each.kind == "id" for each in self.vocabulary.fields)
        widths = self.items["pictures"].shape[1], self.taste.signals if self.taste else 0
        shape = Shape(self.vocabulary.size, slots("user"), slots("item"), slots("context"), ids, *widths)
        with torch.random.fork_rng([]):
            torch.manual_seed(self.config.seed)
            self.network = kind(shape, kind.Settings.parse(self.config.network, "network.")).to(self.device).eval()

    @property
    def now(self) -> int:
        """The time of a row that has none: just after the last known event. 0 in a log without times."""
        return self.history.last_time + 1 if self.schema.time and self.history.last_time > NEVER else 0

    def code(self, events: pl.DataFrame, now: int | None = None) -> Rows:
        """Typed events, as `read_events` gives them, to rows. Unknown ids become STRANGER."""
        now = self.now if now is None else now
        return Rows.concat(self._code(events[rows], now) for rows in spill.chunks(len(events)))

    def _code(self, events: pl.DataFrame, now: int) -> Rows:
        time = events[TIME].fill_null(now).to_numpy() if TIME in events else np.full(len(events), now, np.int64)
        label = events[LABEL].to_numpy().astype(np.int8) if LABEL in events else np.zeros(len(events), np.int8)
        users, items = self.users.rows(events[USER]), self.items.rows(events[ITEM])
        return Rows(users, items, time, label, self.context(events))

    def context(self, table: pl.DataFrame) -> Coded:
        return self.vocabulary.encode("context", table)

    def put(self, side: Entity, table: pl.DataFrame) -> np.ndarray:
        """Insert or change users or items, with no training, and give their rows.

        `table` is `content.encoded`, with distinct ids. A column that it lacks keeps its values.
        """
        entities = self.side(side)
        rows = entities.put(table)
        self.rewrite(side, rows, entities.records(rows).with_columns(c for c in table if c.name.startswith(ENCODED)))
        entities["listed"][rows] = True
        return rows

    def rewrite(self, side: Entity, rows: np.ndarray, table: pl.DataFrame) -> None:
        """Make the arrays of these rows agree with `table`, which has all the fields and any of the modalities."""
        entities, content = self.side(side), self.content[side]
        before = self.taste.expected(entities, rows) if self.taste else None
        entities["codes"][rows], entities["weights"][rows] = self.vocabulary.encode(side, table)
        for number, modality in enumerate(content.modalities):
            if ENCODED + modality.name in table:
                cells = table[ENCODED + modality.name]
                entities["content"][rows, content.spans[number]] = content.components(number, cells)
                if number == content.picture and entities["pictures"].shape[1]:
                    entities["pictures"][rows] = content.whole(number, cells)
        if self.taste and before is not None:
            self.taste.follow(entities, rows, before)

    def gather(self, events: pl.DataFrame, extra: pl.DataFrame | None = None) -> tuple[Rows, np.ndarray, Past]:
        """What `probabilities` takes, for typed events. `extra` are labelled events that count for this call."""
        latest = extra[TIME].max() if extra is not None and TIME in extra else None
        now = max(self.now, latest + 1) if isinstance(latest, int) else self.now
        rows = self.code(events, now)
        if extra is None:
            users, owner = np.unique(rows.user, return_inverse=True)
            return rows, owner, self.history.of(users)
        ids = events[USER].unique(maintain_order=True)
        numbers = ids.to_frame().with_row_index("\x1fowner")

        def owners(table: pl.DataFrame) -> pl.Series:
            found = table.select(USER).join(numbers, on=USER, how="left", nulls_equal=True, maintain_order="left")
            return found["\x1fowner"].cast(pl.Int64)

        theirs = owners(extra)
        more = self.code(extra.filter(theirs.is_not_null()), now)
        added = Past.of(theirs.drop_nulls().to_numpy(), more.item, more.time, more.label, len(ids))
        return rows, owners(events).to_numpy(), self.history.of(self.users.rows(ids)).joined(added)

    def probabilities(self, rows: Rows, owner: np.ndarray, past: Past) -> np.ndarray:
        """The one way to score. Row `n` sees the strictly earlier events of `past`'s owner `owner[n]`.

        Rows with the same owner have the same user. The result is float32, and calibrated.
        """
        return self.calibration(self.logits(rows, owner, past), *self.novelty(rows))

    def novelty(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row's user, and its item, is one that training never met."""
        return self.users["trained"][rows.user] == 0, self.items["trained"][rows.item] == 0

    def logits(self, rows: Rows, owner: np.ndarray, past: Past) -> np.ndarray:
        """Before calibration."""
        if len(rows) <= CHUNK:
            return logits(self.network, self.examples(rows, owner, past), self.device)
        result, order = np.empty(len(rows), np.float32), np.argsort(owner, kind="stable")
        for first in range(0, len(rows), CHUNK):
            part = order[first : first + CHUNK]
            low, high = owner[part[[0, -1]]]
            result[part] = self.logits(rows.take(part), owner[part] - low, past.span(low, high + 1))
        return result

    def examples(
        self,
        rows: Rows,
        owner: np.ndarray,
        past: Past,
        hidden: np.ndarray | None = None,
        signals: np.ndarray | None = None,
    ) -> Examples:
        """Without times, the item `hidden[n]` is kept out of the past of row `n`. By default it is the row's own."""
        hidden = rows.item if hidden is None else hidden
        if signals is None and self.taste:
            signals = self.taste.read(self.users, self.items, rows, owner, past, hidden)
        likes = past.last_likes(owner, rows.time if self.schema.time else None, hidden, self.network.history)
        return self.assembled(rows, likes, np.empty((len(rows), 0), np.float32) if signals is None else signals)

    def assembled(self, rows: Rows, likes: np.ndarray, signals: np.ndarray) -> Examples:
        users, items = (Coded(side["codes"], side["weights"]) for side in (self.users, self.items))
        return Examples(rows, likes, signals, users, items, self.items["pictures"])

    def outward(self, side: Entity, rows: np.ndarray) -> pl.Series:
        """The ids of these rows, in the caller's type: integers if they came as such and all still are."""
        return self.as_given(side, self.side(side).ids(rows))

    def as_given(self, side: Entity, ids: pl.Series) -> pl.Series:
        if getattr(self.schema, f"{side}_type") != "int":
            return ids
        whole = ids.cast(pl.Int64, strict=False)
        return whole if whole.cast(pl.String).equals(ids) else ids

    def known(self, side: Entity, name: Any) -> bool:
        return bool(self.side(side).rows([name])[0] != STRANGER)
