"""Water bodies: wet cells that are joined, lie no higher than their banks, and are made level."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.regions import Regions
from fractalgen.trainer.inference.windows import highest_near, sum_near

_LEAST_AREA = 10.0  # square metres
_RIPPLE = 0.1  # metres
_LEAKING = 0.2  # the share of its banks that lie lower, from which a wet patch is land
_LEVEL = 0.5  # metres between the low and high parts of a lake. A river falls by more, and is left to fall
_LEAST_VOID = 400.0  # square metres without returns that are a lake if their shore is level
X = {}


class Water(NamedTuple):
    """Rasters.

    Attributes:
        cells: The cells with returns from a water body.
        voids: The cells without returns that belong to one.
        level: Metres for both kinds; NaN elsewhere, and for running water.
    """

    cells: NDArray[np.bool_]
    voids: NDArray[np.bool_]
    level: NDArray[np.float64]


def find_water(
    z: NDArray[np.float32],
    wet: NDArray[np.int32],
    empty: NDArray[np.bool_],
    void: NDArray[np.bool_],
    side: float,
) -> Water:
    """Find the water bodies of a block.

    Args:
        z: The height of the terrain in the cells that have points on it; NaN in the others.
        wet: (rows, columns, 2) as in ``Tally``.
        empty, void: The cells without any point, and those of them that are far from any.
        side: That of a cell, in metres.
    """
    seen = ~np.isnan(z)
    damp = seen & (2 * sum_near(wet[..., 1], 2) > sum_near(wet[..., 0], 2)) & (4 * wet[..., 1] > wet[..., 0])
    open_water = empty & highest_near(void, 2)
    if not (damp.any() or void.any()):
        return Water(damp, void, np.full(z.shape, np.nan))
    bodies = Regions(highest_near(damp | open_water))
    inside = bodies.numbers > 0

    beside = highest_near(np.where(damp, z, -np.inf), 2)
    banks = inside & seen & ~damp
    judged = banks & (beside > -np.inf)
    leaks = bodies.sum(judged & (z < beside - _RIPPLE - 0.1)) > _LEAKING * bodies.sum(judged)
    area = bodies.sum(damp | open_water) * side**2
    real = (bodies.sum(damp) > 0) & ~leaks & (area >= _LEAST_AREA)

    low, middle, high = bodies.quantiles(damp, z, 0.1, 0.5, 0.9)
    level = np.where(real & (high - low < _LEVEL), middle, np.nan)
    low, middle = bodies.quantiles(banks, z, 0.1, 0.5)
    dark = ~real & ~bodies.at_edge() & (area >= _LEAST_VOID) & (middle - low < _LEVEL)
    level[dark] = low[dark]
    cells, voids = damp & bodies.mask(real), open_water & bodies.mask(real | dark)
    return Water(cells, voids, np.where(cells | voids, level.take(bodies.numbers), np.nan))
