"""Training events to the examples that a network learns from, in the first training and in every update."""

from dataclasses import replace

import numpy as np

from fvtf.config import Config, Effort, Recipe
from fvtf.data.fields import Coded, Field
from fvtf.data.history import event_order
from fvtf.data.rows import Rows
from fvtf.data.sampling import with_negatives
from fvtf.models import network_class
from fvtf.recommender.scorer import Scorer
from fvtf.taste.features import Layout
from fvtf.taste.learning import Learner, Lesson
from fvtf.taste.pairs import Pairs

# The default model's network is small, and needs no more rows than this. Its beliefs are fitted to all.
MAX_ROWS: dict[Effort, int] = {"quick": 300_000, "normal": 1_000_000, "best": 3_000_000}
BLANK_CONTEXT = 0.1  # the share of cells that are emptied, so that an empty cell comes to mean "any"


def recipe_of(config: Config) -> Recipe:
    """The model's own, with the user's changes. The network's settings are checked too, before any work is done."""
    kind = network_class(config.model)
    kind.Settings.parse(config.network, "network.")
    epochs = {"quick": max(kind.recipe.epochs // 2, 1), "normal": kind.recipe.epochs, "best": kind.recipe.epochs}
    if config.effort == "best" and kind.uses_signals:
        epochs["best"] *= 3
    chosen = {"epochs": epochs[config.effort]} | config.recipe | ({"epochs": config.epochs} if config.epochs else {})
    return Recipe.parse(kind.recipe.model_dump() | chosen, "recipe.")


def lesson_of(scorer: Scorer, events: Rows, limit: int | None, random: np.random.Generator) -> Lesson:
    """`events` are already in the history. Above `limit` rows, the events of a sample of the users are taken."""
    negatives = 0 if scorer.schema.label else scorer.config.negatives
    if limit and (share := limit / (len(events) * (1 + negatives))) < 1:
        counts = np.bincount(events.user, minlength=len(scorer.users))
        order = random.permutation(np.flatnonzero(counts))
        chosen = np.zeros(len(counts), bool)
        chosen[order[: 1 + np.searchsorted(np.cumsum(counts[order]), share * len(events))]] = True
        events = events.take(chosen[events.user])
    rows = events.take(event_order(events.user, events.item, events.time, events.label))
    hidden = rows.item
    if negatives:
        rows, parent = with_negatives(rows, negatives, pool(scorer), random)
        hidden = hidden[parent]
    rows = replace(rows, context=_blanked(rows.context, scorer.vocabulary.of("context"), random))
    fresh = np.diff(rows.user, prepend=-1) != 0
    users = rows.user[fresh]
    return Lesson(rows, np.cumsum(fresh, dtype=np.int32) - 1, hidden, users, scorer.history.of(users))


def learner_of(scorer: Scorer, random: np.random.Generator) -> Learner:
    """For the pairs in the whole history and, where those are all clicks, as many drawn ones as `negatives` says."""
    past = scorer.history.whole(len(scorer.users))
    user, item, label = past.owner, past.item, past.label
    if not scorer.schema.label:
        nothing = Coded(np.zeros((len(user), 0), np.int32), np.zeros((len(user), 0), np.float32))
        clicks = Rows(user, item, past.time, label, nothing)
        rows = with_negatives(clicks, scorer.config.negatives, pool(scorer), random)[0]
        user, item, label = rows.user, rows.item, rows.label
    pairs = Pairs(user, item, label, len(scorer.users), len(scorer.items))
    layouts = {side: Layout(scorer.vocabulary.of(side), content.spans) for side, content in scorer.content.items()}
    return Learner(scorer.users, scorer.items, layouts, scorer.vocabulary.size, pairs, scorer.config.seed)  # type: ignore[arg-type]


def pool(scorer: Scorer) -> np.ndarray:
    """The items that negatives are drawn from. One without clicks may just be new, and must not be learned as bad."""
    return np.flatnonzero(scorer.items["trained"])


def _blanked(context: Coded, fields: tuple[Field, ...], random: np.random.Generator) -> Coded:
    codes, weights = context
    whole, first = random.random(len(codes) if fields else 0) < BLANK_CONTEXT / 2, 0
    for field in fields:
        blank, slots = whole | (random.random(len(codes)) < BLANK_CONTEXT / 2), slice(first, first + field.slots)
        codes[blank, slots], weights[blank, slots] = field.missing, np.arange(field.slots) == 0
        first += field.slots
    return context
