"""Lots: a piece of land with all that belongs on it. The front of each faces its street. Metres."""

from fractalgen.generator.objects import buildings, fences, furniture, vegetation, vehicles
from fractalgen.generator.objects.roofs import Roof
from fractalgen.generator.objects.site import Site
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.land import WALL, Use
from fractalgen.generator.terrain.plot import QUARTER_TURN, Plot, Route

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
POOL_CHANCE = 0.12
STEPS_CHANCE = 0.25
RAMP_CHANCE = 0.3
SUNKEN_DRIVE_CHANCE = 0.08


def home(site: Site, lot: Plot) -> None:
    """A house in its garden."""
    dice, land = site.dice, site.land
    length, width = (
        min(dice.between(*HOUSE_LENGTH), lot.length - 3),
        min(dice.between(*HOUSE_WIDTH), lot.width - 4),
    )
    setback = min(dice.between(1, 9), lot.width - width - 1)
    along, across = dice.around(lot.length - length - 2) / 2, setback + (width - lot.width) / 2
    house = lot.part(along, across, length, width, dice.around(0.5) * dice.chance(0.2))
    levelling = dice.pick(LEVELLING)
    if levelling == "terraces":
        terrace(site, lot)
    if levelling != "none":
        level(site, house.grown(dice.between(1, 5)), dice.between(-0.3, 0.8))
    land.claim(lot, Use.GARDEN, dice.log_between(*LAWN))

    drive = lot.part(
        (1 if along < 0 else -1) * (lot.length / 2 - 2.5), 4 - lot.width / 2, 8.0, 3.5, QUARTER_TURN
    )
    if dice.chance(SUNKEN_DRIVE_CHANCE):
        land.grade(drive, land.level(drive) - 1, (-0.25, 0.0), bank=WALL, over=Use.GARDEN)
    land.claim(drive, Use.PAVED)
    if dice.chance(STEPS_CHANCE) and site.shows(0.2):
        steps(site, house.side(2, 4.0, 2.0).somewhere(dice, dice.between(2, 7), 4.0), dice.between(0.4, 1.3))
    buildings.house(site, house)
    for _ in range(dice.about(BORDER_SHRUBS) if site.shows(0.5) else 0):
        vegetation.shrub(site, house.side(dice.count(0, 3), 1.5, 1.0).somewhere(dice, 0.0, 0.0))
    if dice.chance(0.6):
        vehicles.car(site, drive)
    if dice.chance(0.35):
        buildings.shed(site, drive.part(7.0, 0.0, dice.between(5, 7), dice.between(3, 5)))
    garden(site, lot)
    enclose(site, lot, fences.ROUND_GARDENS, 0.6)


def backyard(site: Site, lot: Plot) -> None:
    """A walled garden with no house, and perhaps a workshop."""
    dice = site.dice
    if dice.chance(0.5):
        terrace(site, lot)
    site.land.claim(lot, Use.GARDEN, dice.log_between(*LAWN))
    if dice.chance(WORKSHOP_CHANCE):
        buildings.shed(
            site, lot.somewhere(dice, lot.length * dice.between(0.4, 1), lot.width * dice.between(0.3, 0.8))
        )
    garden(site, lot)
    enclose(site, lot, fences.ROUND_GARDENS, 0.4)


def garden(site: Site, plot: Plot) -> None:
    dice, land = site.dice, site.land
    for _ in range(dice.about(SHEDS)):
        hut = plot.somewhere(dice, dice.between(2.2, 6), dice.between(2, 4))
        if land.highest_use(hut) < Use.BUILT:
            (buildings.greenhouse if dice.chance(0.12) else buildings.shed)(site, hut)
    if dice.chance(POOL_CHANCE):
        pool = plot.somewhere(dice, dice.between(6, 10), dice.between(3, 5))
        if land.highest_use(pool.grown(1.0)) < Use.PAVED:
            rim = level(site, pool.grown(1.5))
            land.grade(pool, rim - dice.between(0.1, 1.2), bank=WALL, over=Use.GARDEN)
            land.claim(pool, Use.WATER)
    for _ in range(dice.about(plot.area / dice.log_between(*GARDEN_TREE_AREA))):
        vegetation.tree(site, plot.somewhere(dice, 1.0, 1.0))
    for _ in range(dice.about(plot.area / dice.log_between(*GARDEN_SHRUB_AREA) * min(site.density + 0.3, 1))):
        vegetation.shrub(site, plot.somewhere(dice, 1.0, 1.0))
    for _ in range(dice.about(BEDS) if site.shows(0.3) else 0):
        bed = plot.somewhere(dice, dice.between(1, 7), dice.between(0.8, 3))
        if dice.chance(0.5):
            land.claim(bed, Use.GARDEN, dice.between(0.25, 1))
        elif land.highest_use(bed) < Use.PAVED:
            vegetation.topiary(site, bed)
    furniture.clutter(site, plot, dice.about(2.5))


