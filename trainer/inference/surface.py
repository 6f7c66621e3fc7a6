"""The terrain between ground points, as a raster with its gaps filled."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.interpolation import bilinear
from fractalgen.trainer.inference.spikes import LINES, remove_spikes

_ONE_SIDED = 0.01
"""The weight of a line that finds ground at one end, against one that finds it as near at both."""
_SWEEPS = 12
_PATCH_BITS = 5  # whether the survey covers a place is decided for patches of 32 by 32 cells


@dataclass(frozen=True, kw_only=True, eq=False)
class Surface:
    """Heights at the centres of square cells. All NaN if there was no ground.

    Attributes:
        corner: (2,) x and y of the south-west corner, metres.
        heights: (rows from the south, columns) float64, metres.
        occupied: Whether each patch of cells holds any point.
    """

    corner: NDArray[np.float64]
    cell: float
    heights: NDArray[np.float64]
    occupied: NDArray[np.bool_]

    @classmethod
    def fit(
        cls,
        parts: Iterable[tuple[NDArray[np.float64], NDArray[np.bool_]]],
        corner: NDArray[np.float64],
        shape: tuple[int, int],
        cell: float,
        *,
        despike: bool = True,
    ) -> Self:
        """Fit to parts that are each (n, 3 or more) rows starting with x, y, z, and which of them are ground.

        A cell's mean height belongs to its points' mean position, and is moved to the centre along the slope.
        ``despike`` leaves out small raised patches, which a score must count.
        """
        sums = np.zeros((*shape, 4), np.float32)
        occupied = np.zeros([(side >> _PATCH_BITS) + 1 for side in shape], np.bool_)
        for points, ground in parts:
            _accumulate(points, ground, corner, cell, sums, occupied)
        with np.errstate(invalid="ignore"):
            east, north, means = (sums[..., field] / sums[..., 3] for field in range(3))
        if despike:
            remove_spikes(means, cell)
        rise_north, rise_east = np.gradient(_filled(means))
        heights = _filled(means - rise_east * east - rise_north * north)
        _relax(heights, np.isnan(means))
        return cls(corner=corner, cell=cell, heights=heights, occupied=occupied)

    def at(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(n,) heights under (n, 2 or more) rows that start with x and y."""
        heights = np.empty(len(points))
        _sample(points, self.corner, self.cell, self.heights, heights)
        return heights

    def covers(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of (n, 2) places lie among the points: near some, or between some, as a lake does."""
        from scipy.ndimage import binary_dilation

        between = np.zeros_like(self.occupied)
        for axis in (0, 1):
            onward = np.logical_or.accumulate(self.occupied, axis)
            between |= onward & np.flip(np.logical_or.accumulate(np.flip(self.occupied, axis), axis), axis)
        column, row = ((xy - self.corner) / (self.cell * 2**_PATCH_BITS)).astype(np.intp).T
        return binary_dilation(between, np.ones((3, 3)))[row, column]


def _filled(heights: NDArray[np.floating]) -> NDArray[np.float64]:
    """Fill NaN from the rim of each gap alone, so that a lake stays level and a slope stays a slope.

    GDAL's ``fillnodata`` takes 2.5 times as long, and has twice the error on a sloping plane.
    """
    heights = heights.astype(np.float64)
    for _ in range(2):  # the first pass fills whole rows, which the second's columns all cross
        if not _fill(heights, np.zeros((*heights.shape, 2))):
            break
    return heights


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _accumulate(
    points: NDArray, ground: NDArray, corner: NDArray, cell: float, sums: NDArray, occupied: NDArray
) -> None:
    for i in range(len(points)):
        x, y = (points[i, 0] - corner[0]) / cell, (points[i, 1] - corner[1]) / cell
        column, row = min(int(x), sums.shape[1] - 1), min(int(y), sums.shape[0] - 1)
        occupied[row >> _PATCH_BITS, column >> _PATCH_BITS] = True
        if ground[i]:
            sums[row, column, 0] += x - column - 0.5
            sums[row, column, 1] += y - row - 0.5
            sums[row, column, 2] += points[i, 2]
            sums[row, column, 3] += 1


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fill(heights: NDArray, sums: NDArray) -> int:
    """Interpolate across each gap along four lines, favouring the short. Count the cells left empty."""
    rows, columns = heights.shape
    for up, right in LINES:
        for row in range(rows):
            for column in range(columns):
                if not math.isnan(heights[row, column]):
                    continue
                inside = row - up >= 0 and 0 <= column - right < columns
                before = heights[row - up, column - right] if inside else np.nan
                if inside and math.isnan(before):
                    continue  # not the start of the gap on this line
                length, after = 0, np.nan
                while math.isnan(after):
                    length += 1
                    if not (row + length * up < rows and 0 <= column + length * right < columns):
                        break
                    after = heights[row + length * up, column + length * right]
                for step in range(0 if math.isnan(before) and math.isnan(after) else length):
                    back, forth = step + 1, length - step
                    if math.isnan(after):
                        value, weight = before, _ONE_SIDED / (back * back)
                    elif math.isnan(before):
                        value, weight = after, _ONE_SIDED / (forth * forth)
                    else:
                        value, weight = (before * forth + after * back) / (back + forth), 1 / (back * forth)
                    weight = (weight / (up * up + right * right)) ** 2
                    sums[row + step * up, column + step * right, 0] += weight * value
                    sums[row + step * up, column + step * right, 1] += weight
    left = 0
    for row in range(rows):
        for column in range(columns):
            if math.isnan(heights[row, column]):
                heights[row, column] = sums[row, column, 0] / sums[row, column, 1]
                left += sums[row, column, 1] == 0
    return left


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _relax(heights: NDArray, gaps: NDArray) -> None:
    """Smooth the gaps, which draws them to the ground nearby that their lines passed by."""
    for _ in range(_SWEEPS):
        for row in range(1, heights.shape[0] - 1):
            for column in range(1, heights.shape[1] - 1):
                if gaps[row, column]:
                    around = heights[row - 1, column] + heights[row + 1, column] + heights[row, column + 1]
                    heights[row, column] = (around + heights[row, column - 1]) * 0.25


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sample(points: NDArray, corner: NDArray, cell: float, heights: NDArray, out: NDArray) -> None:
    for i in range(len(points)):
        x, y = (points[i, 0] - corner[0]) / cell - 0.5, (points[i, 1] - corner[1]) / cell - 0.5
        out[i] = bilinear(heights, x, y)
