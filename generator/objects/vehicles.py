"""Cars, lorries, trains and boats. Each is centred on a footprint and points along it. Metres."""

from fractalgen.generator.objects.site import DARK, SOLID, Site, SurveyClass
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint

Footing = tuple[float, float, float]
"""The height under a vehicle, and the gradients along and across it."""

VAN_CHANCE = 0.15
DARK_PAINT_CHANCE = 0.12
STEEPEST = 0.3
BAY_WIDTH, BAY_LENGTH, AISLE = 2.6, 5.8, 17.0
OCCUPANCY = (0.1, 0.95)


def car(site: Site, place: Footprint, footing: Footing | None = None) -> None:
    rng = site.rng
    footprint = place.part(0.0, 0.0, rng.uniform(3.6, 5.0), rng.uniform(1.6, 1.9), rng.around(0.04))
    level, along, across = footing or site.land.plane(footprint)
    if abs(along) + abs(across) > STEEPEST:
        return
    tag, rise = site.tag(SurveyClass.VEHICLE), (along, across)
    paint = DARK if rng.chance(DARK_PAINT_CHANCE) else SOLID
    if rng.chance(VAN_CHANCE):
        top = level + rng.uniform(1.8, 2.7)
        van = footprint.grown(0.1)._replace(length=footprint.length + 1)
        site.block(van, level + 0.25, top, tag, eave=top - 0.8, pitch=(6.0, 1.5), rise=rise, material=paint)
        return
    waist, top = level + rng.uniform(0.8, 1.05), level + rng.uniform(1.35, 1.75)
    site.block(
        footprint, level + 0.2, waist, tag, eave=waist - 0.25, pitch=(2.0, 0.6), rise=rise, material=paint
    )
    cabin = footprint.part(-0.08 * footprint.length, 0.0, footprint.length * 0.72, footprint.width)
    site.block(cabin, waist - 0.1, top, tag, eave=waist - 0.1, pitch=(2.5, 0.8), rise=rise, material=paint)


def lorry(site: Site, place: Footprint) -> None:
    """A lorry, a bus or a trailer."""
    rng = site.rng
    footprint = place._replace(length=rng.uniform(6, 13.6), width=2.5)
    level, along, across = site.land.plane(footprint)
    if abs(along) + abs(across) <= STEEPEST:
        tag = site.tag(SurveyClass.VEHICLE)
        site.block(footprint, level + 0.6, level + rng.uniform(2.6, 4), tag, rise=(along, across))
        if rng.chance(0.6):
            site.stand(footprint.part(footprint.length / 2 + 1.4, 0.0, 2.2, 2.4), rng.uniform(2.5, 3.4), tag)


def carriage(site: Site, footprint: Footprint, height: float) -> None:
    level, along, _ = site.land.plane(footprint)
    top, tag = level + height, site.tag(SurveyClass.VEHICLE)
    site.block(footprint, level + 0.5, top, tag, eave=top - 0.5, pitch=(0.7, 0.0), rise=(along, 0.0))


def boat(site: Site, footprint: Footprint, water: float) -> None:
    """A dinghy, a yacht or a barge, by the size of the footprint."""
    rng, tag = site.rng, site.tag(SurveyClass.VEHICLE)
    deck = water + 0.3 + footprint.length * rng.uniform(0.02, 0.05)
    site.block(footprint, water, deck, tag, rounded=True)
    site.block(
        footprint.part(-footprint.length / 6, 0.0, footprint.length * 0.6, footprint.width * 0.9),
        water,
        deck,
        tag,
    )
    if footprint.length > 6:
        cabin = footprint.somewhere(rng, footprint.length * rng.uniform(0.2, 0.6), footprint.width * 0.7)
        site.block(cabin, deck, deck + rng.uniform(0.6, 2), tag)


def car_park(site: Site, footprint: Footprint, deck: float | None = None) -> None:
    """Double rows of bays, on the ground or on a deck at this height."""
    occupancy = site.rng.uniform(*OCCUPANCY) * min(0.3 + site.density, 1)
    footing = None if deck is None else (deck, 0.0, 0.0)
    for row in footprint.rows(AISLE, 1.0):
        for bay in row.pieces(BAY_WIDTH) if site.land.covers(row) else ():
            for side in (-1, 1) if footprint.width > 2 * BAY_LENGTH else (0,):
                if site.rng.chance(occupancy) and site.land.covers(bay):
                    car(site, bay.part(0.0, side * 2.6, 1.0, 1.0, QUARTER_TURN), footing)
