"""The passes of a fused batch norm on the CPU. Each takes (n, c) values, c a multiple of 16."""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor, nn

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import CHUNK, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.scaling import Scaling, scaling


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each channel, in float32."""
    sums = _partial_sums(values)
    _moments(view(values), sums)
    shift, square = sums.sum(0, dtype=np.float64) / len(values)
    variance = np.maximum(square - shift * shift, 0)
    return values[0] + torch.from_numpy(shift.astype(np.float32)), torch.from_numpy(
        variance.astype(np.float32)
    )


def norm_scaling(values: Tensor, layer: nn.BatchNorm1d) -> tuple[Scaling, Tensor]:
    """What the layer does to the values, and its ``affine``. In training, the layer learns from them."""
    norm = scaling(layer, (len(values), values.shape[1]), lambda: moments(values))
    with torch.no_grad():
        return norm, norm.affine()


def activate(
    values: Tensor, scale: Tensor, shift: Tensor, residual: Tensor | None, slope: float, out: Tensor
) -> None:
    """``out = leaky_relu(values * scale + shift + residual, slope)``; ``out`` may be ``values``."""
    added = values[:0] if residual is None else residual
    _activate(view(values), view(scale), view(shift), view(added), np.float32(slope), view(out))


def activate_backward(
    grad: Tensor, out: Tensor, values: Tensor, norm: Scaling, slope: float
) -> tuple[Tensor, ...]:
    """The gradient before the activation, the factors for ``combine``, and those of the weight and bias."""
    inner, sums = torch.empty_like(grad), _partial_sums(values)
    mean = view(norm.mean)
    _activate_backward(view(grad), view(out), view(values), mean, np.float32(slope), view(inner), sums)
    total, product = torch.from_numpy(sums.sum(0))
    factors = torch.cat(
        [(norm.weight * norm.inverse_deviation)[None], norm.through_statistics(total, product)]
    )
    return inner, factors, product * norm.inverse_deviation, total


def combine(a: Tensor, b: Tensor, factors: Tensor) -> Tensor:
    """``a * factors[0] + b * factors[1] + factors[2]``, with (3, c) float32 factors."""
    out = torch.empty_like(a)
    _combine(view(a), view(b), view(factors), view(out))
    return out


def _partial_sums(values: Tensor) -> NDArray[np.float32]:
    """Two sums a chunk, so that the total is the same for any number of threads."""
    return np.empty((-(-len(values) // CHUNK), 2, values.shape[1]), np.float32)


@threaded
def _moments(values: NDArray, sums: NDArray) -> None:
    """About the first row, since squares about zero lose a small variance under a large mean."""
    n, width = values.shape
    for chunk in prange(len(sums)):
        for channel in range(0, width, WIDTH):
            pivot, total, square = lanes.load(values, channel), lanes.filled(0.0), lanes.filled(0.0)
            for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, n)):
                value = lanes.load(values, i * width + channel) - pivot
                total, square = total + value, square + value * value
            lanes.store(sums, 2 * chunk * width + channel, total)
            lanes.store(sums, (2 * chunk + 1) * width + channel, square)


@threaded
def _activate(
    values: NDArray, scale: NDArray, shift: NDArray, residual: NDArray, slope: np.float32, out: NDArray
) -> None:
    n, width = values.shape
    for i in prange(n):
        for channel in range(0, width, WIDTH):
            at = i * width + channel
            value = lanes.load(values, at) * lanes.load(scale, channel) + lanes.load(shift, channel)
            if len(residual):
                value = value + lanes.load(residual, at)
            lanes.store(out, at, lanes.where_positive(value, value, value * slope))


@threaded
def _activate_backward(
    grad: NDArray,
    out: NDArray,
    values: NDArray,
    mean: NDArray,
    slope: np.float32,
    inner: NDArray,
    sums: NDArray,
) -> None:
    n, width = values.shape
    for chunk in prange(len(sums)):
        for channel in range(0, width, WIDTH):
            centre, total, product = lanes.load(mean, channel), lanes.filled(0.0), lanes.filled(0.0)
            for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, n)):
                at = i * width + channel
                value = lanes.load(grad, at) * lanes.where_positive(lanes.load(out, at), 1.0, slope)
                lanes.store(inner, at, value)
                total, product = total + value, product + value * (lanes.load(values, at) - centre)
            lanes.store(sums, 2 * chunk * width + channel, total)
            lanes.store(sums, (2 * chunk + 1) * width + channel, product)


@threaded
def _combine(a: NDArray, b: NDArray, factors: NDArray, out: NDArray) -> None:
    n, width = a.shape
    for i in prange(n):
        for channel in range(0, width, WIDTH):
            at = i * width + channel
            value = lanes.load(a, at) * lanes.load(factors, channel) + lanes.load(
                factors, 2 * width + channel
            )
            lanes.store(out, at, value + lanes.load(b, at) * lanes.load(factors, width + channel))
