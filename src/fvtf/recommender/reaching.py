"""Fit a Reach to what a Scorer knows, and keep it up to date."""

import numpy as np

from fvtf.data.rows import Rows
from fvtf.reach import Reach
from fvtf.recommender.scorer import Scorer


def fit_reach(scorer: Scorer, valid: Rows | None) -> Reach:
    return Reach(np.bincount(scorer.history.whole(len(scorer.users)).item, minlength=len(scorer.items)))


def refresh_reach(scorer: Scorer, reach: Reach) -> Reach:
    return fit_reach(scorer, None)


def place_items(scorer: Scorer, reach: Reach, rows: np.ndarray) -> None:
    """After `Scorer.put` of new or changed items."""
