"""Neighbour search on the CPU.

Each cloud is sorted into square columns, so the candidates of a query are a few contiguous runs, which are
tested sixteen at a time. A query starts from the radius that served the one before it and doubles it until
it has enough.
"""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import CHUNK, inlined, serial, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING, Points

_COLUMNS_A_POINT = 2
"""Bounds the column table, however far the strays of a cloud lie."""
_HEADROOM = 1.25
"""A query's first radius, over the distance to the last neighbour of the query before."""


def search(queries: Points, support: Points, k: int, radius: float) -> Tensor:
    """The nearest ``k`` within ``radius``: (q, k) int32, nearest first, the lower row first among equals."""
    xyz, offsets = view(support.xyz), view(support.offsets)
    frames = np.empty((len(offsets) - 1, 5))
    table = np.zeros(_COLUMNS_A_POINT * (len(xyz) + len(frames)) + 1, np.int32)
    planes, rows = np.zeros((3, len(xyz) + WIDTH), np.float32), np.empty(len(xyz), np.int32)
    _index_clouds(xyz, offsets, k, radius, frames, table, planes, rows)
    found = np.empty((len(queries.xyz), k), np.int32)
    _search_chunks(
        view(queries.xyz), view(queries.offsets), offsets, radius, frames, table, planes, rows, found
    )
    return torch.from_numpy(found)


@threaded
def _index_clouds(
    xyz: NDArray,
    offsets: NDArray,
    k: int,
    radius: float,
    frames: NDArray,
    table: NDArray,
    planes: NDArray,
    rows: NDArray,
) -> None:
    for cloud in prange(len(frames)):
        lo, hi = offsets[cloud], offsets[cloud + 1]
        if hi > lo:
            _index(
                xyz, lo, hi, k, radius, frames[cloud], table[_COLUMNS_A_POINT * (lo + cloud) :], planes, rows
            )


@serial
def _index(
    xyz: NDArray,
    lo: int,
    hi: int,
    k: int,
    radius: float,
    frame: NDArray,
    table: NDArray,
    planes: NDArray,
    rows: NDArray,
) -> None:
    """Sort one cloud into columns. ``frame`` gets their corner, side and counts; ``table`` their starts."""
    west, east, south, north = np.inf, -np.inf, np.inf, -np.inf
    for i in range(lo, hi):
        west, east = min(west, xyz[i, 0]), max(east, xyz[i, 0])
        south, north = min(south, xyz[i, 1]), max(north, xyz[i, 1])
    side = max(min(radius, np.sqrt((east - west) * (north - south) * k / (2 * (hi - lo)))), 1e-6)
    while (np.floor((east - west) / side) + 1) * (np.floor((north - south) / side) + 1) > _COLUMNS_A_POINT * (
        hi - lo
    ):
        side *= 1.25
    nx, ny = int((east - west) / side) + 1, int((north - south) / side) + 1
    frame[0], frame[1], frame[2], frame[3], frame[4] = west, south, side, nx, ny
    columns, per_metre = np.empty(hi - lo, np.int32), 1 / side
    for i in range(lo, hi):
        column = _column(xyz[i, 0] - west, per_metre, nx) * ny + _column(xyz[i, 1] - south, per_metre, ny)
        columns[i - lo] = column
        table[column] += 1
    table[0] += lo
    for column in range(nx * ny):
        table[column + 1] += table[column]
    for i in range(hi - 1, lo - 1, -1):
        place = table[columns[i - lo]] - 1
        table[columns[i - lo]], rows[place] = place, i
        for axis in range(3):
            planes[axis, place] = xyz[i, axis]


@inlined
def _column(distance: float, per_metre: float, columns: int) -> int:
    return int(min(max(distance * per_metre, 0.0), columns - 1.0))


