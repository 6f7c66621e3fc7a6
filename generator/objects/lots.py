"""Homes, gardens and fields, with all that belongs on them. A lot's front faces its street. Metres."""

from fractalgen.generator.objects import buildings, fences, furniture, grading, vegetation, vehicles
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
LEVELLING = {"none": 0.2, "pad": 0.3, "terraces": 0.5}
BORDER_SHRUBS = 2.5
SHEDS = 0.7
BEDS = 1.5
WORKSHOP_CHANCE = 0.25
SHADE_CHANCE = 0.35
"""That trees stand close enough to a house to hang over its roof."""
POOL_CHANCE = 0.08
STEPS_CHANCE = 0.25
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
        grading.terrace(site, lot)
    if levelling != "none":
        grading.pad(site, house.grown(rng.uniform(1, 5)), rng.uniform(-0.3, 0.8))
    land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))

    drive = lot.part(
        (1 if along < 0 else -1) * (lot.length / 2 - 2.5), 4 - lot.width / 2, 8.0, 3.5, QUARTER_TURN
    )
    if rng.chance(SUNKEN_DRIVE_CHANCE):
        land.grade(drive, land.level(drive) - 1, (-0.25, 0.0), bank=WALL, over=Use.GARDEN)
    land.claim(drive, Use.PAVED)
    if rng.chance(STEPS_CHANCE) and site.shows(0.2):
        grading.steps(
            site, house.side(2, 4.0, 2.0).somewhere(rng, rng.uniform(2, 7), 4.0), rng.uniform(0.4, 1.3)
        )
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
    fences.enclose(site, lot, fences.ROUND_GARDENS, 0.6)


def backyard(site: Site, lot: Footprint) -> None:
    """A walled garden with no house, and perhaps a workshop."""
    rng = site.rng
    if rng.chance(0.5):
        grading.terrace(site, lot)
    site.land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))
    if rng.chance(WORKSHOP_CHANCE):
        buildings.shed(
            site, lot.somewhere(rng, lot.length * rng.uniform(0.4, 1), lot.width * rng.uniform(0.3, 0.8))
        )
    garden(site, lot)
    fences.enclose(site, lot, fences.ROUND_GARDENS, 0.4)


def garden(site: Site, footprint: Footprint) -> None:
    rng, land = site.rng, site.land
    for _ in range(rng.about(SHEDS)):
        hut = footprint.somewhere(rng, rng.uniform(2.2, 6), rng.uniform(2, 4))
        if land.highest_use(hut) < Use.BUILT:
            (buildings.greenhouse if rng.chance(0.12) else buildings.shed)(site, hut)
    if rng.chance(POOL_CHANCE):
        pool = footprint.somewhere(rng, rng.uniform(6, 10), rng.uniform(3, 5))
        if land.highest_use(pool.grown(1.0)) < Use.PAVED:
            rim = grading.pad(site, pool.grown(1.5))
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


def compound(site: Site, lot: Footprint) -> None:
    """A flat-roofed house that fills most of its walled lot."""
    rng = site.rng
    if rng.chance(0.6):
        grading.pad(site, lot)
    site.land.claim(lot, Use.PAVED)
    house = lot.somewhere(rng, lot.length * min(rng.uniform(0.6, 1.3), 1), lot.width * rng.uniform(0.55, 1))
    buildings.courtyard_house(site, house, rng.choice({1: 5, 2: 3, 3: 1.5, 5: 0.7}))
    if rng.chance(0.35):
        vegetation.tree(site, lot.somewhere(rng, 1.0, 1.0))
    furniture.clutter(site, lot, rng.about(1.5))
    fences.enclose(site, lot.grown(0.6), {fences.wall: 1}, 0.5)


def trailers(site: Site, lot: Footprint) -> None:
    """Mobile homes, huts or lock-up garages in a row."""
    rng = site.rng
    site.land.claim(lot, Use.GARDEN, rng.log_uniform(*LAWN))
    width, roof = rng.uniform(3.5, 7), rng.choice(buildings.SHED_ROOFS)
    for pitch in lot.pieces(width + rng.uniform(1, 8)):
        hut = pitch.part(0.0, 0.0, lot.width * rng.uniform(0.6, 0.9), width, QUARTER_TURN)
        eave = site.land.level(hut) + rng.uniform(2.3, 3.3)
        buildings.body(site, hut, eave, roof, site.tag(SurveyClass.BUILDING))


def field(site: Site, footprint: Footprint) -> None:
    """Bare soil, a crop, vines or an orchard."""
    rng, land = site.rng, site.land
    if rng.chance(0.15) and footprint.area < 5000:
        grading.terrace(site, footprint)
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
    fences.enclose(site, footprint, fences.ROUND_FIELDS, 0.3)
    if rng.chance(0.3):
        course = footprint.side(rng.count(0, 3), rng.uniform(0.5, 3), 2.0)
        water.ditch(land, rng, Route.winding(rng, course, 0.0))
