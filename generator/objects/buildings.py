"""Buildings, from sheds to halls. Each fills a footprint, with its front to the street. Metres."""

from fractalgen.generator.objects import facades, roofs, vehicles
from fractalgen.generator.objects.roofs import Roof
from fractalgen.generator.objects.site import GLASS, SOLID, Site, SurveyClass
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint
from fractalgen.generator.terrain.land import Use

STOREY = (2.4, 3.4)
CELLAR = 15.0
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
HALL_HEIGHT = (3.2, 20.0)
TOWER_HEIGHT = (25.0, 150.0)
BUNGALOW_ROOFS: dict[Roof, float] = {roofs.hip: 4, roofs.gable: 3, roofs.bays: 2, roofs.flat: 2}
FLATS_STOREYS = (3, 16)


def body(site: Site, footprint: Footprint, eave: float, roof: Roof, tag: int) -> None:
    """Walls up to ``eave``, and a roof."""
    floor = site.land.level(footprint)
    site.block(footprint, floor - CELLAR, eave, tag)
    facades.trim(site, footprint, floor, eave, tag)
    site.land.claim(footprint, Use.BUILT)
    roof(site, footprint, eave, tag)


def house(site: Site, footprint: Footprint) -> None:
    """A detached house with wings. On a slope, its roof may meet the hill."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, storey, storeys = site.land.level(footprint), rng.uniform(*STOREY), rng.choice(HOUSE_STOREYS)
    eave, roof = floor + storeys * storey, rng.choice(HOUSE_ROOFS)
    body(site, footprint if footprint.length > footprint.width else footprint.turned(), eave, roof, tag)
    for _ in range(rng.choice(HOUSE_WINGS)):
        wall = footprint.side(rng.count(0, 3), 0.0)
        width, reach = wall.length * rng.uniform(0.35, 0.8), rng.uniform(1.5, 6)
        along = rng.sign() * (wall.length - width) / 2 * min(rng.uniform(0, 2), 1)
        if rng.chance(0.5):
            skew = rng.around(0.8) * rng.chance(SKEWED_WING_CHANCE)
            wing = wall.part(along, (3 - reach) / 2, reach + 3, width, QUARTER_TURN + skew)
            body(site, wing, eave - rng.uniform(0, 0.3) * (eave - floor), roof, tag)
        else:
            annexe = wall.part(along, -reach / 2, width, reach)
            body(site, annexe, floor + rng.uniform(2.2, 3.2), rng.choice(SHED_ROOFS), tag)
    if storeys > 1 and rng.chance(BALCONY_CHANCE):
        facades.balconies(site, footprint.side(rng.count(0, 3), 0.0), floor, storey, storeys, tag)
    if rng.chance(PORCH_CHANCE):
        depth = rng.uniform(1.5, 4)
        wall = footprint.side(rng.count(0, 3), depth, depth / 2)
        canopy(site, wall.somewhere(rng, wall.length * rng.uniform(0.3, 1), depth), floor + 2.6, tag)


def bungalow(site: Site, footprint: Footprint) -> None:
    """One low storey in an L, a T or a U, with a carport or a veranda."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    eave, roof = site.land.level(footprint) + rng.uniform(2.2, 3.2), rng.choice(BUNGALOW_ROOFS)
    body(site, footprint, eave, roof, tag)
    for _ in range(rng.count(0, 3)):
        wall, reach = footprint.side(rng.choice({0: 1, 2: 1}), 0.0), rng.uniform(2, 7)
        width = min(rng.uniform(4, 9), wall.length)
        along = rng.choice({-1: 2, 0: 1, 1: 2}) * (wall.length - width) / 2
        body(site, wall.part(along, (4 - reach) / 2, reach + 4, width, QUARTER_TURN), eave, roof, tag)
    if rng.chance(2 * PORCH_CHANCE):
        depth = rng.uniform(2, 6)
        wall = footprint.side(rng.count(0, 3), depth, depth / 2)
        canopy(site, wall.somewhere(rng, wall.length * rng.uniform(0.3, 1), depth), eave, tag)


