"""The settings tree. Every node rejects unknown keys, so a typo fails at once."""

from collections.abc import Mapping
from copy import replace
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from fvtf.errors import ConfigError

Kind = Literal["numeric", "categorical", "multi", "text", "image", "vector"]
Split = Literal["time", "random", "cold"]
Effort = Literal["quick", "normal", "best"]
Device = Literal["auto", "cpu", "cuda"]
DEFAULT_MODEL = "fvtf-plus"


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate settings that a user gave; `prefix` is where they stand in the tree, as in "network."."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = prefix + ".".join(map(str, problem["loc"]))
            if problem["type"] != "extra_forbidden":
                raise ConfigError(f"Setting {key} = {problem['input']!r}: {problem['msg']}.") from None
            node: Any = cls
            for name in problem["loc"][:-1]:
                node = node.model_fields[name].annotation
            known = ", ".join(node.model_fields) or "none"
            raise ConfigError(f"There is no setting {key}. The settings at that level are: {known}.") from None


class DataConfig(Strict):
    """How to read the tables. Whatever is left unset is inferred."""

    columns: str | tuple[str, ...] | None = None
    user_col: str | None = None
    item_col: str | None = None
    label_col: str | tuple[str, ...] | None = None
    time_col: str | None = None
    session_col: str | None = None
    order_col: str | None = None
    request_col: str | None = None
    position_col: str | None = None
    weight_col: str | None = None
    impressions_col: str | None = None
    positive: str | None = None
    negative: str | None = None
    ignore: tuple[str, ...] = ()
    kinds: dict[str, Kind] = {}
    encoding: str | None = None

    @property
    def goals(self) -> tuple[str, ...]:
        return (self.label_col,) if isinstance(self.label_col, str) else self.label_col or ()


class Config(Strict):
    """How to train. `network` and `recipe` override the chosen model's own defaults, which validate them."""

    model: str = DEFAULT_MODEL
    seed: NonNegativeInt = 0
    effort: Effort = "normal"
    device: Device = "auto"
    split: Split | None = None
    epochs: PositiveInt | None = None
    image_encoder: str | None = None
    text_encoder: str | None = None
    ids: bool = True
    negatives: PositiveInt = 4
    network: dict[str, Any] = {}
    recipe: dict[str, Any] = {}


class Recipe(Strict):
    """How the trainer fits one network. Each model has its own defaults."""

    epochs: PositiveInt = 10
    batch: PositiveInt = 4096
    min_steps: PositiveInt = 50  # an epoch with fewer steps than this gets a smaller batch
    learning_rate: PositiveFloat = 0.002
    # linear: a warm-up, then down to zero at the last step. plateau: a tenth of the rate after each epoch
    # that is not the best so far. paper: a tenth of the rate for the last quarter of the epochs.
    schedule: Literal["linear", "plateau", "paper"] = "linear"
    patience: PositiveInt = 3  # stop after this many epochs without a better validation result
    embedding_l2: NonNegativeFloat = 0  # λ/2 ‖embeddings‖² against the loss summed over all training rows
    l2: NonNegativeFloat = 0  # λ ‖all weights‖² against the mean loss
    weight_decay: NonNegativeFloat = 0  # as in AdamW, on the matrices other than embeddings
    mixed_precision: bool = True  # multiply in bfloat16 where the hardware has it

    def for_update(self) -> Recipe:
        """One gentle pass from trained weights. A penalty would wear away the ids that the new rows lack."""
        gentle = replace(self, epochs=1, schedule="linear", learning_rate=self.learning_rate / 10)
        return replace(gentle, embedding_l2=0, l2=0, weight_decay=0)
