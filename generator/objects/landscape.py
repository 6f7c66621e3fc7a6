"""Whole landscapes: relief, then water, trunk routes, settlements, fields and wild growth. Metres."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from fractalgen.generator.objects import forests, infrastructure, lots, rocks, vegetation
from fractalgen.generator.objects.site import Site
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import coast, landforms, relief
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint
from fractalgen.generator.terrain.relief import Relief

LandUse = Literal[
    "city", "downtown", "sprawl", "informal", "suburb", "village", "industry", "hall", "corridor", "wetland",
    "farmland", "plantation", "forest", "rainforest", "scrub", "barren", "quarry", "coast",
]  # fmt: skip
Range = tuple[float, float]


class Landscape(NamedTuple):
    """A kind of land use. The shares of woods and scrub are of the land that is left wild."""

    weight: float
    reliefs: Mapping[Relief, float]
    landforms: float  # the mean number
    split_level: float = 0.05  # the chance of long retaining walls
    fields: float = 0.0  # the share of the land
    woods: Range = (-0.3, 0.5)  # a draw below 0 gives none, and above 1 all
    closed: float = 0.12  # the chance that the woods are closed evergreen forest
    scrub: Range = (-0.4, 0.4)
    boulders: float = 0.0  # the chance of them
    roughness: Range = (0.8, 1.2)  # what the bumps of the land are multiplied by
    room: Range | None = None  # the least width of a tile, so that large things have land round them


LEVEL: dict[Relief, float] = {"flat": 8, "rolling": 2}
LOWLAND: dict[Relief, float] = {"flat": 5.5, "rolling": 3.3, "hilly": 1.2}
ANY_LAND: dict[Relief, float] = {"flat": 3, "rolling": 3, "hilly": 3.1, "alpine": 0.9}
UPLAND: dict[Relief, float] = {"flat": 1.5, "rolling": 2.5, "hilly": 3.2, "alpine": 2.8}
MOUNTAINS: dict[Relief, float] = {"flat": 1, "rolling": 1.5, "hilly": 3, "alpine": 4.5}
FEW, SOME, MOST = (-0.5, 0.2), (-0.2, 0.9), (0.6, 1.5)
ROUGH = (0.8, 4.0)

LANDSCAPES: dict[LandUse, Landscape] = {
    "city": Landscape(0.11, LOWLAND, 0.15, split_level=0.35),
    "downtown": Landscape(0.035, LOWLAND, 0.05, split_level=0.4, room=(60, 140)),
    "sprawl": Landscape(0.04, LOWLAND, 0.2, split_level=0.15),
    "informal": Landscape(0.02, ANY_LAND, 0.3, split_level=0.2, closed=0.5),
    "suburb": Landscape(0.16, ANY_LAND, 0.5, split_level=0.25, woods=(-0.3, 1.1)),
    "village": Landscape(0.11, ANY_LAND, 0.7, fields=0.4, woods=(-0.2, 1.1), scrub=(-0.3, 0.7)),
    "industry": Landscape(0.05, LOWLAND, 0.3, split_level=0.35, room=(40, 110)),
    "hall": Landscape(0.035, LOWLAND, 0.1, room=(100, 800)),
    "corridor": Landscape(0.06, LOWLAND, 0.3, fields=0.6, woods=(-0.4, 0.8), room=(60, 140)),
    "wetland": Landscape(0.04, LEVEL, 0.1, fields=0.3, woods=(-0.5, 0.6), room=(40, 110)),
    "farmland": Landscape(0.07, ANY_LAND, 0.7, fields=0.8, woods=SOME),
    "plantation": Landscape(0.02, ANY_LAND, 0.5, woods=(-1, 0), roughness=ROUGH),
    "forest": Landscape(0.08, UPLAND, 1.0, woods=MOST, closed=0.0, boulders=0.15, roughness=ROUGH),
    "rainforest": Landscape(0.06, MOUNTAINS, 0.8, woods=(0.7, 2), closed=1.0, scrub=FEW, roughness=ROUGH),
    "scrub": Landscape(0.03, UPLAND, 1.2, scrub=(0.4, 1.3), boulders=0.25, roughness=ROUGH),
    "barren": Landscape(0.035, UPLAND, 2.0, woods=FEW, scrub=(-0.3, 0.25), boulders=0.45, roughness=(0.5, 3)),
    "quarry": Landscape(0.02, ANY_LAND, 0.4, woods=(-0.5, 0.4), scrub=FEW, boulders=0.35, room=(40, 130)),
    "coast": Landscape(
        0.025, ANY_LAND, 0.0, split_level=0.0, woods=(-1, 0.4), scrub=(-0.6, 0.4), boulders=0.4
    ),
}

DEAD_LEVEL_CHANCE = 0.15
"""That flat land is as level and smooth as water, as polders and airfields are."""
WINDBREAK_CHANCE, PLOUGHED_CHANCE = 0.2, 0.3
"""In land with fields."""
FIELD_SIZE = (25.0, 160.0)
STRAYS_PER_HECTARE = (1.5, 80.0)
TREELESS_CHANCE = 0.4
"""That land which may have boulders has no single trees and bushes."""
BARE_CLIFFS_CHANCE = 0.7
"""That in such land no trees or bushes cling to the cliffs."""

_WEIGHTS = {name: each.weight for name, each in LANDSCAPES.items()}


def draw_land_use(rng: Rng) -> LandUse:
    return rng.choice(_WEIGHTS)


def compose(site: Site, land_use: LandUse, slope: float | None, hall_length: float | None) -> None:
    """Fill a site.

    Args:
        slope: Degrees. If given, the land is one rough slope, with no landforms, water or trunk routes.
        hall_length: If given, a square hall this long, with a flat roof, stands in the middle.
    """
    rng, land, landscape = site.rng, site.land, LANDSCAPES[land_use]
    site.trees, uphill = vegetation.draw_climate(rng), rng.angle()
    if slope is None:
        gradient = _shape_land(site, land_use, uphill)
    else:
        gradient = math.tan(math.radians(slope))
        relief.raise_relief(land, rng, gradient, 1.0, uphill)
        if slope:
            relief.roughen(land, rng, gradient)
    contour = uphill + QUARTER_TURN + rng.around(0.3) * rng.chance(0.5)

    level = gradient < 0.06
    infrastructure.develop(site, land_use, contour, level, routes=slope is None, hall_length=hall_length)
    if landscape.fields:
        _fields(site, contour, landscape.fields)
    if slope is None and rng.chance(landscape.boulders):
        rocks.boulders(site, rng.uniform(0.1, 1))
    _wild_growth(site, land_use)
    relief.wear(land, rng)


def _shape_land(site: Site, land_use: LandUse, uphill: float) -> float:
    """Raise the relief and its landforms, and return its typical gradient."""
    rng, land, landscape = site.rng, site.land, LANDSCAPES[land_use]
    kind = rng.choice(landscape.reliefs)
    dead_level = kind == "flat" and rng.chance(DEAD_LEVEL_CHANCE)
    gradient = rng.log_uniform(*relief.GRADIENTS[kind]) * (0.05 if dead_level else 1)
    relief.raise_relief(land, rng, gradient, rng.uniform(0.2, 0.99) ** 0.5, uphill)
    if land_use == "coast":
        coast.shape_coast(land, rng, uphill)
        return max(gradient, relief.GRADIENTS["hilly"][0])
    forms = landforms.ON_LEVEL_LAND if kind in ("flat", "rolling") else landforms.ON_SLOPES
    for _ in range(rng.about(landscape.landforms * (0.7 + gradient * 2))):
        rng.choice(forms)(land, rng, uphill)
    if land_use == "quarry":
        for form, chance in landforms.WORKINGS.items():
            if rng.chance(chance):
                form(land, rng, uphill)
    if rng.chance(landscape.split_level):
        landforms.split_level(land, rng, uphill)
    if not dead_level:
        relief.roughen(land, rng, gradient, rng.log_uniform(*landscape.roughness))
    return gradient


def _wild_growth(site: Site, land_use: LandUse) -> None:
    rng, landscape = site.rng, LANDSCAPES[land_use]
    if land_use == "plantation":
        forests.plantation(site)
    if (share := rng.uniform(*landscape.woods)) > 0:
        (forests.closed_forest if rng.chance(landscape.closed) else forests.woods)(site, share)
    if (share := rng.uniform(*landscape.scrub)) > 0:
        forests.scrub(site, share)
    if not (landscape.boulders and rng.chance(TREELESS_CHANCE)):
        vegetation.strays(site, rng.log_uniform(*STRAYS_PER_HECTARE))
        vegetation.grass(site)
    vegetation.bare_cliffs(site, uproot=landscape.boulders > 0 and rng.chance(BARE_CLIFFS_CHANCE))


def _fields(site: Site, yaw: float, share: float) -> None:
    rng, side = site.rng, 2.6 * site.land.half
    width = side / max(round(side / rng.log_uniform(*FIELD_SIZE)), 1)
    windbreaks = rng.uniform(0.2, 0.8) * rng.chance(WINDBREAK_CHANCE)
    for strip in Footprint(rng.around(width / 2), rng.around(width / 2), yaw, side, side).rows(width, width):
        for footprint in strip.pieces(width * rng.uniform(1, 2.5)):
            if site.land.covers(footprint) and rng.chance(share):
                lots.field(site, footprint.grown(-rng.uniform(0.5, 3)))
                if rng.chance(windbreaks):
                    vegetation.windbreak(site, footprint.side(rng.count(0, 3), rng.uniform(2, 8), -4.0))
    vegetation.vary_crops(site)
    if rng.chance(PLOUGHED_CHANCE):
        relief.plough(site.land, rng, yaw)
