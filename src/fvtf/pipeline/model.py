"""A whole model in memory, and its way to and from a snapshot."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from fvtf.config import Config
from fvtf.data.content import ENCODED
from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.schema import Entity
from fvtf.data.state import State, prefixed, under
from fvtf.pipeline.calibration import Calibration
from fvtf.rankers import Ranker, ranker_class
from fvtf.retrieval import Retriever
from fvtf.storage.ledger import Ledger
from fvtf.storage.snapshot import Snapshot, restore_data, snapshot_of


@dataclass
class Scorer:
    """A calibrated ranker, with the feature store that it reads."""

    config: Config
    data: FeatureStore
    ranker: Ranker
    calibration: Calibration

    def probabilities(self, instances: Instances) -> np.ndarray:
        """The one way to score. The result is float32, and calibrated."""
        return self.calibration(self.data, instances.events, self.ranker.logits(self.data, instances))

    def put(self, side: Entity, table: pl.DataFrame) -> np.ndarray:
        """Insert or change users or items, with no training, and give their rows.

        `table` is `encoded`, with distinct ids. A column that it lacks keeps its values.
        """
        entities = self.data.side(side)
        rows = entities.put(table)
        vectors = [cells for cells in table if cells.name.startswith(ENCODED)]
        self.describe(side, rows, entities.records(rows).with_columns(vectors))
        return rows

    def describe(self, side: Entity, rows: np.ndarray, table: pl.DataFrame) -> None:
        """`FeatureStore.describe`, with the ranker following."""
        before = self.data.side(side).features(rows)
        self.data.describe(side, rows, table)
        self.ranker.place(self.data, side, rows, before)

    def take(self, side: Entity, rows: np.ndarray, *, cold: bool = False) -> Scorer:
        """One that has on that side only copies of these rows, which may be changed freely. See `Ranker.take`."""
        return Scorer(
            self.config, self.data.take(side, rows), self.ranker.take(side, rows, cold=cold), self.calibration
        )


@dataclass
class Model(Scorer):
    """`report` is what training measured, as JSON values. `recent` are the latest events that have been learned.

    `absorbed` counts the events that quick updates have taken in since the last full one.
    """

    retriever: Retriever
    report: dict[str, Any]
    recent: Events
    ledger: Ledger
    absorbed: int = 0

    def mark_listed(self, items: pl.Series) -> None:
        """Make these items' `listed` agree with the ledger."""
        hidden = self.ledger.delisted | self.ledger.uncatalogued
        rows = self.data.items.rows(items)
        self.data.items.listed[rows] = np.array([name not in hidden for name in items], bool) & (rows != UNKNOWN)

    def snapshot(self) -> Snapshot:
        meta, arrays, tables = snapshot_of(self.data)
        meta |= {"config": self.config.model_dump(mode="json"), "report": self.report, "absorbed": self.absorbed}
        meta["calibration"] = self.calibration.model_dump()
        for name, (own_meta, own_arrays) in (("ranker", self.ranker.state()), ("retriever", self.retriever.state())):
            meta[name] = own_meta
            arrays |= prefixed(name, own_arrays)
        meta["ledger"], told = self.ledger.state()
        return Snapshot(meta, arrays | prefixed("recent", self.recent.arrays()), tables | prefixed("ledger", told))

    @classmethod
    def restore(cls, snapshot: Snapshot, device: str = "auto") -> Self:
        """The arrays must be writable, as copy-on-write maps are."""
        meta, arrays, tables = snapshot
        config, data = Config.parse({**meta["config"], "device": device}), restore_data(snapshot)
        return cls(
            config=config,
            data=data,
            ranker=ranker_class(config.model).restore(data, config, State(meta["ranker"], under("ranker", arrays))),
            calibration=Calibration(**meta["calibration"]),
            retriever=Retriever.restore(State(meta["retriever"], under("retriever", arrays))),
            report=meta["report"],
            recent=Events.of(under("recent", arrays)),
            ledger=Ledger.restore(meta["ledger"], under("ledger", tables)),
            absorbed=meta.get("absorbed", 0),
        )
