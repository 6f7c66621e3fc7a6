"""Each point's role once the terrain is known, and what the points of each cell add up to."""

from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.evidence import LIKELY, ROLE, ROLES, TERRAIN, WET, Role

_BAND, _GAP_BAND = 0.5, 0.3
"""Metres from the surface within which likely ground is ground: in a cell with a vertex, and elsewhere."""
_FLUSH = 0.15
"""Metres from the surface within which doubtful ground is ground."""
_SUNKEN, _ALOFT = 1.0, 120.0
"""Metres below and above the ground from which a point is noise. No tree is taller."""


class Vertices(NamedTuple):
    """The terrain's vertices, as flattened rasters.

    Attributes:
        z: The height of a cell's vertex, or NaN.
        floor, ceiling: The lowest and highest vertex in and around a cell. Walls and cliffs lie between them.
    """

    z: NDArray[np.float32]
    floor: NDArray[np.float32]
    ceiling: NDArray[np.float32]


class Tally(NamedTuple):
    """Flattened rasters.

    Attributes:
        counts: (cells, roles) the points of each role. Those on the terrain count as ``Role.GROUND``.
        highest: (cells, roles) the greatest z of each role.
        wet: (cells, 2) the sums, over the points on the terrain, of its probability and that of water.
    """

    counts: NDArray[np.int32]
    highest: NDArray[np.float32]
    wet: NDArray[np.int32]

    @classmethod
    def empty(cls, cells: int) -> Self:
        highest = np.full((cells, ROLES), -np.inf, np.float32)
        return cls(np.zeros((cells, ROLES), np.int32), highest, np.zeros((cells, 2), np.int32))


@numba.njit(cache=True, nogil=True)
def place(
    points: NDArray,
    rows: NDArray,
    cells: NDArray,
    above: NDArray,
    evidence: NDArray,
    vertices: Vertices,
    tally: Tally,
    doubtful: float,
) -> NDArray:
    """(n,) roles of points that lie some metres above the surface. They are added to the tally.

    Args:
        doubtful: The least probability of terrain, up to ``CERTAIN``, at which a point may be ground.
    """
    roles = np.empty(len(points), np.uint8)
    (vertex, floor, ceiling), (counts, highest, wet) = vertices, tally
    for i in range(len(points)):
        row, cell, z = rows[i], cells[i], points[i, 2]
        occupied = not np.isnan(vertex[cell])
        role, band = evidence[row, ROLE], _BAND if occupied else _GAP_BAND
        if role != Role.GROUND and role != Role.FINAL:
            over = above[i] > band and z > ceiling[cell] + _GAP_BAND
            under = above[i] < -band and z < floor[cell] - _GAP_BAND
            flush = occupied and abs(above[i]) < _FLUSH and evidence[row, TERRAIN] >= doubtful
            if (
                vertex[cell] == np.float32(z)
                or flush
                or (evidence[row, TERRAIN] >= LIKELY and not (over or under))
            ):
                role = np.uint8(Role.GROUND.value)
            elif floor[cell] < np.inf and (
                (above[i] < -_SUNKEN and z < floor[cell] - _SUNKEN and role != Role.OTHER)
                or (under and evidence[row, TERRAIN] >= LIKELY)
                or (z > ceiling[cell] + _ALOFT and role == Role.VEGETATION)
            ):
                role = np.uint8(Role.NOISE.value)
        roles[i] = role
        counts[cell, role] += 1
        highest[cell, role] = max(highest[cell, role], z)
        if role == Role.GROUND:
            wet[cell, 0] += evidence[row, TERRAIN]
            wet[cell, 1] += evidence[row, WET]
    return roles
