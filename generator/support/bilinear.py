"""Bilinear interpolation in a raster, for numba kernels and plain Python alike."""

import numba
from numpy.typing import NDArray


@numba.njit(cache=True, nogil=True, inline="always")
def bilinear(raster: NDArray, row: float, column: float) -> float:
    """The value at a fractional row and column of a raster of 2 x 2 or more. It is level beyond the edges."""
    row = min(max(row, 0.0), raster.shape[0] - 1.0)
    column = min(max(column, 0.0), raster.shape[1] - 1.0)
    i, j = min(int(row), raster.shape[0] - 2), min(int(column), raster.shape[1] - 2)
    v, u = row - i, column - j
    first = raster[i, j] * (1 - u) + raster[i, j + 1] * u
    second = raster[i + 1, j] * (1 - u) + raster[i + 1, j + 1] * u
    return first * (1 - v) + second * v
