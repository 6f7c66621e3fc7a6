"""One block's terrain, and the role that it gives to each point."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference import structures
from fractalgen.trainer.inference.cells import CellGrid, LowPoints, Part
from fractalgen.trainer.inference.evidence import CERTAIN, ROLE, ROLES, TERRAIN, WET, Evidence, Role
from fractalgen.trainer.inference.ground import GroundRules, grow, triangulate
from fractalgen.trainer.inference.labels import Tally, Vertices, place
from fractalgen.trainer.inference.outline import NEAR, Outline
from fractalgen.trainer.inference.surface import Lift, Surface, cells_of
from fractalgen.trainer.inference.water import Water, find_water
from fractalgen.trainer.inference.windows import highest_near, lowest_near

_DRY, _SHORE, _OPEN_WATER = range(3)


@dataclass(frozen=True, kw_only=True, eq=False)
class SettledBlock:
    """A surface, and the rasters from which ``roles`` follow."""

    surface: Surface
    evidence: Evidence
    placed: NDArray[np.uint8]
    becomes: NDArray[np.uint8]
    wetness: NDArray[np.uint8]

    @classmethod
    def of(
        cls,
        parts: Callable[[], Iterable[Part]],
        evidence: Evidence,
        placed: NDArray[np.uint8],
        grid: CellGrid,
        *,
        split: int,
        rules: GroundRules | None,
        outline: Outline | None = None,
    ) -> Self:
        """Find the terrain in two passes over the points.

        Args:
            placed: Room for a byte for each row of the evidence, which is needed until the next block.
            split: The cells of the surface along one of the grid.
            rules: None if only the ground that is final counts.
        """
        low = LowPoints.of(parts(), evidence, grid)
        ground = grow(low, rules) if rules else triangulate(low)
        surface, z = Surface.of(low, ground, split), low.raster(low.z, ground.chosen, np.nan)
        floor, ceiling = lowest_near(np.fmin(z, np.inf)), highest_near(np.fmax(z, -np.inf))
        vertices = Vertices(z.ravel(), floor.ravel(), ceiling.ravel())
        tally, lift = Tally.empty(z.size), Lift(surface)
        doubtful = CERTAIN * (rules.doubtful if rules else 0.5)
        for points, own in parts():
            above = points[:, 2] - surface.at(points)
            roles = place(points, own, cells_of(points, grid), above, evidence, vertices, tally, doubtful)
            placed.put(own, roles)
            if ground.chosen.any():
                lift.add(points, above, (roles if rules else evidence[:, ROLE][own]) == Role.GROUND.value)
        lift.apply()

        counts, highest, wet = Tally._make(values.reshape(*grid.shape, -1) for values in tally)
        terrain = np.mean([surface.heights[i::split, j::split] for i, j in np.ndindex(split, split)], axis=0)
        occupied = counts @ np.ones(ROLES, np.int32) > 0
        near, seen = highest_near(occupied, NEAR), counts[..., Role.GROUND] > 0
        water = find_water(terrain, seen, wet, ~occupied, grid.side)
        _level(surface, water.level if rules else np.where(np.isnan(z), water.level, np.nan), split)
        covered = outline.covered(grid, near, ~np.isnan(water.level)) if outline else near
        becomes = structures.review(counts, highest, terrain, lowest_near(near, NEAR + 1), grid.side)
        return cls(
            surface=replace(surface, covered=covered),
            evidence=evidence,
            placed=placed,
            becomes=becomes.reshape(-1, ROLES),
            wetness=_wetness(water, seen).ravel(),
        )

    def roles(self, points: NDArray[np.float64], rows: NDArray[np.uint32]) -> NDArray[np.uint8]:
        """(n,) final roles of points that the block was made from."""
        cells = cells_of(points, self.surface.outline)
        return _roles(rows, cells, self.evidence, self.placed, self.becomes, self.wetness)


def _level(surface: Surface, level: NDArray[np.float64], split: int) -> None:
    known = ~np.isnan(level)
    if known.any():
        for i, j in np.ndindex(split, split):
            np.copyto(surface.heights[i::split, j::split], level, where=known)


def _wetness(water: Water, seen: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """On the shore each point's own probability decides, and in open water all are water."""
    shore = highest_near(water.cells)
    return shore.astype(np.uint8) + (shore & ~highest_near(seen & ~water.cells))


@numba.njit(cache=True, nogil=True)
def _roles(
    rows: NDArray, cells: NDArray, evidence: NDArray, placed: NDArray, becomes: NDArray, wetness: NDArray
) -> NDArray:
    roles = np.empty(len(rows), np.uint8)
    for i, row in enumerate(rows):
        roles[i], wet = becomes[cells[i], placed[row]], wetness[cells[i]]
        if wet == _DRY or roles[i] != Role.GROUND or evidence[row, ROLE] == Role.GROUND:
            continue
        if wet == _OPEN_WATER or 2 * evidence[row, WET] > evidence[row, TERRAIN]:
            roles[i] = Role.WATER
    return roles
