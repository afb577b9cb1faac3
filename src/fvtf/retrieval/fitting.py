"""Fit a Retriever: its sources without some events, its reranker to foretell those, and then its sources to all."""

from typing import Any, cast

import numpy as np

from fvtf.config import Effort
from fvtf.data.entities import UNKNOWN
from fvtf.data.events import Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.history import Past
from fvtf.data.schema import Schema
from fvtf.retrieval import holdout
from fvtf.retrieval.baselines import Baselines
from fvtf.retrieval.content import block_widths
from fvtf.retrieval.examples import Examples, fill
from fvtf.retrieval.learning import learn
from fvtf.retrieval.measuring import MODEL, Answers
from fvtf.retrieval.questions import Questions
from fvtf.retrieval.reranker import CONSTANT, Reranker
from fvtf.retrieval.retriever import Retriever
from fvtf.retrieval.returns import what_to_exclude
from fvtf.retrieval.seeds import Seeds
from fvtf.retrieval.sources import SOURCES, Fallback
from fvtf.retrieval.sources.base import Candidates, Log

QUESTIONS = {"quick": 6000, "normal": 16_000, "best": 48_000}
NEXT_STEPS = {"quick": 6000, "normal": 32_000, "best": 64_000}  # the questions of a log that is asked step by step
LONG_PAST = 64  # events of an average user, beyond which a question costs too much to ask more than QUESTIONS
STEPS = {"quick": 120, "normal": 400, "best": 1200}  # of the optimiser
ORDERED_STEPS = {"quick": 240, "normal": 1600, "best": 4800}
CLICKS_WEIGHT, ORDERED_CLICKS_WEIGHT = 0.25, 0.1
DEPTH = 64
COPIES, COPIED = 4, 0.45  # of each question at most, to make up that share of QUESTIONS
TRIAL, TRIAL_SHARE, K = 1500, 0.15, 10  # the questions on which lists of K are measured, and not trained
FEWEST = 30  # questions by which the best baseline can be told
MOST_DOUBT = 0.95  # the rest of the logit orders what the baseline leaves open


