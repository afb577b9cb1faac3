"""What each modality of the items was worth, on rows that no weight was fitted to."""

from dataclasses import replace
from typing import Any

import numpy as np
from rich.console import Group
from rich.text import Text

from fvtf.console import table_of
from fvtf.metrics import auc
from fvtf.recommender.scorer import Scorer
from fvtf.taste.kernels import BIAS_VARIANCE, FACTOR_VARIANCE
from fvtf.taste.learning import Learner
from fvtf.taste.signals import COMMON
from fvtf.training.batches import Examples
from fvtf.training.scoring import logits

ROWS = 30_000
NOTICEABLE = 0.001  # of AUC


def modality_worth(scorer: Scorer, learner: Learner, valid: Examples) -> list[dict[str, Any]]:
    """The AUC lost when the items' priors are refitted without a modality, and its signals are blanked.

    For new items, every row's item is taken as a stranger, by a prior that never saw its events.
    """
    assert scorer.taste
    some, width = slice(None, None, -(-len(valid) // ROWS)), scorer.taste.width
    valid = replace(valid, rows=valid.rows.take(some), history=valid.history[some], signals=valid.signals[some].copy())
    rows = valid.rows
    known = scorer.items["trained"][rows.item] > 0
    user = scorer.users["belief"][rows.user, :width]
    offset, user[:, 0] = user[:, 0].copy(), 1
    belief, stranger = scorer.items["belief"][rows.item], scorer.items["stranger"][rows.item]
    unsettled = (belief / stranger.clip(min=1e-6))[:, [BIAS_VARIANCE, *[FACTOR_VARIANCE] * (width - 1)]].clip(max=1)

    def measures(expected: np.ndarray, signals: np.ndarray) -> tuple[float | None, float | None]:
        moved = (user * unsettled * (expected - stranger[:, :width])).sum(1)  # a well-known item hardly needs its prior
        scores = logits(scorer.network, replace(valid, signals=signals), scorer.device) + moved
        return auc(rows.label[known], scores[known]), auc(rows.label, offset + (user * expected).sum(1))

    results = []
    for number, modality in enumerate(scorer.content["item"].modalities):
        if not number:
            whole = measures(stranger[:, :width], valid.signals)
        blanked = valid.signals.copy()
        blanked[:, COMMON + 4 * number : COMMON + 4 * number + 4] = 0
        without = measures(learner.items_without(number)[rows.item], blanked)
        gains = [None if a is None or b is None else a - b for a, b in zip(whole, without, strict=True)]
        results.append({"name": modality.name, "kind": modality.kind, "known_items": gains[0], "new_items": gains[1]})
    return results


def describe_worth(worth: list[dict[str, Any]]) -> Group:
    table = table_of("modality", "known items", "new items", "")
    for row in worth:
        gains = row["known_items"], row["new_items"]
        known, new = (gain is not None and gain >= NOTICEABLE for gain in gains)
        verdict = "helps" if known else "helps new items" if new else "does not help here"
        table.add_row(Text(row["name"]), *("" if gain is None else f"{gain:+.4f}" for gain in gains), verdict)
    return Group(Text("\nAUC that each modality adds to all the rest, on the validation events:"), table)
