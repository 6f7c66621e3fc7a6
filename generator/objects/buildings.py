"""Buildings, from sheds to halls. Each fills a plot, with its front to the street. Metres."""

from fractalgen.generator.objects import facades, roofs
from fractalgen.generator.objects.roofs import Roof
from fractalgen.generator.objects.site import GLASS, SOLID, Kind, Site
from fractalgen.generator.terrain.land import Use
from fractalgen.generator.terrain.plot import QUARTER_TURN, Plot

STOREY = (2.6, 3.3)
CELLAR = 40.0
"""How far walls reach down, so that they meet the ground on any slope."""

HOUSE_ROOFS: dict[Roof, float] = {
    roofs.gable: 5,
    roofs.hip: 2.5,
    roofs.flat: 1.3,
    roofs.lean_to: 0.6,
    roofs.mansard: 0.4,
}
TOWN_ROOFS: dict[Roof, float] = {roofs.gable: 5, roofs.hip: 1.5, roofs.flat: 3, roofs.mansard: 2}
SHED_ROOFS: dict[Roof, float] = {roofs.gable: 3, roofs.flat: 3, roofs.lean_to: 3}
HALL_ROOFS: dict[Roof, float] = {roofs.flat: 4.5, roofs.bays: 3, roofs.sawtooth: 1.3, roofs.arched: 1.2}

HOUSE_STOREYS = {1: 0.45, 2: 0.42, 3: 0.13}
HOUSE_WINGS = {0: 0.25, 1: 0.4, 2: 0.25, 3: 0.1}
BALCONY_CHANCE = 0.35
PORCH_CHANCE = 0.4
BAY_CHANCE = 0.2
AWNING_CHANCE = 0.15
SKEWED_WING_CHANCE = 0.15
ROUND_SHED_CHANCE = 0.06
CARPORT_CHANCE = 0.15
HALL_HEIGHT = (4.0, 18.0)
FLATS_STOREYS = (3, 16)


def body(site: Site, plot: Plot, eave: float, roof: Roof, tag: int) -> None:
    """Walls up to ``eave``, and a roof."""
    floor = site.land.level(plot)
    site.block(plot, floor - CELLAR, eave, tag)
    facades.trim(site, plot, floor, eave, tag)
    site.land.claim(plot, Use.BUILT)
    roof(site, plot, eave, tag)


def house(site: Site, plot: Plot) -> None:
    """A detached house with wings. On a slope, its roof may meet the hill."""
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, storey, storeys = site.land.level(plot), dice.between(*STOREY), dice.pick(HOUSE_STOREYS)
    eave, roof = floor + storeys * storey, dice.pick(HOUSE_ROOFS)
    body(site, plot if plot.length > plot.width else plot.turned(), eave, roof, tag)
    for _ in range(dice.pick(HOUSE_WINGS)):
        wall = plot.side(dice.count(0, 3), 0.0)
        width, reach = wall.length * dice.between(0.35, 0.8), dice.between(1.5, 6)
        along = dice.sign() * (wall.length - width) / 2 * min(dice.between(0, 2), 1)
        if dice.chance(0.5):
            skew = dice.around(0.8) * dice.chance(SKEWED_WING_CHANCE)
            wing = wall.part(along, (3 - reach) / 2, reach + 3, width, QUARTER_TURN + skew)
            body(site, wing, eave - dice.between(0, 0.3) * (eave - floor), roof, tag)
        else:
            annexe = wall.part(along, -reach / 2, width, reach)
            body(site, annexe, floor + dice.between(2.2, 3.2), dice.pick(SHED_ROOFS), tag)
    if storeys > 1 and dice.chance(BALCONY_CHANCE):
        facades.balconies(site, plot.side(dice.count(0, 3), 0.0), floor, storey, storeys, tag)
    if dice.chance(PORCH_CHANCE):
        depth = dice.between(1.5, 4)
        wall = plot.side(dice.count(0, 3), depth, depth / 2)
        canopy(site, wall.somewhere(dice, wall.length * dice.between(0.3, 1), depth), floor + 2.6, tag)


