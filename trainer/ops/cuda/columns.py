"""Clouds sorted into square columns on CUDA, so that the points near a place are a few contiguous runs."""

from functools import cached_property
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import INFINITY, TILE, Kernel, blocks, cloud_of, load_points, own_rows
from fractalgen.trainer.ops.cuda.lists import grouped
from fractalgen.trainer.ops.layout import Points

_COLUMNS_A_POINT = tl.constexpr(2)
"""Bounds the table, however far the strays of a cloud lie, so the host need not wait to learn its size."""
_FRAME = tl.constexpr(5)
_ROWS = 512


class Columns(NamedTuple):
    """About one column a point, numbered by cloud, x and y.

    Attributes:
        frames: (clouds, 5) float32: a cloud's west and south edges, columns a metre, and columns in x and y.
        table: int32; column i holds the places from ``table[i]`` to ``table[i + 1] - 1``.
        xyz: (n, 3) float32, the point at each place.
        rows: (n,) int32, the row that it came from.
    """

    frames: Tensor
    table: Tensor
    xyz: Tensor
    rows: Tensor


class Cells(Points):
    """The result of subsampling. Several searches run among it, so it keeps its columns."""

    @cached_property
    def columns(self) -> Columns:
        return _sorted(self)


def columns(points: Points) -> Columns:
    return points.columns if isinstance(points, Cells) else _sorted(points)


def _sorted(points: Points) -> Columns:
    xyz, offsets = points
    n, clouds = len(xyz), len(offsets) - 1
    frames, keys = xyz.new_empty(clouds, _FRAME.value), xyz.new_empty(n, dtype=torch.int32)
    _frame(clouds, xyz, offsets, frames, ROWS=TILE, num_warps=8)
    _number(blocks(n, _ROWS), xyz, offsets, frames, keys, n, clouds, ROWS=_ROWS)
    table, rows = grouped(keys, _COLUMNS_A_POINT.value * (n + clouds), torch.int32)
    return Columns(frames, table, xyz.index_select(0, rows), rows)


@triton.jit
def load_frame(frames: tl.tensor, offsets: tl.tensor, cloud: tl.tensor) -> tuple[tl.tensor, ...]:
    """Some clouds' five numbers of ``Columns.frames``, and their first columns."""
    at = frames + cloud * _FRAME
    first = ((tl.load(offsets + cloud) + cloud) * _COLUMNS_A_POINT).to(tl.int32)
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3), tl.load(at + 4), first


@triton.jit
def column(value: tl.tensor, edge: tl.tensor, per_metre: tl.tensor, count: tl.tensor) -> tl.tensor:
    """The nearest column along an axis. It never falls as the value rises, so rounding hides no point."""
    return tl.minimum(tl.maximum((value - edge) * per_metre, 0.0), count - 1).to(tl.int32)


@Kernel
def _frame(xyz: tl.tensor, offsets: tl.tensor, frames: tl.tensor, ROWS: tl.constexpr) -> None:
    """A program a cloud. With this side, (width / side + 1) (depth / side + 1) is at most 2 n + 1."""
    cloud = tl.program_id(0)
    lo, hi = tl.load(offsets + cloud), tl.load(offsets + cloud + 1)
    least, most = tl.full((ROWS, 2), INFINITY, tl.float32), tl.full((ROWS, 2), -INFINITY, tl.float32)
    axis = tl.arange(0, 2)
    for first in range(lo, hi, ROWS):
        row = first + tl.arange(0, ROWS)[:, None]
        plan = tl.load(xyz + tl.minimum(row, hi - 1) * 3 + axis[None, :])
        least, most = tl.minimum(least, plan), tl.maximum(most, plan)
    corner = tl.where(hi > lo, tl.min(least, 0), 0.0)
    extent = tl.where(hi > lo, tl.max(most, 0), 0.0) - corner
    width, depth = tl.split(extent)
    n = tl.maximum(hi - lo, 1).to(tl.float32)
    per_metre = 0.99 / tl.maximum(tl.maximum(tl.sqrt(width * depth / n), (width + depth) / n), 1e-6)
    at = frames + cloud * _FRAME
    tl.store(at + axis, corner)
    tl.store(at + 2, per_metre)
    tl.store(at + 3 + axis, tl.floor(tl.maximum(extent * per_metre, 0.0)) + 1)


@Kernel
def _number(
    xyz: tl.tensor,
    offsets: tl.tensor,
    frames: tl.tensor,
    keys: tl.tensor,
    n: tl.int64,
    clouds: tl.int64,
    ROWS: tl.constexpr,
) -> None:
    row = own_rows(ROWS)
    x, y, _ = load_points(xyz, row, row < n)
    west, south, per_metre, nx, ny, first = load_frame(frames, offsets, cloud_of(offsets, clouds, row))
    key = first + column(x, west, per_metre, nx) * ny.to(tl.int32) + column(y, south, per_metre, ny)
    tl.store(keys + row, key, row < n)
