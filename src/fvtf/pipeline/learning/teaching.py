"""Fit a ranker, or teach it more, and keep it calibrated."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fvtf.config import Config
from fvtf.data import spill
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.instances import held_out
from fvtf.data.schema import SIDES, USER
from fvtf.pipeline.calibration import Calibration
from fvtf.pipeline.model import Scorer
from fvtf.pipeline.queries.evaluating import click_measures
from fvtf.rankers import Needs, ranker_class


def fit_ranker(
    data: FeatureStore, config: Config, train: Events, valid: Events, checkpoint: Path | None
) -> tuple[Scorer, dict[str, Any]]:
    """Train and calibrate, and say what was measured. The history is empty, and ends with both parts."""
    data.history.add(train)
    data.history.settle()
    steering = held_out(data, valid, config.negatives, config.seed, as_history=True)
    fitted = ranker_class(config.model).fit(data, config, train, steering, checkpoint)
    data.history.add(valid)
    data.history.settle()

    calibration = Calibration.fit(data, rows := steering.events, fitted.valid_logits)
    measures = click_measures(data, rows, calibration(data, rows, fitted.valid_logits))
    report = {"curve": fitted.curve, "valid": measures, "worth": fitted.ablation, "columns": fitted.columns}
    return Scorer(config, data, fitted.ranker, calibration), report


def code_new_values(scorer: Scorer, events: pl.DataFrame) -> Events:
    """Give codes to the values that these typed events make common enough, and code the events."""
    data = scorer.data
    for side in SIDES:
        entities = data.side(side)
        entities.trained += entities.counts(events[side])
    learn_values(data, spill.sample(events), scorer.ranker.needs(scorer.config))
    return data.code(events)


def learn_values(data: FeatureStore, events: pl.DataFrame, needs: Needs) -> None:
    """Give codes to the values that have become common enough, and code the users and items anew."""
    vocabulary = data.vocabulary.with_values(
        "context", events, np.ones(len(events), np.int32), data.users.rows(events[USER])
    )
    for side in SIDES:
        entities = data.side(side)
        # An embedding needs events. Without one, two items that share a value are already akin.
        counts = entities.trained if needs.embeds_values else (entities.trained > 0) + np.int32(1)
        vocabulary = vocabulary.with_values(side, entities.frame, counts)
        entities.codes, entities.weights = vocabulary.encode(side, entities.frame)
    data.vocabulary = vocabulary
