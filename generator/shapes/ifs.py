"""Iterated function systems in three dimensions, drawn by the chaos game."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from fractalgen.generator.support.randomness import uniform

DIVERGED = 1e9
"""An orbit that passes this distance from the origin is given up."""


def chaos_game(maps: ArrayLike, probabilities: ArrayLike, count: int, seed: int) -> NDArray[np.float64]:
    """The first ``count`` points, (count, 3), of an orbit from the origin. All NaN if it diverges.

    Args:
        maps: (k, 3, 4) affine maps, each a matrix and then a column of shifts.
        probabilities: (k,) weights of the maps, in any unit.
        count: Iterations.
        seed: From 0 to 2**63 - 1.
    """
    points = np.empty((count, 3))
    if not play(np.array(maps, np.float64, order="C"), thresholds(probabilities), int(seed), points):
        points[:] = np.nan
    return points


def determinants(maps: NDArray[np.float64]) -> NDArray[np.float64]:
    """The (..., k) factors by which (..., k, 3, 4) maps scale a volume: the paper's weights."""
    return np.abs((maps[..., 0] * np.cross(maps[..., 1], maps[..., 2])).sum(axis=-1))


def thresholds(weights: ArrayLike) -> NDArray[np.float64]:
    """The (..., k) running shares of (..., k) weights."""
    total = np.cumsum(weights, axis=-1, dtype=np.float64)
    return total / total[..., -1:]


@njit(cache=True, nogil=True)
def play(maps: NDArray, shares: NDArray, seed: int, points: NDArray) -> bool:
    """Fill the (n, 3) points with an orbit, given ``thresholds``; false as soon as it diverges."""
    x = y = z = 0.0
    for step in range(len(points)):
        draw, j = uniform(seed, step), 0
        for other in range(len(shares) - 1):  # counting has no branch to mispredict
            j += draw >= shares[other]
        x, y, z = (
            (maps[j, 0, 0] * x + maps[j, 0, 1] * y) + (maps[j, 0, 2] * z + maps[j, 0, 3]),
            (maps[j, 1, 0] * x + maps[j, 1, 1] * y) + (maps[j, 1, 2] * z + maps[j, 1, 3]),
            (maps[j, 2, 0] * x + maps[j, 2, 1] * y) + (maps[j, 2, 2] * z + maps[j, 2, 3]),
        )
        if abs(x) + abs(y) + abs(z) > DIVERGED:
            return False
        points[step, 0], points[step, 1], points[step, 2] = x, y, z
    return True