def courtyard_house(site: Site, footprint: Footprint, storeys: int) -> None:
    """Flat-roofed rooms of different heights, wall to wall, round the yards that are left open."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, storey, size = site.land.level(footprint), rng.uniform(*STOREY), rng.uniform(6, 14)
    built, depth = rng.uniform(0.55, 1), footprint.width / max(round(footprint.width / size), 1)
    for row in footprint.rows(depth, depth):
        for room in row.pieces(size):
            if rng.chance(built):
                eave = floor + storey * max(storeys - rng.chance(0.35), 1) + rng.uniform(0, 0.5)
                body(site, room, eave, rng.choice({roofs.flat: 6, roofs.lean_to: 1}), tag)


def tower(site: Site, footprint: Footprint) -> None:
    """A high-rise that steps back as it rises, on a podium of shops or of parking."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, height = site.land.level(footprint), rng.log_uniform(*TOWER_HEIGHT)
    if rng.chance(0.6):
        body(site, footprint, floor + rng.log_uniform(4, 20), roofs.flat, tag)
    shaft = footprint.somewhere(
        rng, min(footprint.length, rng.uniform(18, 55)), min(footprint.width, rng.uniform(15, 40))
    )
    if rng.chance(0.15):
        site.block(shaft, floor - CELLAR, floor + height, tag, rounded=True)
        site.land.claim(shaft.grown(-2.0), Use.BUILT)
        return
    steps = rng.count(1, 3)
    for step in range(1, steps + 1):
        body(site, shaft, floor + height * (step / steps) ** 0.5, roofs.flat, tag)
        shaft = shaft.somewhere(rng, shaft.length * rng.uniform(0.6, 0.9), shaft.width * rng.uniform(0.6, 1))


def parking_deck(site: Site, footprint: Footprint) -> None:
    """A car park of one or more storeys, with cars on its roof."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    top = site.land.level(footprint) + 3 * rng.count(1, 5)
    site.block(footprint, top - 2 * CELLAR, top, tag)
    site.land.claim(footprint, Use.BUILT)
    for side in range(4):
        site.block(footprint.side(side, 0.3, -0.15), top, top + 1.1, tag)
    site.block(footprint.somewhere(rng, 6.0, 4.0), top, top + 3, tag)
    vehicles.car_park(site, footprint.grown(-2.0), top)


def town_house(site: Site, footprint: Footprint, storeys: int, roof: Roof) -> None:
    """One of a terrace, with extensions into the yard behind."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, storey = site.land.level(footprint), rng.uniform(*STOREY)
    eave = floor + storeys * storey + rng.uniform(0, 1)
    gable_to_street = footprint.length < 8 and footprint.width > footprint.length and rng.chance(0.5)
    if footprint.width > 13 and not gable_to_street and rng.chance(0.6):
        for range_ in footprint.rows(footprint.width / 2, footprint.width / 2):
            body(site, range_, eave + rng.around(1), roof, tag)
    else:
        body(site, footprint.turned() if gable_to_street else footprint, eave, roof, tag)
    if rng.chance(0.55):
        reach = rng.uniform(2, 9)
        back = footprint.side(2, reach, reach / 2).somewhere(
            rng, footprint.length * rng.uniform(0.4, 1), reach
        )
        if site.land.highest_use(back) < Use.STREET:
            body(site, back, floor + storey * rng.count(1, max(storeys - 1, 1)), rng.choice(SHED_ROOFS), tag)
    for side in (0, 2):
        wall = footprint.side(side, 0.0)
        if storeys > 1 and rng.chance(BALCONY_CHANCE):
            facades.balconies(site, wall, floor, storey, storeys, tag)
        elif site.shows(1) and rng.chance(BAY_CHANCE):
            facades.bay_window(site, wall, floor + storey * (storeys > 2), eave - rng.uniform(0, 2), tag)
        elif site.shows(1) and rng.chance(AWNING_CHANCE):
            facades.awning(site, wall, floor + storey, tag)


