"""Lots: a piece of land with all that belongs on it. The front of each faces its street. Metres."""

from fractalgen.generator.objects import buildings, equipment, fences, furniture, vegetation, vehicles
from fractalgen.generator.objects.roofs import Roof
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Use

HOUSE_LENGTH, HOUSE_WIDTH = (7.0, 19.0), (6.5, 12.0)
LAWN = (0.015, 0.3)
CROPS = {"bare": 5, "crop": 2.5, "rows": 1, "orchard": 1, "bales": 0.4}
CROP_HEIGHT = (0.15, 2.5)
GARDEN_TREE_AREA = (90.0, 900.0)
"""Square metres of garden for each tree."""
GARDEN_SHRUB_AREA = (25.0, 250.0)
RETAINING_WALL_CHANCE = 0.6
LEVELLING = {"none": 0.2, "pad": 0.3, "terraces": 0.5}
BORDER_SHRUBS = 2.5
SHEDS = 0.7
BEDS = 1.5
WORKSHOP_CHANCE = 0.25
SHADE_CHANCE = 0.35
"""That trees stand close enough to a house to hang over its roof."""
POOL_CHANCE = 0.08
STEPS_CHANCE = 0.25
RAMP_CHANCE = 0.3
CRANE_CHANCE = 0.04
SUNKEN_DRIVE_CHANCE = 0.08


def home(site: Site, lot: Footprint, *, low: bool = False) -> None:
    """A house in its garden, or a wider bungalow if ``low``."""
    rng, land = site.rng, site.land
    length, width = (
        min(rng.uniform(*HOUSE_LENGTH) * (1.4 if low else 1), lot.length - 3),
        min(rng.uniform(*HOUSE_WIDTH), lot.width - 4),
    )
    setback = min(rng.uniform(1, 9), lot.width - width - 1)
    along, across = rng.around(lot.length - length - 2) / 2, setback + (width - lot.width) / 2
    house = lot.part(along, across, length, width, rng.around(0.5) * rng.chance(0.2))
    levelling = rng.choice(LEVELLING)
    if levelling == "terraces":
        terrace(site, lot)
    if levelling != "none":
        level(site, house.grown(rng.uniform(1, 5)), rng.uniform(-0.3, 0.8))
    land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))

    drive = lot.part(
        (1 if along < 0 else -1) * (lot.length / 2 - 2.5), 4 - lot.width / 2, 8.0, 3.5, QUARTER_TURN
    )
    if rng.chance(SUNKEN_DRIVE_CHANCE):
        land.grade(drive, land.level(drive) - 1, (-0.25, 0.0), bank=WALL, over=Use.GARDEN)
    land.claim(drive, Use.PAVED)
    if rng.chance(STEPS_CHANCE) and site.shows(0.2):
        steps(site, house.side(2, 4.0, 2.0).somewhere(rng, rng.uniform(2, 7), 4.0), rng.uniform(0.4, 1.3))
    (buildings.bungalow if low else buildings.house)(site, house)
    for _ in range(rng.count(1, 3) if rng.chance(SHADE_CHANCE) else 0):
        vegetation.tree(site, house.side(rng.count(0, 3), 1.0, rng.uniform(1.5, 4)).somewhere(rng, 0.0, 0.0))
    for _ in range(rng.about(BORDER_SHRUBS) if site.shows(0.5) else 0):
        vegetation.shrub(site, house.side(rng.count(0, 3), 1.5, 1.0).somewhere(rng, 0.0, 0.0))
    if rng.chance(0.6):
        vehicles.car(site, drive)
    if rng.chance(0.35):
        buildings.shed(site, drive.part(7.0, 0.0, rng.uniform(5, 7), rng.uniform(3, 5)))
    garden(site, lot)
    enclose(site, lot, fences.ROUND_GARDENS, 0.6)


def backyard(site: Site, lot: Footprint) -> None:
    """A walled garden with no house, and perhaps a workshop."""
    rng = site.rng
    if rng.chance(0.5):
        terrace(site, lot)
    site.land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))
    if rng.chance(WORKSHOP_CHANCE):
        buildings.shed(
            site, lot.somewhere(rng, lot.length * rng.uniform(0.4, 1), lot.width * rng.uniform(0.3, 0.8))
        )
    garden(site, lot)
    enclose(site, lot, fences.ROUND_GARDENS, 0.4)


