"""Guo et al., "DeepFM: A Factorization-Machine based Neural Network for CTR Prediction", 2017."""

from torch import Tensor

from fvtf.models.wide_deep import WideDeep
from fvtf.nn.interactions import pairwise_products


class DeepFM(WideDeep):
    """A factorisation machine and an MLP that share their embeddings."""

    def interactions(self, fields: Tensor) -> Tensor:
        return pairwise_products(fields)
