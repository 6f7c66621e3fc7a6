"""Public and working lots: flats, offices, squares, works and halls. Their fronts face the street. Metres."""

from collections.abc import Callable

from fractalgen.generator.objects import (
    buildings,
    equipment,
    fences,
    furniture,
    grading,
    lots,
    vegetation,
    vehicles,
)
from fractalgen.generator.objects.roofs import Roof
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import WALL, Use

Builder = Callable[[Site, Footprint], None]

WORKS_BUILDINGS: dict[Builder, float] = {
    buildings.hall: 0.85,
    buildings.tanks: 0.08,
    buildings.greenhouse: 0.07,
}
RAMP_CHANCE = 0.3
CRANE_CHANCE = 0.04


def estate(site: Site, lot: Footprint) -> None:
    """Flats, offices, a school or a church, among lawns and parked cars."""
    rng = site.rng
    parking = lot.side(0, 7.0, -4.0)
    footprint = lot.part(
        0.0, 3.0, lot.length - rng.uniform(4, 12), max((lot.width - 12) * rng.uniform(0.5, 1), 9)
    )
    grading.pad(site, footprint.grown(rng.uniform(2, 8)), rng.uniform(0, 1.2))
    if rng.chance(RAMP_CHANCE):
        grading.ramp(site, lot.side(rng.count(1, 3), 6.0, -3.0))
    site.land.claim(lot, Use.GARDEN, rng.log_uniform(*lots.LAWN))
    site.land.claim(parking, Use.PAVED)
    roomy = min(footprint.length, footprint.width) > 40
    rng.choice({buildings.flats: 9, buildings.church: 1, buildings.campus: 12 * roomy})(site, footprint)
    vehicles.car_park(site, parking)
    lots.garden(site, lot)


def offices(site: Site, lot: Footprint) -> None:
    """A tower or a parking deck on paving, which may be a terrace above the street."""
    rng = site.rng
    grading.pad(site, lot.grown(-1.0), rng.uniform(0.3, 2) * rng.chance(0.4))
    if rng.chance(RAMP_CHANCE):
        grading.ramp(site, lot.side(rng.count(1, 3), 6.0, -3.0))
    site.land.claim(lot, Use.PAVED)
    footprint = lot.somewhere(rng, lot.length * rng.uniform(0.65, 1), lot.width * rng.uniform(0.65, 1))
    rng.choice({buildings.tower: 6, buildings.parking_deck: 1})(site, footprint)
    if rng.chance(CRANE_CHANCE):
        equipment.crane(site, lot.side(0, 2.0, -2.0))


def plaza(site: Site, lot: Footprint) -> None:
    """Paving on several levels, joined by wide ramps and steps. All of it is ground."""
    rng, land = site.rng, site.land
    floor, area = grading.pad(site, lot), lot.turned() if rng.chance(0.5) else lot
    for _ in range(rng.count(1, 3)):
        climb = rng.log_uniform(0.6, 4.5) * rng.choice({1: 3, -1: 2})
        run = min(abs(climb) / rng.uniform(0.08, 0.5), area.width / 2)
        area = area.part(0.0, run / 2, area.length * rng.uniform(0.6, 1), area.width - run)
        slope = area.side(0, run, run / 2).somewhere(rng, area.length * min(rng.uniform(0.3, 1.3), 1), run)
        land.grade(area, floor + climb, bank=WALL, over=Use.GARDEN)
        land.grade(slope, floor + climb / 2, (0.0, climb / run), bank=WALL, over=Use.GARDEN)
        floor += climb
    land.claim(lot, Use.PAVED)
    if rng.chance(0.4):
        buildings.hall(site, area.side(2, area.width / 2, -area.width / 4))
    for side in range(1, 4):
        if rng.chance(0.3):
            fences.fence(site, area.side(side, 0.1, -0.6))
    _furnish(site, lot)


def square(site: Site, lot: Footprint) -> None:
    """A car park, or a plaza that may be raised or sunk."""
    rng = site.rng
    grading.pad(site, lot)
    if rng.chance(0.5):
        vehicles.car_park(site, lot.grown(-2.0))
    else:
        inner = lot.somewhere(rng, lot.length * rng.uniform(0.4, 0.9), lot.width * rng.uniform(0.4, 0.9))
        grading.steps(site, inner, rng.uniform(-4, 1.5))
    site.land.claim(lot, Use.PAVED)
    _furnish(site, lot)


