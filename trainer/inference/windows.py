"""Each cell of a raster with its eight neighbours. Slices do it several times as fast as scipy's filters."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)


def combine_near(raster: NDArray[T], combine: np.ufunc, reach: int = 1) -> NDArray[T]:
    """Combine each cell's neighbourhood, and do so ``reach`` times."""
    for _ in range(2 * reach):
        rows, raster = raster, raster.copy(order="K")
        combine(raster[1:], rows[:-1], out=raster[1:])
        combine(raster[:-1], rows[1:], out=raster[:-1])
        raster = raster.T
    return raster


def highest_near(raster: NDArray[T], reach: int = 1) -> NDArray[T]:
    return combine_near(raster, np.maximum, reach)


def lowest_near(raster: NDArray[T], reach: int = 1) -> NDArray[T]:
    return combine_near(raster, np.minimum, reach)


def sum_near(raster: NDArray[T], reach: int = 1) -> NDArray[T]:
    return combine_near(raster, np.add, reach)
