"""The passes of a fused batch norm on CUDA. Each takes (n, c) values, c a multiple of 16."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from fractalgen.trainer.ops.cuda.launch import (
    TILE,
    Kernel,
    block_and_channels,
    blocks,
    by_channel,
    channel_block,
    load_floats,
)
from fractalgen.trainer.ops.scaling import Scaling

_CHUNK = tl.constexpr(512)
"""Rows in one partial sum. Those are added up with no atomics, so every run gives the same bits."""
_FINISHED = tl.constexpr(16)
"""The channels whose partial sums one program adds up."""
_PARTIAL_SUMS = tl.constexpr(64)
"""How many it reads at a time."""


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each channel, in float32."""
    return about_pivot(values[0], _sums(_moments, values), len(values))


def about_pivot(pivot: Tensor, sums: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean and variance, from (chunks, 2, c) sums of differences from a pivot and of their squares."""
    shift, square = sums.sum(0, dtype=torch.float64) / count
    return pivot + shift.float(), (square - shift * shift).clamp_(min=0).float()


def norm_scaling(values: Tensor, layer: nn.BatchNorm1d) -> tuple[Scaling, Tensor]:
    """What the layer does to the values, and its ``affine``. In training, the layer learns from them."""
    n, width = values.shape
    learning = layer.training and n > 1
    sums = _sums(_moments, values) if learning else None
    table = values.new_empty(4, width, dtype=torch.float32)
    state = (layer.weight, layer.bias, layer.running_mean, layer.running_var)
    _scaling(
        width // _FINISHED.value, values, sums, *state, table, n, width, layer.momentum or 0.0, layer.eps
    )
    return Scaling(layer.weight, layer.bias, table[2], table[3], learning / max(n, 1)), table[:2]


def activate(
    values: Tensor, scale: Tensor, shift: Tensor, residual: Tensor | None, slope: float, out: Tensor
) -> None:
    """``out = leaky_relu(values * scale + shift + residual, slope)``; ``out`` may be ``values``."""
    _map(_activate, values, scale, shift, residual, float(slope), out)


def activate_backward(
    grad: Tensor, out: Tensor, values: Tensor, norm: Scaling, slope: float
) -> tuple[Tensor, ...]:
    """The gradient before the activation, the factors for ``combine``, and those of the weight and bias."""
    (n, width), inner = grad.shape, torch.empty_like(grad)
    sums = _sums(_activate_backward, grad, out, values, norm.mean, float(slope), inner)
    results = sums.new_empty(3, width), sums.new_empty(width), sums.new_empty(width)
    state = (norm.weight, norm.mean, norm.inverse_deviation)
    _scaling_backward(width // _FINISHED.value, sums, *state, *results, n, width, float(norm.share))
    return inner, *results


def combine(a: Tensor, b: Tensor, factors: Tensor) -> Tensor:
    """``a * factors[0] + b * factors[1] + factors[2]``, with (3, c) float32 factors."""
    out = torch.empty_like(a)
    _map(_combine, a, b, factors, out)
    return out


def _map(kernel: Kernel, values: Tensor, *arguments: Any, rows: int | None = None) -> None:
    """Launch a program for every ``rows`` rows, or else for every tile, of each block of channels."""
    n, width = values.shape
    channels = channel_block(width)
    programs = blocks(n, rows or TILE // channels) * blocks(width, channels)
    kernel(programs, values, *arguments, n, width, ROWS=TILE // channels, CHANNELS=channels)


def _sums(kernel: Kernel, values: Tensor, *arguments: Any) -> Tensor:
    """A kernel's two sums for each chunk and channel: (chunks, 2, c) float32."""
    sums = values.new_empty(blocks(len(values), _CHUNK.value), 2, values.shape[1], dtype=torch.float32)
    _map(kernel, values, *arguments, sums, rows=_CHUNK.value)
    return sums


@triton.jit
def _tile(
    first: tl.tensor, channel: tl.tensor, n: tl.tensor, width: tl.tensor, ROWS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The places of a tile of (n, width) values, and which of them exist."""
    row = first + tl.arange(0, ROWS)[:, None]
    return row * width + channel[None, :], (row < n) & (channel[None, :] < width)


@triton.jit
def store_sums(
    sums: tl.tensor, row: tl.tensor, channel: tl.tensor, width: tl.tensor, tile: tl.tensor
) -> None:
    """Write a tile's sum by channel to a row of (rows, width) sums."""
    tl.store(sums + row * width + channel, tl.sum(tile, 0), channel < width)


@Kernel
def _moments(
    values: tl.tensor,
    sums: tl.tensor,
    n: tl.int64,
    width: tl.int32,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """About the first row, since squares about zero lose a small variance under a large mean."""
    chunk, channel = block_and_channels(width, CHANNELS)
    pivot = by_channel(values, channel, width)
    total, square = tl.zeros((ROWS, CHANNELS), tl.float32), tl.zeros((ROWS, CHANNELS), tl.float32)
    for first in range(chunk * _CHUNK, tl.minimum((chunk + 1) * _CHUNK, n), ROWS):
        at, inside = _tile(first, channel, n, width, ROWS)
        value = tl.where(inside, load_floats(values, at, inside) - pivot, 0.0)
        total += value
        square += value * value
    store_sums(sums, 2 * chunk, channel, width, total)
    store_sums(sums, 2 * chunk + 1, channel, width, square)


@triton.jit
def _totals(
    sums: tl.tensor, channel: tl.tensor, n: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The two float64 totals of some channels of the (chunks, 2, c) sums over n rows."""
    chunks = (n + _CHUNK - 1) // _CHUNK
    one = tl.zeros((_PARTIAL_SUMS, _FINISHED), tl.float64)
    other = tl.zeros((_PARTIAL_SUMS, _FINISHED), tl.float64)
    for first in range(0, chunks, _PARTIAL_SUMS):
        chunk = first + tl.arange(0, _PARTIAL_SUMS)[:, None]
        at = sums + 2 * chunk * width + channel[None, :]
        one += tl.load(at, chunk < chunks, 0.0).to(tl.float64)
        other += tl.load(at + width, chunk < chunks, 0.0).to(tl.float64)
    return tl.sum(one, 0), tl.sum(other, 0)


@Kernel
def _scaling(
    values: tl.tensor,
    sums: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    running_mean: tl.tensor,
    running_variance: tl.tensor,
    table: tl.tensor,
    n: tl.int64,
    width: tl.int32,
    momentum: tl.float32,
    eps: tl.float32,
) -> None:
    """Write the scale, shift, mean and inverse deviation: the running ones if ``sums`` is None."""
    channel = tl.program_id(0) * _FINISHED + tl.arange(0, _FINISHED)
    mean, variance = tl.load(running_mean + channel), tl.load(running_variance + channel)
    if sums is not None:
        total, square = _totals(sums, channel, n, width)
        count = n.to(tl.float64)
        shift = total / count
        spread = tl.maximum(square / count - shift * shift, 0.0)
        own_mean = tl.load(values + channel).to(tl.float32) + shift.to(tl.float32)
        unbiased = (spread * count / (count - 1)).to(tl.float32)
        tl.debug_barrier()  # several warps read each running value, and one of them replaces it
        tl.store(running_mean + channel, mean + momentum * (own_mean - mean))
        tl.store(running_variance + channel, variance + momentum * (unbiased - variance))
        mean, variance = own_mean, spread.to(tl.float32)
    inverse_deviation = tl.rsqrt(variance + eps)
    scale = tl.load(weight + channel) * inverse_deviation
    tl.store(table + channel, scale)
    tl.store(table + width + channel, tl.load(bias + channel) - mean * scale)
    tl.store(table + 2 * width + channel, mean)
    tl.store(table + 3 * width + channel, inverse_deviation)


@Kernel
def _scaling_backward(
    sums: tl.tensor,
    weight: tl.tensor,
    mean: tl.tensor,
    inverse_deviation: tl.tensor,
    factors: tl.tensor,
    weight_grad: tl.tensor,
    bias_grad: tl.tensor,
    n: tl.int64,
    width: tl.int32,
    share: tl.float32,
) -> None:
    """The factors are the scale, then those of ``Scaling.through_statistics``."""
    channel = tl.program_id(0) * _FINISHED + tl.arange(0, _FINISHED)
    wide_total, wide_product = _totals(sums, channel, n, width)
    total, product = wide_total.to(tl.float32), wide_product.to(tl.float32)
    inverse = tl.load(inverse_deviation + channel)
    scale = tl.load(weight + channel) * inverse
    by_value = -share * scale * product * inverse * inverse
    tl.store(factors + channel, scale)
    tl.store(factors + width + channel, by_value)
    tl.store(factors + 2 * width + channel, -share * scale * total - by_value * tl.load(mean + channel))
    tl.store(weight_grad + channel, product * inverse)
    tl.store(bias_grad + channel, total)


@Kernel
def _activate(
    values: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    residual: tl.tensor,
    slope: tl.float32,
    out: tl.tensor,
    n: tl.int64,
    width: tl.int32,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    at, inside = _tile(block * ROWS, channel, n, width, ROWS)
    value = load_floats(values, at, inside) * by_channel(scale, channel, width) + by_channel(
        shift, channel, width
    )
    if residual is not None:
        value += load_floats(residual, at, inside)
    tl.store(out + at, tl.where(value > 0, value, value * slope), inside)


@Kernel
def _activate_backward(
    grad: tl.tensor,
    out: tl.tensor,
    values: tl.tensor,
    mean: tl.tensor,
    slope: tl.float32,
    inner: tl.tensor,
    sums: tl.tensor,
    n: tl.int64,
    width: tl.int32,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    chunk, channel = block_and_channels(width, CHANNELS)
    centre = by_channel(mean, channel, width)
    total, product = tl.zeros((ROWS, CHANNELS), tl.float32), tl.zeros((ROWS, CHANNELS), tl.float32)
    for first in range(chunk * _CHUNK, tl.minimum((chunk + 1) * _CHUNK, n), ROWS):
        at, inside = _tile(first, channel, n, width, ROWS)
        value = load_floats(grad, at, inside) * tl.where(load_floats(out, at, inside) > 0, 1.0, slope)
        total += value
        product += value * (load_floats(values, at, inside) - centre)
        tl.store(inner + at, value, inside)
    store_sums(sums, 2 * chunk, channel, width, total)
    store_sums(sums, 2 * chunk + 1, channel, width, product)


@Kernel
def _combine(
    a: tl.tensor,
    b: tl.tensor,
    factors: tl.tensor,
    out: tl.tensor,
    n: tl.int64,
    width: tl.int32,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    at, inside = _tile(block * ROWS, channel, n, width, ROWS)
    value = load_floats(a, at, inside) * by_channel(factors, channel, width)
    value += by_channel(factors + 2 * width, channel, width)
    tl.store(
        out + at, value + load_floats(b, at, inside) * by_channel(factors + width, channel, width), inside
    )
