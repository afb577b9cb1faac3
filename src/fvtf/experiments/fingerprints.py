"""Digests of all that a run's result depends on, so that a saved result is used only for the same run."""

import hashlib
import inspect
import json
import os
import uuid
from pathlib import Path
from typing import Any

import polars as pl

import fvtf
from fvtf.config import Config
from fvtf.data.splits import Parts
from fvtf.io.dataset import Dataset
from fvtf.models import NAMES, network_class
from fvtf.rankers import recipe_of


def of_data(data: Dataset, parts: Parts) -> str:
    frames = [data.users, data.items, parts.train, parts.valid, parts.test]
    pictures = [data.items[c.name] for c in data.schema.items if c.kind == "image" and c.name in data.items]
    stamps = [[_stamp(source) for source in column] for column in pictures]
    return _digest([data.schema.model_dump(mode="json"), parts.kind, list(map(_of_frame, frames)), stamps])


def of_run(data: str, config: Config) -> str:
    """Settings count with their defaults filled in, so naming a default makes no new run, and changing one does."""
    kind = network_class(config.model)
    settings = config.model_dump(mode="json", exclude={"epochs", "split"}) | {
        "network": kind.Settings.parse(config.network, "network.").model_dump(mode="json"),
        "recipe": recipe_of(config).model_dump(mode="json"),
        "image_encoder": config.image_encoder or kind.image_encoder,
    }
    return _digest([fvtf.__version__, data, settings, None if config.model in NAMES else _code(kind)])


def _of_frame(frame: pl.DataFrame) -> list[str]:
    return [str(frame.schema), hashlib.sha256(frame.hash_rows().to_numpy().tobytes()).hexdigest()]


def _stamp(source: object) -> tuple[int, int] | None:
    """Changes when a picture's file does."""
    if not isinstance(source, str) or not os.path.isfile(source):
        return None
    status = os.stat(source)
    return status.st_size, status.st_mtime_ns


def _code(kind: type) -> str:
    """The file of a user's own model. A class without one, as in a notebook, is taken to have changed."""
    try:
        return Path(inspect.getfile(kind)).read_bytes().hex()
    except OSError, TypeError:
        return uuid.uuid4().hex


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
