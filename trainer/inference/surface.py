"""The terrain as a raster: the triangulation of the ground's lowest points, lifted to the ground's mean."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.interpolation import bilinear
from fractalgen.trainer.inference.cells import MARGIN, CellGrid, LowPoints, Part, position
from fractalgen.trainer.inference.evidence import ROLE, Role
from fractalgen.trainer.inference.ground import Ground, triangulate
from fractalgen.trainer.inference.tin import FRAME, plane, walk
from fractalgen.trainer.inference.windows import sum_near

_MILLIMETRES = 1000  # heights are summed as whole numbers, so that their order is nothing
_NEIGHBOURS_WEIGHT = 0.25  # in points, of the mean of the cells around


@dataclass(frozen=True, kw_only=True, eq=False)
class Surface:
    """Heights at the centres of a grid's cells, in metres. All NaN if there was no ground.

    Attributes:
        covered: Which cells of ``outline`` lie within the survey.
    """

    grid: CellGrid
    heights: NDArray[np.float64]
    outline: CellGrid
    covered: NDArray[np.bool_]

    @classmethod
    def of(cls, low: LowPoints, ground: Ground, split: int) -> Self:
        """The triangulation, on cells that are each a ``split`` part of those of ``low`` along a side."""
        coarse, (places, corners, across, _) = low.grid, ground.tin
        grid = coarse._replace(
            side=coarse.side / split, rows=coarse.rows * split, columns=coarse.columns * split
        )
        heights = np.full(grid.shape, np.nan)
        if ground.chosen.any():
            vertices = np.zeros(coarse.shape, np.int32)
            vertices.put(low.cells[ground.chosen], np.flatnonzero(ground.chosen))
            _rasterise(places, corners, across, low.z, vertices, coarse.steps, split, heights)
        covered = np.zeros(coarse.shape, np.bool_)
        covered.put(low.cells[FRAME:], True)
        return cls(grid=grid, heights=heights, outline=coarse, covered=covered)

    @classmethod
    def through(cls, parts: Callable[[], Iterable[Part]], ground: NDArray[np.bool_], grid: CellGrid) -> Self:
        """The surface through the points whose rows are marked as ground. ``parts`` is called twice."""
        evidence = np.zeros((len(ground), 4), np.uint8)
        evidence[ground, ROLE] = Role.GROUND
        low = LowPoints.of(parts(), evidence, grid)
        surface = cls.of(low, triangulate(low), 1)
        lift = Lift(surface)
        for points, rows in parts():
            lift.add(points, points[:, 2] - surface.at(points), ground.take(rows))
        lift.apply()
        return surface

    def at(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(n,) heights under (n, 2 or more) rows that start with x and y."""
        heights = np.empty(len(points))
        _sample(points, self.grid, self.heights, heights)
        return heights

    def covers(self, xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of (n, 2) places lie within the survey."""
        return self.covered.take(cells_of(xy, self.outline))


class Lift:
    """The mean height of the ground above a surface, cell by cell."""

    def __init__(self, surface: Surface) -> None:
        self._surface, self._sums = surface, np.zeros((*surface.grid.shape, 2), np.int64)

    def add(self, points: NDArray[np.float64], above: NDArray[np.float64], ground: NDArray[np.bool_]) -> None:
        _add(points, above, ground, self._surface.grid, self._sums)

    def apply(self) -> None:
        """Raise the surface. A cell with few points or none leans on those around it."""
        total, count = np.moveaxis(self._sums, 2, 0).astype(np.float32, order="C")
        around = sum_near(total, 2) / (sum_near(count, 2) + 1)
        lift = (total + _NEIGHBOURS_WEIGHT * around) / (count + _NEIGHBOURS_WEIGHT)
        self._surface.heights[...] += lift / _MILLIMETRES


@numba.njit(cache=True, nogil=True)
def cells_of(points: NDArray, grid: CellGrid) -> NDArray:
    """(n,) indices into the flattened grid, of rows that start with x and y."""
    cells = np.empty(len(points), np.int64)
    for i in range(len(points)):
        u, v = position(grid, points[i, 0], points[i, 1])
        cells[i] = int(v) * grid.columns + int(u)
    return cells


@numba.njit(cache=True, nogil=True)
def _add(points: NDArray, above: NDArray, ground: NDArray, grid: CellGrid, sums: NDArray) -> None:
    for i in range(len(points)):
        if ground[i]:
            u, v = position(grid, points[i, 0], points[i, 1])
            sums[int(v), int(u), 0] += int(above[i] * _MILLIMETRES)
            sums[int(v), int(u), 1] += 1


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sample(points: NDArray, grid: CellGrid, heights: NDArray, out: NDArray) -> None:
    for i in range(len(points)):
        u, v = position(grid, points[i, 0], points[i, 1])
        out[i] = bilinear(heights, u - 0.5, v - 0.5)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _rasterise(
    places: NDArray,
    corners: NDArray,
    across: NDArray,
    z: NDArray,
    vertices: NDArray,
    steps: float,
    split: int,
    out: NDArray,
) -> None:
    """Along the hull, long slivers pass close to vertices that are not theirs. There the vertex counts."""
    first = 0
    for row in range(out.shape[0]):
        at, y = first, (row + 0.5) * steps / split + MARGIN - 0.5
        for column in range(out.shape[1]):
            x = (column + 0.5) * steps / split + MARGIN - 0.5
            at = walk(places, corners, across, at, np.int64(x), np.int64(y))
            first = first if column else at
            out[row, column], _, near = plane(places, z, corners[at, 0], corners[at, 1], corners[at, 2], x, y)
            least = ((places[near, 0] - x) ** 2 + (places[near, 1] - y) ** 2) / 16
            if least > steps * steps / 4:
                for v in range(max(row // split - 1, 0), min(row // split + 2, vertices.shape[0])):
                    for u in range(max(column // split - 1, 0), min(column // split + 2, vertices.shape[1])):
                        vertex = vertices[v, u]
                        if vertex >= FRAME:
                            distance = (places[vertex, 0] - x) ** 2 + (places[vertex, 1] - y) ** 2
                            if distance < least:
                                out[row, column], least = z[vertex], distance
