"""Delaunay triangulation by insertion and edge flips. Qhull would cost more than reading the file."""

import numba
import numpy as np
from numpy.typing import NDArray

_STEP = 0.01  # metres; on whole numbers the test of a point's side is exact
_REACH = 2**27  # steps from the median, so that the products fit 64 bits
_ROUNDING = 1e-14
_ROUNDS = (4096, 256, 16)
"""Every so many points go in first, which keeps the triangles that later ones split well shaped."""


def triangulate(xy: NDArray[np.float64]) -> NDArray[np.int32]:
    """(t, 3) anticlockwise corners, as rows of (n, 2) points in metres. Of coincident points, one is used."""
    if len(xy) < 3:
        return np.empty((0, 3), np.int32)
    whole = np.rint((xy - np.median(xy[:: len(xy) // 1000 + 1], axis=0).round()) / _STEP)
    whole = whole.clip(-_REACH, _REACH).astype(np.int64)
    order = np.argsort(_z_order(whole + _REACH))
    rounds = np.zeros(len(xy), np.int8)
    for stride in _ROUNDS:
        rounds[::stride] -= 1
    order = order[np.argsort(rounds, kind="stable")].astype(np.int32)
    enclosing = np.array([[-4, -2], [4, -2], [0, 4]]) * _REACH
    corners = _insert(np.vstack([enclosing, whole.take(order, axis=0)]))
    return order[corners[(corners[:, 0] > 2) & (corners[:, 1] > 2) & (corners[:, 2] > 2)] - 3]


def _z_order(whole: NDArray[np.int64]) -> NDArray[np.int64]:
    for shift in (16, 8, 4, 2, 1):
        whole = (whole | whole << shift) & (2**64 - 1) // (2**shift + 1)
    return whole[:, 0] | whole[:, 1] << 1


@numba.njit(cache=True, nogil=True)
def _insert(points: NDArray) -> NDArray:
    """Triangulate points that lie within the first three. ``across`` is the triangle opposite each corner."""
    corners, across = np.empty((2 * len(points), 3), np.int32), np.empty((2 * len(points), 3), np.int32)
    pending = np.empty(len(points) + 3, np.int32)
    _set(corners, across, 0, 0, 1, 2, -1, -1, -1)
    count, t = 1, 0
    for p in range(3, len(points)):
        k, passed = 0, 0
        while passed < 3:  # walk towards the point
            k = (k + 1) % 3
            if _side(points, corners[t, (k + 1) % 3], corners[t, (k + 2) % 3], p) < 0:
                t, passed = across[t, k], 0
            else:
                passed += 1
        a, b, c = corners[t, 0], corners[t, 1], corners[t, 2]
        if (_side(points, a, b, p) == 0) + (_side(points, b, c, p) == 0) + (_side(points, c, a, p) == 0) > 1:
            continue
        u, v, beyond_b, beyond_c = count, count + 1, across[t, 1], across[t, 2]
        _set(corners, across, t, p, b, c, across[t, 0], u, v)
        _set(corners, across, u, p, c, a, beyond_b, v, t)
        _set(corners, across, v, p, a, b, beyond_c, t, u)
        _redirect(across, beyond_b, t, u)
        _redirect(across, beyond_c, t, v)
        pending[0], pending[1], pending[2] = t, u, v
        count, waiting = count + 2, 3
        while waiting:  # each of these has the new point as its first corner
            waiting -= 1
            t = pending[waiting]
            u, a, b = across[t, 0], corners[t, 1], corners[t, 2]
            if u < 0:
                continue
            k = 0 if across[u, 0] == t else 1 if across[u, 1] == t else 2
            d = corners[u, k]
            if _side(points, a, b, p) == 0 or _in_circle(points, a, d, b, p):
                beyond_ad, beyond_db, beyond_bp = across[u, (k + 1) % 3], across[u, (k + 2) % 3], across[t, 1]
                _set(corners, across, t, p, a, d, beyond_ad, u, across[t, 2])
                _set(corners, across, u, p, d, b, beyond_db, beyond_bp, t)
                _redirect(across, beyond_ad, u, t)
                _redirect(across, beyond_bp, t, u)
                pending[waiting + 1] = u
                waiting += 2
    return corners[:count]


@numba.njit(cache=True, nogil=True)
def _set(corners: NDArray, across: NDArray, t: int, a: int, b: int, c: int, u: int, v: int, w: int) -> None:
    corners[t, 0], corners[t, 1], corners[t, 2] = a, b, c
    across[t, 0], across[t, 1], across[t, 2] = u, v, w


@numba.njit(cache=True, nogil=True)
def _redirect(across: NDArray, t: int, old: int, new: int) -> None:
    if t >= 0:
        across[t, 0 if across[t, 0] == old else 1 if across[t, 1] == old else 2] = new


@numba.njit(cache=True, nogil=True)
def _side(points: NDArray, a: int, b: int, p: int) -> int:
    """Above 0 if ``p`` lies to the left of the line from ``a`` to ``b``."""
    x, y = points[p, 0], points[p, 1]
    return (points[a, 0] - x) * (points[b, 1] - y) - (points[a, 1] - y) * (points[b, 0] - x)


@numba.njit(cache=True, nogil=True)
def _in_circle(points: NDArray, a: int, b: int, c: int, p: int) -> bool:
    """Whether ``p`` lies inside the circle through an anticlockwise triangle, by more than rounding."""
    total, size = 0.0, 0.0
    for _ in range(3):
        square = (points[a, 0] - points[p, 0]) ** 2 + (points[a, 1] - points[p, 1]) ** 2
        term = float(square) * float(_side(points, b, c, p))
        total, size, a, b, c = total + term, size + abs(term), b, c, a
    return total > _ROUNDING * size
