"""Patches of false ground: a few points on a roof would lift the terrain under a whole building."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

LINES = ((0, 1), (1, 0), (1, 1), (1, -1))
"""The steps, in rows and columns, along the four lines through a cell."""

_ROUGHNESS, _SLOPE, _WALL = 0.2, 0.7, 0.8
"""Successive ground cells on a line are one patch if they differ by less than the roughness and the slope
allow. Across a gap the slope counts only up to a wall, which is lower than any roof. Metres."""
_LARGEST_AREA, _LARGEST_SHARE = 400.0, 0.25  # of a false patch: in square metres, and of all the ground
_DROP, _DOWNHILL = 1.5, 0.6
"""A false patch drops by these metres in this share of its steps to others. A terrace rises in half."""
_ROUNDS = 3  # a patch on a low roof stands out once those on the high roofs are gone


def remove_spikes(heights: NDArray[np.float32], cell: float) -> None:
    """Set to NaN each small patch that stands above the ground on all sides. Gaps in ``heights`` are NaN."""
    for _ in range(_ROUNDS):
        cells = np.flatnonzero(~np.isnan(heights))
        rows, columns = np.divmod(cells, heights.shape[1])
        z = heights.take(cells)
        patches, steps = np.arange(len(z)), np.empty((len(LINES) * len(z), 2), np.int32)
        steps = steps[: _join(rows, columns, z, cell, sum(heights.shape), patches, steps)]
        steps = steps[patches[steps[:, 0]] != patches[steps[:, 1]]]
        drops = patches[steps[z[steps[:, 0]] - z[steps[:, 1]] > _DROP, 0]]
        area, edge, down = (
            np.bincount(of, minlength=len(z)) for of in (patches, patches[steps].ravel(), drops)
        )
        false = (area <= min(_LARGEST_AREA / cell**2, _LARGEST_SHARE * len(z))) & (down > _DOWNHILL * edge)
        if not false.any():
            return
        heights.put(cells[false[patches]], np.nan)


@numba.njit(cache=True, nogil=True)
def _join(
    rows: NDArray, columns: NDArray, z: NDArray, cell: float, span: int, patches: NDArray, steps: NDArray
) -> int:
    """Number the cells by patch, and list and count the steps that are too high, as (high, low) cells.

    The patches come from a union-find, because scipy's ``connected_components`` takes five times as long.
    """
    found, wall = 0, max(_WALL, 2 * _SLOPE * cell)
    for up, right in LINES:
        latest = np.full(2 * span, -1)  # by line
        for this in range(len(z)):
            line = span + rows[this] * right - columns[this] * up
            last, latest[line] = latest[line], this
            if last < 0:
                continue
            distance = cell * math.sqrt((rows[this] - rows[last]) ** 2 + (columns[this] - columns[last]) ** 2)
            if abs(z[this] - z[last]) < _ROUGHNESS + min(_SLOPE * distance, wall):
                one, other = _root(patches, this), _root(patches, last)
                patches[max(one, other)] = min(one, other)
            else:
                steps[found, 0], steps[found, 1] = (this, last) if z[this] > z[last] else (last, this)
                found += 1
    for this in range(len(z)):
        patches[this] = patches[patches[this]]
    return found


@numba.njit(cache=True, nogil=True)
def _root(patches: NDArray, cell: int) -> int:
    while patches[cell] != cell:
        patches[cell] = patches[patches[cell]]
        cell = patches[cell]
    return cell