def garden(site: Site, footprint: Footprint) -> None:
    rng, land = site.rng, site.land
    for _ in range(rng.about(SHEDS)):
        hut = footprint.somewhere(rng, rng.uniform(2.2, 6), rng.uniform(2, 4))
        if land.highest_use(hut) < Use.BUILT:
            (buildings.greenhouse if rng.chance(0.12) else buildings.shed)(site, hut)
    if rng.chance(POOL_CHANCE):
        pool = footprint.somewhere(rng, rng.uniform(6, 10), rng.uniform(3, 5))
        if land.highest_use(pool.grown(1.0)) < Use.PAVED:
            rim = level(site, pool.grown(1.5))
            land.grade(pool, rim - rng.uniform(0.1, 1.2), bank=WALL, over=Use.GARDEN)
            land.claim(pool, Use.WATER)
    for _ in range(rng.about(footprint.area / rng.log_uniform(*GARDEN_TREE_AREA))):
        vegetation.tree(site, footprint.somewhere(rng, 1.0, 1.0))
    for _ in range(
        rng.about(footprint.area / rng.log_uniform(*GARDEN_SHRUB_AREA) * min(site.density + 0.3, 1))
    ):
        vegetation.shrub(site, footprint.somewhere(rng, 1.0, 1.0))
    for _ in range(rng.about(BEDS) if site.shows(0.3) else 0):
        bed = footprint.somewhere(rng, rng.uniform(1, 7), rng.uniform(0.8, 3))
        if rng.chance(0.5):
            land.claim(bed, Use.GARDEN, rng.uniform(0.25, 1))
        elif land.highest_use(bed) < Use.PAVED:
            vegetation.topiary(site, bed)
    furniture.clutter(site, footprint, rng.about(2.5))


def estate(site: Site, lot: Footprint) -> None:
    """Flats, offices, a school or a church, among lawns and parked cars."""
    rng = site.rng
    parking = lot.side(0, 7.0, -4.0)
    footprint = lot.part(
        0.0, 3.0, lot.length - rng.uniform(4, 12), max((lot.width - 12) * rng.uniform(0.5, 1), 9)
    )
    level(site, footprint.grown(rng.uniform(2, 8)), rng.uniform(0, 1.2))
    if rng.chance(RAMP_CHANCE):
        ramp(site, lot.side(rng.count(1, 3), 6.0, -3.0))
    site.land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))
    site.land.claim(parking, Use.PAVED)
    roomy = min(footprint.length, footprint.width) > 40
    rng.choice({buildings.flats: 9, buildings.church: 1, buildings.campus: 12 * roomy})(site, footprint)
    vehicles.car_park(site, parking)
    garden(site, lot)


def compound(site: Site, lot: Footprint) -> None:
    """A flat-roofed house that fills most of its walled lot."""
    rng = site.rng
    if rng.chance(0.6):
        level(site, lot)
    site.land.claim(lot, Use.PAVED)
    house = lot.somewhere(rng, lot.length * min(rng.uniform(0.6, 1.3), 1), lot.width * rng.uniform(0.55, 1))
    buildings.courtyard_house(site, house, rng.choice({1: 5, 2: 3, 3: 1.5, 5: 0.7}))
    if rng.chance(0.35):
        vegetation.tree(site, lot.somewhere(rng, 1.0, 1.0))
    furniture.clutter(site, lot, rng.about(1.5))
    enclose(site, lot.grown(0.6), {fences.wall: 1}, 0.5)


def trailers(site: Site, lot: Footprint) -> None:
    """Mobile homes, huts or lock-up garages in a row."""
    rng = site.rng
    site.land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))
    width, roof = rng.uniform(3.5, 7), rng.choice(buildings.SHED_ROOFS)
    for pitch in lot.pieces(width + rng.uniform(1, 8)):
        hut = pitch.part(0.0, 0.0, lot.width * rng.uniform(0.6, 0.9), width, QUARTER_TURN)
        eave = site.land.level(hut) + rng.uniform(2.3, 3.3)
        buildings.body(site, hut, eave, roof, site.tag(SurveyClass.BUILDING))


def nursery(site: Site, lot: Footprint) -> None:
    """Greenhouses or polytunnels."""
    level(site, lot.grown(-1.0))
    site.land.claim(lot, Use.GARDEN)
    site.rng.choice({buildings.greenhouse: 1, buildings.polytunnels: 1})(site, lot.grown(-2.5))


