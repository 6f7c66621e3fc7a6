"""Layers that the backbones share. Each computes in the type of its (n, c) input."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return ops.linear(input, self.weight, self.bias)


class Norm(nn.BatchNorm1d):
    """Batch norm, an optional residual, then a leaky ReLU: slope 0 is ReLU and slope 1 is none."""

    def __init__(self, width: int, slope: float) -> None:
        super().__init__(width, momentum=0.03)
        self.slope = slope

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        return ops.norm(input, self, self.slope, residual)


class Dense(nn.Module):
    """``Linear``, then ``Norm``."""

    def __init__(self, inputs: int, outputs: int, slope: float, bias: bool = False) -> None:
        super().__init__()
        self.linear, self.norm = Linear(inputs, outputs, bias=bias), Norm(outputs, slope)

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.norm(self.linear(values), residual)


class ByFeature(nn.Module):
    """A (*leading, features, outputs) weight, kept as one parameter for each named feature.

    Weights then carry over to data with other features: see ``checkpoint.transfer``.
    """

    def __init__(self, widths: Mapping[str, int], outputs: int, leading: tuple[int, ...] = ()) -> None:
        super().__init__()
        bound = 1 / math.sqrt(math.prod(leading) * sum(widths.values()))
        self.by_feature = nn.ParameterDict(
            [
                (name, torch.empty(*leading, width, outputs).uniform_(-bound, bound))
                for name, width in widths.items()
            ]
        )

    @property
    def weight(self) -> Tensor:
        return torch.cat(list(self.by_feature.values()), -2)

    def forward(self, values: Tensor) -> Tensor:
        return ops.linear(values, self.weight.T)