def estate(site: Site, lot: Plot) -> None:
    """Flats, offices, a school or a church, among lawns and parked cars."""
    dice = site.dice
    parking = lot.side(0, 7.0, -4.0)
    plot = lot.part(
        0.0, 3.0, lot.length - dice.between(4, 12), max((lot.width - 12) * dice.between(0.5, 1), 9)
    )
    level(site, plot.grown(dice.between(2, 8)), dice.between(0, 1.2))
    if dice.chance(RAMP_CHANCE):
        ramp(site, lot.side(dice.count(1, 3), 6.0, -3.0))
    site.land.claim(lot, Use.GARDEN, dice.log_between(*LAWN))
    site.land.claim(parking, Use.PAVED)
    roomy = min(plot.length, plot.width) > 40
    dice.pick({buildings.flats: 9, buildings.church: 1, buildings.campus: 12 * roomy})(site, plot)
    vehicles.car_park(site, parking)
    garden(site, lot)


def works(site: Site, lot: Plot) -> None:
    """A hall in a paved yard."""
    dice = site.dice
    level(site, lot.grown(-1.0))
    if dice.chance(RAMP_CHANCE):
        ramp(site, lot.side(dice.count(0, 3), 6.0, -4.0))
    site.land.claim(lot, Use.PAVED)
    depth = lot.width * dice.between(0.15, 0.45)
    yard = lot.side(0, depth, -depth / 2).grown(-1.5)
    plot = lot.part(0.0, depth / 2, lot.length * dice.between(0.6, 0.92), (lot.width - depth) * 0.88)
    dice.pick({buildings.hall: 0.85, buildings.tanks: 0.08, buildings.greenhouse: 0.07})(site, plot)
    for part in yard.pieces(dice.between(20, 50)):
        dice.pick({vehicles.car_park: 3, furniture.stacks: 1.5, _lorry_park: 1.5, _heap: 0.7, _litter: 3})(
            site, part
        )
    enclose(site, lot, {fences.fence: 4, fences.wall: 1, fences.hedgerow: 1}, 0.6)


def big_hall(site: Site, plot: Plot, roof: Roof | None) -> None:
    """A hall that fills the plot, with an apron that streets keep off."""
    apron = plot.grown(site.dice.between(6, 12) + plot.width / 10)
    level(site, apron)
    site.land.claim(apron, Use.PAVED)
    buildings.hall(site, plot, roof)
    site.land.claim(apron, Use.RESERVED)
    for side in range(4):
        if site.dice.chance(0.4):
            site.dice.pick({vehicles.car_park: 2, _lorry_park: 1})(site, apron.side(side, 6.0, -3.5))


def square(site: Site, lot: Plot) -> None:
    """A car park, or a plaza that may be raised or sunk."""
    dice = site.dice
    level(site, lot)
    if dice.chance(0.5):
        vehicles.car_park(site, lot.grown(-2.0))
    else:
        inner = lot.somewhere(dice, lot.length * dice.between(0.4, 0.9), lot.width * dice.between(0.4, 0.9))
        steps(site, inner, dice.between(-4, 1.5))
        furniture.clutter(site, lot, dice.about(8))
    site.land.claim(lot, Use.PAVED)
    for _ in range(dice.about(3)):
        vegetation.tree(site, lot.somewhere(dice, 1.0, 1.0))
        furniture.lamp(site, lot.somewhere(dice, 1.0, 1.0), dice.between(4, 10))


