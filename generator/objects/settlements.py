"""Streets, and the lots along them. Metres."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fractalgen.generator.objects import (
    batches,
    buildings,
    fences,
    lines,
    lots,
    premises,
    roads,
    waterways,
)
from fractalgen.generator.objects.site import SOLID, Site, SurveyClass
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
ESTATE = Lot(premises.estate, (28.0, 110.0), (26.0, 90.0))
WORKS = Lot(premises.works, (28.0, 110.0), (28.0, 85.0))
SQUARE = Lot(premises.square, (20.0, 60.0), (18.0, 45.0))
BUNGALOW = Lot(partial(lots.home, low=True), (16.0, 38.0), (22.0, 45.0))
COMPOUND = Lot(lots.compound, (9.0, 28.0), (12.0, 30.0))
TRAILERS = Lot(lots.trailers, (25.0, 70.0), (12.0, 24.0))
NURSERY = Lot(premises.nursery, (25.0, 120.0), (25.0, 100.0))
OFFICES = Lot(premises.offices, (28.0, 80.0), (26.0, 65.0))
PLAZA = Lot(premises.plaza, (25.0, 90.0), (25.0, 70.0))
SPORTS = Lot(premises.sports_ground, (40.0, 110.0), (25.0, 70.0))
FORECOURT = Lot(premises.filling_station, (22.0, 45.0), (22.0, 40.0))
VACANT = Lot(_park, (15.0, 70.0), (10.0, 10.0))

ROW_STOREYS = {1: 0.5, 2: 3, 3: 3, 4: 2, 5: 2, 7: 1}
CANAL_WIDTH = (7.0, 32.0)
BACKYARD = (11.0, 24.0)
SHACK = (4.0, 10.0)
BLOCKS_ACROSS = 3.5
"""A town spans at most this many of its largest blocks, so that a wide tile has open land too."""
BRIDGED_CHANCE = 0.4
"""That a street crosses water or a trunk route, and does not stop at it."""
GAP = 0.8
"""Between a street and its lots."""


class Town(NamedTuple):
    """A kind of settlement."""

    mix: Mapping[Lot, float]
    block: tuple[float, float]  # the distance between streets
    street: tuple[float, float]  # their width
    bend: float  # the most that they swing, in radians
    busy: float  # from 0 to 1: how full of cars and furniture they are
    overhead: float  # the chance that they have lines on poles
    canal_chance: float = 0.0
    backyards: tuple[float, float] = (0.0, 0.0)  # the share of the land behind the lots that is filled
    infill: Callable[[Site, Footprint], None] = lots.backyard  # and what with
    shacks: bool = False  # whether shacks fill that land


TOWNS = {
    "city": Town(
        {ROW: 10, ESTATE: 1.5, SQUARE: 0.6, PLAZA: 0.4, OFFICES: 0.3, WORKS: 0.4, VACANT: 0.3},
        block=(45, 130), street=(5, 24), bend=0.3, busy=1.0, overhead=0.2, canal_chance=0.3,
        backyards=(0.1, 1),
    ),
    "downtown": Town(
        {OFFICES: 5, PLAZA: 3, ESTATE: 2, ROW: 3, SQUARE: 1},
        block=(60, 130), street=(9, 28), bend=0.15, busy=0.8, overhead=0.1, canal_chance=0.1,
        backyards=(0, 1), infill=lots.compound,
    ),
    "suburb": Town(
        {HOME: 10, ROW: 1, ESTATE: 0.7, SQUARE: 0.2, SPORTS: 0.15, FORECOURT: 0.1, VACANT: 0.7},
        block=(55, 95), street=(5, 12), bend=0.4, busy=0.4, overhead=0.35, canal_chance=0.05,
        backyards=(0, 0.7),
    ),
    "bungalows": Town(
        {BUNGALOW: 10, HOME: 1, TRAILERS: 0.8, WORKS: 0.5, FORECOURT: 0.2, SPORTS: 0.15, VACANT: 1},
        block=(65, 110), street=(7, 16), bend=0.4, busy=0.2, overhead=0.75, canal_chance=0.05,
        backyards=(0, 0.4),
    ),
    "compounds": Town(
        {COMPOUND: 12, WORKS: 0.5, ESTATE: 0.3, FORECOURT: 0.2, SQUARE: 0.2, VACANT: 1},
        block=(35, 70), street=(3, 14), bend=0.25, busy=0.3, overhead=0.6,
        backyards=(0.3, 1.3), infill=lots.compound,
    ),
    "nurseries": Town(
        {NURSERY: 6, HOME: 1.5, WORKS: 1, VACANT: 1},
        block=(100, 220), street=(3, 7), bend=0.1, busy=0.05, overhead=0.3, canal_chance=0.3,
    ),
    "informal": Town(
        {COMPOUND: 1, VACANT: 4},
        block=(50, 160), street=(2.5, 7), bend=0.7, busy=0.15, overhead=0.6, shacks=True,
    ),
    "village": Town(
        {HOME: 5, BUNGALOW: 1, ROW: 0.7, WORKS: 0.5, NURSERY: 0.15, SPORTS: 0.1, VACANT: 3},
        block=(90, 220), street=(3.5, 7), bend=0.7, busy=0.12, overhead=0.55,
    ),
    "industry": Town(
        {WORKS: 8, ESTATE: 1.2, SQUARE: 1.5, FORECOURT: 0.5, OFFICES: 0.3, VACANT: 1},
        block=(110, 200), street=(7, 16), bend=0.15, busy=0.4, overhead=0.3, canal_chance=0.12,
    ),
    "country": Town(
        {HOME: 0.7, BUNGALOW: 0.3, WORKS: 0.25, NURSERY: 0.05, VACANT: 14},
        block=(250, 700), street=(2.5, 7), bend=0.8, busy=0.0, overhead=0.35,
    ),
}  # fmt: skip


def settle(site: Site, town: Town, yaw: float, *, level: bool) -> None:
    """Lay a grid of streets, the main ones along ``yaw``, and fill the lots beside them.

    Args:
        level: Whether the land is flat enough for canals.
    """
    rng, tile = site.rng, 2 * site.land.half
    side = min(tile, BLOCKS_ACROSS * town.block[1])
    area = Footprint(rng.around(tile - side) / 2, rng.around(tile - side) / 2, yaw, side, side)
    routes = _grid(site, town, area, 1.0)
    if level and routes and rng.chance(town.canal_chance):
        routes += _canal(site, routes.pop(len(routes) // 2))
    turn = QUARTER_TURN + rng.around(0.4) * rng.chance(0.5)
    routes += _grid(site, town, area._replace(yaw=yaw + turn), rng.uniform(1, 2))
    longest = min(roads.LONGEST_CROSSING, 0.7 * tile)
    streets = [
        (route, roads.lay(site, route, longest=longest * rng.chance(BRIDGED_CHANCE))) for route in routes
    ]
    overhead = rng.chance(town.overhead)
    for route, legs in streets:
        roads.street(site, route, legs, town.busy * min(0.4 + site.density, 1))
        if overhead and len(legs) > 1 and rng.chance(0.75):
            offset = rng.sign() * (route.width / 2 + rng.log_uniform(0.3, 4))
            lines.pole_line(site, route, offset, services=town.busy > 0 and site.shows(0.2))
    weights = {lot: weight * rng.log_uniform(0.4, 2.5) for lot, weight in town.mix.items()}
    for route, _ in streets:
        for hand in (-1, 1):
            _frontage(site, route, hand, weights)
    if share := rng.uniform(*town.backyards):
        _backyards(site, area.grown(0.15 * side), share, town.infill)
    if town.shacks:
        _shacks(site, area.grown(0.2 * side))


def _grid(site: Site, town: Town, area: Footprint, stretch: float) -> list[Route]:
    """Streets side by side, along the area's direction."""
    rng, reach = site.rng, area.length / 2
    if area.length >= 2 * site.land.half:
        reach *= abs(math.cos(area.yaw)) + abs(math.sin(area.yaw))
    bend, spacing, routes = rng.uniform(0, town.bend), rng.uniform(*town.block) * stretch, []
    across = -reach - 20 + rng.uniform(0, spacing)
    while across < reach + 20:
        course = area.part(0.0, across, 2 * reach + 60, rng.log_uniform(*town.street), rng.around(bend / 3))
        routes.append(Route.winding(rng, course, bend))
        across += spacing * rng.uniform(0.8, 1.2) + course.width
    return routes


