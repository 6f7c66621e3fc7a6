"""Grid subsampling on the CPU: a radix sort of each cloud by cell."""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu.arrays import serial, threaded, view
from fractalgen.trainer.ops.layout import Lists, Points

_DIGIT = 11
"""Bits sorted in one pass."""


def grid(points: Points, cell: float) -> tuple[Points, Tensor, Lists]:
    """The barycentres of occupied cells, each point's cell as (n,) int32, and each cell's points."""
    xyz, offsets = view(points.xyz), view(points.offsets)
    order, parents = np.empty(len(xyz), np.int32), np.empty(len(xyz), np.int32)
    counts = np.zeros(len(offsets), np.int64)
    _sort_clouds(xyz, offsets, np.float32(1 / cell), order, parents, counts[1:])
    cell_offsets = counts.cumsum()
    centres, starts = np.empty((cell_offsets[-1], 3), np.float32), np.full(cell_offsets[-1] + 1, len(xyz))
    _average_clouds(xyz, offsets, cell_offsets, order, parents, centres, starts)
    tensor = torch.from_numpy
    return (
        Points(tensor(centres), tensor(cell_offsets)),
        tensor(parents),
        Lists(tensor(starts), tensor(order)),
    )


@threaded
def _sort_clouds(
    xyz: NDArray, offsets: NDArray, per_metre: np.float32, order: NDArray, parents: NDArray, counts: NDArray
) -> None:
    for cloud in prange(len(counts)):
        lo, hi = offsets[cloud], offsets[cloud + 1]
        if hi > lo:
            counts[cloud] = _sort(xyz[lo:hi], per_metre, order[lo:hi], parents[lo:hi])


@serial
def _sort(xyz: NDArray, per_metre: np.float32, order: NDArray, parents: NDArray) -> int:
    """Order one cloud by cell, number its cells from 0, and count them."""
    n = len(xyz)
    keys, spare_keys = np.zeros(n, np.int64), np.empty(n, np.int64)
    rows, spare_rows = np.empty(n, np.int32), np.empty(n, np.int32)
    span = np.int64(1)
    for axis in range(3):
        low = high = np.int64(np.floor(xyz[0, axis] * per_metre))
        for i in range(n):
            spare_keys[i] = np.int64(np.floor(xyz[i, axis] * per_metre))
            low, high = min(low, spare_keys[i]), max(high, spare_keys[i])
        for i in range(n):
            keys[i] = keys[i] * (high - low + 1) + spare_keys[i] - low
        span *= high - low + 1
    for i in range(n):
        rows[i] = i
    shift, digits = 0, 1 << _DIGIT
    while shift < 63 and span >> shift:
        places = np.zeros(digits + 1, np.int64)
        for i in range(n):
            places[((keys[i] >> shift) & (digits - 1)) + 1] += 1
        for digit in range(digits):
            places[digit + 1] += places[digit]
        for i in range(n):
            digit = (keys[i] >> shift) & (digits - 1)
            place = places[digit]
            spare_keys[place], spare_rows[place], places[digit] = keys[i], rows[i], place + 1
        keys, spare_keys, rows, spare_rows = spare_keys, keys, spare_rows, rows
        shift += _DIGIT
    cell = 0
    for i in range(n):
        cell += keys[i] != keys[max(i - 1, 0)]
        order[i], parents[rows[i]] = rows[i], cell
    return cell + 1


@threaded
def _average_clouds(
    xyz: NDArray,
    offsets: NDArray,
    cell_offsets: NDArray,
    order: NDArray,
    parents: NDArray,
    centres: NDArray,
    starts: NDArray,
) -> None:
    """Sum in float64, which holds a cell's float32 coordinates exactly and so ignores their order."""
    for cloud in prange(len(offsets) - 1):
        first = cell_offsets[cloud]
        sums = np.zeros((cell_offsets[cloud + 1] - first, 4))
        for i in range(offsets[cloud], offsets[cloud + 1]):
            cell = parents[i]
            for axis in range(3):
                sums[cell, axis] += xyz[i, axis]
            sums[cell, 3] += 1
            parents[i] += first
            order[i] += offsets[cloud]
        start = offsets[cloud]
        for cell in range(len(sums)):
            for axis in range(3):
                centres[first + cell, axis] = sums[cell, axis] / sums[cell, 3]
            starts[first + cell] = start
            start += np.int64(sums[cell, 3])
