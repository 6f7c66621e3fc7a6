"""Reading a raster between its nodes, in compiled code."""

from numba import njit
from numpy.typing import NDArray


@njit(cache=True, nogil=True, fastmath=False)  # stated, or the first caller's setting would be inherited
def bilinear(raster: NDArray, column: float, row: float) -> float:
    """The value of a [row, column] raster at a fractional index. Beyond the edge it is that of the edge."""
    last_row, last_column = raster.shape[0] - 1.0, raster.shape[1] - 1.0
    u, v = min(max(column, 0.0), last_column), min(max(row, 0.0), last_row)
    j, i = int(min(u, last_column - 1)), int(min(v, last_row - 1))
    u, v = u - j, v - i
    south = raster[i, j] * (1 - u) + raster[i, j + 1] * u
    north = raster[i + 1, j] * (1 - u) + raster[i + 1, j + 1] * u
    return south * (1 - v) + north * v
