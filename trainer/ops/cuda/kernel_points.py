"""Kernel-point aggregation on CUDA.

A centre's sums are one small matrix product, (kernel points, neighbours) influences by (neighbours, channels)
values, which a warp does on the tensor cores. Computing the influences again costs less than reading them.
"""

from typing import NamedTuple

import torch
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
_CENTRES = 4
"""Of a program: one a warp."""
_STEP = {torch.bfloat16: 32, torch.float32: 16}
"""Neighbours in one product."""


class Influences(NamedTuple):
    """What they are computed from."""

    centres: Tensor
    xyz: Tensor
    lists: Lists
    kernel: Tensor
    sigma: float


def influences(centres: Tensor, xyz: Tensor, lists: Lists, kernel: Tensor, sigma: float) -> Influences:
    """``max(0, 1 - |xyz[j] - centres[i] - kernel[k]| / sigma)`` for each j in list i; at most 16 k."""
    assert len(kernel) <= MOST_POINTS.value
    return Influences(centres, xyz, lists, kernel.contiguous(), sigma)


def aggregate(values: Tensor, influences: Influences, start: int, out: Tensor) -> None:
    """Sum (n, c) values by kernel point into (rows, k * c) ``out``, for the centres from ``start``.

    c is a multiple of 16.
    """
    centres, xyz, lists, kernel, sigma = influences
    count, width = len(out), values.shape[1]
    channels = channel_block(width)
    _aggregate(
        blocks(count, _CENTRES) * blocks(width, channels),
        *(values, centres, xyz, *lists, kernel, out, start, count, len(kernel), width, 1 / sigma),
        CENTRES=_CENTRES,
        STEP=_STEP[values.dtype],
        CHANNELS=channels,
        num_stages=1,
    )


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
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    which, point = block * CENTRES + tl.arange(0, CENTRES), tl.arange(0, MOST_POINTS)
    start, length = list_bounds(starts, first + which, which < count)
    cx, cy, cz = load_points(centres, first + which, which < count)
    kx, ky, kz = load_points(kernel, point, point < points)
    sums = tl.zeros((CENTRES, MOST_POINTS, CHANNELS), tl.float32)
    for place in range(0, tl.max(length, 0), STEP):
        row = list_rows(rows, start, length, place + tl.arange(0, STEP))
        value = load_rows(values, row, channel, width, 0.0)  # a missing neighbour adds its influence times 0
        x, y, z = load_points(xyz, row, row != MISSING)
        dx = (x - cx[:, None])[:, None, :] - kx[None, :, None]
        dy = (y - cy[:, None])[:, None, :] - ky[None, :, None]
        dz = (z - cz[:, None])[:, None, :] - kz[None, :, None]
        influence = tl.maximum(1 - tl.sqrt(dx * dx + dy * dy + dz * dz) * per_sigma, 0.0)
        sums = tl.dot(influence.to(value.dtype), value, sums, input_precision="ieee")
    which, point, channel = which[:, None, None], point[None, :, None], channel[None, None, :]
    inside = (which < count) & (point < points) & (channel < width)
    tl.store(out + (which * points + point) * width + channel, sums, inside)
