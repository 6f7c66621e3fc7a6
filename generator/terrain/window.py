"""The ground of one scene: a small window, in full detail, on a large fractal terrain."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.config import require
from fractalgen.generator.terrain.erosion import hydraulic_erosion, thermal_erosion
from fractalgen.generator.terrain.fbm import fbm
from fractalgen.generator.terrain.ifs import attractor_heights, terrain_maps

_RIM = 2
"""Cells that are made round a window and then dropped, since erosion leaves a grid's border as it is."""


@dataclass(frozen=True, kw_only=True)
class Terrain:
    """Lengths are metres. Each scene draws a value between the two numbers of a pair."""

    side: float = 250.0
    cells: int = 64
    relief: tuple[float, float] = (0.5, 6.0)
    hurst: tuple[float, float] = (0.7, 1.0)
    ifs_share: float = 0.2
    ifs_cuts: tuple[int, int] = (4, 6)
    strength: tuple[float, float] = (0.05, 0.3)
    settling: float = 0.5
    hydraulic_steps: int = 3
    talus: tuple[float, float] = (30.0, 45.0)
    thermal_steps: int = 10

    def __post_init__(self) -> None:
        for name, least, most in (
            ("relief", 0, 1000),
            ("hurst", 0.1, 1),
            ("ifs_cuts", 3, 32),
            ("strength", 0, 10),
            ("talus", 1, 89),
        ):
            low, high = pair = getattr(self, name)
            rule = f"a low and a high value from {least} to {most}"
            require(least <= low <= high <= most, f"terrain.{name}", pair, rule)
        for name, least, most in (
            ("side", 1, 10_000),
            ("cells", 16, 2048),
            ("ifs_share", 0, 1),
            ("settling", 0, 1),
            ("hydraulic_steps", 0, 1000),
            ("thermal_steps", 0, 10_000),
        ):
            value = getattr(self, name)
            require(least <= value <= most, f"terrain.{name}", value, f"from {least} to {most}")


def window_heights(terrain: Terrain, side: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """A square grid of heights with zero mean, indexed [y, x], whose outer nodes are ``side`` metres apart.

    The window is at most half as wide as the terrain.
    """
    cell = side / (terrain.cells - 2 * _RIM - 1)
    along = np.arange(terrain.cells) * cell
    margin = 2 * terrain.side / terrain.cells
    x, y = rng.uniform(margin, max(margin, terrain.side - margin - along[-1]), (2, 1)) + along
    surface = _ifs_window if rng.random() < terrain.ifs_share else _fbm_window
    heights = surface(terrain, x, y, rng)[_RIM:-_RIM, _RIM:-_RIM]
    return (heights - heights.mean()).astype(np.float32)


def _fbm_window(terrain: Terrain, x: NDArray, y: NDArray, rng: np.random.Generator) -> NDArray:
    """Erode the whole terrain on coarse cells, then add the waves that those cannot hold and erode again."""
    relief, hurst = rng.uniform(*terrain.relief), rng.uniform(*terrain.hurst)
    strength, talus = rng.uniform(*terrain.strength), rng.uniform(*terrain.talus)

    def erode(height: NDArray, cell: float) -> NDArray[np.float32]:
        carved = hydraulic_erosion(
            height, cell, strength=strength, settling=terrain.settling, steps=terrain.hydraulic_steps
        )
        return thermal_erosion(carved, cell, talus=talus, steps=terrain.thermal_steps)

    coarse, fine = terrain.side / terrain.cells, float(x[1] - x[0])
    whole = erode(relief * fbm(rng, terrain.cells, hurst), coarse)
    window = _cubic_rows(_cubic_rows(whole.T, x / coarse).T, y / coarse)
    detail = fbm(rng, terrain.cells, hurst, longest=2 * coarse / fine)
    return erode(window + detail * (relief * (2 / terrain.cells) ** hurst), fine)


def _ifs_window(terrain: Terrain, x: NDArray, y: NDArray, rng: np.random.Generator) -> NDArray:
    """The terrain is the largest square in the attractor, whose heights deviate by about a half."""
    maps = terrain_maps(rng, int(rng.integers(*terrain.ifs_cuts, endpoint=True)), rng.uniform(*terrain.hurst))
    xy = np.dstack(np.meshgrid(x, y)).reshape(-1, 2) / (2 * terrain.side)
    heights = attractor_heights(maps, xy, detail=math.dist(xy[0], xy[1]))
    return 2 * rng.uniform(*terrain.relief) * heights.reshape(len(y), len(x))


def _cubic_rows(grid: NDArray, rows: NDArray) -> NDArray:
    """Catmull-Rom interpolation of a grid at fractional row numbers."""
    whole = rows.astype(np.intp)
    t = (rows - whole)[:, None]
    a, b, c, d = grid.take(whole + np.arange(-1, 3)[:, None], axis=0, mode="clip")
    return b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