def _canal(site: Site, route: Route) -> list[Route]:
    """Dig a canal in place of a street, moor boats in it, and return the streets on its quays."""
    rng = site.rng
    canal = Route(route.nodes, rng.log_uniform(*CANAL_WIDTH))
    waterways.moor(site, canal, water.channel(site.land, rng, canal, WALL))
    return [route.shifted(side * ((canal.width + route.width) / 2 + 1.5), route.width) for side in (-1, 1)]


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


def _backyards(site: Site, area: Footprint, share: float, fill: Callable[[Site, Footprint], None]) -> None:
    """Fill this share of the free land inside the blocks."""
    rng, land, size = site.rng, site.land, site.rng.uniform(*BACKYARD)
    for strip in area.rows(size, size):
        for footprint in strip.pieces(size):
            if (
                land.covers(footprint)
                and rng.chance(share)
                and land.highest_use(footprint.grown(-2.0)) < Use.GARDEN
            ):
                fill(site, footprint)


def _shacks(site: Site, area: Footprint) -> None:
    """Small houses under sheet roofs, packed onto the free land with only alleys between them."""
    rng, arrays, land = site.rng, site.rng.arrays, site.land
    size, disorder = rng.uniform(*SHACK), rng.uniform(0.03, 0.25)
    x, y = batches.grid(site, area, size * 1.2, size)
    x, y = np.array([x, y]) + arrays.normal(0, disorder * size * 0.6, (2, len(x)))
    crowding = land.values(land.noise(rng, 60), x, y) * 0.3 + rng.uniform(0.6, 1.2)
    free = np.max([land.values(land.use, x + a, y + b) for a in (-2, 2) for b in (-2, 2)], axis=0) < Use.PAVED
    x, y = np.array([x, y])[:, free & (arrays.random(len(x)) < crowding)]
    yaw = (
        area.yaw + land.values(land.noise(rng, 50), x, y) * disorder + arrays.normal(0, disorder / 2, len(x))
    )
    length, width = arrays.uniform(0.7, 1.1, (2, len(x))) * size * np.array([[1.2], [1.0]])
    floor = (land.levels(x, y) + np.max([land.levels(x + a, y + b) for a in (-2, 2) for b in (-2, 2)], 0)) / 2
    storeys = arrays.integers(1, rng.choice({1: 3, 2: 2, 4: 1}) + 1, len(x))
    eave = floor + storeys * arrays.uniform(2.1, 3, len(x))
    pitch = arrays.uniform(0.1, 0.5, len(x)) * (arrays.random(len(x)) < rng.uniform(0, 0.7))
    site.add_blocks(
        x=x, y=y, yaw=yaw, length=length, width=width, base=floor - 6, eave=eave,
        top=eave + pitch * width / 2, side_pitch=pitch,
        rise_across=arrays.normal(0, 0.08, len(x)) * (pitch == 0),
        tag=site.tags(SurveyClass.BUILDING, len(x)), **SOLID._replace(give=rng.uniform(0, 0.04))._asdict(),
    )  # fmt: skip
    for shack in np.column_stack([x, y, yaw, length, width]).tolist():
        land.claim(Footprint(*shack), Use.BUILT)


def _is_free(site: Site, lot: Footprint, kind: Lot) -> bool:
    if kind is ROW:  # only its middle need be, so that rows close the corners of a block
        return site.land.highest_use(lot.part(0.0, 4 - lot.width / 2, lot.length / 3, 4.0)) < Use.PAVED
    return site.land.highest_use(lot.grown(-1.5)) < Use.GARDEN
