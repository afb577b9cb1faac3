"""Which events train a model, which steer it, and which measure it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fvtf.config import Split
from fvtf.data.dataset import Dataset
from fvtf.data.schema import ITEM, LABEL, TIME, USER
from fvtf.errors import ConfigError, DataError

TRAIN, VALID, TEST = 0, 1, 2
MIN_EVENTS = 100


class Parts(NamedTuple):
    """`kind` is None where the validation events were given, and then there are no test events."""

    train: pl.DataFrame
    valid: pl.DataFrame
    test: pl.DataFrame
    kind: Split | None


def split(data: Dataset, kind: Split | None, seed: int) -> Parts:
    """8:1:1, by time where there is one unless `kind` says otherwise."""
    events = data.events
    if len(events) < MIN_EVENTS:
        raise DataError(
            f"{len(events)} events are too few to train on and to check the result. Give {MIN_EVENTS} or more."
        )
    if data.valid is not None:
        if kind:
            raise ConfigError("--valid and --split each choose the validation events. Give one of them.")
        parts = Parts(events, data.valid, events.clear(), None)
    else:
        kind = kind or ("time" if data.schema.time and _spread(events[TIME].to_numpy()) else "random")
        if kind == "time" and not data.schema.time:
            raise ConfigError("--split time needs a time column. Name it with --time-col, or use --split random.")
        part = assign(events, kind, seed)
        parts = Parts(events.filter(part == TRAIN), events.filter(part == VALID), events.filter(part == TEST), kind)
        if any(frame.is_empty() for frame in parts[:3]):  # type: ignore[union-attr]
            what = "times" if kind == "time" else "items" if kind == "cold" else "events"
            raise DataError(f"There are too few different {what} for a {kind} split. Use another --split, or --valid.")
    if data.schema.label and parts.train[LABEL].n_unique() < 2:
        raise DataError("The training events all have the same label. Give more events, or use --split random.")
    return parts


def assign(events: pl.DataFrame, kind: Split, seed: int) -> np.ndarray:
    """TRAIN, VALID or TEST for each event. The order of the rows does not matter, and equal times stay together."""
    random = np.random.default_rng(seed)
    if kind == "time":
        times = events[TIME].to_numpy()
        return np.searchsorted(_cuts(times), times, side="right").astype(np.int8)
    if kind == "cold":
        group = events[ITEM].rank("dense").to_numpy() - 1
    else:  # rows that are the same event stay together, or a test row could be known by heart
        keys = [name for name in (USER, ITEM, TIME) if name in events]
        group = events.select(pl.struct(keys).rank("dense")).to_series().to_numpy() - 1
    groups = int(group.max()) + 1
    return np.searchsorted([0.8 * groups, 0.9 * groups], random.permutation(groups), side="right").astype(np.int8)[
        group
    ]


def _cuts(times: np.ndarray) -> np.ndarray:
    """The first validation time and the first test time: the changes of time nearest to 80% and 90% of the rows."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 3:
        return moments[[-1, -1]]
    before = (np.cumsum(counts) - counts) / len(times)
    valid = 1 + np.abs(before[1:-1] - 0.8).argmin()
    return moments[[valid, valid + 1 + np.abs(before[valid + 1 :] - (1 + before[valid]) / 2).argmin()]]


def _spread(times: np.ndarray) -> bool:
    """Whether a split by time leaves at least half of the events to train on, and some to validate and test."""
    valid, test = _cuts(times)
    return valid < test and (times < valid).mean() >= 0.5
