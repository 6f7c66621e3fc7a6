"""FractalNoiseMix: an instance of a category is mostly its own points, and the rest another category's."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fractalgen.generator.shapes.categories import Categories
from fractalgen.generator.shapes.ifs import play
from fractalgen.generator.support.randomness import SEEDS, uniform


def instance(
    table: Categories, category: int, index: int, count: int, *, iterations: int, noise: float
) -> NDArray[np.float64]:
    """(count, 3) points of instance ``index`` of a category, with the share ``noise`` of foreign ones last.

    A smaller count gives a random subset of the same instance; the largest is ``iterations``.
    """
    if count > iterations:
        raise ValueError(f"an orbit of {iterations} points cannot give {count}")
    key = int(uniform(table.seeds[category], -1 - index) * SEEDS)  # the orbit itself counts up from 0
    categories = len(table.seeds)
    minor = (category + 1 + int(uniform(key, -1) * (categories - 1))) % categories
    points, orbit = np.empty((count, 3)), np.empty((iterations, 3))
    own = count - round(count * noise)
    for row, part in ((category, points[:own]), (minor, points[own:])):
        play(table.maps[row], table.shares[row], table.seeds[row], orbit)
        _draw(orbit, table.centres[row], table.scales[row], key ^ row, part)
    return points


@njit(cache=True, nogil=True)
def _draw(orbit: NDArray, centre: NDArray, scale: float, seed: int, points: NDArray) -> None:
    """Fill ``points`` from the orbit without replacement, which uses the orbit up."""
    for step in range(len(points)):
        chosen = step + int(uniform(seed, step) * (len(orbit) - step))
        for axis in range(3):
            points[step, axis] = (orbit[chosen, axis] - centre[axis]) * scale
            orbit[chosen, axis] = orbit[step, axis]
