"""Streets, and the lots along them. Metres."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fractalgen.generator.objects import buildings, fences, lots, roads, vehicles
from fractalgen.generator.objects.site import Site
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Use


class Lot(NamedTuple):
    """A kind of lot: what fills it, and the ranges of its size along and away from the street."""

    fill: Callable[[Site, Footprint], None]
    frontage: tuple[float, float]
    depth: tuple[float, float]


def _terrace_row(site: Site, lot: Footprint) -> None:
    """Houses wall to wall, with yards behind. They may cut into others, as at the corner of a block."""
    rng, land = site.rng, site.land
    storeys, roof = rng.choice(ROW_STOREYS), rng.choice(buildings.TOWN_ROOFS)
    depth, setback = min(rng.uniform(8, 17), lot.width), rng.uniform(0, 5) * rng.chance(0.25)
    variety = rng.choice({0.0: 1, 0.7: 2})
    land.claim(lot, Use.GARDEN)
    for strip in lot.pieces(rng.log_uniform(5, 18)):
        own = rng.chance(variety)
        deep = depth + own * rng.around(2)
        house = strip.part(0.0, setback + (deep - lot.width) / 2, strip.length, deep)
        if not land.covers(strip) or land.highest_use(house.grown(-0.5)) >= Use.STREET:
            continue
        yard = strip.part(0.0, (deep + setback) / 2, strip.length, lot.width - deep - setback)
        if yard.width > 3 and rng.chance(0.3):
            land.grade(yard, land.level(yard) + rng.around(0.8), bank=WALL, over=Use.GARDEN)
        own_roof = rng.choice(buildings.TOWN_ROOFS) if own else roof
        buildings.town_house(site, house, max(storeys + own * rng.count(-1, 1), 1), own_roof)
        if yard.width > 3 and rng.chance(min(0.3 + site.density / 3, 0.8)):
            lots.garden(site, yard)
            rng.choice(fences.ROUND_GARDENS)(site, yard.side(1, 0.1))


def _park(site: Site, lot: Footprint) -> None:
    """Left wild, so that trees and scrub take it."""


HOME = Lot(lots.home, (13.0, 34.0), (18.0, 42.0))
ROW = Lot(_terrace_row, (20.0, 55.0), (14.0, 34.0))
ESTATE = Lot(lots.estate, (28.0, 110.0), (26.0, 90.0))
WORKS = Lot(lots.works, (28.0, 110.0), (28.0, 85.0))
SQUARE = Lot(lots.square, (20.0, 60.0), (18.0, 45.0))
VACANT = Lot(_park, (15.0, 70.0), (10.0, 10.0))

ROW_STOREYS = {1: 0.5, 2: 3, 3: 3, 4: 2, 5: 2, 7: 1}
CANAL_WIDTH = (7.0, 32.0)
BACKYARD = (11.0, 24.0)
GAP = 0.8
"""Between a street and its lots."""


class Town(NamedTuple):
    """A kind of settlement."""

    lots: Mapping[Lot, float]
    block: tuple[float, float]  # the distance between streets
    street: tuple[float, float]  # their width
    bend: float  # the most that they swing, in radians
    busy: float  # from 0 to 1: how full of cars and furniture they are
    canal_chance: float = 0.0
    backyards: float = 0.0  # the most that they fill of the land behind the lots


CITY = Town(
    {ROW: 10, ESTATE: 1.5, SQUARE: 0.8, WORKS: 0.4, VACANT: 0.3},
    (45, 130),
    (5, 24),
    0.3,
    1.0,
    0.3,
    backyards=1.0,
)
SUBURB = Town(
    {HOME: 10, ROW: 1, ESTATE: 0.7, SQUARE: 0.2, VACANT: 0.7},
    (55, 95),
    (5, 12),
    0.4,
    0.4,
    0.05,
    backyards=0.7,
)
VILLAGE = Town({HOME: 6, ROW: 0.7, WORKS: 0.5, VACANT: 3}, (90, 220), (3.5, 7), 0.7, 0.12)
INDUSTRY = Town({WORKS: 8, ESTATE: 1.5, SQUARE: 1.5, VACANT: 1}, (110, 200), (7, 16), 0.15, 0.4, 0.12)
COUNTRY = Town({HOME: 1, WORKS: 0.25, VACANT: 14}, (250, 700), (2.5, 7), 0.8, 0.0)


def settle(site: Site, town: Town, yaw: float, *, level: bool) -> None:
    """Lay a grid of streets, the main ones along ``yaw``, and fill the lots beside them.

    Args:
        level: Whether the land is flat enough for canals.
    """
    rng = site.rng
    routes = _grid(site, town, yaw, 1.0)
    if level and routes and rng.chance(town.canal_chance):
        routes += _canal(site, routes.pop(len(routes) // 2))
    routes += _grid(site, town, yaw + QUARTER_TURN + rng.around(0.4) * rng.chance(0.5), rng.uniform(1, 2))
    streets = [(route, roads.lay(site, route)) for route in routes]
    for route, legs in streets:
        roads.street(site, route, legs, town.busy)
    weights = {lot: weight * rng.log_uniform(0.4, 2.5) for lot, weight in town.lots.items()}
    for route, _ in streets:
        for side in (-1, 1):
            _frontage(site, route, side, weights)
    if town.backyards:
        _backyards(site, yaw, rng.uniform(0, town.backyards))


def _grid(site: Site, town: Town, yaw: float, stretch: float) -> list[Route]:
    """Streets side by side."""
    rng, reach = site.rng, site.land.half * (abs(math.cos(yaw)) + abs(math.sin(yaw)))
    frame, routes = Footprint(0.0, 0.0, yaw, 2 * reach + 60, 0.0), []
    bend, spacing = rng.uniform(0, town.bend), rng.uniform(*town.block) * stretch
    across = -reach - 20 + rng.uniform(0, spacing)
    while across < reach + 20:
        course = frame.part(0.0, across, frame.length, rng.log_uniform(*town.street), rng.around(bend / 3))
        routes.append(Route.winding(rng, course, bend))
        across += spacing * rng.uniform(0.8, 1.2) + course.width
    return routes


def _canal(site: Site, route: Route) -> list[Route]:
    """Dig a canal in place of a street, moor boats in it, and return the streets on its quays."""
    rng = site.rng
    canal = Route(route.nodes, rng.log_uniform(*CANAL_WIDTH))
    moor(site, canal, water.channel(site.land, rng, canal, WALL))
    return [route.shifted(side * ((canal.width + route.width) / 2 + 1.5), route.width) for side in (-1, 1)]


def moor(site: Site, route: Route, level: float) -> None:
    """Boats along both sides of a waterway."""
    rng, share = site.rng, site.rng.uniform(0, 0.6)
    for leg in route.legs:
        for side in (-1, 1):
            if site.land.covers(leg) and rng.chance(share):
                length = rng.log_uniform(4, 20)
                width = min(1.2 + length / 6, route.width / 3)
                vehicles.boat(site, leg.part(0.0, side * (route.width - width - 1) / 2, length, width), level)


def _frontage(site: Site, route: Route, side: int, weights: Mapping[Lot, float]) -> None:
    """Fill one side of a street with lots, each as deep as the free land allows."""
    rng, land, distance = site.rng, site.land, 0.0
    while distance < route.length:
        kind = rng.choice(weights)
        frontage, wanted, taken = rng.uniform(*kind.frontage), rng.uniform(*kind.depth), 6.0
        for length, depth in (
            (frontage, wanted),
            (frontage, kind.depth[0]),
            (kind.frontage[0], kind.depth[0]),
        ):
            lot = route.beside(distance + length / 2, side * ((route.width + depth) / 2 + GAP), length, depth)
            if not land.covers(lot):
                taken = length
                break
            if kind is VACANT or _is_free(site, lot, kind):
                kind.fill(site, lot)
                taken = length
                break
        distance += taken


def _backyards(site: Site, yaw: float, share: float) -> None:
    """Gardens, allotments and workshops inside the blocks."""
    rng, land, size = site.rng, site.land, site.rng.uniform(*BACKYARD)
    for strip in Footprint(0.0, 0.0, yaw, 2.6 * land.half, 2.6 * land.half).rows(size, size):
        for footprint in strip.pieces(size):
            if (
                land.covers(footprint)
                and rng.chance(share)
                and land.highest_use(footprint.grown(-2.0)) < Use.GARDEN
            ):
                lots.backyard(site, footprint)


def _is_free(site: Site, lot: Footprint, kind: Lot) -> bool:
    if kind is ROW:  # only its middle need be, so that rows close the corners of a block
        return site.land.highest_use(lot.part(0.0, 4 - lot.width / 2, lot.length / 3, 4.0)) < Use.PAVED
    return site.land.highest_use(lot.grown(-1.5)) < Use.GARDEN
