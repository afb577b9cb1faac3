"""Training, from a data set to a model that is ready to be asked."""

import time
from typing import Any

import polars as pl

from fvtf.config import Config
from fvtf.console import say
from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.instances import held_out
from fvtf.data.splits import MIN_EVENTS, Parts, split, trial_split
from fvtf.evaluation.describing import (
    describe,
    describe_ablation,
    describe_beside,
    describe_columns,
    describe_lists,
    describe_suspects,
)
from fvtf.io.dataset import Dataset
from fvtf.pipeline.learning import preparing
from fvtf.pipeline.learning.baseline import baseline_measures
from fvtf.pipeline.learning.inheriting import Inheritance
from fvtf.pipeline.learning.recent import latest, recalibrate
from fvtf.pipeline.learning.resuming import Run
from fvtf.pipeline.learning.teaching import code_new_values, fit_ranker
from fvtf.pipeline.model import Model, Scorer
from fvtf.pipeline.queries.evaluating import click_measures
from fvtf.pipeline.queries.ranking import needed_depth
from fvtf.rankers import recipe_of
from fvtf.retrieval import Retriever
from fvtf.storage import folder
from fvtf.training import workers


def fit(dataset: Dataset, config: Config, run: Run | None = None) -> Model:
    started = time.perf_counter()
    recipe_of(config)
    say(dataset.summary())
    out, fresh = (run.out, run.fresh) if run else (None, False)
    earlier = folder.read_report(out) if out else {}
    inheritance = workers.share(Inheritance.of(out, dataset, fresh=fresh))  # servers write meanwhile
    dataset = inheritance.with_events(dataset)
    trial = len(dataset.events) < MIN_EVENTS
    parts = trial_split(dataset, config.seed) if trial else split(dataset, config.split, config.seed)
    how = f"Split {parts.kind}" if parts.kind else "With the given validation events"
    say(f"\n{how}: {len(parts.train):,} to train on, {len(parts.valid):,} to validate, {len(parts.test):,} to test.")

    data = preparing.feature_store(dataset, parts.train, config, inheritance)
    train, valid = data.code(parts.train), data.code(parts.valid)
    scorer, report = fit_ranker(
        data, config, train, valid, run and run.checkpoint(data, config, train, valid, inheritance.mark)
    )
    report |= {"frames": dataset.kind_of_frame.value, "split": parts.kind}
    test = data.code(parts.test)
    if not trial:
        report["baseline"] = baseline_measures(data, config, train, valid, test if len(test) else valid)
    if len(test):
        report["test"] = _measure_and_take_in(scorer, test, as_history=parts.kind == "time")
    recent = latest(train, _take_in(scorer, pl.concat([parts.valid, parts.test])) if parts.kind else valid)
    if not parts.kind:
        scorer.ranker.observe(data, valid)
    recalibrate(scorer, recent)
    given = None if parts.kind else valid.take(valid.user != UNKNOWN)
    del dataset, parts, train, valid, test  # retrieval needs the most memory

    say("Fitting retrieval, for lists.")
    retriever, report["lists"] = Retriever.fit(data, given, config.effort, config.seed)
    retriever.depth = needed_depth(scorer, retriever)
    report["seconds"] = time.perf_counter() - started
    model = Model(config, data, scorer.ranker, scorer.calibration, retriever, report, recent, inheritance.ledger)
    model.mark_listed(pl.Series(sorted(model.ledger.delisted | model.ledger.uncatalogued), dtype=pl.String))
    if trial:
        unmeasured = ("valid", "lists", "columns")
        model.report = {name: value for name, value in report.items() if name not in unmeasured} | {"worth": []}
        say(f"\nThe log is too small to measure a model on: that takes {MIN_EVENTS} events, and learning takes more.")
    else:
        _tell(model, report, earlier)
    return model


def fit_scorer(dataset: Dataset, parts: Parts, config: Config) -> tuple[Scorer, dict[str, Any]]:
    """The ranker alone, for experiments. See `fit_ranker`."""
    data = preparing.feature_store(dataset, parts.train, config)
    return fit_ranker(data, config, data.code(parts.train), data.code(parts.valid), None)


def _measure_and_take_in(scorer: Scorer, events: Events, *, as_history: bool) -> dict[str, Any]:
    data, config = scorer.data, scorer.config
    instances = held_out(data, events, config.negatives, config.seed, as_history=as_history)
    measures = click_measures(data, instances.events, scorer.probabilities(instances))
    data.history.add(events)
    data.history.settle()
    return measures


def _take_in(scorer: Scorer, held: pl.DataFrame) -> Events:
    say("Taking in the validation and test events.")
    events = code_new_values(scorer, held)
    scorer.ranker.update(scorer.data, events)
    return events


def _tell(model: Model, report: dict[str, Any], earlier: dict[str, Any]) -> None:
    if "test" in report:
        in_order = " Each saw only the events before it." if report["split"] == "time" else ""
        say(f"\nOn the test events, measured before the last pass took them in.{in_order}")
    else:
        say("\nOn the validation events, which also steered stopping and calibration:")
    say(describe(report.get("test", report["valid"]), report["baseline"]))
    for note in describe_suspects(model.data.schema.suspects):
        say(note)
    if "valid" in earlier:
        say("\nBeside the model that it replaces, each on the held-out events of its own training:")
        say(describe_beside(report, earlier))
    if not model.data.schema.label:
        say(
            f"The log holds clicks alone, so each was set against {model.config.negatives} items drawn at random. "
            "The scores are relative: they rank items, and are not chances of a click."
        )
    if report["lists"]:
        say("\nLists by retrieval alone, for events that it was first fitted without:")
        say(describe_lists(report["lists"]))
    if report["worth"]:
        say(describe_ablation(report["worth"]))
    if report["columns"]:
        say(describe_columns(report["columns"]))
