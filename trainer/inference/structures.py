"""Buildings and bridges, judged in their setting: what cannot be one takes another role."""

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.evidence import ROLES, Role
from fractalgen.trainer.inference.regions import Regions
from fractalgen.trainer.inference.windows import highest_near, sum_near

_LEAST_AREA, _LEAST_HEIGHT, _AT_GROUND = 5.0, 1.5, 0.5
"""Of a building, in square metres and metres. One that is nowhere higher than the last is ground."""
_MAJORITY = 2  # times as many points of roof as of plants make a place a roof
_CLUTTER = 0.5  # metres above a roof that belong to it
_ABUTMENT = 1.0  # metres between a deck and ground that it meets
_LEAST_FLUSH_AREA = 20.0  # square metres of a deck with no clearance, as over a river without returns


def review(
    counts: NDArray[np.int32],
    highest: NDArray[np.float32],
    terrain: NDArray[np.float64],
    surveyed: NDArray[np.bool_],
    side: float,
) -> NDArray[np.uint8]:
    """(rows, columns, roles) the role that the points of each role take in each cell.

    Args:
        counts, highest: (rows, columns, roles) as in ``Tally``.
        terrain: The height of the terrain in each cell.
        surveyed: The cells near points, or enclosed by them.
        side: That of a cell, in metres.
    """
    becomes = np.empty(counts.shape, np.uint8)
    becomes[...] = np.arange(ROLES)
    built, plants = counts[..., Role.BUILDING].copy(), counts[..., Role.VEGETATION].copy()
    roofs, crowns = highest[..., Role.BUILDING].copy(), highest[..., Role.VEGETATION]
    if counts[..., Role.BRIDGE].any():
        becomes[..., Role.BRIDGE] = _decks(highest, terrain, surveyed, side)
    if built.any():
        becomes[..., Role.BUILDING] = verdicts = _buildings(built, plants, roofs - terrain, side)
        amid_roofs = sum_near(built * (verdicts == Role.BUILDING.value) - _MAJORITY * plants, 2) > 0
        on_roof = (crowns < highest_near(roofs) + _CLUTTER) & (crowns > terrain + _LEAST_HEIGHT)
        becomes[amid_roofs & on_roof, Role.VEGETATION] = Role.BUILDING
    return becomes


def _buildings(
    built: NDArray[np.int32], plants: NDArray[np.int32], heights: NDArray[np.float64], side: float
) -> NDArray[np.int64]:
    """The role of each cell's building points, from the area and the height of its region."""
    cells = built > 0
    regions = Regions(cells)
    height = np.abs(regions.highest(cells, heights))
    small = regions.sum(cells & (built > plants)) * side**2 < _LEAST_AREA
    green = regions.sum(cells, sum_near(_MAJORITY * plants - built)) > 0
    verdicts = np.select(
        [height < _AT_GROUND, small & green, small | (height < _LEAST_HEIGHT)],
        [Role.GROUND, Role.VEGETATION, Role.OTHER],
        Role.BUILDING,
    )
    verdicts[0] = Role.BUILDING
    return verdicts.take(regions.numbers)


def _decks(
    highest: NDArray[np.float32], terrain: NDArray[np.float64], surveyed: NDArray[np.bool_], side: float
) -> NDArray[np.int64]:
    """The role of each cell's bridge points. A deck runs onto the ground, or out of the survey."""
    deck, ground = highest[..., Role.BRIDGE].copy(), highest[..., Role.GROUND]
    cells, level = deck > -np.inf, highest_near(deck, 2)
    regions = Regions(level > -np.inf)
    with np.errstate(invalid="ignore"):
        meets = regions.sum(np.abs(ground - level) < _ABUTMENT) > 0
    leaves = regions.sum(~surveyed) > 0
    roofs, crowns = (regions.sum(highest[..., role] > -np.inf) for role in (Role.BUILDING, Role.VEGETATION))
    area = regions.sum(cells)
    flush = (regions.highest(cells, deck - terrain) < _AT_GROUND) & (area * side**2 < _LEAST_FLUSH_AREA)
    real = (meets | (leaves & (roofs < area / 4))) & (area * side**2 >= _LEAST_AREA)
    verdicts = np.select(
        [flush, real, crowns > roofs], [Role.GROUND, Role.BRIDGE, Role.VEGETATION], Role.BUILDING
    )
    return verdicts.take(regions.numbers)