def flats(site: Site, footprint: Footprint) -> None:
    """A slab, a tower on a podium, or ranges round a courtyard."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, storey, storeys = (
        site.land.level(footprint),
        rng.uniform(*STOREY),
        round(rng.log_uniform(*FLATS_STOREYS)),
    )
    roof = roofs.flat if storeys > 6 else rng.choice(TOWN_ROOFS)
    depth = rng.uniform(9, 16)
    if min(footprint.length, footprint.width) > 2 * depth + 5 and rng.chance(0.7):
        ranges = [footprint.side(side, depth, -depth / 2) for side in range(rng.choice({2: 1, 3: 1, 4: 2}))]
    elif min(footprint.length, footprint.width) > 20:
        body(site, footprint, floor + storey * rng.count(1, 3), roofs.flat, tag)
        ranges = [
            footprint.somewhere(rng, footprint.length * rng.uniform(0.4, 0.9), depth)
            for _ in range(rng.count(1, 2))
        ]
    else:
        ranges = list(footprint.pieces(footprint.length / rng.count(1, 3)))
    for part in ranges:
        own = max(storeys - rng.choice({0: 3, 1: 1, 2: 1}), 2)
        body(site, part, floor + own * storey, roof, tag)
        for side in (0, 2):
            if rng.chance(2 * BALCONY_CHANCE):
                facades.balconies(site, part.side(side, 0.0), floor, storey, own, tag)


def campus(site: Site, footprint: Footprint) -> None:
    """A hospital, a school or a palace: tall ranges round courts that low roofs partly fill."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, height, depth = site.land.level(footprint), rng.uniform(7, 24), rng.uniform(9, 16)
    roof = rng.choice(TOWN_ROOFS)
    for side in range(4):
        if rng.chance(0.85):
            body(
                site,
                footprint.side(side, depth, -depth / 2),
                floor + height * rng.uniform(0.75, 1),
                roof,
                tag,
            )
    for _ in range(rng.count(1, 7)):
        inner = footprint.somewhere(
            rng, footprint.length * rng.uniform(0.12, 0.5), footprint.width * rng.uniform(0.12, 0.5)
        )
        body(
            site, inner, floor + rng.log_uniform(2.5, height), rng.choice({roofs.flat: 3, roofs.bays: 1}), tag
        )


