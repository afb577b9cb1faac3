"""Lian et al., "xDeepFM: Combining Explicit and Implicit Feature Interactions for Recommender Systems", 2018."""

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fvtf.models.base import Shape
from fvtf.models.wide_deep import WideDeep
from fvtf.nn.dense import DeepSettings
from fvtf.nn.interactions import CompressedInteractions


class XDeepFM(WideDeep):
    """Logistic regression, an MLP and a compressed interaction network."""

    class Settings(DeepSettings):  # type: ignore[misc]
        maps: tuple[PositiveInt, ...] = Field((16, 16), min_length=1)  # of each CIN layer

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.cin = CompressedInteractions(self.inputs.fields, settings.maps)
        self.out = nn.Linear(sum(settings.maps), 1, bias=False)

    def interactions(self, fields: Tensor) -> Tensor:
        return self.out(self.cin(fields)).squeeze(1)
