"""The nearest points in feature space on the CPU: tiles of a matrix product, and a selection on each."""

from itertools import pairwise

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import inlined, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING

_TILE_ROWS = 16
"""Queries whose scores a thread holds at a time, in its own cache."""
_PANEL = 2 * WIDTH
"""Columns that are scored together."""
_NOWHERE = -1e30
"""The score of the columns that fill a row to whole groups."""


def search_features(values: Tensor, offsets: Tensor, k: int) -> Tensor:
    """For each row of (n, c) values, the ``k`` nearest rows of its cloud, itself included: (n, k) int32.

    Nearest first, the lower row first among equals, and ``MISSING`` last in a cloud of fewer. Row j is
    ranked for row i by ``values[i] @ values[j] - |values[j]|^2 / 2`` in float32, so near ties may swap.
    """
    found, groups = np.full((len(values), k), MISSING, np.int32), _PANEL * -(-k // _PANEL)
    for lo, hi in pairwise(offsets.tolist()):
        size, cloud = hi - lo, values[lo:hi].float()
        queries = functional.pad(cloud, (0, 1, 0, -size % groups), value=1.0)
        known = queries.clone()
        known[:size, -1], known[size:, :-1], known[size:, -1] = cloud.square().sum(1) / -2, 0, _NOWHERE
        panels = known.view(-1, _PANEL, known.shape[1]).mT.contiguous()
        _search(view(queries), view(panels), groups, lo, found[lo:hi])
    return torch.from_numpy(found)


@threaded
def _search(queries: NDArray, panels: NDArray, groups: int, first_row: int, found: NDArray) -> None:
    size = len(found)
    for tile in prange((size + _TILE_ROWS - 1) // _TILE_ROWS):
        scores, best = np.empty((_TILE_ROWS, len(queries)), np.float32), np.empty(groups, np.float32)
        start = tile * _TILE_ROWS
        _score(queries[start : start + _TILE_ROWS], panels, scores)
        for i in range(min(_TILE_ROWS, size - start)):
            bar = _bar(scores[i], min(found.shape[1], size), best)
            _select(scores[i, :size], bar, best, first_row, found[start + i])


@inlined
def _score(queries: NDArray, panels: NDArray, out: NDArray) -> None:
    """The matrix product, four queries by a panel at a time, whose sums stay in registers."""
    channels, width, numbers = queries.shape[1], out.shape[1], queries.T
    for panel in range(len(panels)):
        for i in range(0, _TILE_ROWS, 4):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = lanes.filled(0.0)
            for channel in range(channels):
                at, column = (panel * channels + channel) * _PANEL, numbers[np.uint64(channel)]
                low, high = lanes.load(panels, at), lanes.load(panels, at + WIDTH)
                a, b = column[np.uint64(i)], column[np.uint64(i + 1)]
                c, d = column[np.uint64(i + 2)], column[np.uint64(i + 3)]
                a0, a1, b0, b1 = a0 + low * a, a1 + high * a, b0 + low * b, b1 + high * b
                c0, c1, d0, d1 = c0 + low * c, c1 + high * c, d0 + low * d, d1 + high * d
            for row, (low, high) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                lanes.store(out, (i + row) * width + panel * _PANEL, low)
                lanes.store(out, (i + row) * width + panel * _PANEL + WIDTH, high)


@inlined
def _bar(scores: NDArray, k: int, maxima: NDArray) -> np.float32:
    """The k-th best of the maxima of interleaved groups: a bar that little more than k columns reach."""
    groups = len(maxima)
    for group in range(0, groups, _PANEL):
        low = high = lanes.filled(_NOWHERE)
        for at in range(group, len(scores), groups):
            low = lanes.maximum(lanes.load(scores, at), low)
            high = lanes.maximum(lanes.load(scores, at + WIDTH), high)
        lanes.store(maxima, group, low)
        lanes.store(maxima, group + WIDTH, high)
    bar = np.float32(np.inf)
    for most in maxima:
        better = 0
        for at in range(0, groups, WIDTH):
            better += lanes.count(lanes.below(most, lanes.load(maxima, at)))
        bar = min(bar, most if better < k else bar)
    return bar


@inlined
def _select(scores: NDArray, bar: np.float32, best: NDArray, first_row: int, found: NDArray) -> None:
    """An insertion sort of the columns that reach the bar, as do any that are not numbers."""
    held, k = 0, len(found)
    for at in range(0, len(scores), WIDTH):
        passed = ~lanes.below(lanes.load(scores, at), bar) & ((1 << min(len(scores) - at, WIDTH)) - 1)
        while passed:
            column, slot = at + lanes.first(passed), held
            while slot and best[slot - 1] < scores[column]:
                if slot < k:
                    best[slot], found[slot] = best[slot - 1], found[slot - 1]
                slot -= 1
            if slot < k:
                best[slot], found[slot] = scores[column], first_row + column
            held = min(held + 1, k)
            passed &= passed - 1
