"""The ``survey`` recipe: landscapes made from formulas, as an airborne scanner sees them."""

import math
from dataclasses import dataclass

import numpy as np

from fractalgen.generator.dice import Dice
from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.config import require
from fractalgen.generator.io.scene import Scale, Scene
from fractalgen.generator.objects import landscape, species, vegetation
from fractalgen.generator.objects.landscape import LANDSCAPES, LandUse
from fractalgen.generator.objects.site import Kind, Site
from fractalgen.generator.recipes import Assets
from fractalgen.generator.scanner import Scanner, scan
from fractalgen.generator.terrain.land import Land

SCALE: Scale = "airborne"
RESOLUTION = 0.01

ASPRS = dict(zip(Kind, (2, 5, 6, 9, 1, 1, 15, 14, 17, 7), strict=True))
CLASSES = ClassMap(tuple(PointClass(name=k.name.lower(), codes=(int(k),), asprs=ASPRS[k]) for k in Kind))

DENSITIES = {(0.1, 0.2): 0.04, (0.2, 1.5): 0.3, (1.5, 8.0): 0.26, (8.0, 30.0): 0.34, (30.0, 100.0): 0.06}
"""Ranges of pulses per square metre, and their shares of the scenes."""
NARROWEST, WIDEST = 40.0, 400.0
SMALL_TILE_CHANCE = 0.1
"""Of a tile at most half as wide again as the narrowest, in a survey dense enough for one."""
HALL_TILE = (130.0, 300.0)
SIZE_SPREAD = (0.3, 1.8)
LARGEST_SCENE = 5.0
"""The most pulses in a scene whose size is drawn, as a multiple of the mean number of points."""
PULSES_PER_POINT = 0.75
MOST_PULSES = 20_000_000
CELL = (0.2, 1.0)
"""The range of the land's cell, in metres. It follows the distance between pulses."""
CUT_OUTLINE_CHANCE = 0.12
GAP_CHANCE = 0.12


@dataclass(frozen=True, kw_only=True)
class Config:
    """A setting that is left out is drawn for each scene."""

    points: int = 40_000
    """The mean number of points in a scene, unless both ``density`` and ``width`` are set."""
    density: float | None = None
    """Pulses per square metre."""
    width: float | None = None
    """The side of a scene, in metres. If it is set, scenes are whole squares."""
    slope: float | None = None
    """Degrees. The land is then one rough slope, with no cliffs, lakes or trunk routes."""
    land_use: LandUse | None = None
    hall_length: float | None = None
    """Metres. A square hall this long, with a flat roof, then stands in the middle of each scene."""

    def __post_init__(self) -> None:
        limits = {
            "points": (1_000, 2_000_000),
            "density": (0.05, 200),
            "width": (20, 1_000),
            "slope": (0, 60),
            "hall_length": (10, self.width or WIDEST),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            require(value is None or low <= value <= high, name, value, f"from {low:,g} to {high:,.0f}")
        require(
            self.land_use in (None, *LANDSCAPES), "land_use", self.land_use, f"one of {', '.join(LANDSCAPES)}"
        )
        if self.density is not None:
            side = self.width or self.hall_length or NARROWEST
            most = MOST_PULSES / side**2
            require(
                self.density <= most,
                "density",
                self.density,
                f"{most:.0f} or less in a scene {side:g} m wide",
            )


def prepare(config: Config, seed: int) -> Assets[Config]:
    return Assets(config=config, seed=seed, classes=CLASSES, arrays={"species": species.breed(Dice(seed))})


def scene(assets: Assets[Config], index: int) -> Scene:
    """A tile centred on the origin."""
    config, dice = assets.config, Dice(assets.seed, index, 1)
    land_use = config.land_use or dice.pick({name: each.weight for name, each in LANDSCAPES.items()})
    density, width = _size(config, dice, land_use)
    site = Site(Land(width, min(max(0.9 / math.sqrt(density), CELL[0]), CELL[1])), dice, density)
    landscape.compose(site, land_use, config.slope, config.hall_length)
    crowns = vegetation.grow(site)
    points = scan(site, crowns, assets.arrays["species"], Scanner.draw(dice, density))
    return points if config.width else _trimmed(points, dice, width)


def _size(config: Config, dice: Dice, land_use: LandUse) -> tuple[float, float]:
    """The density and the width of a scene."""
    pulses = config.points * PULSES_PER_POINT * dice.between(*SIZE_SPREAD)
    narrowest = max(
        dice.between(*HALL_TILE) if land_use == "hall" else NARROWEST, 1.3 * (config.hall_length or 0)
    )
    density = config.density or min(
        dice.log_between(*dice.pick(DENSITIES)),
        LARGEST_SCENE * config.points / (config.width or narrowest) ** 2,
    )
    if narrowest == NARROWEST and density > 4 and dice.chance(SMALL_TILE_CHANCE):
        pulses = min(pulses, density * (NARROWEST * dice.between(1, 1.5)) ** 2)
    return density, config.width or max(min(math.sqrt(pulses / density), WIDEST), narrowest)


def _trimmed(points: Scene, dice: Dice, width: float) -> Scene:
    """Cut some tiles to a polygon, as at the edge of a survey, and leave a gap in some."""
    x, y, keep = points.xyz[:, 0], points.xyz[:, 1], np.ones(len(points), np.bool_)

    def across() -> np.ndarray:
        yaw = dice.angle()
        return (x * math.cos(yaw) + y * math.sin(yaw)) / width

    if dice.chance(CUT_OUTLINE_CHANCE):
        for _ in range(dice.count(1, 3)):
            keep &= across() < dice.between(0.15, 0.5)
    if dice.chance(GAP_CHANCE):
        band = np.abs(across() - dice.around(0.4)) < dice.log_between(0.01, 0.1)
        keep &= ~(band & (np.abs(across() - dice.around(0.3)) < dice.log_between(0.05, 1)))
    return points if keep.all() else points.take(keep)
