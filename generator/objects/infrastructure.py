"""What is built in a landscape: halls, waterways, trunk routes, settlements and power lines. Metres."""

import math

from fractalgen.generator.objects import lines, lots, railways, roads, roofs, settlements
from fractalgen.generator.objects.settlements import CITY, COUNTRY, INDUSTRY, SUBURB, VILLAGE, Town
from fractalgen.generator.objects.site import Site
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Use

TOWNS: dict[str, Town] = {
    "city": CITY,
    "suburb": SUBURB,
    "village": VILLAGE,
    "industry": INDUSTRY,
    "hall": INDUSTRY,
}
"""The settlement of each land use. The others have ``COUNTRY``."""

# The chance of each in a tile 150 m wide; it grows with the width.
LAKE_CHANCE = 0.07
RIVER_CHANCE = 0.12
RAILWAY_CHANCE = 0.08
HIGHWAY_CHANCE = 0.08
RAISED_ROAD_CHANCE = 0.22
DIKE_CHANCE = 0.2
PYLON_CHANCE = 0.08

CROSSING_CHANCE = 0.3
"""Of a path or a road of its own across a tile with water or a trunk route."""

HALL_LENGTH = (0.35, 0.8)
"""As a share of the tile's width."""
LONGEST_HALL = 260.0


def develop(
    site: Site, land_use: str, contour: float, level: bool, *, routes: bool, hall_length: float | None
) -> None:
    """Add the water and all that is built to land that has its relief.

    Args:
        contour: The direction along the slope.
        level: Whether the land is flat enough for canals and rail yards.
        routes: Whether water and trunk routes may cross the tile.
        hall_length: If given, a square hall this long, with a flat roof, stands in the middle.
    """
    rng, land = site.rng, site.land
    if land_use == "hall" or hall_length is not None:
        _hall(site, contour, hall_length)
    elif routes:
        _waters(site, contour, level)
        _trunk_routes(site, contour, level)
        if land.use.max() >= Use.TRUNK and rng.chance(CROSSING_CHANCE):
            path = _course(site, contour + QUARTER_TURN + rng.around(0.5), rng.log_uniform(2.5, 14))
            roads.lay(site, Route.winding(rng, path, 0.05))
    settlements.settle(site, TOWNS.get(land_use, COUNTRY), contour, level=level)
    if _happens(site, PYLON_CHANCE):
        lines.pylon_line(site, _course(site, rng.angle(), 1.0))


def _happens(site: Site, chance: float) -> bool:
    return site.rng.chance(chance * math.sqrt(site.land.width / 150))


def _course(site: Site, yaw: float, width: float) -> Footprint:
    """A band right across the tile."""
    across = site.rng.around(0.4 * site.land.width)
    return Footprint(0.0, 0.0, yaw, 0.0, 0.0).part(0.0, across, 3.2 * site.land.half + 40, width)


def _hall(site: Site, yaw: float, length: float | None) -> None:
    rng, width = site.rng, site.land.width
    if length is None:
        long = min(width * rng.uniform(*HALL_LENGTH), LONGEST_HALL)
        footprint = Footprint(
            rng.around(width / 5), rng.around(width / 5), yaw, long, long * rng.uniform(0.4, 1)
        )
    else:
        footprint = Footprint(0.0, 0.0, 0.0, length, length)
    lots.big_hall(site, footprint, None if length is None else roofs.flat)


def _waters(site: Site, contour: float, level: bool) -> None:
    rng, land = site.rng, site.land
    if _happens(site, LAKE_CHANCE):
        water.flood(land, rng)
    elif _happens(site, RIVER_CHANCE * (1.5 if level else 0.4)):
        river = Route.winding(rng, _course(site, contour, rng.log_uniform(3, 45)), rng.uniform(0, 0.5))
        surface = water.channel(land, rng, river, WALL if rng.chance(0.3) else rng.log_uniform(0.3, 1.5))
        if river.width > 12 and rng.chance(0.4):
            settlements.moor(site, river, surface)
    if _happens(site, DIKE_CHANCE):
        dike = Route.winding(rng, _course(site, rng.angle(), rng.log_uniform(1, 8)), rng.uniform(0, 0.4))
        water.earth_line(land, dike, rng.log_uniform(0.8, 7), rng.uniform(0.4, 1.2))


def _trunk_routes(site: Site, contour: float, level: bool) -> None:
    """Railways, highways and lone roads, at grade, on embankments or in cuttings."""
    rng = site.rng

    def route(width: float) -> Route:
        return Route.winding(
            rng,
            _course(site, contour + level * rng.around(1.5) * rng.chance(0.5), width),
            rng.uniform(0, 0.25),
        )

    def lift() -> float:
        return rng.choice({0.3: 1, rng.uniform(1.5, 10): 1.3, -rng.uniform(2, 8): 1})

    if _happens(site, RAILWAY_CHANCE):
        tracks = rng.choice({1: 2, 2: 4, 4: 2, 9: 2 * level, 21: 1.5 * level})
        railways.railway(site, route(tracks * railways.TRACK_SPACING + 1), lift())
    if _happens(site, HIGHWAY_CHANCE):
        roads.highway(site, route(rng.uniform(10, 30)), lift())
    if _happens(site, RAISED_ROAD_CHANCE):
        roads.lay(site, route(rng.uniform(3, 11)), rng.choice({Use.STREET: 1, Use.TRUNK: 1}), lift())
