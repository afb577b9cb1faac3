"""Parameters as plain values, ready to be saved."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class State(NamedTuple):
    """`meta` holds JSON values. Names are made of letters, digits, dots and underscores, never of users' text."""

    meta: dict[str, Any]
    arrays: dict[str, np.ndarray]


def prefixed[Value](prefix: str, parts: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{prefix}.{name}": part for name, part in parts.items()}


def under[Value](prefix: str, parts: Mapping[str, Value]) -> dict[str, Value]:
    return {name.removeprefix(f"{prefix}."): part for name, part in parts.items() if name.startswith(f"{prefix}.")}
