"""The items most like an item, or like a picture."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fvtf import encoders
from fvtf.data.entities import STRANGER
from fvtf.data.schema import ITEM
from fvtf.errors import ConfigError, DataError
from fvtf.recommender.content import unit
from fvtf.recommender.listing import check_k, item_rows
from fvtf.recommender.scorer import Scorer
from fvtf.recommender.trained import Trained


def similar(model: Trained, item: Any, image: str | Path | bytes | None, k: int) -> pl.DataFrame:
    """The columns rank, item and similarity. The item itself and delisted items are left out."""
    check_k(k)
    if (item is None) == (image is None):
        raise ConfigError("Give either an item or an image to find similar items for.")
    scorer = model.scorer
    eligible = scorer.items["listed"].copy()
    eligible[STRANGER] = False
    if image is None:
        row = item_rows(scorer, [item])[0]
        eligible[row] = False
        vectors = unit(scorer.items["content"])
        likeness = vectors @ vectors[row]
    else:
        span, vector = _picture(scorer, image)
        likeness = unit(scorer.items["content"][:, span]) @ unit(vector)[0]
    rows = np.flatnonzero(eligible)
    rows = rows[np.argsort(-likeness[rows], kind="stable")[:k]]
    return pl.DataFrame(
        {"rank": np.arange(len(rows)) + 1, ITEM: scorer.outward(ITEM, rows), "similarity": likeness[rows]}
    )


def _picture(scorer: Scorer, image: str | Path | bytes) -> tuple[slice, np.ndarray]:
    """Where the pictures stand among the content's components, and this one's."""
    content = scorer.content["item"]
    if content.picture is None or (encoder := content.modalities[content.picture].encoder) is None:
        raise ConfigError("This model knows no pictures, so it cannot search by one. Train one with --images.")
    source = image if isinstance(image, bytes) else str(image)
    vectors, present, problems = encoders.encode_pictures([source], encoder, scorer.config.device)
    if not present[0]:
        name = "The picture" if isinstance(image, bytes) else str(image)
        raise DataError(f"{name} cannot be used: {problems.get(0, 'it is empty')}. Give a JPEG, PNG, WebP or GIF.")
    return content.spans[content.picture], content.components(content.picture, pl.Series(vectors))
