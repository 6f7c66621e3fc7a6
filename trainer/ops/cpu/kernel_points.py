"""Kernel-point aggregation on the CPU.

A neighbour lies within reach of only one or two of the fifteen kernel points, so the influences are listed
once, sparsely, and every convolution of a level reads that list.
"""

from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import CHUNK, inlined, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING, Lists

_LANE_BITS = WIDTH.bit_length() - 1
_FAR = 1e18
"""Where the lanes without a kernel point lie."""
_USUAL = 3
"""Influences of a neighbour that are written without a branch."""


class Influences(NamedTuple):
    """Centre i owns entries ``starts[i]`` to ``starts[i + 1] - 1``, and a spare one after them."""

    starts: NDArray[np.int64]
    targets: NDArray[np.int32]  # row of the neighbour * WIDTH + kernel point
    weights: NDArray[np.float32]


def influences(centres: Tensor, xyz: Tensor, lists: Lists, kernel: Tensor, sigma: float) -> Influences:
    """``max(0, 1 - |xyz[j] - centres[i] - kernel[k]| / sigma)`` for each j in list i; at most 16 k."""
    planes = np.full((3, WIDTH), _FAR, np.float32)
    planes[:, : len(kernel)] = view(kernel).T
    geometry = (view(centres), view(xyz), view(lists.starts), view(lists.rows), planes, np.float32(sigma))
    starts = np.zeros(len(centres) + 1, np.int64)
    _count(*geometry, starts[1:])
    starts.cumsum(out=starts)
    listed = Influences(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    _list(*geometry, *listed)
    return listed


def aggregate(values: Tensor, influences: Influences, start: int, out: Tensor) -> None:
    """Sum (n, c) values by kernel point into (rows, k * c) ``out``, for the centres from ``start``.

    c is a multiple of 16.
    """
    _aggregate(view(values), influences.starts[start:], influences.targets, influences.weights, view(out))


@inlined
def _squares(centres: NDArray, i: int, xyz: NDArray, j: int, kernel: NDArray) -> object:
    dx = lanes.load(kernel, 0) - (xyz[j, 0] - centres[i, 0])
    dy = lanes.load(kernel, WIDTH) - (xyz[j, 1] - centres[i, 1])
    dz = lanes.load(kernel, 2 * WIDTH) - (xyz[j, 2] - centres[i, 2])
    return dx * dx + dy * dy + dz * dz


@threaded
def _count(
    centres: NDArray,
    xyz: NDArray,
    starts: NDArray,
    rows: NDArray,
    kernel: NDArray,
    sigma: np.float32,
    counts: NDArray,
) -> None:
    for i in prange(len(centres)):
        count = 1
        for place in range(starts[i], starts[i + 1]):
            if rows[place] == MISSING:
                break
            count += lanes.count(lanes.below(_squares(centres, i, xyz, rows[place], kernel), sigma * sigma))
        counts[i] = count


@threaded
def _list(
    centres: NDArray,
    xyz: NDArray,
    starts: NDArray,
    rows: NDArray,
    kernel: NDArray,
    sigma: np.float32,
    entry_starts: NDArray,
    targets: NDArray,
    weights: NDArray,
) -> None:
    for chunk in prange((len(centres) + CHUNK - 1) // CHUNK):
        scratch = np.empty(WIDTH, np.float32)
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(centres))):
            entry = entry_starts[i]
            for place in range(starts[i], starts[i + 1]):
                if rows[place] == MISSING:
                    break
                squares = _squares(centres, i, xyz, rows[place], kernel)
                hits = lanes.below(squares, sigma * sigma)
                lanes.store(scratch, 0, 1 - lanes.sqrt(squares) * (1 / sigma))
                while True:
                    for _ in range(_USUAL):
                        lane = lanes.first(hits) & (WIDTH - 1)
                        targets[np.uint64(entry)] = rows[place] * WIDTH + lane
                        weights[np.uint64(entry)] = scratch[lane]
                        entry += hits != 0
                        hits &= hits - 1
                    if hits == 0:
                        break


@threaded
def _aggregate(values: NDArray, starts: NDArray, targets: NDArray, weights: NDArray, out: NDArray) -> None:
    width, row_width, chunk_rows = values.shape[1], out.shape[1], CHUNK // 8
    for chunk in prange((len(out) + chunk_rows - 1) // chunk_rows):
        sums = np.empty(row_width + WIDTH, np.float32)
        aligned = (-np.int64(sums.ctypes.data) // 4) % WIDTH
        for at in range(0, row_width, WIDTH):
            lanes.store(sums, aligned + at, lanes.filled(0.0))
        for i in range(chunk * chunk_rows, min((chunk + 1) * chunk_rows, len(out))):
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1] - 1)):
                source, target = (
                    (targets[entry] >> _LANE_BITS) * width,
                    (targets[entry] & (WIDTH - 1)) * width,
                )
                weight, channel = lanes.filled(weights[entry]), 0
                while True:
                    at = aligned + target + channel
                    lanes.store(
                        sums, at, lanes.load(sums, at) + lanes.load(values, source + channel) * weight
                    )
                    channel += WIDTH
                    if channel == width:
                        break
            for at in range(0, row_width, WIDTH):
                lanes.store(out, i * row_width + at, lanes.load(sums, aligned + at))
                lanes.store(sums, aligned + at, lanes.filled(0.0))
