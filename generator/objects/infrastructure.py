"""What is built in a landscape: halls, waterways, trunk routes, settlements and power lines. Metres."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fractalgen.generator.objects import (
    buildings,
    equipment,
    grading,
    lines,
    premises,
    railways,
    roads,
    roofs,
    settlements,
    towers,
    waterways,
)
from fractalgen.generator.objects.site import Site
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import Use

Waterway = Callable[[Site, Footprint], None]


class Development(NamedTuple):
    """How a land use is built up. The numbers are chances."""

    towns: Mapping[str, float]  # weights of the names in ``settlements.TOWNS``; "" is no settlement
    water: float = 0.26
    routes: float = 0.25  # of a railway, a highway or a lone road
    pylons: float = 0.24
    poles: float = 0.1  # of a line of poles across country
    hall: float = 0.0
    solar_farm: float = 0.0
    polder: float = 0.0  # where the land is level
    crowded: bool = False  # whether a narrow tile is often kept for buildings alone


WILDERNESS = Development({"country": 1, "": 3}, water=0.2, routes=0.1, pylons=0.18, poles=0.04)
DEVELOPMENTS = {
    "city": Development({"city": 1}, water=0.17, pylons=0.05, poles=0.0, hall=0.04, crowded=True),
    "downtown": Development({"downtown": 1}, water=0.15, routes=0.45, pylons=0.02, poles=0.0, hall=0.05),
    "suburb": Development({"suburb": 3, "bungalows": 2}, water=0.15, routes=0.2, poles=0.15, crowded=True),
    "sprawl": Development(
        {"compounds": 3, "bungalows": 1, "nurseries": 1}, water=0.12, hall=0.12, crowded=True
    ),
    "informal": Development({"informal": 1}, water=0.15, routes=0.15),
    "village": Development({"village": 1}, poles=0.25, solar_farm=0.03, polder=0.25),
    "industry": Development({"industry": 1}, pylons=0.28, hall=0.25, solar_farm=0.08),
    "hall": Development({"industry": 3, "country": 1, "": 1}, water=0.0, routes=0.0, hall=1.0),
    "farmland": Development({"country": 1}, pylons=0.35, poles=0.25, hall=0.04, solar_farm=0.12, polder=0.5),
    "corridor": Development({"country": 2, "village": 1, "": 2}, 0.4, 0.65, 0.75, 0.25, polder=0.35),
    "wetland": Development({"country": 2, "village": 1, "": 3}, 1.0, 0.15, 0.25, polder=0.4),
    "forest": WILDERNESS._replace(water=0.22, routes=0.15, pylons=0.22, poles=0.1),
    "coast": WILDERNESS._replace(water=0.0, routes=0.05, pylons=0.02),
}
"""The land uses that are not named are ``WILDERNESS``."""

LEVEL_WATERS: dict[Waterway, float] = {
    waterways.lake: 3.5,
    waterways.river: 3.5,
    waterways.canal: 2,
    waterways.harbour: 1.8,
    waterways.ponds: 1.2,
    waterways.marsh: 2,
    waterways.basins: 0.8,
}
HILL_WATERS: dict[Waterway, float] = {
    waterways.lake: 4,
    waterways.river: 3,
    waterways.ravine: 2,
    waterways.ponds: 0.7,
}
LINEAR_WATERS = (waterways.river, waterways.ravine, waterways.canal)
ROOM_FOR_CORRIDORS = 110.0
"""In a narrower tile, a river or a trunk route leaves little room for a town."""
DIKE_CHANCE = 0.15
CROSSING_CHANCE = 0.65
"""Of a path, a road or a railway of its own across a river or a trunk route."""
CULVERT_CHANCE = 0.04
INTERCHANGE_CHANCE = 0.3
PYLON_IN_TILE_CHANCE = 0.85
TURBINE_CHANCE = 0.06
"""As a share of the chance of pylons. Radio masts are as likely."""

HALL_LENGTH = (0.35, 1.5)
"""As a share of the tile's width."""
LONGEST_HALL = 600.0
GLASSHOUSE_CHANCE = 0.12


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
    rng, land, plan = site.rng, site.land, DEVELOPMENTS.get(land_use, WILDERNESS)
    dry = land.use.max() < Use.WATER
    polder = routes and level and dry and rng.chance(plan.polder)
    if polder:
        land.height *= min(rng.log_uniform(0.03, 0.4) / (float(land.height.std()) + 1e-6), 1)
    if hall_length is not None:
        premises.big_hall(site, Footprint(0.0, 0.0, 0.0, hall_length, hall_length), roofs.flat)
    elif dry and rng.chance(plan.hall):
        _hall(site, contour)
    elif routes and not (plan.crowded and rng.chance(1 - land.width / ROOM_FOR_CORRIDORS)):
        _corridors(site, plan, contour, level)
    if rng.chance(plan.solar_farm):
        equipment.solar_farm(
            site, _somewhere(site, rng.angle(), min(land.width, 350) * rng.uniform(0.5, 1.2))
        )
    if town := rng.choice(plan.towns):
        settlements.settle(site, settlements.TOWNS[town], contour, level=level and routes)
    land.use[land.use == float(Use.RESERVED)] = Use.BUILT  # so that no tree takes root in a hall
    if polder:
        water.drain(land, rng, contour)
    if hall_length is None:
        _power(site, plan)


