"""Normalisation and multi-layer perceptrons."""

from itertools import pairwise

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from fvtf.config import Strict


class DeepSettings(Strict):
    """The sizes of a model that feeds its fields to an MLP."""

    width: PositiveInt = 16  # of a field
    hidden: tuple[PositiveInt, ...] = (256, 128)
    dropout: float = Field(0, ge=0, lt=1)


class Norm(nn.BatchNorm1d):
    """BatchNorm over every coordinate of [N, ...]. One row has no variance, so it gets the running statistics."""

    def forward(self, rows: Tensor) -> Tensor:
        learn = self.training and rows.shape[0] > 1
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(rows.flatten(1), *statistics, self.weight, self.bias, learn).view_as(rows)


def mlp(inputs: int, settings: DeepSettings) -> nn.Sequential:
    """[N, inputs] to [N] logits, with BatchNorm and ReLU after each hidden layer."""
    widths = [inputs, *settings.hidden]
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after, bias=False), Norm(after), nn.ReLU(), nn.Dropout(settings.dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1), nn.Flatten(0))
