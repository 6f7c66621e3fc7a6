"""Lamps, signs and the small things in streets, gardens and yards. Metres."""

from fractalgen.generator.objects.site import FOOTING, RAILING, SOLID, Material, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint

SIGN_HEIGHT = (2.2, 4.0)
CLUTTER_SIZE = (0.5, 2.4)
CLUTTER_HEIGHT = (0.4, 1.6)
PARASOL_CHANCE = 0.12
SPOKES = Material(opacity=0.6, echo=0.9, give=0.5)
CONTAINER = (12.2, 2.45, 2.6)


def lamp(site: Site, place: Footprint, height: float, level: float | None = None) -> None:
    """A post with an arm out to the front. It stands on the ground, or on a deck at ``level``."""
    level = site.land.level(place) if level is None else level
    tag, top, reach = site.tag(SurveyClass.POLE), level + height, height * site.rng.uniform(0.05, 0.3)
    site.block(place._replace(length=0.18, width=0.18), level - FOOTING, top, tag)
    site.block(place.part(0.0, -reach / 2, 0.25, reach), top - 0.15, top, tag)


def sign(site: Site, place: Footprint) -> None:
    height, tag = site.rng.uniform(*SIGN_HEIGHT), site.tag(SurveyClass.POLE)
    top = site.land.level(place) + height
    site.stand(place._replace(length=0.08, width=0.08), height, tag)
    site.block(place._replace(length=0.05, width=site.rng.log_uniform(0.5, 2.5)), top - 0.8, top, tag)


def clutter(site: Site, area: Footprint, count: int) -> None:
    """Bins, benches, tables, bicycles, wood piles and parasols. They are classed with fences."""
    rng = site.rng
    for _ in range(count if site.shows(0.7) else 0):
        thing = area.somewhere(rng, rng.log_uniform(*CLUTTER_SIZE), rng.log_uniform(*CLUTTER_SIZE) * 0.7)
        tag = site.tag(SurveyClass.FENCE)
        if rng.chance(PARASOL_CHANCE):
            rim, shade = site.land.level(thing) + 2, thing._replace(length=2.6, width=2.6)
            site.block(shade, rim, rim + 0.5, tag, eave=rim, pitch=(0.35, 0.35), rounded=True)
        else:
            material = rng.choice({SOLID: 0.7, RAILING: 0.3})
            site.stand(thing, rng.uniform(*CLUTTER_HEIGHT), tag, rounded=rng.chance(0.2), material=material)


def bicycles(site: Site, area: Footprint) -> None:
    """A full rack."""
    rack = area.somewhere(site.rng, site.rng.uniform(2, 10), 1.8)
    site.stand(rack, 1.1, site.tag(SurveyClass.VEHICLE), material=SPOKES)


def stacks(site: Site, area: Footprint) -> None:
    """Rows of pallets or of containers, which are classed with vehicles."""
    rng = site.rng
    length, width, height = CONTAINER if rng.chance(0.3) else (rng.uniform(1.2, 5), rng.uniform(1, 2.4), 1.0)
    fill = rng.uniform(0.2, 0.7)
    for row in area.rows(width + rng.uniform(1.5, 5), width):
        for place in row.pieces(length + 0.6):
            if rng.chance(fill):
                site.stand(
                    place._replace(length=length), height * rng.count(1, 2), site.tag(SurveyClass.VEHICLE)
                )