def _somewhere(site: Site, yaw: float, size: float) -> Footprint:
    x, y = (site.rng.around(0.4 * site.land.width) for _ in range(2))
    return Footprint(x, y, yaw, size, size * site.rng.uniform(0.5, 1))


def _course(site: Site, yaw: float, width: float, spread: float = 0.35) -> Footprint:
    """A band right across the tile, up to ``spread`` times the tile's width from its centre."""
    across = site.rng.around(spread * site.land.width)
    return Footprint(0.0, 0.0, yaw, 0.0, 0.0).part(0.0, across, 3.2 * site.land.half + 40, width)


def _hall(site: Site, yaw: float) -> None:
    """A hall that the tile's edges may cut, with at least one wall well inside the tile."""
    rng, tile = site.rng, site.land.width
    length = min(max(tile * rng.log_uniform(*HALL_LENGTH), 30), LONGEST_HALL)
    width = length * rng.uniform(0.35, 1)
    across = max(abs(rng.around(tile / 3)), width / 2 - tile * rng.uniform(0.05, 0.35)) * rng.sign()
    footprint = Footprint(0.0, 0.0, yaw, 0.0, 0.0).part(rng.around(tile / 3), across, length, width)
    if rng.chance(GLASSHOUSE_CHANCE):
        grading.pad(site, footprint.grown(3.0))
        buildings.greenhouse(site, footprint)
        site.land.claim(footprint.grown(2.0), Use.RESERVED)
    else:
        premises.big_hall(site, footprint, None)


def _corridors(site: Site, plan: Development, contour: float, level: bool) -> None:
    """Water and trunk routes, and what crosses them."""
    rng, land, crossed = site.rng, site.land, None
    if rng.chance(plan.water):
        waterway = rng.choice(LEVEL_WATERS if level else HILL_WATERS)
        yaw = contour + QUARTER_TURN * (waterway is waterways.ravine and rng.chance(0.7))
        waterway(site, _course(site, yaw, 0.0, 0.25))
        crossed = yaw if waterway in LINEAR_WATERS or rng.chance(0.2) else None
    elif rng.chance(CULVERT_CHANCE):
        _culvert(site, contour)
    if rng.chance(DIKE_CHANCE):
        dike = Route.winding(rng, _course(site, rng.angle(), rng.log_uniform(1, 8)), rng.uniform(0, 0.4))
        water.earth_line(land, dike, rng.log_uniform(0.8, 7), rng.uniform(0.4, 1.2))
    if crossed is None and rng.chance(plan.routes * (1 if land.use.max() < Use.WATER else 0.3)):
        crossed = contour + level * rng.around(1.5) * rng.chance(0.5)
        lift = rng.choice(
            {0.3: 1, rng.uniform(1.5, 10): 1, rng.log_uniform(6, 30): 0.3, -rng.uniform(2, 9): 1.3}
        )
        _trunk_route(site, _course(site, crossed, 0.0, 0.3), lift, level)
        if lift > 1.5 and rng.chance(0.85):
            crossed = None
    if crossed is not None and rng.chance(CROSSING_CHANCE):
        course = _course(site, crossed + QUARTER_TURN + rng.around(0.6), 0.0, 0.3)
        if rng.chance(0.25):
            _trunk_route(site, course, rng.choice({0.3: 2, rng.uniform(2, 12): 1}), level=False)
        else:
            width = rng.log_uniform(max(1.5, 2 / math.sqrt(site.density)), min(5 + land.width / 10, 20))
            path = Route.winding(rng, course._replace(width=width), rng.uniform(0, 0.3), step=6.0)
            roads.lay(site, path, longest=math.inf)


