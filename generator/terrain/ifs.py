"""Terrain as the attractor of an iterated function system: a fractal interpolation surface.

The triangle (0, 0), (1, 0), (0, 1) is cut into tiles with random heights at their corners, and each affine
map shrinks the whole surface onto one tile. The outline stays at height 0, so the copies meet without a step.
"""

import math

import numpy as np
from numpy.typing import NDArray

_INSET = 1e-9
"""Keeps a point on the triangle's edge from rounding to a tile outside it."""


def terrain_maps(rng: np.random.Generator, cuts: int, hurst: float) -> NDArray[np.float64]:
    """The (cuts ** 2, 3, 4) maps of a random surface with heights near 1; ``cuts`` is 3 or more."""
    u, v = np.indices((cuts + 1, cuts + 1))
    knots = rng.standard_normal(u.shape) * ((u > 0) & (v > 0) & (u + v < cuts))
    upright = np.argwhere(u + v < cuts)[:, None] + [(0, 0), (1, 0), (0, 1)]
    inverted = np.argwhere(u + v < cuts - 1)[:, None] + [(1, 1), (0, 1), (1, 0)]
    tiles: NDArray[np.intp] = np.concatenate([upright, inverted], dtype=np.intp)
    turns = rng.random((len(tiles), 3)).argsort(axis=1)
    tiles = np.take_along_axis(tiles, turns[..., None], axis=1)
    corners = np.dstack([tiles / cuts, knots[tiles[..., 0], tiles[..., 1]]])
    vertical = np.outer(rng.choice([-1, 1], len(tiles)) * cuts**-hurst, [0, 0, 1])
    first = corners[:, 0]
    return np.stack([corners[:, 1] - first, corners[:, 2] - first, vertical, first], axis=2)


def attractor_heights(
    maps: NDArray[np.float64], xy: NDArray[np.float64], detail: float
) -> NDArray[np.float64]:
    """The (n,) heights of ``terrain_maps``' surface at (n, 2) points, down to features of size ``detail``.

    This runs the chaos game backwards: a point's tile names the last map that led to it. So a small window
    costs no more than its own points.
    """
    cuts = math.isqrt(len(maps))
    owner = np.zeros(2 * cuts**2, np.intp)
    middles = maps[:, :2, :2].sum(axis=2) / 3 + maps[:, :2, 3]
    owner[_tile(middles[:, 0], middles[:, 1], cuts)] = np.arange(len(maps))
    terms = np.ascontiguousarray(maps.reshape(-1, 12).T)
    x, y = xy.T
    height, weight = np.zeros(len(xy)), np.ones(len(xy))
    for _ in range(math.ceil(-math.log(detail, cuts))):
        xx, xy_, _, x0, yx, yy, _, y0, zx, zy, zz, z0 = terms.take(owner.take(_tile(x, y, cuts)), axis=1)
        x, y, area = x - x0, y - y0, xx * yy - xy_ * yx
        x, y = (yy * x - xy_ * y) / area, (xx * y - yx * x) / area
        x, y = np.maximum(x, 0), np.maximum(y, 0)  # each step magnifies the rounding of a point on an edge
        x, y = (x, y) / np.maximum(x + y, 1)
        height += weight * (zx * x + zy * y + z0)
        weight *= zz
    return height


def _tile(x: NDArray[np.float64], y: NDArray[np.float64], cuts: int) -> NDArray[np.intp]:
    x, y = x * (cuts - 3 * _INSET) + _INSET, y * (cuts - 3 * _INSET) + _INSET
    u, v = x.astype(np.intp), y.astype(np.intp)
    return 2 * (u * cuts + v) + (x + y > u + v + 1)
