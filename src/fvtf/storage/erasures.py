"""Who was erased and when, kept so that it does not say who."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fvtf.data.history import NEVER

COLUMNS = pl.Schema({"salt": pl.Binary, "hash": pl.Binary, "time": pl.Int64})


@dataclass(frozen=True)
class Erasures:
    """A salted hash of each erased id, and the time up to which that user's events are dropped."""

    table: pl.DataFrame

    @classmethod
    def none(cls) -> Erasures:
        return cls(pl.DataFrame(schema=COLUMNS))

    def __len__(self) -> int:
        return len(self.table)

    def __or__(self, other: Erasures) -> Erasures:
        return Erasures(pl.concat([self.table, (other - self).table]))

    def __sub__(self, other: Erasures) -> Erasures:
        return Erasures(self.table.join(other.table, on=COLUMNS.names(), how="anti", maintain_order="left"))

    def first(self, count: int) -> Erasures:
        return Erasures(self.table.head(count))

    def with_users(self, users: Sequence[str], times: np.ndarray) -> Erasures:
        salt = self.table["salt"][0] if len(self) else secrets.token_bytes(16)
        new = pl.DataFrame({"salt": [salt] * len(users), "hash": _hashes(users, salt), "time": times}, COLUMNS)
        return Erasures(pl.concat([self.table, new]))

    def times(self, users: pl.Series) -> np.ndarray:
        """When each of these ids was last erased, or NEVER."""
        times = np.full(len(users), NEVER)
        if not len(self):
            return times
        ids = users.drop_nulls().unique()
        for (salt,), part in self.table.partition_by("salt", as_dict=True).items():
            hashed = pl.DataFrame({"id": ids, "hash": pl.Series(_hashes(ids, salt), dtype=pl.Binary)})
            found = hashed.join(part, on="hash").group_by("id").agg(pl.col("time").max())
            own = users.replace_strict(found["id"], found["time"], default=NEVER, return_dtype=pl.Int64)
            times = np.maximum(times, own.fill_null(NEVER).to_numpy())
        return times

    def cover(self, users: pl.Series, times: pl.Series | None = None) -> np.ndarray:
        """Whether each user was erased, at or after the time beside them if there are times."""
        erased = self.times(users)
        return erased > NEVER if times is None else (erased > NEVER) & (times.to_numpy() <= erased)


def _hashes(users: Iterable[str], salt: bytes) -> list[bytes]:
    return [hashlib.blake2b(user.encode(), digest_size=16, salt=salt).digest() for user in users]
