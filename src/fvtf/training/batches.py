"""Rows and feature tables to batches, by slicing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from fvtf.data.fields import Coded
from fvtf.data.rows import Rows
from fvtf.models.base import Batch
from fvtf.nn.fields import Fields

MIN_BATCH = 32  # a batch is not shrunk below this for the sake of more steps
BLOCK, WINDOW = 2**10, 2**22  # rows that stay together on disk, and rows that are shuffled together


@dataclass(frozen=True)
class Examples:
    """All that a network needs for N rows. `user`, `item` and `history` are row numbers in the whole tables."""

    rows: Rows
    history: np.ndarray  # [N, L] int32, -1 is padding
    signals: np.ndarray  # [N, S] float32
    users: Coded
    items: Coded
    pictures: np.ndarray  # [items, P] float32
    resident: dict[int, Tensor] = field(default_factory=dict)  # copies of the tables by id(), see `staged`

    def __len__(self) -> int:
        return len(self.rows)

    def staged(self, device: torch.device, dtype: torch.dtype) -> "Examples":
        """The same, with the tables that fit copied to the device once, and the pictures in the given precision."""
        if device.type == "cuda":
            tables, room = [*self.users, *self.items, self.pictures], torch.cuda.mem_get_info(device)[0] // 8
        else:
            tables, room = [self.pictures] if dtype != torch.float32 else [], 2**28
        resident = {
            id(table): torch.tensor(table, device=device, dtype=dtype if table is self.pictures else None)
            for table in tables
            if 0 < table.nbytes <= room
        }
        return replace(self, resident=resident)

    def batch(self, index: np.ndarray | slice, device: torch.device) -> Batch:
        index = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index

        def rows_of(table: np.ndarray, rows: np.ndarray) -> Tensor:
            if id(table) in self.resident:
                return self.resident[id(table)].index_select(0, send(rows, device))
            return send(_take(table, rows), device)

        def fields(coded: Coded, rows: np.ndarray) -> Fields:
            return Fields(rows_of(coded.codes, rows).long(), rows_of(coded.weights, rows))

        users, user = _distinct(self.rows.user[index], self.users.codes)
        items, item = _distinct(self.rows.item[index], self.items.codes, self.pictures)
        rounded = _rounded if id(self.pictures) in self.resident else np.asarray
        items = rounded(items)
        targets, history = len(items), _take(self.history, index).astype(np.int64)
        if history.size:
            items, history = _with_history(items, history, len(self.items.codes))
            items = rounded(items)
        return Batch(
            user=send(user, device),
            item=send(item, device),
            users=fields(self.users, users),
            items=fields(self.items, items),
            context=fields(self.rows.context, index),
            pictures=rows_of(self.pictures, items),
            history=send(history, device),
            signals=rows_of(self.signals, index),
            targets=targets,
        )


class Shuffler:
    """Cuts an epoch into `steps` batches of nearly equal size, in memory that does not grow with the rows.

    A log larger than WINDOW is dealt out to windows in random blocks, and each window is shuffled whole.
    """

    def __init__(self, rows: int, batch: int, min_steps: int) -> None:
        batch = min(batch, max(rows // min_steps, MIN_BATCH))
        self.rows, self.windows = rows, -(-rows // WINDOW)
        self.steps_per_window = -(-rows // (self.windows * batch))
        self.steps = self.windows * self.steps_per_window

    def epoch(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        for starts in np.array_split(random.permutation(np.arange(0, self.rows, BLOCK)), self.windows):
            window = (np.sort(starts)[:, None] + np.arange(BLOCK)).ravel()
            window = window[window < self.rows]
            random.shuffle(window)
            yield from np.array_split(window, self.steps_per_window)


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """To a GPU an array goes through pinned memory, so that the host does not wait for the device."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def _take(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if not table.shape[1]:
        return np.empty((len(rows), 0), table.dtype)
    return table.take(rows, axis=0) if table.flags.c_contiguous else table[rows]  # take would copy a strided table


def _rounded(rows: np.ndarray) -> np.ndarray:
    """With a few rows repeated, so that steps share their shapes: a bfloat16 product is compiled for each shape."""
    return np.resize(rows, -(-len(rows) // 32) * 32) if len(rows) > 512 else rows


def _distinct(rows: np.ndarray, *tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of the tables, and the place of each given row among them."""
    if not any(table.shape[1] for table in tables):  # no work to save
        return rows, np.arange(len(rows))
    return _unique(rows, len(tables[0]))


def _unique(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse for numbers below `size`, by marking where that is cheaper than sorting."""
    if size > 8 * len(rows):
        return np.unique(rows, return_inverse=True)
    met, place = np.zeros(size, bool), np.empty(size, np.int64)
    met[rows] = True
    distinct = np.flatnonzero(met)
    place[distinct] = np.arange(len(distinct))
    return distinct, place.take(rows)


def _with_history(targets: np.ndarray, history: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The targets followed by the items met only in the history, and the history as places among them."""
    present = history >= 0
    met, inverse = _unique(np.concatenate([targets, history[present]]), size)
    place = np.full(len(met), -1)
    place[inverse[: len(targets)]] = np.arange(len(targets))
    others = np.flatnonzero(place < 0)
    place[others] = len(targets) + np.arange(len(others))
    history[present] = place[inverse[len(targets) :]]
    return np.concatenate([targets, met[others]]), history
