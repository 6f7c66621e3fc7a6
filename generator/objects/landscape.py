"""Whole landscapes: relief, then water, trunk routes, settlements, fields and wild growth. Metres."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from fractalgen.generator.objects import infrastructure, lots, vegetation
from fractalgen.generator.objects.site import Site
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import landforms, relief
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint
from fractalgen.generator.terrain.relief import Relief

LandUse = Literal["city", "suburb", "village", "industry", "hall", "farmland", "forest", "scrub", "barren"]


class Landscape(NamedTuple):
    """A kind of land use. The shares of woods and scrub are of the land that is left wild."""

    weight: float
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
    "city": Landscape(0.17, LOWLAND, landforms=0.15, split_level=0.35),
    "suburb": Landscape(0.21, ANY_LAND, landforms=0.5, split_level=0.25, woods=(-0.3, 0.9)),
    "village": Landscape(0.15, ANY_LAND, landforms=0.7, fields=0.4, woods=(-0.2, 0.9), scrub=(-0.3, 0.7)),
    "industry": Landscape(0.07, LOWLAND, landforms=0.3, split_level=0.35),
    "hall": Landscape(0.03, LOWLAND, landforms=0.1),
    "farmland": Landscape(0.11, ANY_LAND, landforms=0.7, fields=0.8, woods=(-0.2, 0.9)),
    "forest": Landscape(0.11, UPLAND, landforms=1.0, woods=(0.6, 1.4)),
    "scrub": Landscape(0.07, UPLAND, landforms=1.2, scrub=(0.4, 1.2)),
    "barren": Landscape(0.08, UPLAND, landforms=2.0, woods=(-0.5, 0.2), scrub=(-0.3, 0.25)),
}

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

    infrastructure.develop(site, land_use, contour, level, routes=slope is None, hall_length=hall_length)
    if landscape.fields:
        _fields(site, contour, landscape.fields)

    if (share := rng.uniform(*landscape.woods)) > 0:
        vegetation.woods(site, share)
    if (share := rng.uniform(*landscape.scrub)) > 0:
        vegetation.scrub(site, share)
    vegetation.strays(site, rng.log_uniform(*STRAYS_PER_HECTARE))
    vegetation.grass(site)
    relief.wear(land, rng)


def _fields(site: Site, yaw: float, share: float) -> None:
    rng, side = site.rng, 2.6 * site.land.half
    width = side / max(round(side / rng.log_uniform(*FIELD_SIZE)), 1)
    for strip in Footprint(rng.around(width / 2), rng.around(width / 2), yaw, side, side).rows(width, width):
        for footprint in strip.pieces(width * rng.uniform(1, 2.5)):
            if site.land.covers(footprint) and rng.chance(share):
                lots.field(site, footprint.grown(-rng.uniform(0.5, 3)))