def _trunk_route(site: Site, course: Footprint, lift: float, level: bool) -> None:
    """A railway, a highway or a lone road: at grade, on an embankment or a viaduct, or in a cutting."""
    rng = site.rng

    def route(width: float) -> Route:
        return Route.winding(rng, course._replace(width=width), rng.uniform(0, 0.35))

    kind = rng.choice({"railway": 1, "highway": 1.1, "road": 1.6})
    if kind == "railway":
        yard = level and lift < 4
        tracks = rng.choice({1: 3, 2: 4, 4: 1.5, 9: 2 * yard, 21: 1.5 * yard})
        railways.railway(site, route(tracks * railways.TRACK_SPACING + 1), lift)
    elif kind == "road":
        roads.lay(site, route(rng.uniform(3, 12)), Use.TRUNK, lift, longest=math.inf)
    else:
        roads.highway(site, route(rng.uniform(8, min(6 + site.land.width / 6, 36))), lift)
        for _ in range(rng.count(1, 3) if level and rng.chance(INTERCHANGE_CHANCE) else 0):
            _slip_road(site, course)


def _slip_road(site: Site, highway: Footprint) -> None:
    """A flyover that climbs from the ground, curves over the highway and comes down again."""
    rng, step = site.rng, 6.0
    radius, count = rng.log_uniform(35, 250), 2 * rng.count(20, 36)
    turn = np.clip((np.arange(count) - count / 2) * step / radius, -1.3, 1.3) * rng.sign()
    heading = highway.yaw + rng.uniform(0.7, 2.4) + turn
    nodes = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0) * step
    centre = highway.part(rng.around(site.land.width / 3), 0.0, 0.0, 0.0)
    route = Route(nodes - nodes[count // 2] + (centre.x, centre.y), rng.uniform(6, 11))
    climb = np.minimum((1 - np.abs(np.linspace(-1, 1, count))) * 1.5, 1) * rng.uniform(7, 16)
    roads.lay(site, route, Use.TRUNK, climb, longest=math.inf)


def _culvert(site: Site, yaw: float) -> None:
    """A stream that passes under a road in a pipe, so that the crossing is ground."""
    rng = site.rng
    course = _course(site, yaw + QUARTER_TURN + rng.around(0.4), rng.uniform(3, 9))
    verge = rng.uniform(1.5, 5)
    for leg in roads.lay(site, Route.winding(rng, course, 0.1)):
        site.land.claim(leg.grown(verge), Use.BUILT, 0.1)
    stream = _course(site, yaw, rng.uniform(0.8, 3))
    water.river(site.land, rng, stream, rng.uniform(0.6, 2.5), wet=rng.chance(0.6))


def _power(site: Site, plan: Development) -> None:
    rng = site.rng
    if rng.chance(plan.pylons):
        places = [_somewhere(site, rng.angle(), 6.0) for _ in range(8)]
        place = min(places, key=lambda each: site.land.highest_use(each) >= Use.BUILT)
        if not rng.chance(PYLON_IN_TILE_CHANCE) or site.land.highest_use(place) >= Use.BUILT:
            place = place.part(rng.uniform(30, 120), 0.0, 1.0, 1.0)
        lines.pylon_line(site, place)
        if rng.chance(0.2):
            lines.pylon_line(site, place.part(rng.around(60), rng.sign() * rng.uniform(25, 55), 1.0, 1.0))
    if rng.chance(plan.poles):
        lines.pole_line(site, Route.winding(rng, _course(site, rng.angle(), 1.0), rng.uniform(0, 0.3)), 0.0)
    for tower in (towers.turbine, towers.mast):
        place = _somewhere(site, rng.angle(), 6.0)
        if rng.chance(TURBINE_CHANCE * plan.pylons) and site.land.highest_use(place) < Use.BUILT:
            tower(site, place)
