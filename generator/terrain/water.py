"""Lakes, rivers, canals and ditches. Lengths are in metres."""

from itertools import pairwise

import numpy as np

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Route
from fractalgen.generator.terrain.land import Land, Use

FLOODED_SHARE = (0.04, 0.45)
FREEBOARD = (0.5, 3.5)
"""How far a river or a canal lies below the lowest of its banks."""
DITCH_DEPTH = (0.4, 1.8)
WET_DITCH_CHANCE = 0.4
STILL_WATER = 0.01
"""The steepest gradient at which a ditch holds water."""


def flood(land: Land, rng: Rng) -> None:
    """Fill the lowest land with a lake or the sea, behind a low shore."""
    level = np.quantile(land.height[::8, ::8], rng.uniform(*FLOODED_SHARE))
    shore = np.clip((land.height - level) * rng.log_uniform(2, 40), 0, rng.uniform(0.2, 2))
    land.use[land.height <= level] = Use.WATER
    land.height[:] = np.maximum(land.height, level) + shore


def channel(land: Land, rng: Rng, route: Route, bank: float) -> float:
    """Dig a river or a canal, and return the level of its water."""
    legs = [leg._replace(length=leg.length + 0.15 * leg.width + 1) for leg in route.legs if land.covers(leg)]
    level = min(map(land.level, legs), default=0.0) - rng.log_uniform(*FREEBOARD)
    for leg in legs:
        land.grade(leg, level, bank=bank, over=Use.TRUNK)
        land.claim(leg, Use.WATER)
    return level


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
