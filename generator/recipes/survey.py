"""The ``survey`` recipe: landscapes made from formulas, as an airborne scanner or camera sees them."""

import math
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.scene import Scale, Scene
from fractalgen.generator.objects import landscape, species, vegetation
from fractalgen.generator.objects.landscape import LANDSCAPES, LandUse
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.recipes import Assets
from fractalgen.generator.sensors import faults, processing
from fractalgen.generator.sensors.matching import Matcher, match
from fractalgen.generator.sensors.scanner import SPARSE, Scanner, band_at, scan
from fractalgen.generator.support.config import require
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import Land

REVISION = 2
NOTICE = "--recipe paper makes the paper's fractal scenes"
SCALE: Scale = "airborne"
RESOLUTION = 0.01

ASPRS = dict(zip(SurveyClass, (2, 5, 6, 9, 1, 1, 15, 14, 17, 7), strict=True))
CLASSES = ClassMap(
    tuple(PointClass(name=k.name.lower(), codes=(int(k),), asprs=ASPRS[k]) for k in SurveyClass)
)

POINTS = 40_000
"""The default mean size. Smaller scenes are sparser, and larger ones wider."""
DENSITY = (0.1, 1000.0)
DENSITIES = {
    (0.1, 0.25): 0.06, (0.25, 1.5): 0.23, (1.5, 8.0): 0.29, (8.0, 30.0): 0.33, (30.0, 100.0): 0.07,
    (100.0, 1000.0): 0.02,
}  # fmt: skip
"""Ranges of pulses per square metre, and their shares of the scenes."""
Sensor = Literal["laser", "photon", "matching"]
SENSORS: dict[Sensor, float] = {"laser": 0.945, "photon": 0.04, "matching": 0.015}
DENSE_SENSORS: dict[Sensor, float] = {"laser": 0.82, "photon": 0.05, "matching": 0.13}
DRONE_SENSORS: dict[Sensor, float] = {"laser": 0.6, "photon": 0.03, "matching": 0.37}
SENSORS_FROM = {30.0: DRONE_SENSORS, 3.0: DENSE_SENSORS, 0.0: SENSORS}
"""The shares of the sensors from each density up."""
NARROWEST, WIDEST = 40.0, 400.0
NARROWEST_DRONE_TILE = 20.0
"""Where the narrowest tile would be larger than the largest scene."""
LONGEST_HALL = 600.0
SMALL_TILE, SMALL_TILE_CHANCE, SMALL_TILE_DENSITY = (40.0, 60.0), 0.1, 4.0
WIDE_TILE_CHANCE = 0.03
PLAINS: dict[LandUse, float] = {"barren": 3, "farmland": 1, "industry": 1}
WIDE_HALL = (90.0, 400.0)
HALL_ROOM = 1.3
"""The least width of a scene over the length of the hall that is asked for."""
SIZE_SPREAD = (0.3, 1.8)
LARGEST_SCENE = 5.0
"""The pulses in the widest tiles, as a multiple of the mean number of points."""
ROOMY_SCENE = 3.0
"""The same for a tile that is widened to give large things room."""
POINTS_PER_PULSE = 0.92
SIZING_DRAWS = 2_000
MOST_PULSES = 20_000_000
FEWEST_POINTS = 10
"""A tile with fewer, such as one of open water, is drawn again."""
CELL = (0.15, 1.0)
"""The range of the land's cell, in metres. It follows the distance between pulses."""
MOST_CELLS = 500
"""Along the side of a tile so wide and sparse that its cells may be larger still."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """A setting that is left out is drawn for each scene."""

    points: int = POINTS
    """The mean number of points in a scene, unless both ``density`` and ``width`` are set."""
    density: float | None = None
    """Pulses per square metre."""
    width: float | None = None
    """The side of a scene, in metres. If it is set, scenes are whole squares."""
    slope: float | None = None
    """Degrees. The land is then one rough slope, with no cliffs, lakes or trunk routes."""
    land_use: LandUse | None = None
    sensor: Sensor | None = None
    """If it is left out and ``density`` or ``width`` is set, it is a laser scanner."""
    hall_length: float | None = None
    """Metres. A square hall this long, with a flat roof, then stands in the middle of each scene."""
    wide_halls: float = 0.0
    """The share of scenes that are given to such a hall, of a drawn length."""
    plains: float = 0.0
    """The share of scenes on dead level land, such as airfields and polders, which looks like water."""
    ground_band: tuple[float, float] = (0.08, 0.45)
    """Metres up to which plants are labelled as ground, in dense and in sparse surveys."""

    def __post_init__(self) -> None:
        limits = {
            "points": (1_000, 2_000_000),
            "density": DENSITY,
            "width": (20, 1_000),
            "slope": (0, 60),
            "wide_halls": (0, 1),
            "plains": (0, 1),
            "hall_length": (10, self.width or LONGEST_HALL),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            require(value is None or low <= value <= high, name, value, f"from {low:,} to {high:,}")
        require(
            self.land_use in (None, *LANDSCAPES), "land_use", self.land_use, f"one of {', '.join(LANDSCAPES)}"
        )
        require(self.sensor in (None, *SENSORS), "sensor", self.sensor, f"one of {', '.join(SENSORS)}")
        require(all(0 <= h <= 2 for h in self.ground_band), "ground_band", self.ground_band, "from 0 to 2")
        drawn = self.width is None and self.density is None
        require(drawn or not self.wide_halls, "wide_halls", self.wide_halls, "0 with a width or a density")
        if self.density is not None:
            side = self.width or max(HALL_ROOM * (self.hall_length or 0), NARROWEST)
            most = MOST_PULSES / side**2
            require(
                self.density <= most,
                "density",
                self.density,
                f"{most:.0f} or less in a scene {side:g} m wide",
            )


def prepare(config: Config, seed: int) -> Assets[Config]:
    arrays = {"species": species.breed(Rng(seed)), "pulses": np.array([_typical_pulses(config)])}
    return Assets(config=config, seed=seed, classes=CLASSES, arrays=arrays)


def scene(assets: Assets[Config], index: int) -> Scene:
    """A tile centred on the origin."""
    tiles = (_tile(assets, Rng(assets.seed, index, attempt)) for attempt in count(1))
    return next(tile for tile in tiles if len(tile) >= FEWEST_POINTS)


def _tile(assets: Assets[Config], rng: Rng) -> Scene:
    config = _special(assets.config, rng)
    land_use = config.land_use or landscape.draw_land_use(rng)
    density, width = _size(config, rng, land_use, float(assets.arrays["pulses"][0]))
    cell = _within((CELL[0], max(CELL[1], width / MOST_CELLS)), 0.9 / math.sqrt(density))
    site = Site(Land(width, cell), rng, density)
    landscape.compose(site, land_use, config.slope, config.hall_length)
    points = _sensed(site, assets, config.sensor or _draw_sensor(config, rng, density))
    if rng.chance(processing.NO_INTENSITY_CHANCE):
        points.columns["intensity"][:] = 0
    if not (config.width or config.density or assets.config.slope is not None):
        points = processing.processed(rng, points, site.land, density < SPARSE)
    return points if config.width else processing.clipped(rng, points, width)


def _draw_sensor(config: Config, rng: Rng, density: float) -> Sensor:
    if config.width or config.density:
        return "laser"
    return rng.choice(next(shares for least, shares in SENSORS_FROM.items() if density >= least))


def _sensed(site: Site, assets: Assets[Config], sensor: Sensor) -> Scene:
    """The site's points, with the faults of the sensor."""
    rng, density, bands = site.rng, site.density, assets.config.ground_band
    foliage = vegetation.grow(site), assets.arrays["species"]
    if sensor == "matching":
        points = match(site, *foliage, Matcher.draw(rng, density, band_at(density, bands)))
        return faults.add_faults(rng, points, site.land, faults.MATCHING)
    scanner = Scanner.draw(rng, density, bands)
    if sensor == "photon":
        points = scan(site, *foliage, scanner.counting_photons(rng))
        return faults.add_faults(rng, points, site.land, faults.PHOTON_COUNTING)
    return faults.add_faults(rng, scan(site, *foliage, scanner), site.land, faults.LASER)


