"""Normalisation and multi-layer perceptrons."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


class Norm(nn.BatchNorm1d):
    """BatchNorm over every coordinate of [N, ...]. One row has no variance, so it gets the running statistics."""

    def forward(self, rows: Tensor) -> Tensor:
        learn = self.training and rows.shape[0] > 1
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(rows.flatten(1), *statistics, self.weight, self.bias, learn).view_as(rows)


def mlp(inputs: int, hidden: Sequence[int], outputs: int = 1, dropout: float = 0) -> nn.Sequential:
    """[N, inputs] to [N, outputs], with BatchNorm and ReLU after each hidden layer."""
    widths = [inputs, *hidden]
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after, bias=False), Norm(after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))
