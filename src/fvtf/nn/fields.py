"""Fields as tensors, and their embeddings."""

from typing import NamedTuple

from torch import Tensor


class Fields(NamedTuple):
    """A field's vector is the sum over its slots of weight × embedding[code]."""

    codes: Tensor  # [N, slots], int64
    weights: Tensor  # [N, slots]
