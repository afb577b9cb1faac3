"""Fit the stages that follow the network, and keep those that the validation rows bear out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fvtf.compiled import in_blocks
from fvtf.config import Config
from fvtf.data.events import SECOND, Events
from fvtf.data.feature_store import FeatureStore
from fvtf.data.schema import SIDES, Entity
from fvtf.evaluation.logistic import logistic_regression
from fvtf.rankers.crosses.additive import (
    MIN_EVIDENCE,
    MIN_PROGRESS,
    MIN_SHARE,
    SMALL,
    Additive,
    has_structure,
    strongest,
)
from fvtf.rankers.crosses.boosting import boost, inputs_of
from fvtf.rankers.crosses.cells import ROOT, UNSEEN, F
from fvtf.rankers.crosses.drift import Drift, Timeline
from fvtf.rankers.crosses.model import COLD_ITEM, COLD_USER, WARM, Blend, Crosses
from fvtf.rankers.crosses.stages import Stages
from fvtf.rankers.crosses.variables import NO_ID, Rows, Variables, variables_of
from fvtf.trees import Forest

PULL = 60.0  # of a blend's weights towards their usual values
BESIDE = {WARM: (0.14, 0.86), COLD_USER: (0.2, 0.8), COLD_ITEM: (0.8, 0.2)}  # those of the network, and of the rest
OF_TREES, HALF_AT = 0.9, 700  # their usual share of the rest, and the events of the rarer class that give half of it
TOGETHER = 1.1  # the usual sum of all three weights: models that err apart may be surer together than each alone
PROBED = 50_000  # rows in which structure is looked for, where there is no context
VARIABLES, SCREENED = 300, 10**8  # the most that are fitted, and the rows × variables by which they are chosen
FOLLOWED = 200_000  # training rows, the latest, from which drift is learned
STAND_INS = 5000  # the most rows that those standing in for new users or items count as
RARELY_EMPTY, RECURRING = 0.01, 0.1  # shares of the rows


class Trial(NamedTuple):
    loss: float
    crosses: Crosses
    rows: Rows
    cells: np.ndarray
    out_of_fold: np.ndarray  # the sum of each row's effects


def fit_stages(
    data: FeatureStore,
    config: Config,
    train: Events,
    logits: np.ndarray,
    valid: Events,
    valid_logits: np.ndarray,
    cold_logits: Callable[[Entity], np.ndarray],
) -> tuple[Stages, np.ndarray]:
    """Also gives the validation rows' logits.

    `logits` are the network's for `train`, as if it had not seen them, and NaN where there is no such logit.
    `cold_logits` gives its logits for `valid`, were all users or all items new.
    """
    if not data.schema.label or not len(valid) or np.isnan(logits).all():
        return Stages(), valid_logits
    later = bool(data.schema.time) and np.quantile(valid.time, 0.1) > np.quantile(train.time, 0.9)
    variables, order = variables_of(data, train, periods=not later), _fold_order(train, later, config.seed)
    stages, train, logits = Stages(), train.take(order), logits[order]
    if len(variables.each) > VARIABLES:
        events = train.take(slice(None, None, -(-len(train) * len(variables.each) // SCREENED)))
        rows = Rows.of(variables(data, events), events, np.zeros(len(events), F))
        variables = variables.only(data, strongest(rows, list(range(len(variables.each))), VARIABLES))
    if data.vocabulary.of("context") or _is_promising(data, variables, train, logits):
        rows = Rows.of(variables(data, train), train, logits)
        held_out = Rows.of(variables(data, valid), valid, valid_logits)
        if trial := _best_trial(data, config, variables, rows, held_out):
            if not trial.crosses.on_network:
                _fit_cold_blends(trial.crosses, held_out, cold_logits)
            stages.crosses, valid_logits = trial.crosses, trial.crosses.logits(held_out.values, valid_logits)
            of_network, of_effects, _, intercept = trial.crosses.blend.weights[1]
            fitted = ~np.isnan(logits) if trial.crosses.on_network else slice(None)
            logits[fitted] = of_network * logits[fitted] + of_effects * trial.out_of_fold + intercept
    if later:
        latest = np.flatnonzero(~np.isnan(logits))[-FOLLOWED:]
        last, timelines = np.quantile(valid.time, 0.999, method="lower"), []
        for events, offsets in ((train.take(latest), logits[latest]), (valid, valid_logits)):
            rows = Rows.of(variables(data, events), events, offsets)
            timelines.append(Timeline(rows, np.minimum(events.time, last) / SECOND))
        if found := Drift.fit(data, variables, *timelines):
            stages.drift, valid_logits = found[0], valid_logits + found[1]
    return stages, valid_logits


def _fold_order(events: Events, by_time: bool, seed: int) -> np.ndarray:
    """A fold is a stretch of time where later rows are to be scored, and otherwise a random share of the requests."""
    requests = np.arange(len(events)) if events.request is None else events.request
    names, request = np.unique(requests, return_inverse=True)
    lot = np.random.default_rng([seed, 3]).permutation(len(names))[request]
    return np.lexsort((lot, events.time * by_time))


def _is_promising(data: FeatureStore, variables: Variables, train: Events, logits: np.ndarray) -> bool:
    """Judged by all the rows of some users, so that their combinations recur as they do in the whole log."""
    some = np.flatnonzero(~np.isnan(logits) & (train.user % -(-len(train) // PROBED) == 0))[: 2 * PROBED]
    events = train.take(some)
    return bool(len(some)) and has_structure(variables, Rows.of(variables(data, events), events, logits[some]))


def _best_trial(data: FeatureStore, config: Config, variables: Variables, rows: Rows, valid: Rows) -> Trial | None:
    """Crosses on top of the network keep all that it knows of histories and content, so they win a close contest."""
    centred = np.stack([valid.offset - valid.offset.mean(), np.ones_like(valid.offset)], 1)
    line = logistic_regression(centred, valid.label, np.array([1, valid.offset.mean()]), PULL, valid.weight)
    alone = valid.loss(centred @ line)
    best = _trial(data, variables, rows._replace(offset=np.zeros_like(rows.offset)), valid, on_network=False)
    if _can_build_on_network(data, rows, valid):
        on_top = _trial(data, variables, rows.take(~np.isnan(rows.offset)), valid, on_network=True)
        best = on_top if on_top.loss < best.loss + _margin(best.loss) else best
    # A small log's few validation rows can show only a clear loss, and its parts cost next to nothing.
    slack = MIN_EVIDENCE if len(rows.label) <= SMALL else -_margin(alone) / 2
    if len(rows.label) <= SMALL or best.loss < (1 - MIN_PROGRESS) * alone:
        crosses = best.crosses
        held_out = valid._replace(offset=valid.offset * crosses.on_network)
        forest = boost(crosses, best.cells, best.out_of_fold, best.rows, held_out, config)
        crosses = replace(crosses, forest=forest)
        loss = _fit_blend(crosses, valid)
        if loss < best.loss + slack:
            best = best._replace(loss=loss, crosses=crosses)
    return best if best.loss < alone + (slack if data.vocabulary.of("context") else -_margin(alone)) else None


def _margin(loss: float) -> float:
    """The least difference that counts."""
    return max(MIN_EVIDENCE, MIN_SHARE * loss)


def _can_build_on_network(data: FeatureStore, rows: Rows, valid: Rows) -> bool:
    """Not without ids. Nor where pairs recur in a log without times: the network's logit for a training row is then
    made without its whole pair, and is worse than that of a row to be scored."""
    pairs, later_pairs = (part.values[0].astype(np.int64) << 32 | part.values[1] for part in (rows, valid))
    return bool(np.ptp(pairs) and (data.schema.time or np.isin(later_pairs, pairs).mean() < RECURRING))


def _trial(data: FeatureStore, variables: Variables, rows: Rows, valid: Rows, *, on_network: bool) -> Trial:
    additive = Additive(variables, rows)
    additive.fit()
    table, cells = additive.cells()
    missing = {field.name: field.missing for field in data.vocabulary.of("context")}
    empty = {
        number: missing[variable.name] if variable.kind == "category" else 0
        for number, variable in enumerate(variables.each)
        if variable.side == "context" and variable.kind in ("category", "number")
    }
    empty = {number: value for number, value in empty.items() if (rows.values[number] == value).mean() < RARELY_EMPTY}
    blend = Blend(np.zeros((6, 4), F), np.array(list(empty), np.int64), np.array(list(empty.values()), np.int64))
    crosses = Crosses(variables, table, inputs_of(variables, table, cells), Forest.of(None), blend, on_network)
    return Trial(_fit_blend(crosses, valid), crosses, rows, cells, additive.fits.out_of_fold - rows.offset)


def _parts(crosses: Crosses, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """`Crosses.parts`, on all threads."""
    parts, kind = np.empty((4, len(rows.label)), F), np.empty(len(rows.label), np.int64)

    def work(some: slice) -> None:
        parts[:, some], kind[some] = crosses.parts(rows.values[:, some], rows.offset[some])

    in_blocks(work, len(kind), 4096, cost=4)
    return parts, kind


def _fit_blend(crosses: Crosses, valid: Rows) -> float:
    """Sets the weights, and gives the loss."""
    parts, kind = _parts(crosses, valid)
    for cold in (WARM, COLD_USER, COLD_ITEM):
        _fit_weights(crosses, cold, valid, parts, kind)
    return valid.loss((parts * crosses.blend.weights[kind].T).sum(0))


def _fit_cold_blends(crosses: Crosses, valid: Rows, cold_logits: Callable[[Entity], np.ndarray]) -> None:
    """Validation may hold no new users or items. Where it has few, the others stand in for them."""
    for number, (side, cold) in enumerate(zip(SIDES, (COLD_USER, COLD_ITEM), strict=True)):
        values = valid.values.copy()
        if np.ptp(values[number]):
            is_new = crosses.cells.find(values)[1 + number] == UNSEEN
            values[number] = NO_ID
            rows = valid._replace(values=values, offset=np.where(is_new, valid.offset, cold_logits(side)))
            rows = rows._replace(weight=rows.weight * np.where(is_new, 1, min(1, STAND_INS / len(is_new))))
            _fit_weights(crosses, cold, rows, *_parts(crosses, rows))


def _fit_weights(crosses: Crosses, cold: int, valid: Rows, parts: np.ndarray, kind: np.ndarray) -> None:
    weights, clicks = crosses.blend.weights.copy(), crosses.cells.clicks[ROOT]
    rarer = min(clicks, crosses.cells.events[ROOT] - clicks)
    share = OF_TREES * rarer / (rarer + HALF_AT)
    for partial in (0, 1):
        trees = bool(len(crosses.forest.roots)) and not partial
        network, rest = (1, 1) if crosses.on_network else BESIDE[cold]
        usual = np.array([network, rest * (1 - share * trees), rest * share * trees, 0])
        rows = (kind >= cold) & (kind <= cold + partial)
        inputs = parts[:, rows].T * [1, 1, trees, 1]
        centre = inputs.sum(0) / max(len(inputs), 1) * [1, 1, 1, 0]
        usual[3] = usual @ centre
        usual[:3] *= TOGETHER if trees and not crosses.on_network else 1
        fitted = logistic_regression(inputs - centre, valid.label[rows], usual, PULL, valid.weight[rows])
        fitted[3] -= fitted @ centre
        weights[cold + partial] = fitted
    crosses.blend = crosses.blend._replace(weights=weights)