def field(site: Site, plot: Plot) -> None:
    """Bare soil, a crop, vines or an orchard."""
    dice, land = site.dice, site.land
    if dice.chance(0.15) and plot.area < 5000:
        terrace(site, plot)
    crop = dice.pick(CROPS)
    land.claim(plot, Use.FIELD, dice.log_between(*CROP_HEIGHT) if crop == "crop" else dice.log_between(*LAWN))
    if crop == "orchard" and land.highest_use(plot) < Use.BUILT:
        vegetation.orchard(site, plot.grown(-2.0))
    elif crop == "rows":
        fences.vines(site, plot.somewhere(dice, min(plot.length, 70), min(plot.width, 50)))
    elif crop == "bales":
        furniture.clutter(site, plot, int(plot.area / 200))
    enclose(site, plot, fences.ROUND_FIELDS, 0.3)
    if dice.chance(0.3):
        course = plot.side(dice.count(0, 3), dice.between(0.5, 3), 2.0)
        water.ditch(land, dice, Route.winding(dice, course, 0.0))


def level(site: Site, plot: Plot, lift: float = 0.0) -> float:
    """Cut and fill a level pad, held by banks or walls, and return its height."""
    dice = site.dice
    height = site.land.level(plot) + lift
    bank = WALL if dice.chance(RETAINING_WALL_CHANCE) else dice.between(0.6, 1.6)
    site.land.grade(plot, height, bank=bank, over=Use.FIELD)
    return height


def terrace(site: Site, plot: Plot) -> None:
    """Level a plot in strips across its slope."""
    _, along, across = site.land.plane(plot)
    plot = plot.turned() if abs(along) > abs(across) else plot
    width = plot.width / max(round(plot.width / site.dice.between(5, 18)), 1)
    strips = [(strip, site.land.level(strip)) for strip in plot.rows(width, width)]
    bank = WALL if site.dice.chance(RETAINING_WALL_CHANCE) else site.dice.between(1.2, 3)
    for strip, height in strips:
        site.land.grade(strip, height, bank=bank, over=Use.FIELD)


def steps(site: Site, plot: Plot, height: float) -> None:
    """A raised or sunken floor, with a flight of steps to its front."""
    ground, count = site.land.level(plot), max(round(abs(height) / 0.25), 1)
    for step in range(1, count):
        tread = plot.side(0, 0.4, 0.4 * (count - step - 0.5))._replace(length=plot.length / 2)
        site.land.grade(tread, ground + height * step / count, bank=WALL, over=Use.GARDEN)
    site.land.grade(plot, ground + height, bank=WALL, over=Use.GARDEN)


def ramp(site: Site, plot: Plot) -> None:
    """A walled ramp down to a cellar or up to a loading dock, which ends in a drop."""
    dice = site.dice
    plot = plot.somewhere(dice, min(dice.between(15, 50), plot.length), plot.width)
    climb = dice.sign() * plot.length * dice.between(0.05, 0.15)
    rise = (dice.sign() * climb / plot.length, 0.0)
    site.land.grade(plot, site.land.level(plot) + climb / 2, rise, bank=WALL, over=Use.GARDEN)


def enclose(site: Site, plot: Plot, boundaries: dict[fences.Boundary, float], chance: float) -> None:
    for side in range(4):
        if site.dice.chance(chance):
            site.dice.pick(boundaries)(site, plot.side(side, 0.1, -0.7))


def _lorry_park(site: Site, plot: Plot) -> None:
    for bay in plot.pieces(4.0):
        if site.dice.chance(0.4):
            vehicles.lorry(site, bay.turned())


def _heap(site: Site, plot: Plot) -> None:
    """Gravel or soil, which is ground."""
    crest = plot.somewhere(site.dice, plot.length / 3, 1.0)
    height = min(plot.width / 3, site.dice.between(1.5, 6))
    site.land.grade(crest, site.land.level(crest) + height, bank=0.7, over=Use.PAVED)


def _litter(site: Site, plot: Plot) -> None:
    furniture.clutter(site, plot, site.dice.about(4))
