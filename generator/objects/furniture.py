"""Lamps, signs and the small things in streets, gardens and yards. Metres."""

from fractalgen.generator.objects.site import RAILING, SOLID, Kind, Material, Site
from fractalgen.generator.terrain.plot import Plot

SIGN_HEIGHT = (2.2, 4.0)
CLUTTER_SIZE = (0.5, 2.4)
CLUTTER_HEIGHT = (0.4, 1.6)
PARASOL_CHANCE = 0.12
SPOKES = Material(opacity=0.6, echo=0.9, give=0.5)
CONTAINER = (12.2, 2.45, 2.6)


def lamp(site: Site, place: Plot, height: float) -> None:
    """A post with an arm out to the front."""
    tag, top, reach = site.tag(Kind.POLE), site.land.level(place) + height, height / 5
    site.stand(place._replace(length=0.18, width=0.18), height, tag)
    site.block(place.part(0.0, -reach / 2, 0.25, reach), top - 0.15, top, tag)


def sign(site: Site, place: Plot) -> None:
    height, tag = site.dice.between(*SIGN_HEIGHT), site.tag(Kind.POLE)
    top = site.land.level(place) + height
    site.stand(place._replace(length=0.08, width=0.08), height, tag)
    site.block(place._replace(length=0.05, width=site.dice.log_between(0.5, 2.5)), top - 0.8, top, tag)


def clutter(site: Site, area: Plot, count: int) -> None:
    """Bins, benches, tables, bicycles, wood piles and parasols. They are classed with fences."""
    dice = site.dice
    for _ in range(count if site.shows(0.7) else 0):
        thing = area.somewhere(dice, dice.log_between(*CLUTTER_SIZE), dice.log_between(*CLUTTER_SIZE) * 0.7)
        tag = site.tag(Kind.FENCE)
        if dice.chance(PARASOL_CHANCE):
            rim, shade = site.land.level(thing) + 2, thing._replace(length=2.6, width=2.6)
            site.block(shade, rim, rim + 0.5, tag, eave=rim, pitch=(0.35, 0.35), rounded=True)
        else:
            material = dice.pick({SOLID: 0.7, RAILING: 0.3})
            site.stand(thing, dice.between(*CLUTTER_HEIGHT), tag, rounded=dice.chance(0.2), material=material)


def bicycles(site: Site, area: Plot) -> None:
    """A full rack."""
    rack = area.somewhere(site.dice, site.dice.between(2, 10), 1.8)
    site.stand(rack, 1.1, site.tag(Kind.VEHICLE), material=SPOKES)


def stacks(site: Site, area: Plot) -> None:
    """Rows of pallets or of containers, which are classed with vehicles."""
    dice = site.dice
    length, width, height = (
        CONTAINER if dice.chance(0.3) else (dice.between(1.2, 5), dice.between(1, 2.4), 1.0)
    )
    fill = dice.between(0.2, 0.7)
    for row in area.rows(width + dice.between(1.5, 5), width):
        for place in row.pieces(length + 0.6):
            if dice.chance(fill):
                site.stand(place._replace(length=length), height * dice.count(1, 2), site.tag(Kind.VEHICLE))
