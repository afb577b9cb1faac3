"""Formulas that run in two places: compiled, for one row, and in an export, on arrays with any number of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fvtf.compiled import inline_as
from fvtf.rankers.factorisation.simd import total

Number = Any  # a float32, or an array [rows, n]
Vector = Any  # one of `simd`, or an array [rows, n, its length]
LONGEST_FADE = 30  # beyond it lie slow, denormal numbers


def portable(formula: Callable) -> Any:
    return inline_as(formula, formula)


def _both(*, compiled: Callable, arrays: Callable) -> Any:
    return inline_as(arrays, compiled)


dot = _both(compiled=lambda a, b: total(a * b), arrays=lambda a, b: (a * b).sum(-1))
sqrt = portable(lambda x: np.sqrt(x))
flag = _both(compiled=lambda condition: np.float32(condition), arrays=lambda condition: condition.astype(np.float32))
log1p = _both(  # of a count or a time, which rounding may have taken below zero
    compiled=lambda x: np.log(np.float32(1) + x) if x > 0 else np.float32(0),
    arrays=lambda x: np.log(1 + x.clip(min=0)),
)
fading = _both(  # exp(−x)
    compiled=lambda x: np.exp(-min(x, np.float32(LONGEST_FADE))),
    arrays=lambda x: np.exp(-x.clip(max=LONGEST_FADE)),
)
