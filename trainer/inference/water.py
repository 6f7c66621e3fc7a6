"""Water bodies: wet cells that are joined, lie no higher than their banks, and are made level."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.outline import NEAR
from fractalgen.trainer.inference.regions import Regions
from fractalgen.trainer.inference.windows import highest_near, sum_near

_LEAST_AREA = 10.0  # square metres
_RIPPLE = 0.2  # metres
_POSSIBLE, _SPREADING = 0.1, 0.25
"""Water spreads over level cells of this probability, if the network calls this share of them water."""
_LEAKING = 0.2  # the share of its banks that lie lower, from which a wet patch is land
_RISING, _BANK_CELLS, _DARK = 0.2, 3, 0.02
"""A wet patch is a level field, unless this share of its banks rises within so many cells, or this share
of its area has no returns."""
_LEVEL = 0.5  # metres between the low and high parts of a lake. A river falls by more, and is left to fall
_LEAST_VOID = 400.0  # square metres without returns that are a lake if their shore is level


class Water(NamedTuple):
    """Rasters.

    Attributes:
        cells: The cells with returns from a water body.
        level: The metres of still water, in those and in its cells without returns; NaN elsewhere.
    """

    cells: NDArray[np.bool_]
    level: NDArray[np.float64]


def find_water(
    z: NDArray[np.float64],
    seen: NDArray[np.bool_],
    wet: NDArray[np.int32],
    empty: NDArray[np.bool_],
    side: float,
) -> Water:
    """Find the water bodies of a block.

    Args:
        z: The height of the terrain.
        seen, empty: The cells with points on the terrain, and those without any point.
        wet: (rows, columns, 2) as in ``Tally``.
        side: That of a cell, in metres.
    """
    damp = _damp(z, seen, wet) if wet[..., 1].any() else np.zeros_like(seen)
    voids = Regions(highest_near(~highest_near(~empty, NEAR), NEAR))
    outside = voids.mask(voids.at_edge())
    dark = (voids.numbers > 0) & ~outside
    if not (damp.any() or dark.any()):
        return Water(damp, np.full(z.shape, np.nan))
    bodies = Regions(highest_near(damp | dark))
    banks = (bodies.numbers > 0) & seen & ~damp

    beside = highest_near(np.where(damp, z, -np.inf), 2)
    judged = banks & (beside > -np.inf)
    leaks = bodies.sum(judged & (z < beside - _RIPPLE)) > _LEAKING * bodies.sum(judged)
    area = bodies.sum(damp | dark) * side**2
    rising = judged & (highest_near(np.where(seen, z, -np.inf), _BANK_CELLS) > beside + _RIPPLE)
    held = (bodies.sum(rising) > _RISING * bodies.sum(judged)) | (bodies.sum(dark) * side**2 > _DARK * area)
    real = (bodies.sum(damp) > 0) & held & ~leaks & ((area >= _LEAST_AREA) | (bodies.sum(outside) > 0))
    cells = damp & bodies.mask(real)

    low, middle, high = bodies.quantiles(cells, z, 0.1, 0.5, 0.9)
    levels = np.where(high - low < _LEVEL, middle, np.nan)
    low, middle = bodies.quantiles(banks, z, 0.1, 0.5)
    levels = np.where(
        ~real & (bodies.sum(dark) * side**2 >= _LEAST_VOID) & (middle - low < _RIPPLE), low, levels
    )
    level = np.where(cells | dark | ~highest_near(banks), levels.take(bodies.numbers), np.nan)

    # A void at the edge may be a lake or the end of the survey, so it counts only where it lies at the level.
    shores = Regions(highest_near(outside))
    [lake] = shores.quantiles(~np.isnan(level) & (shores.numbers > 0), level, 0.5).take(
        shores.numbers, axis=1
    )
    return Water(cells, np.where(outside & np.isnan(level) & (np.abs(z - lake) < _RIPPLE), lake, level))


def _damp(z: NDArray[np.float64], seen: NDArray[np.bool_], wet: NDArray[np.int32]) -> NDArray[np.bool_]:
    """The cells that the network calls water, and those at their level to which it may have spread."""
    terrain, water = sum_near(wet[..., 0], 2), sum_near(wet[..., 1], 2)
    damp, moist = (2 * water > terrain) & (4 * wet[..., 1] > wet[..., 0]), water > _POSSIBLE * terrain
    pools = Regions(moist)
    [middle] = pools.quantiles(damp, z, 0.5)
    even = seen & moist & (np.abs(z - middle.take(pools.numbers)) < _RIPPLE / 2)
    return damp | (even & pools.mask(pools.sum(damp) > _SPREADING * pools.sum(even)))