def fit(store: FeatureStore, valid: Events | None, effort: Effort, seed: int) -> tuple[Retriever, Any]:
    past, timed, random = store.history.whole(len(store.users)), bool(store.schema.time), np.random.default_rng(seed)
    exclude = what_to_exclude(past, timed, random)
    is_long = len(past.item) > LONG_PAST * np.count_nonzero(past.counts)
    next_steps = (QUESTIONS if is_long else NEXT_STEPS)[effort]
    folds, ordered = holdout.folds(past, valid, timed, exclude, QUESTIONS[effort] // 4, next_steps, random)
    unliked = max(float(np.mean(past.label > 0)), 0.01) if len(past.label) else 1.0
    stepwise = ordered and not folds[0].is_validation
    log = Log(Seeds(folds[0].kept, unliked, ordered, len(store.items)), store, exclude, effort, random, stepwise)
    retriever, searchable = _untrained(log)
    del log

    last = folds[-1]
    spared = 0 if last.is_validation else min(int(TRIAL_SHARE * last.questions.size), TRIAL)
    folds[-1] = last._replace(questions=last.questions.take(slice(spared, None)))
    examples = _examples(retriever, store, folds, effort, seed)
    if examples.targets.any():
        count, steps = sum(fold.questions.size for fold in folds), (ORDERED_STEPS if ordered else STEPS)[effort]
        retriever.reranker = learn(examples, count, retriever.reranker, searchable, steps, random)
    del examples, folds

    baselines = Baselines.of(last.kept, np.arange(retriever.size) != UNKNOWN, ordered)
    answers = _answers(retriever, baselines, last.questions, random)
    baseline, doubt = _doubt(answers, store)
    if doubt:
        retriever.sources["fallback"] = Fallback(baselines.best_sellers, baselines.together, baseline, exclude)
        retriever.reranker = retriever.reranker.leaning_on("fallback", doubt, 1 - doubt)
        answers = _answers(retriever, baselines, last.questions, random)
    measures = (answers if last.is_validation else answers.first(spared)).measures()
    del last, baselines, answers

    retriever.ranker_weight = _ranker_weight(store.schema, ordered, doubt)
    retriever.update(store, effort, seed)
    return retriever, measures


def _examples(
    retriever: Retriever, store: FeatureStore, folds: list[holdout.Fold], effort: Effort, seed: int
) -> Examples:
    """Few questions give several examples each, with other rivals. The sources end up fitted to the last fold."""
    count = sum(fold.questions.size for fold in folds)
    copies = int(np.clip(COPIED * QUESTIONS[effort] / max(count, 1), 1, COPIES))
    examples, done = Examples.empty(copies * count, len(retriever.reranker.names)), 0
    for number, (kept, questions, _) in enumerate(folds):
        if number:
            retriever.update(store, effort, seed, kept)
        questions = questions.take(np.tile(np.arange(questions.size), copies))
        fill(examples.take(slice(done, done + questions.size)), retriever, questions, seed + done)
        done += questions.size
    return examples


def _answers(retriever: Retriever, baselines: Baselines, questions: Questions, random: np.random.Generator) -> Answers:
    """To the first TRIAL questions. They do without the ranker, which has learned the held-out events."""
    retriever.build_index(random)

    def recommend(_: np.ndarray, known: Past) -> np.ndarray:
        return retriever.shortlist(known, retriever.barred(known, "auto"), baselines.eligible, DEPTH // 2)[0][:, :K]

    return Answers.of(retriever, recommend, baselines, questions.take(slice(TRIAL)), K)


def _doubt(answers: Answers, store: FeatureStore) -> tuple[str, float]:
    """The best baseline, and the share of the logit that it gets, by the reranker's lead in standard errors.

    In a log of ids alone the reranker has to prove its lead. Labels and columns serve in ways that these answers do
    not show, through the ranker and for new items, so with those it only must not trail.
    """
    gains = {name: answers.gains(name) for name in answers.lists}
    own = gains.pop(MODEL, np.empty(0))
    if len(own) < FEWEST:
        return "", 0
    best = max(gains, key=lambda name: gains[name].mean())
    leads = own - gains[best]
    lead = leads.mean() / max(leads.std() / len(leads) ** 0.5, 1e-9)
    schema = store.schema
    knows_more = schema.label or schema.context or schema.users or any(block_widths(store))
    return best, float(np.interp(lead, (-1, 0) if knows_more else (1, 2), (MOST_DOUBT, 0)))


def _ranker_weight(schema: Schema, ordered: bool, doubt: float) -> float:
    """Without labels the ranker answers the question that the reranker does, so it counts for less.

    It counts least where order matters, which it sees little of, and no user column or context is left for it to add.
    """
    if schema.label:
        return 1.0
    if schema.context or schema.users:
        return CLICKS_WEIGHT
    return (ORDERED_CLICKS_WEIGHT if ordered else CLICKS_WEIGHT) * (1 - doubt)


def _untrained(log: Log) -> tuple[Retriever, set[str]]:
    """With the sources that suit the log, weighted by their priors. Also the features that a search can use."""
    sources = {name: kind.fit(log, None) for name, kind in SOURCES.items() if kind.suits(log)}
    seeds, later = log.seeds, cast(Any, None)
    retriever = Retriever(sources, later, later, seeds.size, seeds.unliked, seeds.ordered, log.exclude, 0.0, 1.0, DEPTH)
    nobody, no_item = retriever.seeds(Past.empty(1)), np.zeros((1, 1), np.uint32)
    proposals = retriever.propose(nobody)
    names = list(retriever.named_features(nobody, proposals, Candidates(no_item, no_item)))
    prior = {name: weight for source in sources.values() for name, weight in source.prior.items()}
    retriever.reranker = Reranker.untrained(names, prior)
    retriever.build_index(log.random)
    return retriever, {CONSTANT, *proposals.names, *retriever.item_features(no_item), *retriever.embeddings.indexed}