def _special(config: Config, rng: Rng) -> Config:
    """The settings of one scene, which may be a plain or be given to a wide hall."""
    if config.plains and rng.chance(config.plains):
        return replace(config, slope=0.0, land_use=rng.choice(PLAINS))
    if config.wide_halls and rng.chance(config.wide_halls):
        slope = rng.choice({0.0: 1, rng.uniform(0, 3): 1})
        return replace(config, slope=slope, land_use="hall", hall_length=rng.log_uniform(*WIDE_HALL))
    return config


def _typical_pulses(config: Config) -> float:
    """The typical size that gives the mean asked for, once the limits on width and density have acted."""
    typical = float(config.points)
    for _ in range(12):
        rng = Rng(0)
        land_uses = [config.land_use or landscape.draw_land_use(rng) for _ in range(SIZING_DRAWS)]
        density, width = np.transpose([_size(config, rng, land_use, typical) for land_use in land_uses])
        typical *= config.points / (POINTS_PER_PULSE * float(np.mean(density * width**2)))
    return typical


def _size(config: Config, rng: Rng, land_use: LandUse, typical: float) -> tuple[float, float]:
    """The density and the width of a scene, given the pulses in a typical one."""
    pulses = typical * rng.uniform(*SIZE_SPREAD)
    if config.width:
        return config.density or _within(DENSITY, pulses / config.width**2), config.width
    most = LARGEST_SCENE * config.points
    room, hall = LANDSCAPES[land_use].room, HALL_ROOM * (config.hall_length or 0)
    wanted = hall or (rng.log_uniform(*room) if room else NARROWEST_DRONE_TILE)
    drawn = rng.log_uniform(*rng.choice(DENSITIES)) * min(config.points / POINTS, 1)
    limit = (ROOMY_SCENE * config.points if room or hall else most) / wanted**2
    density = config.density or _within(DENSITY, min(drawn, limit))
    if density > SMALL_TILE_DENSITY and rng.chance(SMALL_TILE_CHANCE):
        pulses = min(pulses, density * rng.uniform(*SMALL_TILE) ** 2)
    elif rng.chance(WIDE_TILE_CHANCE):
        pulses = most
    largest = math.sqrt(most / density)
    least = max(min(max(wanted, NARROWEST), largest), hall, NARROWEST_DRONE_TILE)
    return density, max(min(math.sqrt(pulses / density), WIDEST), least)


def _within(limits: tuple[float, float], value: float) -> float:
    return min(max(value, limits[0]), limits[1])
