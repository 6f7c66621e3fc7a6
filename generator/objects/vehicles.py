"""Cars, lorries, trains and boats. Each is centred on a plot and points along it. Metres."""

from fractalgen.generator.objects.site import DARK, SOLID, Kind, Site
from fractalgen.generator.terrain.plot import QUARTER_TURN, Plot

Footing = tuple[float, float, float]
"""The height under a vehicle, and the gradients along and across it."""

VAN_CHANCE = 0.15
DARK_PAINT_CHANCE = 0.12
STEEPEST = 0.3
BAY_WIDTH, BAY_LENGTH, AISLE = 2.6, 5.8, 17.0
OCCUPANCY = (0.1, 0.95)


def car(site: Site, place: Plot, footing: Footing | None = None) -> None:
    dice = site.dice
    plot = place.part(0.0, 0.0, dice.between(3.6, 5.0), dice.between(1.6, 1.9), dice.around(0.04))
    level, along, across = footing or site.land.plane(plot)
    if abs(along) + abs(across) > STEEPEST:
        return
    tag, rise = site.tag(Kind.VEHICLE), (along, across)
    paint = DARK if dice.chance(DARK_PAINT_CHANCE) else SOLID
    if dice.chance(VAN_CHANCE):
        top = level + dice.between(1.8, 2.7)
        van = plot.grown(0.1)._replace(length=plot.length + 1)
        site.block(van, level + 0.25, top, tag, eave=top - 0.8, pitch=(6.0, 1.5), rise=rise, material=paint)
        return
    waist, top = level + dice.between(0.8, 1.05), level + dice.between(1.35, 1.75)
    site.block(plot, level + 0.2, waist, tag, eave=waist - 0.25, pitch=(2.0, 0.6), rise=rise, material=paint)
    cabin = plot.part(-0.08 * plot.length, 0.0, plot.length * 0.72, plot.width)
    site.block(cabin, waist - 0.1, top, tag, eave=waist - 0.1, pitch=(2.5, 0.8), rise=rise, material=paint)


def lorry(site: Site, place: Plot) -> None:
    """A lorry, a bus or a trailer."""
    dice = site.dice
    plot = place._replace(length=dice.between(6, 13.6), width=2.5)
    level, along, across = site.land.plane(plot)
    if abs(along) + abs(across) <= STEEPEST:
        tag = site.tag(Kind.VEHICLE)
        site.block(plot, level + 0.6, level + dice.between(2.6, 4), tag, rise=(along, across))
        if dice.chance(0.6):
            site.stand(plot.part(plot.length / 2 + 1.4, 0.0, 2.2, 2.4), dice.between(2.5, 3.4), tag)


def carriage(site: Site, plot: Plot, height: float) -> None:
    level, along, _ = site.land.plane(plot)
    top, tag = level + height, site.tag(Kind.VEHICLE)
    site.block(plot, level + 0.5, top, tag, eave=top - 0.5, pitch=(0.7, 0.0), rise=(along, 0.0))


def boat(site: Site, plot: Plot, water: float) -> None:
    """A dinghy, a yacht or a barge, by the size of the plot."""
    dice, tag = site.dice, site.tag(Kind.VEHICLE)
    deck = water + 0.3 + plot.length * dice.between(0.02, 0.05)
    site.block(plot, water, deck, tag, rounded=True)
    site.block(plot.part(-plot.length / 6, 0.0, plot.length * 0.6, plot.width * 0.9), water, deck, tag)
    if plot.length > 6:
        cabin = plot.somewhere(dice, plot.length * dice.between(0.2, 0.6), plot.width * 0.7)
        site.block(cabin, deck, deck + dice.between(0.6, 2), tag)


def car_park(site: Site, plot: Plot) -> None:
    """Double rows of bays."""
    occupancy = site.dice.between(*OCCUPANCY)
    for row in plot.rows(AISLE, 1.0):
        for bay in row.pieces(BAY_WIDTH) if site.land.covers(row) else ():
            for side in (-1, 1) if plot.width > 2 * BAY_LENGTH else (0,):
                if site.dice.chance(occupancy):
                    car(site, bay.part(0.0, side * 2.6, 1.0, 1.0, QUARTER_TURN))
