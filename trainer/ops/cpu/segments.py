"""The extremes of runs of rows, and weighted sums of listed rows, on the CPU.

Values are (n, c) with c a multiple of 16. Segment i is rows ``starts[i]`` to ``starts[i + 1] - 1``;
``starts`` is int64 and covers every row. A segment may be a few neighbours or a whole cloud.
"""

import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import Lists

_ROWS = 32
"""Read across all channels before the next, so that a long segment passes through the cache once."""


def extremes(values: Tensor, starts: Tensor, signs: Tensor) -> Tensor:
    """Each segment's maximum where the (c,) float32 ``signs`` are 1, and its minimum where -1; 0 if empty."""
    out = values.new_zeros(len(starts) - 1, values.shape[1])
    _extremes(view(values), view(starts), view(signs), view(out))
    return out


def extremes_backward(
    grad: Tensor, picked: Tensor, values: Tensor, starts: Tensor, factors: Tensor
) -> Tensor:
    """``claimed * factors[0] + values * factors[1] + factors[2]``: (n, c), with (3, c) float32 factors.

    ``claimed`` is the segment's ``grad`` in its first row that equals its ``picked``, channel by channel, and
    0 in the rest. ``grad`` may be overwritten.
    """
    out = torch.empty_like(values)
    _extremes_backward(view(grad), view(picked), view(values), view(starts), view(factors), view(out))
    return out


def blend(values: Tensor, lists: Lists, weights: Tensor) -> Tensor:
    """The sum of each list's rows, none ``MISSING``, each times the float32 weight at its own place."""
    out = values.new_empty(len(lists.starts) - 1, values.shape[1])
    _blend(view(values), view(lists.starts), view(lists.rows), view(weights), view(out))
    return out


@threaded
def _extremes(values: NDArray, starts: NDArray, signs: NDArray, out: NDArray) -> None:
    width = values.shape[1]
    for i in prange(len(out)):
        for lo in range(starts[i], starts[i + 1], _ROWS):
            for channel in range(0, width, WIDTH):
                sign, most = lanes.load(signs, channel), lanes.load(values, lo * width + channel)
                most = sign * (most if lo == starts[i] else lanes.load(out, i * width + channel))
                for row in range(lo, min(lo + _ROWS, starts[i + 1])):
                    most = lanes.maximum(most, sign * lanes.load(values, row * width + channel))
                lanes.store(out, i * width + channel, sign * most)


@threaded
def _extremes_backward(
    grad: NDArray, picked: NDArray, values: NDArray, starts: NDArray, factors: NDArray, out: NDArray
) -> None:
    width = values.shape[1]
    for i in prange(len(grad)):
        for lo in range(starts[i], starts[i + 1], _ROWS):
            for channel in range(0, width, WIDTH):
                unclaimed, best = (
                    lanes.load(grad, i * width + channel),
                    lanes.load(picked, i * width + channel),
                )
                scale, by_value = lanes.load(factors, channel), lanes.load(factors, width + channel)
                constant = lanes.load(factors, 2 * width + channel)
                for row in range(lo, min(lo + _ROWS, starts[i + 1])):
                    value = lanes.load(values, row * width + channel)
                    claimed = lanes.where_positive(lanes.maximum(value - best, best - value), 0.0, unclaimed)
                    lanes.store(out, row * width + channel, claimed * scale + value * by_value + constant)
                    unclaimed = unclaimed - claimed
                lanes.store(grad, i * width + channel, unclaimed)


@threaded
def _blend(values: NDArray, starts: NDArray, rows: NDArray, weights: NDArray, out: NDArray) -> None:
    width = values.shape[1]
    for i in prange(len(out)):
        for channel in range(0, width, WIDTH):
            total = lanes.filled(0.0)
            for place in range(starts[i], starts[i + 1]):
                total = total + lanes.load(values, rows[place] * width + channel) * weights[place]
            lanes.store(out, i * width + channel, total)
