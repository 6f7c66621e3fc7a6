"""The passes of a fused batch norm on CUDA. Each takes (n, c) values, c a multiple of 16."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import (
    TILE,
    Kernel,
    block_and_channels,
    blocks,
    by_channel,
    channel_block,
    load_floats,
)

_CHUNK = tl.constexpr(512)
"""Rows in one partial sum. Torch adds those up, with no atomics, so every run gives the same bits."""


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each channel, in float32."""
    return about_pivot(values[0], _sums(_moments, values), len(values))


def about_pivot(pivot: Tensor, sums: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean and variance, from (chunks, 2, c) sums of differences from a pivot and of their squares."""
    shift, square = sums.sum(0, dtype=torch.float64) / count
    return pivot + shift.float(), (square - shift * shift).clamp_(min=0).float()


def activate(
    values: Tensor, scale: Tensor, shift: Tensor, residual: Tensor | None, slope: float, out: Tensor
) -> None:
    """``out = leaky_relu(values * scale + shift + residual, slope)``; ``out`` may be ``values``."""
    _map(_activate, values, scale, shift, residual, float(slope), out)


def activate_backward(
    grad: Tensor, out: Tensor, values: Tensor, mean: Tensor, slope: float
) -> tuple[Tensor, ...]:
    """The gradient before the activation, its sum by channel, and that of its product with values - mean."""
    inner = torch.empty_like(grad)
    return inner, *_sums(_activate_backward, grad, out, values, mean, float(slope), inner).sum(0)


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
