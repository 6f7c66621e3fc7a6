"""Layers that the backbones share. Each computes in the type of its (n, c) input."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return ops.linear(input, self.weight, self.bias)


class Norm(nn.BatchNorm1d):
    """BatchNorm, an optional residual, then a leaky ReLU: slope 0 is ReLU and slope 1 is none."""

    def __init__(self, width: int, slope: float) -> None:
        super().__init__(width, momentum=0.03)
        self.slope = slope

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        return ops.norm(input, self, self.slope, residual)


class Dropout(nn.Dropout):
    """Of half the values. One random number decides eight of them, as torch's own draw is slow on a CPU."""

    def __init__(self) -> None:
        super().__init__(0.5)

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return input
        words = torch.empty(-(-input.numel() // 8), dtype=torch.int64, device=input.device).random_()
        zero_or_two = words.view(torch.uint8)[: input.numel()].bitwise_and_(2)
        return input * zero_or_two.view(input.shape)


class Dense(nn.Module):
    """``Linear``, then ``Norm``."""

    def __init__(self, inputs: int, outputs: int, slope: float, bias: bool = False) -> None:
        super().__init__()
        self.linear, self.norm = Linear(inputs, outputs, bias=bias), Norm(outputs, slope)

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.norm(self.linear(values), residual)


class DenseMax(Dense):
    """``Dense``, then the maximum over each cloud."""

    def forward(self, values: Tensor, offsets: Tensor) -> Tensor:  # type: ignore[override]
        values = ops.linear(values, self.linear.weight)
        return ops.norm_max(values, offsets, self.norm, self.norm.slope, self.linear.bias)


class DenseWithCloud(Dense):
    """``Dense`` over each point's features joined to its cloud's, whose part runs once a cloud."""

    def forward(self, values: Tensor, clouds: Tensor, offsets: Tensor) -> Tensor:  # type: ignore[override]
        own, shared = self.linear.weight.split([values.shape[1], clouds.shape[1]], 1)
        spread = ops.gather(ops.linear(clouds, shared, self.linear.bias), ops.members(offsets, len(values)))
        return self.norm(ops.linear(values, own) + spread.squeeze(1))


class EdgeMax(nn.Module):
    """What follows the first linear layer over a neighbourhood: BatchNorm, ``Dense`` layers, the maximum."""

    def __init__(self, widths: Sequence[int], slope: float, bias: bool = False) -> None:
        super().__init__()
        self.slope = slope
        self.norms = nn.ModuleList(Norm(width, slope) for width in widths)
        self.linears = nn.ModuleList(Linear(a, b, bias=bias) for a, b in pairwise(widths))

    def forward(self, edges: ops.Edges) -> Tensor:
        *norms, last = cast(list[Norm], list(self.norms))
        for norm, linear in zip(norms, cast(list[Linear], list(self.linears)), strict=True):
            edges = ops.edge_linear(edges, norm, self.slope, linear.weight, linear.bias)
        return ops.edge_max(edges, last, self.slope)


class ByFeature(nn.Module):
    """A (*leading, features, outputs) weight, kept as one parameter for each named feature.

    Weights then carry over to data with other features: see ``weights.format.transfer``.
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
