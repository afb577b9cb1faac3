"""Rows and feature tables to batches, by slicing."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fvtf.data.fields import Coded
from fvtf.data.rows import Rows
from fvtf.models.base import Batch
from fvtf.nn.fields import Fields


@dataclass(frozen=True)
class Examples:
    """All that a network needs for N rows. `user`, `item` and `history` are row numbers in the whole tables."""

    rows: Rows
    history: np.ndarray  # [N, L] int32, -1 is padding
    signals: np.ndarray  # [N, S] float32
    users: Coded
    items: Coded
    pictures: np.ndarray  # [items, P] float32

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, index: np.ndarray | slice, device: torch.device) -> Batch:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device, non_blocking=True)

        def fields(coded: Coded) -> Fields:
            return Fields(tensor(coded.codes).long(), tensor(coded.weights))

        history = self.history[index]
        users, user = np.unique(self.rows.user[index], return_inverse=True)
        targets = self.rows.item[index]
        met = np.column_stack([targets, np.where(history < 0, targets[:, None], history)])
        items, item = np.unique(met, return_inverse=True)
        return Batch(
            user=tensor(user),
            item=tensor(item[:, 0]),
            users=fields(self.users.take(users)),
            items=fields(self.items.take(items)),
            context=fields(self.rows.context.take(index)),
            pictures=tensor(self.pictures[items]),
            history=tensor(np.where(history < 0, -1, item[:, 1:])),
            signals=tensor(self.signals[index]),
        )
