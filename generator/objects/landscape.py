"""Whole landscapes: relief, then water, trunk routes, settlements, fields and wild growth. Metres."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from fractalgen.generator.objects import lines, lots, railways, roads, roofs, settlements, vegetation
from fractalgen.generator.objects.settlements import CITY, COUNTRY, INDUSTRY, SUBURB, VILLAGE, Town
from fractalgen.generator.objects.site import Site
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import landforms, relief, water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Use
from fractalgen.generator.terrain.relief import Relief

LandUse = Literal["city", "suburb", "village", "industry", "hall", "farmland", "forest", "scrub", "barren"]


class Landscape(NamedTuple):
    """A kind of land use. The shares of woods and scrub are of the land that is left wild."""

    weight: float
    town: Town
    reliefs: Mapping[Relief, float]
    landforms: float  # the mean number
    split_level: float = 0.05  # the chance of long retaining walls
    fields: float = 0.0  # the share of the land
    woods: tuple[float, float] = (-0.3, 0.5)  # a draw below 0 gives none, and above 1 all
    scrub: tuple[float, float] = (-0.4, 0.4)


LOWLAND: dict[Relief, float] = {"flat": 5.5, "rolling": 3.3, "hilly": 1.2}
ANY_LAND: dict[Relief, float] = {"flat": 2.8, "rolling": 3.2, "hilly": 3.3, "alpine": 0.7}
UPLAND: dict[Relief, float] = {"flat": 1.2, "rolling": 2.3, "hilly": 3.5, "alpine": 3}

LANDSCAPES: dict[LandUse, Landscape] = {
    "city": Landscape(0.17, CITY, LOWLAND, landforms=0.15, split_level=0.35),
    "suburb": Landscape(0.21, SUBURB, ANY_LAND, landforms=0.5, split_level=0.25, woods=(-0.3, 0.9)),
    "village": Landscape(
        0.15, VILLAGE, ANY_LAND, landforms=0.7, fields=0.4, woods=(-0.2, 0.9), scrub=(-0.3, 0.7)
    ),
    "industry": Landscape(0.07, INDUSTRY, LOWLAND, landforms=0.3, split_level=0.35),
    "hall": Landscape(0.03, INDUSTRY, LOWLAND, landforms=0.1),
    "farmland": Landscape(0.11, COUNTRY, ANY_LAND, landforms=0.7, fields=0.8, woods=(-0.2, 0.9)),
    "forest": Landscape(0.11, COUNTRY, UPLAND, landforms=1.0, woods=(0.6, 1.4)),
    "scrub": Landscape(0.07, COUNTRY, UPLAND, landforms=1.2, scrub=(0.4, 1.2)),
    "barren": Landscape(0.08, COUNTRY, UPLAND, landforms=2.0, woods=(-0.5, 0.2), scrub=(-0.3, 0.25)),
}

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
FIELD_SIZE = (25.0, 160.0)
STRAYS_PER_HECTARE = (2.0, 80.0)


def draw_land_use(rng: Rng) -> LandUse:
    return rng.choice({name: each.weight for name, each in LANDSCAPES.items()})


def compose(site: Site, land_use: LandUse, slope: float | None, hall_length: float | None) -> None:
    """Fill a site.

    Args:
        slope: Degrees. If given, the land is one rough slope, with no landforms, water or trunk routes.
        hall_length: If given, a square hall this long, with a flat roof, stands in the middle.
    """
    rng, land, landscape = site.rng, site.land, LANDSCAPES[land_use]
    uphill = rng.angle()
    if slope is None:
        gradient = rng.log_uniform(*relief.GRADIENTS[rng.choice(landscape.reliefs)])
        relief.raise_relief(land, rng, gradient, rng.uniform(0.2, 0.99) ** 0.5, uphill)
        forms = landforms.ON_SLOPES if gradient > relief.GRADIENTS["hilly"][0] else landforms.ON_LEVEL_LAND
        for _ in range(rng.about(landscape.landforms * (0.7 + gradient * 2))):
            rng.choice(forms)(land, rng, uphill)
        if rng.chance(landscape.split_level):
            landforms.split_level(land, rng, uphill)
    else:
        gradient = math.tan(math.radians(slope))
        relief.raise_relief(land, rng, gradient, 1.0, uphill)
    if slope != 0:
        relief.roughen(land, rng, gradient)
    level = gradient < 0.06
    contour = uphill + QUARTER_TURN + rng.around(0.3) * rng.chance(0.5)

    if land_use == "hall" or hall_length is not None:
        _hall(site, contour, hall_length)
    elif slope is None:
        _waters(site, contour, level)
        _trunk_routes(site, contour, level)
        if land.use.max() >= Use.TRUNK and rng.chance(CROSSING_CHANCE):
            path = _course(site, contour + QUARTER_TURN + rng.around(0.5), rng.log_uniform(2.5, 14))
            roads.lay(site, Route.winding(rng, path, 0.05))
    settlements.settle(site, landscape.town, contour, level=level)
    if landscape.fields:
        _fields(site, contour, landscape.fields)
    if _happens(site, PYLON_CHANCE):
        lines.pylon_line(site, _course(site, rng.angle(), 1.0))

    if (share := rng.uniform(*landscape.woods)) > 0:
        vegetation.woods(site, share)
    if (share := rng.uniform(*landscape.scrub)) > 0:
        vegetation.scrub(site, share)
    vegetation.strays(site, rng.log_uniform(*STRAYS_PER_HECTARE))
    vegetation.grass(site)
    relief.wear(land, rng)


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


def _fields(site: Site, yaw: float, share: float) -> None:
    rng, side = site.rng, 2.6 * site.land.half
    width = side / max(round(side / rng.log_uniform(*FIELD_SIZE)), 1)
    for strip in Footprint(rng.around(width / 2), rng.around(width / 2), yaw, side, side).rows(width, width):
        for footprint in strip.pieces(width * rng.uniform(1, 2.5)):
            if site.land.covers(footprint) and rng.chance(share):
                lots.field(site, footprint.grown(-rng.uniform(0.5, 3)))
