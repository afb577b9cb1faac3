"""A model as a traced array, from row numbers to calibrated scores, with its tables inside."""

from typing import Any

import numpy as np

from fvtf.data.events import SECOND
from fvtf.data.fields import Coded
from fvtf.data.schema import ITEM, USER
from fvtf.pipeline.calibration import calibrated
from fvtf.pipeline.model import Model
from fvtf.rankers.base import TracedRows
from fvtf.tracing import INPUT, Traced, constant


def trace(model: Model) -> tuple[list[Traced], Traced]:
    """The inputs and the result of `Model.probabilities`, for rows that come after their users' last events."""
    data, inputs = model.data, []

    def declare(name: str, dtype: type, *shape: int) -> Any:
        inputs.append(Traced(np.zeros((1, *shape), dtype), INPUT, name=name))
        return inputs[-1]

    user, item = (declare(side, np.int64).clip(min=0) for side in (USER, ITEM))  # ONNX would count -1 from the end
    if slots := sum(field.slots for field in data.vocabulary.of("context")):
        context = Coded(declare("context_codes", np.int64, slots), declare("context_weights", np.float32, slots))
    else:
        context = Coded(nothing := user[:, None][:, :0], nothing.astype(np.float32))
    seconds = now = constant(data.now_of(data.history.whole(len(data.users))) / SECOND)[user]
    if data.schema.time and model.ranker.needs(model.config).time:
        seconds = np.maximum(declare("time", np.float64), now)
    logits = model.ranker.traced(data, TracedRows(user, item, context, seconds, (seconds - now).astype(np.float32)))

    goal = (context.codes[:, -1:] == data.goal_codes).argmax(1) if data.schema.goals else np.zeros_like(user)
    new_user, new_item = constant(data.users.trained == 0)[user], constant(data.items.trained == 0)[item]
    scores: Any = calibrated(logits, constant(model.calibration.lines)[:, goal], new_user, new_item)
    return inputs, scores