def offices(site: Site, lot: Footprint) -> None:
    """A tower or a parking deck on paving, which may be a terrace above the street."""
    rng = site.rng
    level(site, lot.grown(-1.0), rng.uniform(0.3, 2) * rng.chance(0.4))
    if rng.chance(RAMP_CHANCE):
        ramp(site, lot.side(rng.count(1, 3), 6.0, -3.0))
    site.land.claim(lot, Use.PAVED)
    footprint = lot.somewhere(rng, lot.length * rng.uniform(0.65, 1), lot.width * rng.uniform(0.65, 1))
    rng.choice({buildings.tower: 6, buildings.parking_deck: 1})(site, footprint)
    if rng.chance(CRANE_CHANCE):
        equipment.crane(site, lot.side(0, 2.0, -2.0))


def plaza(site: Site, lot: Footprint) -> None:
    """Paving on several levels, joined by wide ramps and steps. All of it is ground."""
    rng, land = site.rng, site.land
    floor, area = level(site, lot), lot.turned() if rng.chance(0.5) else lot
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


def sports_ground(site: Site, lot: Footprint) -> None:
    """A dead level pitch, with a fence, floodlights and perhaps a roofed stand."""
    rng = site.rng
    floor = level(site, lot.grown(-2.0), rng.around(1.5))
    site.land.claim(lot, Use.PAVED)
    enclose(site, lot.grown(-2.0), {fences.fence: 1}, 0.6)
    for side in range(4) if rng.chance(0.5) else ():
        furniture.lamp(site, lot.side(side, 1.0, -3.0), rng.uniform(12, 20))
    if rng.chance(0.3):
        stand, tag = lot.grown(-3.0).side(2, 9.0, -4.5), site.tag(SurveyClass.BUILDING)
        site.block(stand, floor - 3, floor + 2.8, tag, rise=(0.0, -0.5))
        buildings.canopy(site, stand.part(0.0, -2.0, stand.length, 7.0), floor + 9, tag)


def filling_station(site: Site, lot: Footprint) -> None:
    """A wide canopy, with ground under it, beside a shop."""
    rng, floor = site.rng, level(site, lot)
    site.land.claim(lot, Use.PAVED)
    roof = lot.part(0.0, -lot.width / 5, lot.length * rng.uniform(0.4, 0.8), lot.width * 0.4)
    buildings.canopy(site, roof, floor + rng.uniform(3, 6.5), site.tag(SurveyClass.BUILDING))
    buildings.shed(site, lot.part(0.0, lot.width / 3, lot.length / 2, lot.width / 4))


def works(site: Site, lot: Footprint) -> None:
    """A hall in a paved yard."""
    rng = site.rng
    level(site, lot.grown(-1.0))
    if rng.chance(RAMP_CHANCE):
        ramp(site, lot.side(rng.count(0, 3), 6.0, -4.0))
    site.land.claim(lot, Use.PAVED)
    depth = lot.width * rng.uniform(0.15, 0.45)
    yard = lot.side(0, depth, -depth / 2).grown(-1.5)
    footprint = lot.part(0.0, depth / 2, lot.length * rng.uniform(0.6, 0.92), (lot.width - depth) * 0.88)
    rng.choice({buildings.hall: 0.85, buildings.tanks: 0.08, buildings.greenhouse: 0.07})(site, footprint)
    for part in yard.pieces(rng.uniform(20, 50)):
        rng.choice(YARDS)(site, part)
    enclose(site, lot, {fences.fence: 4, fences.wall: 1, fences.hedgerow: 1}, 0.6)


def big_hall(site: Site, footprint: Footprint, roof: Roof | None) -> None:
    """A hall that fills the footprint, with an apron that streets keep off."""
    apron = footprint.grown(site.rng.uniform(2, 12) + footprint.width * site.rng.uniform(0, 0.1))
    level(site, apron)
    site.land.claim(apron, Use.PAVED)
    buildings.hall(site, footprint, roof)
    site.land.claim(apron, Use.RESERVED)
    for side in range(4):
        if site.rng.chance(0.25):
            fences.hedgerow(site, apron.side(side, 1.0, 1.0))
        if apron.width > footprint.width + 12 and site.rng.chance(0.4):
            site.rng.choice({vehicles.car_park: 2, _lorry_park: 1})(site, apron.side(side, 6.0, -3.5))


def square(site: Site, lot: Footprint) -> None:
    """A car park, or a plaza that may be raised or sunk."""
    rng = site.rng
    level(site, lot)
    if rng.chance(0.5):
        vehicles.car_park(site, lot.grown(-2.0))
    else:
        inner = lot.somewhere(rng, lot.length * rng.uniform(0.4, 0.9), lot.width * rng.uniform(0.4, 0.9))
        steps(site, inner, rng.uniform(-4, 1.5))
    site.land.claim(lot, Use.PAVED)
    _furnish(site, lot)


