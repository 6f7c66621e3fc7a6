"""Smooth sheets among a block's lowest points, such as a field or a roof, and the steps between them."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.cells import LowPoints
from fractalgen.trainer.inference.tin import FRAME

_ROUGHNESS, _SLOPE, _WALL = 0.2, 1.0, 1.7
"""Successive points in a row or column are one sheet if they differ by less than the roughness and the slope
allow, and by less than a wall, which is lower than any roof. Metres."""
_WIDEST_GAP = 10.0  # metres without points that a sheet can cross


class Sheets(NamedTuple):
    """Sheets are numbered from 0.

    Attributes:
        of: (n,) the sheet of each point.
        upper, lower: (m,) the points at each step from one sheet to another.
        outer: (n,) whether a point is the first or last of its row or column.
    """

    of: NDArray[np.int64]
    upper: NDArray[np.int32]
    lower: NDArray[np.int32]
    outer: NDArray[np.bool_]


def find_sheets(low: LowPoints) -> Sheets:
    sheets, outer = np.arange(len(low.z)), np.zeros(len(low.z), np.bool_)
    steps, grid = np.empty((2, 2 * len(low.z)), np.int32), low.grid
    count = _join(low.cells, grid.columns, low.places, low.z, grid.side / grid.steps, sheets, steps, outer)
    upper, lower = steps[:, :count]
    apart = sheets[upper] != sheets[lower]
    return Sheets(sheets, upper[apart], lower[apart], outer)


@numba.njit(cache=True, nogil=True)
def _join(
    cells: NDArray,
    columns: int,
    places: NDArray,
    z: NDArray,
    step: float,
    sheets: NDArray,
    steps: NDArray,
    outer: NDArray,
) -> int:
    """A union-find, because scipy's ``connected_components`` takes five times as long."""
    found, latest, last_row = 0, np.full(columns, -1), -1
    for this in range(FRAME, len(z)):
        row, column = divmod(cells[this], columns)
        if row != last_row:
            outer[this] = outer[this - 1] = True
        outer[this] |= latest[column] < 0
        for last in (this - 1 if row == last_row else -1, latest[column]):
            if last < 0:
                continue
            east, north = places[this, 0] - places[last, 0], places[this, 1] - places[last, 1]
            distance = step * math.sqrt(east * east + north * north)
            if abs(z[this] - z[last]) >= min(_ROUGHNESS + _SLOPE * distance, _WALL):
                steps[0, found], steps[1, found] = (this, last) if z[this] > z[last] else (last, this)
                found += 1
            elif distance < _WIDEST_GAP:
                one, other = _root(sheets, this), _root(sheets, last)
                sheets[max(one, other)] = min(one, other)
        latest[column], last_row = this, row
    for last in latest:
        outer[max(last, 0)] = True
    count = 0
    for this in range(len(z)):
        if sheets[this] == this:
            sheets[this] = count
            count += 1
        else:
            sheets[this] = sheets[sheets[this]]
    return found


@numba.njit(cache=True, nogil=True)
def _root(sheets: NDArray, point: int) -> int:
    while sheets[point] != point:
        sheets[point] = sheets[sheets[point]]
        point = sheets[point]
    return point
