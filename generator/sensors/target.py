"""A site made ready for rays, which the laser scanner and image matching both trace."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from fractalgen.generator.io.scene import Scene
from fractalgen.generator.objects.site import BLOCK_FIELDS, CLASS_BITS, Site
from fractalgen.generator.objects.species import CLOSED, clumps
from fractalgen.generator.objects.vegetation import CROWN_FIELDS
from fractalgen.generator.sensors import intensity, rays
from fractalgen.generator.terrain.land import Land, Raster

NO_HIT = -1e6


class Hits(NamedTuple):
    """What each pulse of a sweep met, as (pulses, ``rays.SLOTS``) arrays."""

    heights: NDArray[np.float32]
    tags: NDArray[np.int64]


class Target:
    """The land, blocks and crowns of a site, each with a reflectance."""

    def __init__(
        self,
        site: Site,
        blocks: NDArray[np.float64],
        crowns: NDArray[np.float64],
        species: NDArray[np.float32],
        grass_echo: float,
        crop_echo: float,
        water_echo: Raster,
    ) -> None:
        rng, land = site.rng, site.land
        self.rng, self.width, self.species = rng, land.width, species
        ground = intensity.land_reflectances(rng)
        self.blocks = intensity.with_reflectances(rng, blocks, ground)
        # With the tallest first, most pulses have ended before the crowns below are tried.
        crowns = crowns[np.argsort(-crowns[:, CROWN_FIELDS.index("top")], kind="stable")]
        closed = crowns[:, CROWN_FIELDS.index("species")] == CLOSED
        self.closed_crowns, self.open_crowns = crowns[closed], crowns[~closed]
        tops = (self.blocks[:, BLOCK_FIELDS.index("top")], crowns[:, CROWN_FIELDS.index("top")])
        self.summit = float(np.concatenate(tops).max(initial=NO_HIT))
        mottle = land.noise(rng, rng.log_uniform(3, 60))
        self.terrain = rays.Terrain(
            land.height, land.use, land.grass_height, _ceiling(land), mottle, water_echo, ground,
            float(land.cell), rng.uniform(0.05, 0.35), grass_echo, crop_echo,
        )  # fmt: skip

    def trace(
        self, sweep: rays.Sweep, pulses: NDArray, starts: NDArray, beam: float, water_share: float
    ) -> Hits:
        """Follow (n, 2) pulses that are sorted into the sweep's bins, whose first rows are ``starts``."""
        seed, shape = self.rng.seed, (len(pulses), rays.SLOTS)
        hits = Hits(np.full(shape, NO_HIT, np.float32), np.empty(shape, np.int64))
        rays.hit_land(sweep, pulses, *hits, self.terrain, water_share, seed())
        rays.hit_blocks(sweep, pulses, starts, *hits, self.blocks, beam, seed())
        rays.hit_closed_crowns(sweep, pulses, starts, *hits, self.closed_crowns, clumps(), seed())
        rays.hit_open_crowns(sweep, starts, *hits, self.open_crowns, self.species, seed())
        return hits


def labelled(
    xyz: NDArray[np.float64], tag: NDArray, number: NDArray, returns: NDArray, level: NDArray
) -> Scene:
    """Points from (n,) tags, return numbers, numbers of returns and intensities."""
    return Scene(
        xyz=xyz,
        codes=(tag & (2**CLASS_BITS - 1)).astype(np.uint16),
        columns={
            "instance": (tag >> CLASS_BITS).astype(np.uint32, copy=False),
            "return_number": number.astype(np.uint8),
            "number_of_returns": returns.astype(np.uint8),
            "intensity": level.astype(np.uint16),
        },
    )


def _ceiling(land: Land) -> Raster:
    highest = land.height
    for _ in range(2):
        blocks = -(-len(highest) // rays.CEILING_CELLS)
        pooled = highest[:: rays.CEILING_CELLS].copy()
        for shift in range(1, rays.CEILING_CELLS + 1):
            rows = highest[shift :: rays.CEILING_CELLS][:blocks]
            np.maximum(pooled[: len(rows)], rows, out=pooled[: len(rows)])
        highest = pooled.T
    return np.ascontiguousarray(maximum_filter(highest, 3))
