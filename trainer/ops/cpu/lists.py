"""Reductions over lists of rows on the CPU."""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import in_lanes, inlined, serial, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING, Lists


def reverse(index: Tensor, size: int) -> Lists:
    """For each of ``size`` rows, the flat places of ``index`` that name it, in rising order."""
    starts, places = _reverse(view(index).reshape(-1), size)
    return Lists(torch.from_numpy(starts), torch.from_numpy(places))


def add(values: Tensor, lists: Lists) -> Tensor:
    """The sum of each list's rows of (n, c) values, accumulated in float32."""
    rows = in_lanes(values)
    out = rows.new_empty(len(lists.starts) - 1, rows.shape[1])
    _add(view(rows), view(lists.starts), view(lists.rows), view(out))
    return out[:, : values.shape[1]]


def largest(values: Tensor, lists: Lists) -> Tensor:
    """The maximum of each list's rows of (n, c) values; 0 for an empty list."""
    starts, members = view(lists.starts), view(lists.rows)
    if values.shape[1] == 1 and values.dtype == torch.float32:
        out = values.new_empty(len(starts) - 1, 1)
        _largest_number(view(values.contiguous()), starts, members, view(out))
        return out
    rows = in_lanes(values)
    out = rows.new_empty(len(starts) - 1, rows.shape[1])
    _largest(view(rows), starts, members, view(out))
    return out[:, : values.shape[1]]


def largest_backward(grad: Tensor, values: Tensor, lists: Lists) -> Tensor:
    """The gradient of ``largest`` for its values; the first of equal maxima takes it."""
    rows = in_lanes(values)
    out = torch.zeros(rows.shape)
    _largest_backward(view(in_lanes(grad)), view(rows), view(lists.starts), view(lists.rows), view(out))
    return out[:, : values.shape[1]].to(values.dtype)


@serial
def _reverse(index: NDArray, size: int) -> tuple[NDArray, NDArray]:
    starts = np.zeros(size + 3, np.int64)  # shifted so that MISSING has a list too, and no branch
    for row in index:
        starts[row + 3] += 1
    for row in range(size + 2):
        starts[row + 1] += starts[row]
    places = np.empty(len(index), np.int32)
    for place in range(len(index)):
        places[starts[index[place] + 2]] = place
        starts[index[place] + 2] += 1
    missing = starts[1]
    for row in range(size + 3):
        starts[row] -= missing
    return starts[1:-1], places[missing:]


@threaded
def _add(values: NDArray, starts: NDArray, rows: NDArray, out: NDArray) -> None:
    width = values.shape[1]
    for i in prange(len(out)):
        for channel in range(0, width, WIDTH):
            total = lanes.filled(0.0)
            for place in range(starts[i], starts[i + 1]):
                if rows[place] != MISSING:
                    total = total + lanes.load(values, rows[place] * width + channel)
            lanes.store(out, i * width + channel, total)


@inlined
def _most(values: NDArray, rows: NDArray, lo: int, hi: int, channel: int) -> object:
    if lo == hi or rows[lo] == MISSING:
        return lanes.filled(0.0)
    most = lanes.filled(-np.inf)
    for place in range(lo, hi):
        row = rows[place] if rows[place] != MISSING else rows[lo]
        most = lanes.maximum(most, lanes.load(values, row * values.shape[1] + channel))
    return most


@threaded
def _largest(values: NDArray, starts: NDArray, rows: NDArray, out: NDArray) -> None:
    width = values.shape[1]
    for i in prange(len(out)):
        for channel in range(0, width, WIDTH):
            lanes.store(out, i * width + channel, _most(values, rows, starts[i], starts[i + 1], channel))


@threaded
def _largest_number(values: NDArray, starts: NDArray, rows: NDArray, out: NDArray) -> None:
    for i in prange(len(out)):
        most = np.float32(-np.inf)
        for place in range(starts[i], starts[i + 1]):
            if rows[place] != MISSING:
                most = max(most, values[rows[place], 0])
        out[i, 0] = most if most > -np.inf else 0


@threaded
def _largest_backward(grad: NDArray, values: NDArray, starts: NDArray, rows: NDArray, out: NDArray) -> None:
    """Threads own channels, so no two add to one number."""
    width = values.shape[1]
    for block in prange(width // WIDTH):
        channel = block * WIDTH
        for i in range(len(grad)):
            most = _most(values, rows, starts[i], starts[i + 1], channel)
            unclaimed = lanes.load(grad, i * width + channel)
            for place in range(starts[i], starts[i + 1]):
                if rows[place] != MISSING:
                    at = rows[place] * width + channel
                    claimed = lanes.where_positive(most - lanes.load(values, at), 0.0, unclaimed)
                    lanes.store(out, at, lanes.load(out, at) + claimed)
                    unclaimed = unclaimed - claimed
