"""Seas, lakes, marshes, rivers, canals and ditches, and how their water returns pulses. Metres."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.earthworks import Raster
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Land, Use

FLOODED_SHARE = (0.05, 0.85)
WAVE_CHANCE = 0.3
WAVE_HEIGHT, WAVE_LENGTH = (0.02, 0.5), (3.0, 40.0)
FREEBOARD = (0.3, 4.0)
"""How far a river or a canal lies below the lowest of its banks."""
DITCH_DEPTH = (0.4, 1.8)
WET_DITCH_CHANCE = 0.4
STILL_WATER = 0.01
"""The steepest gradient at which a ditch holds water."""
STEEPEST_RIVER = 0.03
"""Surveys label the bed of a steeper stream as ground."""
DITCH_SPACING, DITCH_WIDTH = (15.0, 120.0), (0.8, 7.0)
REED_HEIGHT = (0.2, 2.5)
ECHOES = {"even": 0.22, "patches": 0.33, "nadir": 0.24, "shallows": 0.11, "none": 0.1}
"""Where water returns pulses, and the share of the scenes in which it does so."""

_WATER = float(Use.WATER)


def flood(land: Land, rng: Rng) -> float:
    """Fill the lowest land with a lake or the sea, behind a beach or a low bank, and return its level."""
    level = float(np.quantile(land.height[::8, ::8], rng.uniform(*FLOODED_SHARE)))
    shore = np.clip((land.height - level) * rng.log_uniform(1, 40), 0, rng.log_uniform(0.15, 3))
    wet = land.height <= level
    land.height[:] = np.maximum(land.height, level) + shore
    _wet(land, wet)
    if rng.chance(WAVE_CHANCE):
        land.height += _waves(land, rng) * wet
    return level


def pond(land: Land, rng: Rng) -> None:
    """Dig a pond with a ragged outline."""
    radius = rng.log_uniform(4, max(land.width / 3, 8))
    x, y = (land.axis - rng.around(0.4 * land.width) for _ in range(2))
    away = np.hypot(x * rng.log_uniform(0.5, 2), y[:, None]) - radius
    away += land.noise(rng, radius * 1.5) * (radius * rng.uniform(0.05, 0.3))
    if (inside := away < 0).any():
        level = float(np.quantile(land.height[inside], 0.1)) - rng.log_uniform(0.2, 2)
        _carve(land, away, level, rng.log_uniform(0.15, 1.2), wet=True)


def marsh(land: Land, rng: Rng) -> None:
    """Turn the lowest land into pools and creeks among reeds, which stand barely above the water."""
    level = float(np.quantile(land.height[::8, ::8], rng.uniform(0.4, 1)))
    size = rng.log_uniform(8, 90)
    banks = land.noise(rng, size) + rng.uniform(0.1, 0.4) * land.noise(rng, size / 5)
    banks = np.abs(banks) - rng.uniform(0.1, 0.6) if rng.chance(0.4) else banks + rng.around(0.7)
    low = land.height <= level
    tussocks = np.abs(land.noise(rng, rng.uniform(1, 4))) * rng.uniform(0.03, 0.15) + rng.uniform(0.05, 0.4)
    rise = np.clip(banks * rng.log_uniform(2, 15) + (land.height - level).clip(0) * 50, 0, 1)
    land.height[:] = np.maximum(land.height, level) + rise * tussocks
    reeds = np.clip(land.noise(rng, size / 2) + 0.3, 0, 1) * rng.log_uniform(*REED_HEIGHT)
    np.copyto(land.grass_height, reeds, where=low)
    _wet(land, low & (rise == 0))


def river(land: Land, rng: Rng, course: Footprint, depth: float, *, wet: bool = True) -> None:
    """Carve a river that winds about the course, or a dry ravine. It falls with the land.

    The bed is claimed as water or, if dry, as a trunk route, so that roads bridge it.
    """
    along = land.along(course.yaw)
    across = land.along(course.yaw + QUARTER_TURN)
    across -= course.y * math.cos(course.yaw) - course.x * math.sin(course.yaw)
    wavelength = course.width * rng.uniform(6, 20) + 30
    across += np.sin(along * (math.tau / wavelength) + rng.angle()) * (wavelength * rng.uniform(0, 0.12))
    away = np.abs(across) - course.width / 2
    away += land.noise(rng, course.width + 4) * (course.width * rng.uniform(0.02, 0.22))
    bed = away[::2, ::2] < land.cell
    if np.count_nonzero(bed) < 10:
        return
    distance, heights = along[::2, ::2][bed], land.height[::2, ::2][bed]
    fall = float(np.cov(distance, heights)[0, 1] / (distance.var() + 1))
    if abs(fall) < STEEPEST_RIVER:
        fall *= rng.log_uniform(0.003, 0.5) * min(10 / course.width, 1)
    level = along * fall + (float(np.quantile(heights - fall * distance, 0.15)) - depth)
    wet = wet and abs(fall) < STEEPEST_RIVER
    _carve(land, away, level, max(rng.log_uniform(0.2, 2), depth / 25), wet=wet)
    if not wet:
        land.height += land.noise(rng, rng.uniform(1.5, 6)) * rng.log_uniform(0.03, 0.3) * (away < 0)
        land.use[(away < 0) & (land.use < _WATER)] = Use.TRUNK


def channel(land: Land, rng: Rng, route: Route, bank: float) -> float:
    """Dig a canal or a dock, and return the level of its water."""
    legs = [leg._replace(length=leg.length + 0.15 * leg.width + 1) for leg in route.legs if land.covers(leg)]
    level = min(map(land.level, legs), default=0.0) - rng.log_uniform(*FREEBOARD)
    for leg in legs:
        land.grade(leg, level, bank=bank, over=Use.TRUNK)
        land.claim(leg, Use.WATER)
    return level


def basins(land: Land, rng: Rng, area: Footprint) -> None:
    """Fish ponds, paddies, salt pans or settling tanks between low dikes. Some are dry and uneven."""
    size, dike = rng.log_uniform(12, 70), rng.uniform(1, 4)
    depth, dry_chance = rng.log_uniform(0.25, 2), rng.uniform(0, 0.4)
    bank = rng.choice({WALL: 1, rng.uniform(0.6, 1.2): 3})
    for row in area.rows(size, area.width / max(round(area.width / size), 1)):
        for plot in row.pieces(size * rng.uniform(1, 2)):
            basin = plot.grown(-dike / 2 - depth / bank)
            if basin.width > 2 and basin.length > 2 and land.covers(basin):
                level, along, across = land.plane(basin)
                if rng.chance(dry_chance):
                    rise = (along + rng.around(0.01), across + rng.around(0.01))
                    land.grade(basin, level - depth, rise, bank=bank, over=Use.GARDEN)
                    land.claim(basin, Use.GARDEN, rng.uniform(0.05, 0.6))
                else:
                    level -= (abs(along) * basin.length + abs(across) * basin.width) / 2 + depth
                    land.grade(basin, level, bank=bank, over=Use.GARDEN)
                    land.claim(basin, Use.WATER)


def drain(land: Land, rng: Rng, yaw: float) -> None:
    """Dig the parallel ditches of a polder through open, level land. Roads cross them on culverts."""
    level = float(np.quantile(land.height[::8, ::8], 0.15)) - rng.log_uniform(0.2, 1.3)
    spacing, away = rng.log_uniform(*DITCH_SPACING), np.full_like(land.height, np.inf)
    for turn, step in ((0.0, spacing), (QUARTER_TURN + rng.around(0.4), spacing * rng.uniform(2, 8))):
        phase = land.along(yaw + turn) / step + rng.uniform(0, 1)
        away = np.minimum(away, np.abs(phase - np.round(phase)) * step - rng.log_uniform(*DITCH_WIDTH) / 2)
    away += land.noise(rng, 6) * rng.uniform(0, 0.2)
    dug = (land.use <= float(Use.FIELD)) & (land.height < level + 3) & (land.height > level)
    np.minimum(land.height, level + away.clip(0) * rng.uniform(0.4, 1.3), out=land.height, where=dug)
    _wet(land, dug & (away <= 0))


def earth_line(land: Land, route: Route, height: float, bank: float, wet: bool = False) -> None:
    """Raise a dike along the route, or dig a ditch if the height is negative, on open land."""
    levels = (land.levels(*route.nodes.T) + height).tolist()
    stretches = [
        (leg, start, end)
        for leg, (start, end) in zip(route.legs, pairwise(levels), strict=True)
        if land.covers(leg) and land.highest_use(leg) <= Use.FIELD
    ]
    for leg, start, end in stretches:
        land.grade(leg, (start + end) / 2, ((end - start) / leg.length, 0.0), bank=bank, over=Use.FIELD)
        if wet and abs(end - start) < STILL_WATER * leg.length:
            land.claim(leg, Use.WATER)


def ditch(land: Land, rng: Rng, route: Route) -> None:
    wet = rng.chance(WET_DITCH_CHANCE)
    earth_line(land, route, -rng.uniform(*DITCH_DEPTH), rng.uniform(0.6, 1.5), wet)


def echo_chance(land: Land, rng: Rng) -> Raster:
    """For each cell, the chance that water there returns a pulse.

    Calm water is a mirror, which returns pulses only near the nadir. Wind, weed and silt make it
    return them elsewhere, in patches or along the banks.
    """
    wet = land.use == _WATER
    kind, most = rng.choice(ECHOES), min(rng.uniform(0.3, 1.3), 1)
    least = rng.log_uniform(0.001, 0.15)
    if kind == "none" or not wet.any():
        return np.full_like(land.height, rng.log_uniform(0.0005, 0.02))
    if kind == "even":
        return np.full_like(land.height, most * rng.choice({1.0: 2, rng.uniform(0.1, 1): 1}))
    if kind == "patches":
        size = rng.log_uniform(8, 150)
        shine = land.noise(rng, size) + 0.3 * land.noise(rng, size / 4) + rng.around(0.8)
        shine *= rng.log_uniform(1.5, 8)
    elif kind == "nadir":
        reach = rng.log_uniform(15, 200)
        aside = np.abs(land.along(rng.angle()) + rng.around(land.half))
        shine = (1 - aside / reach) * rng.uniform(1.5, 6)
    else:
        cells = max(int(rng.log_uniform(3, 30) / land.cell), 3)
        shine = (0.8 - uniform_filter(wet.astype(np.float32), cells)) * 25 + land.noise(rng, 8) * 1.5
    return (least + (most - least) * (0.5 + 0.5 * np.tanh(shine / 2))).astype(np.float32)


def _wet(land: Land, where: NDArray[np.bool_]) -> None:
    land.use[where], land.grass_height[where] = Use.WATER, 0


def _carve(
    land: Land, away: NDArray[np.floating], level: NDArray[np.floating] | float, bank: float, *, wet: bool
) -> None:
    """Level the land where ``away``, the distance from the shore, is negative, and shape banks round it."""
    away, free = away.clip(0), land.use < float(Use.BUILT)
    lowest = level + np.minimum(away * bank, 0.4) - (away - 3).clip(0) * 0.7
    np.copyto(land.height, np.clip(land.height, lowest, level + away * bank), where=free)
    if wet:
        _wet(land, free & (away == 0))


def _waves(land: Land, rng: Rng) -> Raster:
    """A swell whose crests wander, with chop on it."""
    length = rng.log_uniform(*WAVE_LENGTH)
    phase = land.along(rng.angle()) * (math.tau / length) + land.noise(rng, 3 * length) * 1.5
    swell = np.sin(phase) + land.noise(rng, length / 3) * rng.uniform(0.2, 0.7)
    return swell * min(rng.log_uniform(*WAVE_HEIGHT), length / 40)
