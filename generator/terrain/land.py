"""The bare earth of a scene, as rasters that earthworks change in place."""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import earthworks
from fractalgen.generator.terrain.earthworks import Raster
from fractalgen.generator.terrain.footprint import Footprint

MARGIN = 8.0
"""Metres of land beyond each edge of the tile."""
WALL = 25.0
"""The gradient of a bank that is a retaining wall or a quay."""


class Use(IntEnum):
    """What a cell is used for. Later works give way to higher uses."""

    WILD = 0
    FIELD = 1
    GARDEN = 2
    PAVED = 3
    BUILT = 4
    STREET = 5
    TRUNK = 6
    WATER = 7
    RESERVED = 8  # a site that streets go round


class Land:
    """Square rasters indexed [y, x], centred on the origin.

    Attributes:
        height: float32, metres.
        use: float32, each cell's ``Use``.
        grass_height: float32, the height in metres of grass, crops or heath.
    """

    def __init__(self, width: float, cell: float) -> None:
        self.width, self.cell = width, cell
        self.size = math.ceil((width + 2 * MARGIN) / cell) + 1
        self.half = (self.size - 1) * cell / 2
        self.axis = np.linspace(-self.half, self.half, self.size, dtype=np.float32)
        self.height, self.use, self.grass_height = np.zeros((3, self.size, self.size), np.float32)

    def covers(self, footprint: Footprint) -> bool:
        """Whether the footprint may reach into the tile."""
        reach = (self.width + max(footprint.length, footprint.width) + MARGIN) / 2
        return abs(footprint.x) < reach and abs(footprint.y) < reach

    def level(self, footprint: Footprint) -> float:
        """The height at the footprint's centre."""
        return earthworks.height_at(self.height, self.cell, footprint.x, footprint.y)

    def plane(self, footprint: Footprint) -> tuple[float, float, float]:
        """The footprint's mean height, and its gradients along and across."""
        return earthworks.plane(self.height, self.cell, *footprint)

    def levels(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
        """The heights at (n,) points."""
        heights = np.empty(len(x))
        earthworks.heights_at(self.height, self.cell, np.array(x), np.array(y), heights)
        return heights

    def values(self, raster: NDArray, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray:
        """A raster's cells nearest to the points."""
        column, row = (
            np.clip((v + self.half) / self.cell + 0.5, 0, self.size - 1).astype(int) for v in (x, y)
        )
        return raster[row, column]

    def highest_use(self, footprint: Footprint) -> float:
        return earthworks.highest(self.use, self.cell, *footprint)

    def claim(self, footprint: Footprint, use: Use, grass_height: float = 0.0) -> None:
        """Give the footprint's cells of this use or a lower one a use and a grass height."""
        earthworks.claim(self.use, self.grass_height, self.cell, *footprint, float(use), float(grass_height))

    def grade(
        self,
        footprint: Footprint,
        level: float,
        rise: tuple[float, float] = (0.0, 0.0),
        *,
        bank: float,
        over: Use,
    ) -> None:
        """Cut and fill the footprint to a plane, with banks down or up to the land around.

        Args:
            level: The plane's height at the centre.
            rise: Its gradients along and across.
            bank: The gradient of the banks.
            over: The highest use that may be dug.
        """
        earthworks.grade(self.height, self.use, self.cell, *footprint, level, *rise, bank, float(over))

    def along(self, yaw: float) -> Raster:
        """Each cell's distance from the centre in a direction."""
        return math.cos(yaw) * self.axis + math.sin(yaw) * self.axis[:, None]

    def gradient(self) -> Raster:
        """Each cell's steepness, as rise over run."""
        north, east = np.gradient(self.height, self.cell)
        return np.sqrt(north * north + east * east)

    def patches(self, rng: Rng, share: float) -> NDArray[np.bool_]:
        """A mask of about this share of the wild land."""
        wild = self.use == float(Use.WILD)
        if share >= 1:
            return wild
        noise = self.noise(rng, rng.log_uniform(20, 150))
        sample = np.sort(noise[::8, ::8], axis=None)
        return wild & (noise < sample[int(share * len(sample))])

    def scatter(
        self, rng: Rng, spacing: float, mask: NDArray[np.bool_], beyond: float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """The x and y of the points of a shaken grid that fall on the mask, or ``beyond`` its edge."""
        axis = np.arange(-self.half - beyond, self.half + beyond, spacing)
        x, y = rng.arrays.uniform(-0.6, 0.6, (2, len(axis), len(axis))) * spacing
        x, y = (x + axis).ravel(), (y + axis[:, None]).ravel()
        inside = self.values(mask, x, y)
        return x[inside], y[inside]

    def noise(self, rng: Rng, wavelength: float) -> Raster:
        """Smooth noise with a standard deviation of about 1."""
        knots = min(int(4 * self.half / wavelength), self.size) + 4
        return 2 * self.resampled(rng.arrays.standard_normal((knots, knots), np.float32))

    def resampled(self, coarse: NDArray[np.floating]) -> Raster:
        """A square raster stretched over the land, as a cubic B-spline."""
        raster = np.asarray(coarse, np.float32)
        for _ in range(2):
            source, raster = raster.T.copy(), np.empty((self.size, len(raster)), np.float32)
            earthworks.stretch(source, raster)
        return raster