def town_house(site: Site, plot: Plot, storeys: int, roof: Roof) -> None:
    """One of a terrace, with extensions into the yard behind."""
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, storey = site.land.level(plot), dice.between(*STOREY)
    eave = floor + storeys * storey + dice.between(0, 1)
    gable_to_street = plot.length < 8 and plot.width > plot.length and dice.chance(0.5)
    if plot.width > 13 and not gable_to_street and dice.chance(0.6):
        for range_ in plot.rows(plot.width / 2, plot.width / 2):
            body(site, range_, eave + dice.around(1), roof, tag)
    else:
        body(site, plot.turned() if gable_to_street else plot, eave, roof, tag)
    if dice.chance(0.55):
        reach = dice.between(2, 9)
        back = plot.side(2, reach, reach / 2).somewhere(dice, plot.length * dice.between(0.4, 1), reach)
        if site.land.highest_use(back) < Use.STREET:
            body(site, back, floor + storey * dice.count(1, max(storeys - 1, 1)), dice.pick(SHED_ROOFS), tag)
    for side in (0, 2):
        wall = plot.side(side, 0.0)
        if storeys > 1 and dice.chance(BALCONY_CHANCE):
            facades.balconies(site, wall, floor, storey, storeys, tag)
        elif site.shows(1) and dice.chance(BAY_CHANCE):
            facades.bay_window(site, wall, floor + storey * (storeys > 2), eave - dice.between(0, 2), tag)
        elif site.shows(1) and dice.chance(AWNING_CHANCE):
            facades.awning(site, wall, floor + storey, tag)


def flats(site: Site, plot: Plot) -> None:
    """A slab, a tower on a podium, or ranges round a courtyard."""
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, storey, storeys = (
        site.land.level(plot),
        dice.between(*STOREY),
        round(dice.log_between(*FLATS_STOREYS)),
    )
    roof = roofs.flat if storeys > 6 else dice.pick(TOWN_ROOFS)
    depth = dice.between(9, 16)
    if min(plot.length, plot.width) > 2 * depth + 5 and dice.chance(0.7):
        ranges = [plot.side(side, depth, -depth / 2) for side in range(dice.pick({2: 1, 3: 1, 4: 2}))]
    elif min(plot.length, plot.width) > 20:
        body(site, plot, floor + storey * dice.count(1, 3), roofs.flat, tag)
        ranges = [
            plot.somewhere(dice, plot.length * dice.between(0.4, 0.9), depth) for _ in range(dice.count(1, 2))
        ]
    else:
        ranges = list(plot.pieces(plot.length / dice.count(1, 3)))
    for part in ranges:
        own = max(storeys - dice.pick({0: 3, 1: 1, 2: 1}), 2)
        body(site, part, floor + own * storey, roof, tag)
        for side in (0, 2):
            if dice.chance(2 * BALCONY_CHANCE):
                facades.balconies(site, part.side(side, 0.0), floor, storey, own, tag)


def campus(site: Site, plot: Plot) -> None:
    """A hospital, a school or a palace: tall ranges round courts that low roofs partly fill."""
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, height, depth = site.land.level(plot), dice.between(7, 24), dice.between(9, 16)
    roof = dice.pick(TOWN_ROOFS)
    for side in range(4):
        if dice.chance(0.85):
            body(site, plot.side(side, depth, -depth / 2), floor + height * dice.between(0.75, 1), roof, tag)
    for _ in range(dice.count(1, 7)):
        inner = plot.somewhere(
            dice, plot.length * dice.between(0.12, 0.5), plot.width * dice.between(0.12, 0.5)
        )
        body(
            site, inner, floor + dice.log_between(2.5, height), dice.pick({roofs.flat: 3, roofs.bays: 1}), tag
        )


