"""From the features of a candidate to the logit that the user comes to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

CONSTANT = "constant"  # the feature that is always 1


@dataclass(frozen=True)
class Reranker:
    """A linear term and one hidden layer. `rough` is a linear guess at their sum, by which candidates are found."""

    names: list[str]  # of the features
    rough: np.ndarray  # [features]
    linear: np.ndarray  # [features]
    hidden: np.ndarray  # [units, features]
    output: np.ndarray  # [units]

    @staticmethod
    def untrained(names: list[str], weights: Mapping[str, float]) -> Reranker:
        linear = np.array([weights.get(name, 0) for name in names], np.float32)
        return Reranker(names, linear, linear, np.zeros((0, len(names)), np.float32), np.zeros(0, np.float32))

    @cached_property
    def rough_weights(self) -> dict[str, float]:
        return dict(zip(self.names, self.rough.tolist(), strict=True))

    def logits(self, features: Any) -> Any:
        """[..., features, C] to [..., C]. Training calls it with tensors for weights and features."""
        return self.linear @ features + self.output @ (self.hidden @ features).clip(min=0)

    def leaning_on(self, name: str, weight: float, kept: float) -> Reranker:
        """With one more feature of that `weight`, and the `kept` share of its own logit."""
        rough, linear = (np.append(kept * each, np.float32(weight)) for each in (self.rough, self.linear))
        return Reranker([*self.names, name], rough, linear, np.pad(self.hidden, [(0, 0), (0, 1)]), kept * self.output)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"rough": self.rough, "linear": self.linear, "hidden": self.hidden, "output": self.output}
