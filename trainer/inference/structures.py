"""Buildings, bridges, wires and poles, judged whole: a region that cannot be one takes another role."""

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.evidence import ROLES, Role
from fractalgen.trainer.inference.regions import Regions

_LEAST_AREA, _LEAST_HEIGHT, _AT_GROUND = 5.0, 1.5, 0.5
"""Of a building, in square metres and metres. One that is nowhere higher than the last is ground."""
X = {}


def review(
    counts: NDArray[np.int32],
    highest: NDArray[np.float32],
    terrain: NDArray[np.float64],
    unseen: NDArray[np.bool_],
    side: float,
) -> NDArray[np.uint8]:
    """(rows, columns, roles) the role that the points of each role take in each cell.

    Args:
        counts, highest: (rows, columns, roles) as in ``Tally``.
        terrain: The height of the terrain in each cell.
        unseen: The cells beyond which the survey has no points.
        side: That of a cell, in metres.
    """
    becomes = np.empty(counts.shape, np.uint8)
    becomes[...] = np.arange(ROLES)
    built, plants = counts[..., Role.BUILDING], counts[..., Role.VEGETATION]
    if built.any():
        regions, cells = Regions(built > 0), built > 0
        height = regions.highest(cells, highest[..., Role.BUILDING] - terrain)
        small = regions.sum(cells & (built > plants)) * side**2 < X.get("area", _LEAST_AREA)
        green = regions.sum(cells, plants) > regions.sum(cells, built) / 4
        verdict = np.select(
            [np.abs(height) < _AT_GROUND, small & green, small | (np.abs(height) < _LEAST_HEIGHT)],
            [Role.GROUND, Role.VEGETATION, Role.OTHER],
            Role.BUILDING,
        )
        becomes[..., Role.BUILDING] = verdict.take(regions.numbers)
    return becomes
