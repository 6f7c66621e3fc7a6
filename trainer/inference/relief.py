"""A coarse picture of a tile's surface, which tells its neighbours from other sites on a local grid."""

import math
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box

_MOST_CELLS, _FINEST_CELL, _POINTS_A_CELL = 32, 2.0, 8
_LOW_TOLERANCE, _HIGH_TOLERANCE = 1.0, 3.0  # metres
_FEWEST_INNER_CELLS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Relief:
    """The lowest and highest point in each cell of a raster whose edges are multiples of ``cell``.

    Attributes:
        cell: A power of two, in metres, so that the cells of any two tiles nest.
        first: (2,) the number of the first cell along x and y.
        heights: (2, along x, along y) metres, the lowest and then the highest; NaN in an empty cell.
    """

    cell: float
    first: NDArray[np.int64]
    heights: NDArray[np.float32]

    @classmethod
    def empty(cls, bounds: Box, density: float) -> Self:
        side = max(bounds.east - bounds.west, bounds.north - bounds.south)
        least = max(_FINEST_CELL, side / _MOST_CELLS, math.sqrt(_POINTS_A_CELL / density))
        cell = 2.0 ** math.ceil(math.log2(least))
        first, last = np.floor(np.reshape(bounds, (2, 2)) / cell).astype(np.int64)
        return cls(cell=cell, first=first, heights=np.full((2, *(last - first + 1)), np.nan, np.float32))

    def add(self, points: NDArray[np.float64], origin: NDArray[np.float64]) -> None:
        """Take in (n, 3 or more) rows that start with x, y and z relative to an origin."""
        _add(points, origin - np.append(self.first * self.cell, 0), 1 / self.cell, self.heights)

    def compare(self, other: "Relief") -> tuple[int, int]:
        """The number of cells at which two surfaces touch or overlap, and of those at which they meet."""
        cell = max(self.cell, other.cell)
        first = np.maximum(self._ends(cell)[0], other._ends(cell)[0]) - 2
        shape = np.minimum(self._ends(cell)[1], other._ends(cell)[1]) + 3 - first
        if shape.min() < 3:
            return 0, 0
        return _compare(self._window(cell, first, shape), other._window(cell, first, shape))

    def _ends(self, cell: float) -> NDArray[np.int64]:
        return np.array([self.first, self.first + self.heights.shape[1:] - 1]) // round(cell / self.cell)

    def _window(self, cell: float, first: NDArray[np.int64], shape: NDArray[np.int64]) -> NDArray[np.float32]:
        window = np.full((2, *shape), np.nan, np.float32)
        _coarsen(self.heights, self.first, round(cell / self.cell), first, window)
        return window


@numba.njit(cache=True, nogil=True)
def _add(points: NDArray, shift: NDArray, per_metre: float, heights: NDArray) -> None:
    for point in range(len(points)):
        i = min(int((points[point, 0] + shift[0]) * per_metre), heights.shape[1] - 1)
        j = min(int((points[point, 1] + shift[1]) * per_metre), heights.shape[2] - 1)
        z = np.float32(points[point, 2] + shift[2])
        if not z >= heights[0, i, j]:
            heights[0, i, j] = z
        if not z <= heights[1, i, j]:
            heights[1, i, j] = z


@numba.njit(cache=True, nogil=True)
def _coarsen(heights: NDArray, first: NDArray, factor: int, start: NDArray, out: NDArray) -> None:
    for i in range(heights.shape[1]):
        for j in range(heights.shape[2]):
            u, v = (first[0] + i) // factor - start[0], (first[1] + j) // factor - start[1]
            if 0 <= u < out.shape[1] and 0 <= v < out.shape[2]:
                out[0, u, v] = np.fmin(out[0, u, v], heights[0, i, j])
                out[1, u, v] = np.fmax(out[1, u, v], heights[1, i, j])


@numba.njit(cache=True, nogil=True)
def _around(heights: NDArray, i: int, j: int) -> tuple[int, float, float]:
    """The number of occupied cells among the 3 by 3, and the range of their lowest points."""
    count, low, high = 0, np.inf, -np.inf
    for u in range(i - 1, i + 2):
        for v in range(j - 1, j + 2):
            z = heights[0, u, v]
            if not math.isnan(z):
                count, low, high = count + 1, min(low, z), max(high, z)
    return count, low, high


@numba.njit(cache=True, nogil=True)
def _compare(a: NDArray, b: NDArray) -> tuple[int, int]:
    """Cells that both cover whole must be alike. Without those, one ground must run on into the other."""
    inner = alike = touching = meeting = 0
    for i in range(1, a.shape[1] - 1):
        for j in range(1, a.shape[2] - 1):
            (own, own_low, own_high), (others, low, high) = _around(a, i, j), _around(b, i, j)
            if math.isnan(a[0, i, j]) or not others:
                continue
            rise = max(own_high - own_low, high - low)
            touching += 1
            meeting += max(low - a[0, i, j], a[0, i, j] - high) <= _LOW_TOLERANCE + rise
            if own == others == 9:
                inner += 1
                alike += (
                    abs(a[0, i, j] - b[0, i, j]) <= _LOW_TOLERANCE + rise / 8
                    and abs(a[1, i, j] - b[1, i, j]) <= _HIGH_TOLERANCE + rise / 8
                )
    return (inner, alike) if inner >= _FEWEST_INNER_CELLS else (touching, meeting)