def hall(site: Site, footprint: Footprint, roof: Roof | None = None) -> None:
    """A warehouse, a factory or a barn, with lower annexes and loading canopies."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, height = site.land.level(footprint), rng.log_uniform(*HALL_HEIGHT)
    body(site, footprint, floor + height, roof or rng.choice(HALL_ROOFS), tag)
    if footprint.area > 1000 and roof is None and rng.chance(0.4):
        upper = footprint.somewhere(
            rng, footprint.length * rng.uniform(0.2, 0.7), footprint.width * rng.uniform(0.3, 1)
        )
        body(site, upper, floor + height + rng.uniform(1, 8), rng.choice(HALL_ROOFS), tag)
    for _ in range(rng.count(0, 3)):
        depth = rng.uniform(3, 5 + footprint.width / 10)
        wall = footprint.side(rng.count(0, 3), depth, depth / 2)
        annexe = wall.somewhere(rng, wall.length * rng.uniform(0.15, 0.8), depth)
        if rng.chance(0.3):
            canopy(site, annexe, floor + min(height, 5), tag)
        else:
            body(site, annexe, floor + rng.uniform(3, height), rng.choice(SHED_ROOFS), tag)


def church(site: Site, footprint: Footprint) -> None:
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, height, width = site.land.level(footprint), rng.uniform(8, 20), min(footprint.width * 0.6, 16)
    body(site, footprint.part(0.0, 0.0, footprint.length, width), floor + height, roofs.gable, tag)
    crossing = footprint.part(footprint.length / 5, 0.0, footprint.width, width, QUARTER_TURN)
    body(site, crossing, floor + height, roofs.gable, tag)
    tower, top = (
        footprint.part(-footprint.length / 2, 0.0, width * 0.6, width * 0.6),
        floor + height * rng.uniform(1.6, 2.6),
    )
    spire = rng.uniform(1, 6)
    site.block(tower, floor - CELLAR, top + spire * tower.width / 2, tag, eave=top, pitch=(spire, spire))
    if rng.chance(0.3):
        roofs.vault(site, crossing._replace(length=width), floor + height + 3, width / 2, tag, dome=True)


def shed(site: Site, footprint: Footprint) -> None:
    """A shed, a garage, a carport or a round pavilion."""
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    eave = site.land.level(footprint) + rng.uniform(1.8, 3.2)
    if rng.chance(CARPORT_CHANCE):
        canopy(site, footprint, eave, tag)
    elif rng.chance(ROUND_SHED_CHANCE):
        drum = footprint._replace(width=footprint.length)
        site.block(drum, eave - CELLAR, eave, tag, rounded=True)
        roofs.vault(site, drum, eave, rng.uniform(0.1, 1.5), tag, dome=True)
    else:
        body(site, footprint, eave, rng.choice(SHED_ROOFS), tag)


def canopy(site: Site, footprint: Footprint, top: float, tag: int) -> None:
    """A roof with no walls."""
    site.block(
        footprint, top - roofs.SLAB, top, tag, rise=(0.0, site.rng.uniform(0, min(0.2, 1 / footprint.width)))
    )


def greenhouse(site: Site, footprint: Footprint) -> None:
    rng, tag = site.rng, site.tag(SurveyClass.BUILDING)
    floor, width = (
        site.land.level(footprint),
        footprint.width / max(round(footprint.width / rng.uniform(3, 9)), 1),
    )
    eave, material = (
        floor + rng.uniform(1.8, 2 + min(footprint.width / 8, 3)),
        rng.choice({GLASS: 0.6, SOLID: 0.4}),
    )
    for bay in footprint.rows(width, width):
        site.block(bay, floor - CELLAR, eave + width / 4, tag, eave=eave, pitch=(0.5, 0.0), material=material)
    site.land.claim(footprint, Use.BUILT)


def polytunnels(site: Site, footprint: Footprint) -> None:
    """Arches of plastic film, side by side."""
    rng, width = site.rng, site.rng.uniform(5, 10)
    film = rng.choice({GLASS: 0.4, SOLID: 0.6})
    for tunnel in footprint.rows(width + rng.uniform(0, 3), width):
        (floor, along, _), tag = site.land.plane(tunnel), site.tag(SurveyClass.BUILDING)
        for eave, top, inset, pitch in ((0.0, 0.3, 0.0, 2.0), (0.3, 0.42, 0.15, 0.45)):
            layer = tunnel._replace(width=width * (1 - 2 * inset))
            site.block(
                layer, floor + eave * width - 0.1, floor + top * width, tag,
                eave=floor + eave * width, pitch=(pitch, 0.0), rise=(along, 0.0), material=film,
            )  # fmt: skip
    site.land.claim(footprint, Use.BUILT)


def tanks(site: Site, footprint: Footprint) -> None:
    """A row of silos or storage tanks."""
    rng = site.rng
    diameter = min(footprint.width, footprint.length, rng.log_uniform(4, 35))
    top, rise = site.land.level(footprint) + rng.uniform(5, 24), diameter * rng.uniform(0.02, 0.25)
    for place in footprint.pieces(diameter * 1.25):
        tank, tag = place._replace(length=diameter, width=diameter), site.tag(SurveyClass.BUILDING)
        site.block(tank, top - 3 * CELLAR, top, tag, rounded=True)
        roofs.vault(site, tank, top, rise, tag, dome=True)
        site.land.claim(tank, Use.BUILT)
