"""How alike items are: by who meets them, and by their content."""

import numpy as np

from fvtf.retrieval.cosines import quantised
from fvtf.retrieval.sources.embeddings import FACTORS, Embeddings
from fvtf.retrieval.sources.random_walk import RandomWalk

EVENTS_SHARE = 0.6  # of the similarity of two items that both have content and many events
HALF_TRUST = 5  # users with which an item's co-occurrence counts half


def to_item(embeddings: Embeddings, walk: RandomWalk, item: int, size: int) -> np.ndarray:
    """[size], from -1 to 1. The fewer events either item has, the more their content counts."""
    own = np.split(embeddings.vectors[item], embeddings.edges[1:-1])
    blocks = [block for block, codes in enumerate(own) if block != FACTORS and codes.any()]
    content = np.zeros(size, np.float32)
    for block in blocks:
        content += embeddings.cosines_with(block, own[block], size) / len(blocks)
    users = np.expm1(embeddings.support[:size])
    if not users[item]:
        return content
    together = embeddings.cosines_with(FACTORS, own[FACTORS], size) / 2
    neighbours, chances = walk.around(item)
    near = chances / np.sqrt(users[neighbours])
    together[neighbours] += near / near.max(initial=1e-9) / 2
    if not blocks:
        return together
    fewer = np.minimum(users, users[item])
    share = EVENTS_SHARE * fewer / (fewer + HALF_TRUST)
    return share * together + (1 - share) * content


def to_content(embeddings: Embeddings, modality: int, vector: np.ndarray, size: int) -> np.ndarray:
    """[size]: the cosine with a vector of one modality. It is 0 for an item that lacks it."""
    codes = quantised(vector[None].astype(np.float32))[0]
    return embeddings.cosines_with(FACTORS + 1 + modality, codes, size)
