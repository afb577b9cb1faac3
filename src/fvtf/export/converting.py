"""A model to an ONNX file, and the check that the file scores as the model does."""

from pathlib import Path

import numpy as np
import polars as pl

from fvtf.data.schema import ITEM, USER
from fvtf.errors import ConfigError
from fvtf.export.graph import trace
from fvtf.export.onnx_scores import Exported
from fvtf.export.writing import ADVICE, write
from fvtf.pipeline.model import Model

CHECKED, TOLERANCE = 256, 1e-4  # rows of each kind, and the largest difference of a score


def convert(model: Model, path: Path) -> None:
    write(*trace(model), path)


def check(model: Model, folder: Path) -> float:
    """The largest difference over drawn pairs, seen ones and strangers among them, in a batch and one alone."""
    random, past = np.random.default_rng(0), model.data.history.whole(len(model.data.users))
    events = random.permutation(len(past.item))[:CHECKED]
    rows = {USER: past.owner[events], ITEM: past.item[events]}
    drawn = {side: random.integers(len(model.data.side(side)), size=CHECKED) for side in (USER, ITEM)}
    drawn[USER][:4], drawn[ITEM][2:6] = 0, 0
    pairs = pl.DataFrame([model.data.side(side).ids(np.append(rows[side], drawn[side])) for side in (USER, ITEM)])
    wanted, exported = model.probabilities(model.data.instances(pairs)), Exported(folder)
    together, alone = exported.score(pairs.to_dicts()), exported.score(pairs[:1].to_dicts())
    difference = float(np.abs(np.append(together - wanted, alone - wanted[0])).max())
    if not difference <= TOLERANCE:
        raise ConfigError(
            f"The export of {model.config.model!r} was dropped: its scores are off by up to {difference:.2g}. {ADVICE}"
        )
    return difference
