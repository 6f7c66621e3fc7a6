"""Kernel-point aggregation on CUDA.

A centre's sums are one small matrix product, (kernel points, neighbours) influences by (neighbours, channels)
values, which a warp does on the tensor cores. Computing the influences again costs less than reading them.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import (
    MISSING,
    Kernel,
    block_and_channels,
    blocks,
    channel_block,
    list_bounds,
    list_rows,
    load_points,
    load_rows,
)
from fractalgen.trainer.ops.layout import Lists

MOST_POINTS = tl.constexpr(16)
"""Of a kernel: the height of a tensor-core tile."""
CENTRES = 4
"""Of a program: one a warp."""
_STEP = {torch.bfloat16: 32, torch.float32: 16}
"""Neighbours in one product."""


class Influences(NamedTuple):
    """What they are computed from. The kernel is (k, 3), or (centres, k, 3) if each centre has its own."""

    centres: Tensor
    xyz: Tensor
    lists: Lists
    kernel: Tensor
    sigma: float


def influences(centres: Tensor, xyz: Tensor, lists: Lists, kernel: Tensor, sigma: float) -> Influences:
    """``max(0, 1 - |xyz[j] - centres[i] - kernel[k]| / sigma)`` for each j in list i; at most 16 k."""
    assert kernel.shape[-2] <= MOST_POINTS.value
    return Influences(centres, xyz, lists, kernel.contiguous(), sigma)


def aggregate(values: Tensor, influences: Influences, start: int, out: Tensor) -> None:
    """Sum (n, c) values by kernel point into (rows, k * c) ``out``, for the centres from ``start``.

    c is a multiple of 16.
    """
    centres, xyz, lists, kernel, sigma = influences
    count, width = len(out), values.shape[1]
    channels = channel_block(width)
    _aggregate(
        blocks(count, CENTRES) * blocks(width, channels),
        *(values, centres, xyz, *lists, kernel, out, start, count, kernel.shape[-2], width, 1 / sigma),
        CENTRES=CENTRES,
        STEP=_STEP[values.dtype],
        CHANNELS=channels,
        MOVED=kernel.ndim == 3,
        num_stages=1,
    )


@triton.jit
def offsets_from_kernel(
    xyz: tl.tensor, row: tl.tensor, centre: tl.tuple, kernel: tl.tuple
) -> tuple[tl.tensor, ...]:
    """From each kernel point to each neighbour: x, y and z as (centres, kernel points, neighbours)."""
    x, y, z = load_points(xyz, row, row != MISSING)
    dx = (x - centre[0][:, None])[:, None, :] - kernel[0][:, :, None]
    dy = (y - centre[1][:, None])[:, None, :] - kernel[1][:, :, None]
    return dx, dy, (z - centre[2][:, None])[:, None, :] - kernel[2][:, :, None]


@Kernel
def _aggregate(
    values: tl.tensor,
    centres: tl.tensor,
    xyz: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    kernel: tl.tensor,
    out: tl.tensor,
    first: tl.int64,
    count: tl.int64,
    points: tl.int32,
    width: tl.int32,
    per_sigma: tl.float32,
    CENTRES: tl.constexpr,
    STEP: tl.constexpr,
    CHANNELS: tl.constexpr,
    MOVED: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    which, point = block * CENTRES + tl.arange(0, CENTRES), tl.arange(0, MOST_POINTS)
    start, length = list_bounds(starts, first + which, which < count)
    centre = load_points(centres, first + which, which < count)
    if MOVED:
        exists = (which[:, None] < count) & (point[None, :] < points)
        own = load_points(kernel, (first + which[:, None]) * points + point[None, :], exists)
    else:
        own = load_points(kernel, point[None, :], point[None, :] < points)
    sums = tl.zeros((CENTRES, MOST_POINTS, CHANNELS), tl.float32)
    for place in range(0, tl.max(length, 0), STEP):
        row = list_rows(rows, start, length, place + tl.arange(0, STEP))
        value = load_rows(values, row, channel, width, 0.0)  # a missing neighbour adds its influence times 0
        dx, dy, dz = offsets_from_kernel(xyz, row, centre, own)
        influence = tl.maximum(1 - tl.sqrt(dx * dx + dy * dy + dz * dz) * per_sigma, 0.0)
        sums = tl.dot(influence.to(value.dtype), value, sums, input_precision="ieee")
    which, point, channel = which[:, None, None], point[None, :, None], channel[None, None, :]
    inside = (which < count) & (point < points) & (channel < width)
    tl.store(out + (which * points + point) * width + channel, sums, inside)