def _furnish(site: Site, lot: Footprint) -> None:
    """The trees, lamps and benches of a public place."""
    rng = site.rng
    furniture.clutter(site, lot, rng.about(5))
    for _ in range(rng.about(3)):
        vegetation.tree(site, lot.somewhere(rng, 1.0, 1.0))
        furniture.lamp(site, lot.somewhere(rng, 1.0, 1.0), rng.uniform(4, 10))


def field(site: Site, footprint: Footprint) -> None:
    """Bare soil, a crop, vines or an orchard."""
    rng, land = site.rng, site.land
    if rng.chance(0.15) and footprint.area < 5000:
        terrace(site, footprint)
    crop = rng.choice(CROPS)
    land.claim(
        footprint, Use.FIELD, rng.log_uniform(*CROP_HEIGHT) if crop == "crop" else rng.log_uniform(*LAWN)
    )
    if crop == "orchard" and land.highest_use(footprint) < Use.BUILT:
        vegetation.orchard(site, footprint.grown(-2.0))
    elif crop == "rows":
        fences.vines(site, footprint.somewhere(rng, min(footprint.length, 70), min(footprint.width, 50)))
    elif crop == "bales":
        furniture.clutter(site, footprint, int(footprint.area / 200))
    enclose(site, footprint, fences.ROUND_FIELDS, 0.3)
    if rng.chance(0.3):
        course = footprint.side(rng.count(0, 3), rng.uniform(0.5, 3), 2.0)
        water.ditch(land, rng, Route.winding(rng, course, 0.0))


def level(site: Site, footprint: Footprint, lift: float = 0.0) -> float:
    """Cut and fill a level pad, held by banks or walls, and return its height."""
    rng = site.rng
    height = site.land.level(footprint) + lift
    bank = WALL if rng.chance(RETAINING_WALL_CHANCE) else rng.uniform(0.6, 1.6)
    site.land.grade(footprint, height, bank=bank, over=Use.FIELD)
    return height


def terrace(site: Site, footprint: Footprint) -> None:
    """Level a footprint in strips across its slope."""
    _, along, across = site.land.plane(footprint)
    footprint = footprint.turned() if abs(along) > abs(across) else footprint
    width = footprint.width / max(round(footprint.width / site.rng.uniform(5, 18)), 1)
    strips = [(strip, site.land.level(strip)) for strip in footprint.rows(width, width)]
    bank = WALL if site.rng.chance(RETAINING_WALL_CHANCE) else site.rng.uniform(1.2, 3)
    for strip, height in strips:
        site.land.grade(strip, height, bank=bank, over=Use.FIELD)


def steps(site: Site, footprint: Footprint, height: float) -> None:
    """A raised or sunken floor, with a flight of steps to its front."""
    ground, count = site.land.level(footprint), max(round(abs(height) / 0.25), 1)
    for step in range(1, count):
        tread = footprint.side(0, 0.4, 0.4 * (count - step - 0.5))._replace(length=footprint.length / 2)
        site.land.grade(tread, ground + height * step / count, bank=WALL, over=Use.GARDEN)
    site.land.grade(footprint, ground + height, bank=WALL, over=Use.GARDEN)


def ramp(site: Site, footprint: Footprint) -> None:
    """A walled ramp down to a cellar or up to a loading dock, which ends in a drop."""
    rng = site.rng
    footprint = footprint.somewhere(rng, min(rng.uniform(15, 50), footprint.length), footprint.width)
    climb = rng.sign() * footprint.length * rng.uniform(0.05, 0.15)
    rise = (rng.sign() * climb / footprint.length, 0.0)
    site.land.grade(footprint, site.land.level(footprint) + climb / 2, rise, bank=WALL, over=Use.GARDEN)


def enclose(
    site: Site, footprint: Footprint, boundaries: dict[fences.Boundary, float], chance: float
) -> None:
    for side in range(4):
        if site.rng.chance(chance):
            site.rng.choice(boundaries)(site, footprint.side(side, 0.1, -0.7))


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


YARDS = {
    vehicles.car_park: 3,
    furniture.stacks: 1.5,
    _lorry_park: 1.5,
    _heap: 0.7,
    equipment.conveyor: 0.7,
    _litter: 3,
}
