"""Extremely randomised boosted trees, over the counts and click rates that each row's cells have without its fold."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fvtf.config import Config, Effort
from fvtf.evaluation.metrics import sigmoid
from fvtf.process import threads, without_importing
from fvtf.rankers.crosses.additive import SMALL
from fvtf.rankers.crosses.cells import ROOT, Cells, F
from fvtf.rankers.crosses.evidence import FOLDS, folds
from fvtf.rankers.crosses.model import Crosses, Inputs
from fvtf.rankers.crosses.variables import Rows, Variables
from fvtf.trees import Forest

FEW = 8  # values, up to which a category gets a flag for each
LARGE = 150  # events, from which a cell is read whole: its rate would differ between folds just enough to tell labels
MAX_NUMBERS = 10**8  # in the features of the training rows
HARD, LEAST_SHARE = 0.1, 0.1  # a row with such an error is always sampled, and any row so often
WORK: dict[Effort, float] = {"quick": 1e7, "normal": 3e7, "best": 1.5e8}  # rows × trees
SETTINGS = {
    "objective": "binary",
    "extra_trees": True,
    "num_leaves": 63,
    "max_depth": 12,
    "min_data_in_leaf": 3,
    "lambda_l2": 2,
    "path_smooth": 10,
    "feature_fraction": 0.4,
    "feature_fraction_bynode": 0.6,
    "max_bin": 31,
    "bin_construct_sample_cnt": 20_000,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}
LARGE_LOG = {"feature_fraction": 0.7}  # it gets few trees, so each must see more


def inputs_of(variables: Variables, table: Cells, cells: np.ndarray) -> Inputs:
    amounts = [n for n, v in enumerate(variables.each) if v.kind in ("number", "cycle", "period")]
    flags: list[tuple[int, int]] = []
    counted = []
    for term in range(1, len(cells)):
        kind = variables.each[table.variable[term]].kind if table.parent[term] == 0 else "cross"
        own = np.flatnonzero(np.bincount(cells[term])).tolist() if kind != "cross" else []
        if kind in ("id", "category", "tag") and len(own) <= FEW:
            flags += [(term, cell) for cell in (own if len(own) > 2 else own[1:])]
        elif kind in ("id", "category", "cross") or (kind == "number" and table.prior[term] > 0.05):
            counted.append(term)
    rate = table.clicks[[ROOT]] / table.events[ROOT]
    terms, own_cells = np.array(flags, np.int64).reshape(-1, 2).T.copy()
    return Inputs(np.array(amounts, np.int64), terms, own_cells, np.array(counted, np.int64), rate)


def boost(crosses: Crosses, cells: np.ndarray, effects: np.ndarray, train: Rows, valid: Rows, config: Config) -> Forest:
    """The trees add to the rows' offsets. `effects` are the training rows' sums, each without its own fold."""
    with without_importing("sklearn"):  # which LightGBM would load if it is there, for over a second
        import lightgbm

    inputs, table = crosses.inputs, crosses.cells
    width = 1 + len(inputs.amounts) + len(inputs.flags) + 2 * len(inputs.counted)
    some, weight = _telling(train, effects, MAX_NUMBERS / width, config.seed)
    counts = _without_own_fold(table, cells[inputs.counted], train, some)
    features = np.vstack(inputs.blocks(train.values[:, some], cells[:, some], effects[None, some], *counts), dtype=F).T
    is_large = len(train.label) > SMALL
    trees = int(np.clip(WORK[config.effort] / len(train.label), WORK[config.effort] / 2e5, 1000))
    train, valid_cells = train.take(some)._replace(weight=weight), table.find(valid.values)
    valid_features = inputs(valid.values, valid_cells, table.contents(valid_cells))
    sets = [
        lightgbm.Dataset(own, rows.label, weight=rows.weight, init_score=rows.offset if train.offset.any() else None)
        for own, rows in ((features, train), (valid_features, valid))
    ]
    rate = float(np.clip(30 / trees, 0.025, 0.3))
    settings = SETTINGS | (LARGE_LOG if is_large else {})
    settings |= {"learning_rate": rate, "seed": config.seed % 2**31, "num_threads": threads()}
    stop = lightgbm.early_stopping(round(2 / rate), verbose=False)
    return Forest.of(lightgbm.train(settings, sets[0], trees, valid_sets=sets[1:], callbacks=[stop]))


def _telling(rows: Rows, effects: np.ndarray, limit: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of about `limit` rows at most, and weights that undo it. Of a large log it has few of the easy rows."""
    error = np.abs(rows.label - sigmoid(rows.offset + effects))
    share = np.clip(error / HARD, max(LEAST_SHARE, min(1, (SMALL / len(error)) ** 2)), 1)
    share *= min(1, limit / share.sum())
    some = np.flatnonzero(np.random.default_rng([seed, 4]).random(len(share)) < share)
    return some, (rows.weight[some] * share.max() / share[some]).astype(F)


def _without_own_fold(table: Cells, cells: np.ndarray, rows: Rows, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The events and the clicks of `some` rows' cells."""
    whole = table.contents(cells[:, some])
    in_fold = replace(table, events=np.zeros_like(table.events), clicks=np.zeros_like(table.clicks))
    ends = np.searchsorted(folds(rows), 1 + np.arange(FOLDS + 1))
    for first, end in pairwise(ends):
        in_fold.count(cells[:, first:end], rows.take(slice(first, end)))
        own = slice(*np.searchsorted(some, [first, end]))
        met, small = cells[:, some[own]], whole.events[:, own] < LARGE
        for counts, taken in ((whole.events, in_fold.events), (whole.clicks, in_fold.clicks)):
            counts[:, own] -= small * taken.take(met)
            taken[:] = 0
    return whole.events, whole.clicks
