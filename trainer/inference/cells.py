"""A block's points reduced to one for each cell: the likeliest to lie on the terrain."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.evidence import CERTAIN, ROLE, TERRAIN, Evidence, Role
from fractalgen.trainer.inference.tin import FRAME, SPAN

Part = tuple[NDArray[np.float64], NDArray[np.uint32]]
"""(n, 3 or more) rows that start with x, y and z, and each one's row in the evidence."""

_BONUS = 0.5  # metres by which a certain point may lie above an impossible one, and still be chosen
_FINEST_STEPS = 16  # of a vertex's position, along a cell


class CellGrid(NamedTuple):
    """Square cells of ``side`` metres in rows from the south. The south-west corner is at a whole cell."""

    west: float
    south: float
    side: float
    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def steps(self) -> float:
        """The whole positions of a triangulation along one cell. They leave room inside its frame."""
        return float(min(_FINEST_STEPS, max(SPAN * 3 // 4 // max(self.shape), 1)))


MARGIN = SPAN // 8
"""The position in a triangulation of a grid's south-west corner."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LowPoints:
    """The lowest point of each occupied cell, row by row, after ``FRAME`` unused entries.

    Attributes:
        cells: (n,) indices into the flattened grid.
        places: (n, 2) positions in a triangulation.
        z: (n,) metres.
        evidence: (n, 4) their rows of the tile's evidence.
        tops: For the whole grid, the highest point that is no building, bridge or noise; -inf if none.
    """

    grid: CellGrid
    cells: NDArray[np.intp]
    places: NDArray[np.int32]
    z: NDArray[np.float64]
    evidence: Evidence
    tops: NDArray[np.float32]

    @classmethod
    def of(cls, parts: Iterable[Part], evidence: Evidence, grid: CellGrid) -> Self:
        """Ground that is final comes before any other point, and noise is passed over."""
        best, rows = np.full((grid.rows * grid.columns, 4), np.inf), np.zeros(grid.shape, np.uint32).ravel()
        tops = np.full(len(best), -np.inf, np.float32)
        for points, own in parts:
            _lower(points, own, evidence, grid, best, rows, tops)
        cells = np.concatenate([np.zeros(FRAME, np.intp), np.flatnonzero(best[:, 0] < np.inf)])
        best, rows = best.take(cells, axis=0), rows.take(cells)
        best[:FRAME] = 0
        places = ((best[:, 1:3] * grid.steps).astype(np.int32) + MARGIN).astype(np.int32)
        said = evidence.take(rows, axis=0)
        said[:FRAME] = 0
        z, tops = best[:, 3].copy(), tops.reshape(grid.shape)
        return cls(grid=grid, cells=cells, places=places, z=z, evidence=said, tops=tops)

    def raster(self, values: NDArray, chosen: NDArray[np.bool_], empty: float) -> NDArray[np.float32]:
        """The (n,) values of the chosen points on the grid."""
        raster = np.full(self.grid.shape, empty, np.float32)
        raster.put(self.cells[chosen], values[chosen])
        return raster


@numba.njit(cache=True, nogil=True, error_model="numpy")
def position(grid: CellGrid, x: float, y: float) -> tuple[float, float]:
    """A place in cells from the grid's corner. Rounding cannot put it outside."""
    per_metre = 1 / grid.side
    u, v = (x - grid.west) * per_metre, (y - grid.south) * per_metre
    return min(max(u, 0.0), grid.columns - 1e-6), min(max(v, 0.0), grid.rows - 1e-6)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _lower(
    points: NDArray,
    own: NDArray,
    evidence: NDArray,
    grid: CellGrid,
    best: NDArray,
    rows: NDArray,
    tops: NDArray,
) -> None:
    """Keep each cell's rank, position and height. Ties go by position, so the order of points is nothing."""
    for i in range(len(points)):
        role, chance, z = evidence[own[i], ROLE], evidence[own[i], TERRAIN] / CERTAIN, points[i, 2]
        if role == Role.FINAL or (role == Role.NOISE and chance < 0.5):
            continue
        u, v = position(grid, points[i, 0], points[i, 1])
        cell, rank = int(v) * grid.columns + int(u), z - (1e6 if role == Role.GROUND else _BONUS * chance)
        if role != Role.BUILDING and role != Role.BRIDGE:
            tops[cell] = max(tops[cell], z)
        if rank < best[cell, 0] or (rank == best[cell, 0] and (u, v) < (best[cell, 1], best[cell, 2])):
            best[cell, 0], best[cell, 1], best[cell, 2], best[cell, 3], rows[cell] = rank, u, v, z, own[i]
