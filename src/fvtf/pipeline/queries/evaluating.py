"""How well a model does on labelled events: as probabilities, and as lists."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.examples import Instances
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.data.instances import first_goal, for_each_goal
from fvtf.data.outcomes import outcomes
from fvtf.data.query import check_k
from fvtf.data.schema import ITEM, USER
from fvtf.errors import DataError
from fvtf.evaluation.metrics import click_metrics
from fvtf.io.reading import read_events
from fvtf.io.tables import Source, name_of
from fvtf.pipeline.model import Model
from fvtf.pipeline.queries import ranking
from fvtf.pipeline.queries.predicting import count_unknown_ids, read_history
from fvtf.retrieval.baselines import Baselines
from fvtf.retrieval.measuring import Answers
from fvtf.retrieval.questions import Questions

MAX_K = 1000  # the lists of all users are held at once
MAX_QUESTIONS = 20_000  # for which lists are made; of more, a fixed sample


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    rows: Events
    scores: np.ndarray


def evaluate(model: Model, source: Source, history: Source | None, k: int, encoding: str | None) -> Evaluation:
    data = model.data
    check_k(k, MAX_K)
    events = outcomes(read_events(source, data.schema, labelled=True, encoding=encoding), data.schema)
    if events.is_empty():
        raise DataError(f"{name_of(source, 'events')} has no labelled rows, so there is nothing to measure.")
    extra = read_history(data, history, encoding)
    extra = events.clear() if extra is None else extra  # with a history, each unknown user is an owner apart
    instances = data.instances(events, extra)
    rows = instances.events
    count_unknown_ids(data, events, rows)
    asked = for_each_goal(data, instances)
    if not data.schema.label:  # a faint count is a click too
        asked = asked._replace(events=replace(rows, label=np.ones_like(rows.label)))
    scores = model.probabilities(asked)
    metrics = click_measures(data, asked.events, scores, asked.owner)
    known = data.history.holds(rows)
    metrics["known_rows"] = int(known.sum())
    metrics["ranking"] = None
    if data.schema.item and (named := events[USER].is_not_null().to_numpy()).any():
        metrics["ranking"] = _list_measures(model, instances.take(named), known[named], events[ITEM].filter(named), k)
    return Evaluation(metrics, first_goal(rows), scores[data.goal_of(asked.events) == 0])


def click_measures(
    data: FeatureStore, rows: Events, scores: np.ndarray, owner: np.ndarray | None = None
) -> dict[str, Any]:
    """Overall, and apart for the users and for the items that training never met. Also for each of several goals."""
    owner, weights, goal = rows.user if owner is None else owner, data.true_weights(rows), data.goal_of(rows)

    def over(keep: np.ndarray) -> dict[str, Any]:
        measures = click_metrics(
            owner[keep], rows.label[keep], scores[keep], None if weights is None else weights[keep]
        )
        if not data.schema.label:  # the scores are not chances
            measures |= {"logloss": None, "calibration_error": None}
        return measures if data.schema.user else measures | {"user_auc": None}

    (new_user, new_item), first = data.novelty(rows), goal == 0
    measures = over(first) | {"new_users": over(first & new_user), "new_items": over(first & new_item)}
    goals = {name: over(goal == number) for number, name in enumerate(data.schema.goals)}
    return measures | {"goals": goals} if goals else measures


def _list_measures(model: Model, instances: Instances, known: np.ndarray, ids: pl.Series, k: int) -> dict | None:
    """The question is the one that retrieval was taught: each step from the events before it, or all from the rest.

    The baselines do without the measured events, also those that are `known` to the model.
    """
    data, retriever = model.data, model.retriever
    rows, owner, past, _ = instances
    measured = Past.of(owner, rows.item, rows.time, rows.label, past.owners)
    others = past.where(~measured.holds(past.owner, *past[1:]))
    item = np.where(rows.item == UNKNOWN, len(data.items) + ids.rank("dense").to_numpy(), rows.item)
    measured = Past.of(owner, item, rows.time, rows.label, past.owners)
    past = others.joined(measured, repeats=True)
    asked = measured.holds(past.owner, *past[1:])
    if retriever.ordered:
        questions = Questions.each_step(past, asked & (past.label > 0))
    else:
        questions = Questions.all_at_once(past, asked)
    questions = questions.take(np.sort(np.random.default_rng(0).permutation(questions.size)[:MAX_QUESTIONS]))

    log = data.history.whole(len(data.users))
    if known.any():
        held = rows.take(known)
        log = log.where(~Past.of(held.user, held.item, held.time, held.label, log.owners).holds(log.owner, *log[1:]))
    user = np.zeros(past.owners, np.int32)
    user[owner] = rows.user

    def recommend(owners: np.ndarray, given: Past) -> np.ndarray:
        return ranking.top(model, user[owners], given, k)[0]

    baselines = Baselines.of(log, data.items.listed, retriever.ordered)
    return Answers.of(retriever, recommend, baselines, questions, k).measures()