def hall(site: Site, plot: Plot, roof: Roof | None = None) -> None:
    """A warehouse, a factory or a barn, with lower annexes and loading canopies."""
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, height = site.land.level(plot), dice.log_between(*HALL_HEIGHT)
    body(site, plot, floor + height, roof or dice.pick(HALL_ROOFS), tag)
    if plot.area > 1000 and roof is None and dice.chance(0.4):
        upper = plot.somewhere(dice, plot.length * dice.between(0.2, 0.7), plot.width * dice.between(0.3, 1))
        body(site, upper, floor + height + dice.between(1, 8), dice.pick(HALL_ROOFS), tag)
    for _ in range(dice.count(0, 3)):
        depth = dice.between(3, 5 + plot.width / 10)
        wall = plot.side(dice.count(0, 3), depth, depth / 2)
        annexe = wall.somewhere(dice, wall.length * dice.between(0.15, 0.8), depth)
        if dice.chance(0.3):
            canopy(site, annexe, floor + min(height, 5), tag)
        else:
            body(site, annexe, floor + dice.between(3, height), dice.pick(SHED_ROOFS), tag)


def church(site: Site, plot: Plot) -> None:
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, height, width = site.land.level(plot), dice.between(8, 20), min(plot.width * 0.6, 16)
    body(site, plot.part(0.0, 0.0, plot.length, width), floor + height, roofs.gable, tag)
    crossing = plot.part(plot.length / 5, 0.0, plot.width, width, QUARTER_TURN)
    body(site, crossing, floor + height, roofs.gable, tag)
    tower, top = (
        plot.part(-plot.length / 2, 0.0, width * 0.6, width * 0.6),
        floor + height * dice.between(1.6, 2.6),
    )
    spire = dice.between(1, 6)
    site.block(tower, floor - CELLAR, top + spire * tower.width / 2, tag, eave=top, pitch=(spire, spire))
    if dice.chance(0.3):
        roofs.vault(site, crossing._replace(length=width), floor + height + 3, width / 2, tag, dome=True)


def shed(site: Site, plot: Plot) -> None:
    """A shed, a garage, a carport or a round pavilion."""
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    eave = site.land.level(plot) + dice.between(2.0, 3.2)
    if dice.chance(CARPORT_CHANCE):
        canopy(site, plot, eave, tag)
    elif dice.chance(ROUND_SHED_CHANCE):
        drum = plot._replace(width=plot.length)
        site.block(drum, eave - CELLAR, eave, tag, rounded=True)
        roofs.vault(site, drum, eave, dice.between(0.1, 1.5), tag, dome=True)
    else:
        body(site, plot, eave, dice.pick(SHED_ROOFS), tag)


def canopy(site: Site, plot: Plot, top: float, tag: int) -> None:
    """A roof with no walls."""
    site.block(plot, top - roofs.SLAB, top, tag, rise=(0.0, site.dice.between(0, min(0.2, 1 / plot.width))))


def greenhouse(site: Site, plot: Plot) -> None:
    dice, tag = site.dice, site.tag(Kind.BUILDING)
    floor, width = site.land.level(plot), plot.width / max(round(plot.width / dice.between(3, 9)), 1)
    eave, material = (
        floor + dice.between(1.8, 2 + min(plot.width / 8, 3)),
        dice.pick({GLASS: 0.6, SOLID: 0.4}),
    )
    for bay in plot.rows(width, width):
        site.block(bay, floor - CELLAR, eave + width / 4, tag, eave=eave, pitch=(0.5, 0.0), material=material)
    site.land.claim(plot, Use.BUILT)


def tanks(site: Site, plot: Plot) -> None:
    """A row of silos or storage tanks."""
    dice = site.dice
    diameter = min(plot.width, plot.length, dice.log_between(4, 35))
    top, rise = site.land.level(plot) + dice.between(5, 24), diameter * dice.between(0.02, 0.25)
    for place in plot.pieces(diameter * 1.25):
        tank, tag = place._replace(length=diameter, width=diameter), site.tag(Kind.BUILDING)
        site.block(tank, top - 2 * CELLAR, top, tag, rounded=True)
        roofs.vault(site, tank, top, rise, tag, dome=True)
        site.land.claim(tank, Use.BUILT)