@threaded
def _search_chunks(
    xyz: NDArray,
    query_offsets: NDArray,
    offsets: NDArray,
    radius: float,
    frames: NDArray,
    table: NDArray,
    planes: NDArray,
    rows: NDArray,
    found: NDArray,
) -> None:
    for chunk in prange((len(xyz) + CHUNK - 1) // CHUNK):
        for cloud in range(len(frames)):
            lo = max(chunk * CHUNK, query_offsets[cloud])
            hi = min((chunk + 1) * CHUNK, query_offsets[cloud + 1])
            if hi > lo:
                starts = table[_COLUMNS_A_POINT * (offsets[cloud] + cloud) :]
                size = offsets[cloud + 1] - offsets[cloud]
                _search(xyz[lo:hi], size, radius, frames[cloud], starts, planes, rows, found[lo:hi])


@serial
def _search(
    xyz: NDArray,
    size: int,
    radius: float,
    frame: NDArray,
    table: NDArray,
    planes: NDArray,
    rows: NDArray,
    found: NDArray,
) -> None:
    k, stride = found.shape[1], planes.shape[1]
    for query in range(len(xyz)):
        for slot in range(k):
            found[query, slot] = MISSING
    if size == 0:
        return
    west, south, side, nx, ny = frame[0], frame[1], frame[2], int(frame[3]), int(frame[4])
    room = 4 * k + 2 * WIDTH
    squares, near = np.empty(room + 2 * WIDTH, np.float32), np.empty(room + WIDTH, np.int32)
    best_squares, best, scratch = np.empty(k, np.float32), np.empty(k, np.int32), np.empty(WIDTH, np.float32)
    reach, per_metre = side, 1 / side
    for query in range(len(xyz)):
        x, y, z = xyz[query, 0], xyz[query, 1], xyz[query, 2]
        while True:
            reach = min(reach, radius)
            bound, held, wide = np.float32(reach * reach), 0, reach * 1.0001
            first_y, last_y = (
                _column(y - wide - south, per_metre, ny),
                _column(y + wide - south, per_metre, ny),
            )
            for strip in range(
                _column(x - wide - west, per_metre, nx), _column(x + wide - west, per_metre, nx) + 1
            ):
                end = table[strip * ny + last_y + 1]
                for at in range(table[strip * ny + first_y], end, WIDTH):
                    dx, dy = lanes.load(planes, at) - x, lanes.load(planes, stride + at) - y
                    dz = lanes.load(planes, 2 * stride + at) - z
                    square = dx * dx + dy * dy + dz * dz
                    hits = lanes.at_most(square, bound) & ((1 << min(end - at, WIDTH)) - 1)
                    lanes.store(scratch, 0, square)
                    while hits:
                        lane = lanes.first(hits)
                        squares[held], near[held] = scratch[lane], rows[at + lane]
                        held += 1
                        hits &= hits - 1
                    if held > room:
                        held = _rank(squares, near, held, best_squares, best)
                        for slot in range(k):
                            squares[slot], near[slot] = best_squares[slot], best[slot]
                        bound = best_squares[k - 1]
            if held >= min(k, size) or reach >= radius:
                break
            reach *= 2
        held = _rank(squares, near, held, best_squares, best)
        for slot in range(held):
            found[query, slot] = best[slot]
        if held == k:
            reach = max(_HEADROOM * np.sqrt(best_squares[k - 1]), side / 2)


@inlined
def _rank(squares: NDArray, near: NDArray, held: int, best_squares: NDArray, best: NDArray) -> int:
    """Put the nearest candidates in order, by counting for each how many are nearer; return how many."""
    kept = min(held, len(best))
    lanes.store(squares, held, lanes.filled(np.inf))
    for slot in range(kept):
        best[slot] = MISSING
    for candidate in range(held):
        square, row, slot = squares[candidate], near[candidate], 0
        for at in range(0, held, WIDTH):
            slot += lanes.count(lanes.below(lanes.load(squares, at), square))
        while slot < kept and best[slot] != MISSING:  # equally near
            best[slot], row = min(row, best[slot]), max(row, best[slot])
            slot += 1
        if slot < kept:
            best_squares[slot], best[slot] = square, row
    return kept
