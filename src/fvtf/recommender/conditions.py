"""Conditions on the item columns."""

import numpy as np
import polars as pl

from fvtf.data.schema import Schema
from fvtf.errors import ConfigError


def matching(frame: pl.DataFrame, schema: Schema, where: pl.Expr | str) -> np.ndarray:
    try:
        found = frame.select(pl.sql_expr(where) if isinstance(where, str) else where).to_series()
        return found.fill_null(False).to_numpy(writable=True)
    except pl.exceptions.PolarsError as error:
        raise ConfigError(f"The condition cannot be used: {error}") from None