def sports_ground(site: Site, lot: Footprint) -> None:
    """A dead level pitch, with a fence, floodlights and perhaps a roofed stand."""
    rng = site.rng
    floor = grading.pad(site, lot.grown(-2.0), rng.around(1.5))
    site.land.claim(lot, Use.PAVED)
    fences.enclose(site, lot.grown(-2.0), {fences.fence: 1}, 0.6)
    for side in range(4) if rng.chance(0.5) else ():
        furniture.lamp(site, lot.side(side, 1.0, -3.0), rng.uniform(12, 20))
    if rng.chance(0.3):
        stand, tag = lot.grown(-3.0).side(2, 9.0, -4.5), site.tag(SurveyClass.BUILDING)
        site.block(stand, floor - 3, floor + 2.8, tag, rise=(0.0, -0.5))
        buildings.canopy(site, stand.part(0.0, -2.0, stand.length, 7.0), floor + 9, tag)


def filling_station(site: Site, lot: Footprint) -> None:
    """A wide canopy, with ground under it, beside a shop."""
    rng, floor = site.rng, grading.pad(site, lot)
    site.land.claim(lot, Use.PAVED)
    roof = lot.part(0.0, -lot.width / 5, lot.length * rng.uniform(0.4, 0.8), lot.width * 0.4)
    buildings.canopy(site, roof, floor + rng.uniform(3, 6.5), site.tag(SurveyClass.BUILDING))
    buildings.shed(site, lot.part(0.0, lot.width / 3, lot.length / 2, lot.width / 4))


def nursery(site: Site, lot: Footprint) -> None:
    """Greenhouses or polytunnels."""
    grading.pad(site, lot.grown(-1.0))
    site.land.claim(lot, Use.GARDEN)
    site.rng.choice({buildings.greenhouse: 1, buildings.polytunnels: 1})(site, lot.grown(-2.5))


def works(site: Site, lot: Footprint) -> None:
    """A hall in a paved yard."""
    rng = site.rng
    grading.pad(site, lot.grown(-1.0))
    if rng.chance(RAMP_CHANCE):
        grading.ramp(site, lot.side(rng.count(0, 3), 6.0, -4.0))
    site.land.claim(lot, Use.PAVED)
    depth = lot.width * rng.uniform(0.15, 0.45)
    yard = lot.side(0, depth, -depth / 2).grown(-1.5)
    footprint = lot.part(0.0, depth / 2, lot.length * rng.uniform(0.6, 0.92), (lot.width - depth) * 0.88)
    rng.choice(WORKS_BUILDINGS)(site, footprint)
    for part in yard.pieces(rng.uniform(20, 50)):
        rng.choice(YARDS)(site, part)
    fences.enclose(site, lot, {fences.fence: 4, fences.wall: 1, fences.hedgerow: 1}, 0.6)


def big_hall(site: Site, footprint: Footprint, roof: Roof | None) -> None:
    """A hall that fills the footprint, with an apron that streets keep off."""
    apron = footprint.grown(site.rng.uniform(2, 12) + footprint.width * site.rng.uniform(0, 0.1))
    grading.pad(site, apron)
    site.land.claim(apron, Use.PAVED)
    buildings.hall(site, footprint, roof)
    site.land.claim(apron, Use.RESERVED)
    for side in range(4):
        if site.rng.chance(0.25):
            fences.hedgerow(site, apron.side(side, 1.0, 1.0))
        if apron.width > footprint.width + 12 and site.rng.chance(0.4):
            site.rng.choice({vehicles.car_park: 2, _lorry_park: 1})(site, apron.side(side, 6.0, -3.5))


def _furnish(site: Site, lot: Footprint) -> None:
    """The trees, lamps and benches of a public place."""
    rng = site.rng
    furniture.clutter(site, lot, rng.about(5))
    for _ in range(rng.about(3)):
        vegetation.tree(site, lot.somewhere(rng, 1.0, 1.0))
        furniture.lamp(site, lot.somewhere(rng, 1.0, 1.0), rng.uniform(4, 10))


def _lorry_park(site: Site, footprint: Footprint) -> None:
    for bay in footprint.pieces(4.0):
        if site.rng.chance(0.4):
            vehicles.lorry(site, bay.turned())


def _heap(site: Site, footprint: Footprint) -> None:
    """Gravel or soil, which is ground."""
    crest = footprint.somewhere(site.rng, footprint.length / 3, 1.0)
    height = min(footprint.width / 3, site.rng.uniform(1.5, 6))
    site.land.grade(crest, site.land.level(crest) + height, bank=0.7, over=Use.PAVED)


def _litter(site: Site, footprint: Footprint) -> None:
    furniture.clutter(site, footprint, site.rng.about(4))


YARDS: dict[Builder, float] = {
    vehicles.car_park: 3,
    furniture.stacks: 1.5,
    _lorry_park: 1.5,
    _heap: 0.7,
    equipment.conveyor: 0.7,
    _litter: 3,
}
