"""A Delaunay triangulation that grows a vertex at a time.

scipy's takes ten times as long and cannot grow cheaply. Positions are whole numbers up to ``SPAN``, so the
tests of orientation and circles are exact in 64 bits, and a lattice needs no special care.
"""

from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

Whole = int | np.int64

SPAN = 2**15 - 1
"""The greatest coordinate. The corners of the frame lie at 0 and here, and all other vertices between."""
FRAME = 4
"""The first vertices are the frame's corners, which have no height."""


class Tin(NamedTuple):
    """Arrays that kernels change in place.

    Attributes:
        places: (n, 2) distinct positions of every vertex that may be inserted.
        corners: (2n, 3) vertices of each triangle, anticlockwise.
        across: (2n, 3) the triangle opposite each corner; -1 outside the frame.
        used: (1,) the number of triangles.
    """

    places: NDArray[np.int32]
    corners: NDArray[np.int32]
    across: NDArray[np.int32]
    used: NDArray[np.int64]

    @classmethod
    def empty(cls, places: NDArray[np.int32]) -> Self:
        """The frame alone. It overwrites the first four of the places."""
        places[:FRAME] = [(0, 0), (SPAN, 0), (SPAN, SPAN), (0, SPAN)]
        corners, across = np.empty((2, 2 * len(places), 3), np.int32)
        corners[:2], across[:2] = [(0, 1, 2), (0, 2, 3)], [(-1, 1, -1), (-1, -1, 0)]
        return cls(places, corners, across, np.array([2]))

    @property
    def triangles(self) -> NDArray[np.int32]:
        return self.corners[: self.used[0]]

    def insert(self, vertices: NDArray[np.integer]) -> None:
        """Add vertices, which is quickest when they come in the order of the rows of a raster."""
        _insert(*self, _coarse_to_fine(vertices))


def _coarse_to_fine(vertices: NDArray[np.integer]) -> NDArray[np.int32]:
    """Every 256th, then every 16th, then the rest, since row after row would make long fans of slivers."""
    level = np.full(len(vertices), 2, np.int8)
    level[::16], level[::256] = 1, 0
    return vertices.astype(np.int32, copy=False)[np.argsort(level, kind="stable")]


@numba.njit(cache=True, nogil=True)
def walk(places: NDArray, corners: NDArray, across: NDArray, start: int, x: Whole, y: Whole) -> int:
    """The triangle that holds a position, found by stepping towards it from another."""
    at = start
    while True:
        a, b, c = corners[at, 0], corners[at, 1], corners[at, 2]
        ax, ay, bx, by = places[a, 0] - x, places[a, 1] - y, places[b, 0] - x, places[b, 1] - y
        cx, cy = places[c, 0] - x, places[c, 1] - y
        if bx * cy < by * cx:
            at = across[at, 0]
        elif cx * ay < cy * ax:
            at = across[at, 1]
        elif ax * by < ay * bx:
            at = across[at, 2]
        else:
            return at


@numba.njit(cache=True, nogil=True)
def _insert(places: NDArray, corners: NDArray, across: NDArray, used: NDArray, vertices: NDArray) -> None:
    """Split the triangle under each vertex in three, and flip the edges around it until all are Delaunay.

    The new vertex is corner 0 of each triangle on the stack. A vertex on an edge makes a flat triangle, which
    the first flip removes.
    """
    stack, at = np.empty(len(places) + 3, np.int32), 0
    for new in vertices:
        x, y = np.int64(places[new, 0]), np.int64(places[new, 1])
        at = walk(places, corners, across, at, x, y)
        u, v, w = corners[at, 0], corners[at, 1], corners[at, 2]
        past_v, past_w, second, third = across[at, 1], across[at, 2], used[0], used[0] + 1
        used[0] += 2
        _set(corners, at, new, v, w)
        _set(corners, second, new, w, u)
        _set(corners, third, new, u, v)
        _set(across, at, across[at, 0], second, third)
        _set(across, second, past_v, third, at)
        _set(across, third, past_w, at, second)
        _replace(across, past_v, at, second)
        _replace(across, past_w, at, third)
        stack[0], stack[1], stack[2] = at, second, third
        depth = 3
        while depth > 0:
            depth -= 1
            this = stack[depth]
            other = across[this, 0]
            if other < 0:
                continue
            side = 0 if across[other, 0] == this else 1 if across[other, 1] == this else 2
            b, c, far = corners[this, 1], corners[this, 2], corners[other, side]
            bx, by, cx, cy = places[b, 0] - x, places[b, 1] - y, places[c, 0] - x, places[c, 1] - y
            fx, fy = places[far, 0] - x, places[far, 1] - y
            lifted = (bx * bx + by * by) * (cx * fy - cy * fx) + (cx * cx + cy * cy) * (fx * by - fy * bx)
            if lifted + (fx * fx + fy * fy) * (bx * cy - by * cx) >= 0:
                continue
            below, above, past_b = (
                across[other, (side + 1) % 3],
                across[other, (side + 2) % 3],
                across[this, 1],
            )
            _set(corners, this, new, b, far)
            _set(corners, other, new, far, c)
            _set(across, this, below, other, across[this, 2])
            _set(across, other, above, past_b, this)
            _replace(across, below, other, this)
            _replace(across, past_b, this, other)
            stack[depth], stack[depth + 1] = this, other
            depth += 2


@numba.njit(cache=True, nogil=True)
def _set(table: NDArray, row: int, first: int, second: int, third: int) -> None:
    table[row, 0], table[row, 1], table[row, 2] = first, second, third


@numba.njit(cache=True, nogil=True)
def _replace(across: NDArray, triangle: int, old: int, new: int) -> None:
    if triangle >= 0:
        across[triangle, 0 if across[triangle, 0] == old else 1 if across[triangle, 1] == old else 2] = new


@numba.njit(cache=True, nogil=True, error_model="numpy")
def plane(
    places: NDArray, z: NDArray, a: int, b: int, c: int, x: float, y: float
) -> tuple[float, float, int]:
    """The height of a triangle at a position, the square of its gradient, and its nearest corner.

    Outside the hull, where a corner belongs to the frame, it is the height of the nearest place on the hull.
    """
    a, b, c = max(a, b, c), a + b + c - max(a, b, c) - min(a, b, c), min(a, b, c)
    if b < FRAME:
        return z[a], 0.0, a
    bx, by, bz = float(places[b, 0] - places[a, 0]), float(places[b, 1] - places[a, 1]), z[b] - z[a]
    x, y = x - places[a, 0], y - places[a, 1]
    to_a, to_b = x * x + y * y, (x - bx) ** 2 + (y - by) ** 2
    nearest = a if to_a < to_b else b
    if c < FRAME:
        return z[a] + bz * min(max((x * bx + y * by) / (bx * bx + by * by), 0.0), 1.0), 0.0, nearest
    cx, cy, cz = float(places[c, 0] - places[a, 0]), float(places[c, 1] - places[a, 1]), z[c] - z[a]
    per_area = 1 / (bx * cy - by * cx)
    east, north = (bz * cy - cz * by) * per_area, (cz * bx - bz * cx) * per_area
    nearest = nearest if min(to_a, to_b) < (x - cx) ** 2 + (y - cy) ** 2 else c
    return z[a] + east * x + north * y, east * east + north * north, nearest
