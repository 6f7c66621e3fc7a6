"""Where a survey is: near its points, and in the voids that they enclose, such as lakes."""

import math

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.cells import CellGrid
from fractalgen.trainer.inference.regions import Regions
from fractalgen.trainer.inference.surface import cells_of
from fractalgen.trainer.inference.windows import highest_near

NEAR = 2
"""Cells around a point that count as surveyed."""

_COARSE_CELLS, _MOST_CELLS = 4, 2**22


class Outline:
    """The places of a whole tile's points on a coarse grid, since a lake may be wider than a block."""

    def __init__(self, bounds: Box, cell: float) -> None:
        area = (bounds.east - bounds.west) * (bounds.north - bounds.south)
        side = cell * max(_COARSE_CELLS, 2 ** math.ceil(math.log2(area / cell**2 / _MOST_CELLS) / 2))
        west, south, east, north = (math.floor(edge / side) for edge in bounds)
        self._grid = CellGrid(west * side, south * side, side, north - south + 1, east - west + 1)
        self._occupied = np.zeros(self._grid.shape, np.bool_)
        self._masks: tuple[NDArray[np.bool_], NDArray[np.bool_]] | None = None

    def add(self, xyz: NDArray[np.float64]) -> None:
        self._occupied.put(cells_of(xyz, self._grid), True)

    def covered(self, grid: CellGrid, near: NDArray[np.bool_], water: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which cells of a block's grid are ``near`` points, enclosed by them, or ``water`` between them."""
        if self._masks is None:
            between = np.zeros_like(self._occupied)
            for axis in (0, 1):
                back = np.flip(np.logical_or.accumulate(np.flip(self._occupied, axis), axis), axis)
                between |= np.logical_or.accumulate(self._occupied, axis) & back
            self._masks = highest_near(_enclosed(~self._occupied)), between
        rows, columns = (
            ((first - start + (np.arange(count) + 0.5) * grid.side) // self._grid.side)
            .astype(int)
            .clip(0, most - 1)
            for first, start, count, most in (
                (grid.south, self._grid.south, grid.rows, self._grid.rows),
                (grid.west, self._grid.west, grid.columns, self._grid.columns),
            )
        )
        enclosed, between = (mask[rows][:, columns] for mask in self._masks)
        return near | _enclosed(~near) | enclosed | (water & between)


def _enclosed(void: NDArray[np.bool_]) -> NDArray[np.bool_]:
    voids = Regions(void)
    return voids.mask(~voids.at_edge())
