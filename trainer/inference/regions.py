"""Connected regions of a raster, and sums over them."""

import numpy as np
from numpy.typing import NDArray


class Regions:
    """The regions of a mask's cells, which are joined at corners too, numbered from 1. 0 is the rest."""

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        from scipy.ndimage import label

        self.numbers, self.count = label(mask, np.ones((3, 3)))

    def sum(self, where: NDArray[np.bool_], values: NDArray | None = None) -> NDArray:
        """For each number, the sum of a raster's values in some cells, or else the count of those cells."""
        return np.bincount(self.numbers[where], None if values is None else values[where], self.count + 1)

    def highest(self, where: NDArray[np.bool_], values: NDArray) -> NDArray[np.float32]:
        highest = np.full(self.count + 1, -np.inf, np.float32)
        np.fmax.at(highest, self.numbers[where], values[where].astype(np.float32))
        return highest

    def quantiles(self, where: NDArray[np.bool_], values: NDArray, *shares: float) -> NDArray[np.float64]:
        """(shares, numbers); NaN for a region with none of the cells."""
        counts = self.sum(where)
        ranked = np.append(values[where][np.lexsort((values[where], self.numbers[where]))], np.nan)
        places = counts.cumsum() - counts + (np.multiply.outer(shares, counts - 1) + 0.5).astype(int)
        return ranked[np.where(counts > 0, places, -1)]

    def mask(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The cells of the regions that are chosen by number."""
        return np.append(False, chosen[1:]).take(self.numbers)

    def at_edge(self) -> NDArray[np.bool_]:
        """For each number, whether it reaches the raster's edge."""
        sides = np.concatenate([self.numbers[[0, -1]].ravel(), self.numbers[:, [0, -1]].ravel()])
        return np.bincount(sides, minlength=self.count + 1) > 0
