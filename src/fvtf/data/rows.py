"""Events as a few integers each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fvtf.data.fields import Coded


@dataclass(frozen=True)
class Rows:
    """Users and items are row numbers in their tables. Where a log has no times, every time is 0."""

    user: np.ndarray  # int32
    item: np.ndarray  # int32
    time: np.ndarray  # int64, microseconds
    label: np.ndarray  # int8
    context: Coded

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.user[rows], self.item[rows], self.time[rows], self.label[rows], self.context.take(rows))

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*((part.user, part.item, part.time, part.label, *part.context) for part in parts), strict=True)
        user, item, time, label, codes, weights = map(np.concatenate, columns)
        return Rows(user, item, time, label, Coded(codes, weights))
