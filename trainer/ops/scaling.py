"""Batch norm as a scale and a shift, for the operations that apply it inside a kernel of their own."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Scaling(NamedTuple):
    """``(x - mean) * inverse_deviation * weight + bias``, each (c,) float32.

    Attributes:
        share: Each row's share in the mean and deviation; 0 when they are the running ones.
    """

    weight: Tensor
    bias: Tensor
    mean: Tensor
    inverse_deviation: Tensor
    share: float

    def affine(self) -> Tensor:
        """The scale and the shift: (2, c)."""
        scale = self.weight * self.inverse_deviation
        return torch.stack([scale, torch.addcmul(self.bias, self.mean, scale, value=-1)])

    def through_statistics(self, total: Tensor, product: Tensor) -> Tensor:
        """(2, c) factors: x gets the gradient ``x * factors[0] + factors[1]`` by way of the statistics.

        ``total`` and ``product`` are the sums of the result's gradient and of its product with ``x - mean``.
        """
        rate = self.weight * self.inverse_deviation * -self.share
        by_value = rate * product * self.inverse_deviation.square()
        return torch.stack([by_value, rate * total - by_value * self.mean])


def scaling(
    layer: nn.BatchNorm1d,
    shape: tuple[int, int],
    moments: Callable[[], tuple[Tensor, Tensor]],
    added: Tensor | None = None,
) -> Scaling:
    """What ``layer(x + added)`` does to an x of this shape, whose ``moments`` it learns from when training.

    ``added`` is a linear layer's bias, which so costs no pass over x. An x wider than the layer must hold
    copies of its channels, side by side.
    """
    assert layer.running_mean is not None
    assert layer.running_var is not None
    (rows, width), channels = shape, layer.num_features
    learning = layer.training and rows > 1
    mean, variance = layer.running_mean, layer.running_var
    if learning:
        mean, variance = (moment[:channels] for moment in moments())
        with torch.no_grad():
            layer.running_mean.lerp_(mean if added is None else mean + added, layer.momentum or 0.0)
            layer.running_var.lerp_(variance * (rows / (rows - 1)), layer.momentum or 0.0)
    inverse_deviation = (variance + layer.eps).rsqrt()
    bias: Tensor = layer.bias
    if added is not None:  # the batch's own mean cancels it
        bias = bias + added * (0 if learning else layer.weight * inverse_deviation)
    parts = [layer.weight, bias, mean, inverse_deviation]
    weight, bias, mean, inverse_deviation = (
        part if width == channels else part.repeat(width // channels) for part in parts
    )
    return Scaling(weight, bias, mean, inverse_deviation, learning / max(rows, 1))
