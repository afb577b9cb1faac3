"""More training, from where a model stands."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fvtf.console import say
from fvtf.data import spill
from fvtf.data.events import OPTIONAL, Events
from fvtf.data.history import History, Past
from fvtf.data.outcomes import outcomes
from fvtf.io.tables import Source, stack
from fvtf.pipeline.learning.recent import latest, recalibrate
from fvtf.pipeline.learning.teaching import code_new_values, fit_ranker
from fvtf.pipeline.model import Model
from fvtf.pipeline.writes.applying import apply
from fvtf.pipeline.writes.changes import event_changes, read_written_events
from fvtf.pipeline.writes.told_events import as_typed

HELD_OUT = 0.2  # of the events, which steer a new fit and are then taken in
# A full update passes over the whole log. In a large one it waits until the events since the last are this share of it.
LARGE_LOG, FULL_AT = 200_000, 0.02
FULL_EVERY = 50  # updates at the latest, or a log that grows slowly would keep new items out of its tables for months


def update(model: Model, source: Source | None, encoding: str | None) -> dict[str, Any]:
    """Gives the numbers of events learned and of users and items that are new."""
    started, data = time.perf_counter(), model.data
    users, items, count = len(data.users), len(data.items), 0
    if source is not None:
        apply(model, event_changes(model, read_written_events(source, data.schema, encoding)))
    if model.ledger.pending:
        events = code_new_values(model, outcomes(as_typed(stack(model.ledger.pending), data.schema), data.schema))
        data.history.settle()
        count = len(events)
        model.report["updates"] = model.report.get("updates", 0) + 1
        _learn(model, events)
        model.ledger.mark_learned()
    say(f"Learned from {count:,} events in {time.perf_counter() - started:.1f} s.")
    return {"events": count, "users": len(data.users) - users, "items": len(data.items) - items}


def _learn(model: Model, events: Events) -> None:
    data, absorbed = model.data, model.recent.take(slice(max(len(model.recent) - model.absorbed, 0), None))
    model.recent = latest(model.recent, events)
    model.absorbed += len(events)
    whole = _whole_log(model) if model.ranker.is_outgrown(data) else None
    due = model.absorbed >= FULL_AT * data.history.events or model.report["updates"] % FULL_EVERY == 0
    if data.history.events >= LARGE_LOG and not (due or whole):
        model.ranker.absorb(data, events)  # retrieval has followed them as they were added
    else:
        if whole:
            _fit_anew(model, whole)
        else:
            model.ranker.update(data, events, absorbed)
        model.retriever.update(data, model.config.effort, model.config.seed)
        model.absorbed = 0
    recalibrate(model, model.recent)


def _whole_log(model: Model) -> Events | None:
    """All the events with their context, if the model still has that."""
    data, recent = model.data, model.recent
    if len(recent) == data.history.events:
        return recent
    if (
        data.history.anonymous.events
        or recent.context.codes.shape[1]
        or any(name in OPTIONAL for name in recent.arrays())
    ):
        return None
    past = data.history.whole(len(data.users))
    return Events(past.owner, *past[1:], data.context(pl.DataFrame({"": past.label})))


def _fit_anew(model: Model, events: Events) -> None:
    """As `train` does: on the earlier events, steered by the latest ones, which one more pass then takes in."""
    say("The log has outgrown the model, which is fitted anew.")
    data, config = model.data, model.config
    order = np.lexsort((np.random.default_rng(config.seed).random(len(events)), events.time))
    train, valid = (events.take(rows) for rows in np.split(order, [int((1 - HELD_OUT) * len(order))]))
    trained = data.users.trained, data.items.trained
    data.users.trained = spill.counts(train.user, len(data.users)).astype(np.int32)
    data.items.trained = spill.counts(train.item, len(data.items)).astype(np.int32)
    scorer, _ = fit_ranker(replace(data, history=History(Past.empty(len(data.users)))), config, train, valid, None)
    data.users.trained, data.items.trained = trained
    model.ranker, model.calibration = scorer.ranker, scorer.calibration
    model.ranker.update(data, valid)
