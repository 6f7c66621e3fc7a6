"""Exact farthest-point sampling on CUDA, a program a cloud.

A cloud is sorted along a Morton curve and cut into buckets. Each bucket's box and farthest point stay in
registers, and a new sample visits only the few buckets that are nearer to it than that point is to the
earlier samples.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import INFINITY, Kernel, blocks, load_points, own_rows
from fractalgen.trainer.ops.layout import Points

_BITS = tl.constexpr(13)
"""Of each coordinate on the curve."""
_LAST_CELL = tl.constexpr(2.0**_BITS.value - 1)
_BUCKETS = tl.constexpr(256)
_ROWS = tl.constexpr(256)
"""Points measured at a time, and the fewest in a bucket."""
_LAST_ROW = tl.constexpr(2**31 - 1)


def farthest(points: Points, offsets: Tensor) -> Tensor:
    """``offsets[i + 1] - offsets[i]`` distinct rows of cloud i, at most its size: (offsets[-1],) int32.

    The first is the cloud's first row. Each next is the one whose float32 ``dx * dx + dy * dy + dz * dz`` to
    its nearest earlier sample is greatest, the lower row among equals. The host waits once, for their number.
    """
    xyz, n = points.xyz, len(points.xyz)
    out = xyz.new_empty(int(offsets[-1]), dtype=torch.int32)
    if len(out):
        keys, (low, high) = points.owners(), xyz.aminmax(dim=0)
        _append_curve(blocks(n, _ROWS.value), xyz, low, (high - low).amax(), keys, n)
        order = keys.argsort()
        buckets = (xyz[order], order.int(), xyz.new_full((n,), torch.inf))
        _sample(len(offsets) - 1, *points, *buckets, offsets, out, enable_fp_fusion=False)
    return out


@Kernel
def _append_curve(xyz: tl.tensor, low: tl.tensor, extent: tl.tensor, keys: tl.tensor, n: tl.int64) -> None:
    """Turn each point's cloud into a key that sorts by cloud, and then along the curve."""
    row = own_rows(_ROWS)
    key, side = tl.load(keys + row, row < n, 0) << (_BITS * 3), tl.load(extent)
    for axis in tl.static_range(3):
        value = (tl.load(xyz + row * 3 + axis, row < n, 0.0) - tl.load(low + axis)) / side
        cell = tl.minimum(tl.maximum(value * _LAST_CELL, 0.0), _LAST_CELL).to(tl.int64)
        for bit in tl.static_range(_BITS):
            key |= (cell & (1 << bit)) << (2 * bit + axis)
    tl.store(keys + row, key, row < n)


@triton.jit
def _key(square: tl.tensor, row: tl.tensor) -> tl.tensor:
    """Greatest for the farthest point, and among equals for the lowest row. Negative once it is taken."""
    return (square.to(tl.int32, bitcast=True).to(tl.int64) << 32) | (row ^ _LAST_ROW).to(tl.int64)


@triton.jit
def _widen(box: tl.tuple, own: tl.tensor, value: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The buckets' intervals along an axis, with their ``own`` grown to hold the values."""
    low, high = box
    low = tl.where(own, tl.minimum(low, tl.min(value, 0)), low)
    return low, tl.where(own, tl.maximum(high, tl.max(value, 0)), high)


@triton.jit
def _outside(box: tl.tuple, value: tl.tensor) -> tl.tensor:
    """The square of how far a value lies outside each interval."""
    low, high = box
    gap = tl.maximum(tl.maximum(low - value, value - high), 0.0)
    return gap * gap


@Kernel
def _sample(
    unsorted: tl.tensor,
    offsets: tl.tensor,
    xyz: tl.tensor,
    rows: tl.tensor,
    squares: tl.tensor,
    out_offsets: tl.tensor,
    out: tl.tensor,
) -> None:
    cloud, bucket, lane = tl.program_id(0), tl.arange(0, _BUCKETS), tl.arange(0, _ROWS)
    lo, hi = tl.load(offsets + cloud).to(tl.int32), tl.load(offsets + cloud + 1).to(tl.int32)
    size = tl.maximum(tl.cdiv(hi - lo, _BUCKETS * _ROWS), 1) * _ROWS
    empty = tl.full((_BUCKETS,), INFINITY, tl.float32)
    xs, ys, zs = (empty, -empty), (empty, -empty), (empty, -empty)
    keys = tl.full((_BUCKETS,), -1, tl.int64)
    for first in range(lo, hi, _ROWS):
        own, held = bucket == (first - lo) // size, tl.minimum(first + lane, hi - 1)
        px, py, pz = load_points(xyz, held, held < hi)
        xs, ys, zs = _widen(xs, own, px), _widen(ys, own, py), _widen(zs, own, pz)
        unmeasured = _key(tl.full((_ROWS,), INFINITY, tl.float32), tl.load(rows + held))
        keys = tl.where(own, tl.maximum(keys, tl.max(unmeasured, 0)), keys)

    for sample in range(tl.load(out_offsets + cloud), tl.load(out_offsets + cloud + 1)):
        top = tl.max(keys, 0)
        chosen = top.to(tl.int32) ^ _LAST_ROW
        tl.store(out + sample, chosen)
        x, y, z = load_points(unsorted, chosen, top >= 0)
        gap = (_outside(xs, x) + _outside(ys, y) + _outside(zs, z)).to(tl.int32, bitcast=True)
        waiting = tl.where((gap < (keys >> 32)) | (keys == top), bucket, _BUCKETS)
        visited = tl.min(waiting, 0)
        while visited < _BUCKETS:
            most, start = tl.full((_ROWS,), -1, tl.int64), lo + visited * size
            for part in range(start, tl.minimum(start + size, hi), _ROWS):
                place = part + lane
                inside = place < hi
                row, before = tl.load(rows + place, inside, 0), tl.load(squares + place, inside, -1.0)
                dx, dy, dz = load_points(xyz, place, inside)
                dx, dy, dz = dx - x, dy - y, dz - z
                square = tl.where(row == chosen, -1.0, tl.minimum(before, dx * dx + dy * dy + dz * dz))
                tl.store(squares + place, square, square < before)
                most = tl.maximum(most, _key(square, row))
            keys = tl.where(bucket == visited, tl.max(most, 0), keys)
            visited = tl.min(tl.where(bucket > visited, waiting, _BUCKETS), 0)
        tl.debug_barrier()
