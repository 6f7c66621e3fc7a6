"""Railways, from a single track to a yard or a station. Metres."""

import math

from fractalgen.generator.objects import lines, roads, vehicles
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.terrain.footprint import Route, Stretch
from fractalgen.generator.terrain.land import WALL, Use

TRACK_SPACING = 4.5
BALLAST, PLATFORM = 0.35, 0.95
"""Heights above the formation."""
STATION_CHANCE = 0.5
"""Where there are more than two tracks."""
STATION_LEGS = (5, 20)
TRAIN_CHANCE = 0.35
TRAIN_LEGS = (3, 16)
TRAIN_HEIGHT = (2.8, 4.3)
CANOPY_HEIGHT = (4.0, 10.0)
CATENARY_CHANCE = 0.6


def railway(site: Site, route: Route, lift: float) -> None:
    rng = site.rng
    formation = [
        (leg, *site.land.plane(leg)[:2]) for leg in roads.lay(site, route, Use.TRUNK, lift, longest=math.inf)
    ]
    tracks = max(round(route.width / TRACK_SPACING), 1)
    station = tracks > 2 and rng.chance(STATION_CHANCE)
    roofed, headroom = _some(site, formation, STATION_LEGS), rng.uniform(*CANOPY_HEIGHT)
    span = TRACK_SPACING * rng.uniform(1.1, 2.7)
    for track in range(tracks):
        offset = (track + 0.5 - tracks / 2) * route.width / tracks
        bed = [(leg.part(0.0, offset, leg.length + 0.5, 3.0), level, rise) for leg, level, rise in formation]
        platform = station and track % 3 == 1
        for leg, level, rise in bed:
            height, bank = (PLATFORM, WALL) if platform else (BALLAST, 0.7)
            site.land.grade(leg, level + height, (rise, 0.0), bank=bank, over=Use.TRUNK)
        if platform:
            tag = site.tag(SurveyClass.BUILDING)
            for leg, level, rise in bed[roofed]:
                top = level + headroom
                site.block(leg._replace(width=span), top - 0.3, top, tag, rise=(rise, 0.0))
        elif rng.chance(TRAIN_CHANCE):
            height = rng.uniform(*TRAIN_HEIGHT)
            for leg, _, _ in bed[_some(site, bed, TRAIN_LEGS)]:
                vehicles.carriage(site, leg._replace(length=leg.length - 1), height)
    if len(formation) > len(route.legs) / 4 and rng.chance(CATENARY_CHANCE):
        lines.pole_line(site, route, route.width / 2)


def _some(site: Site, stretches: list[Stretch], counts: tuple[int, int]) -> slice:
    """A run of the stretches, of a length in the range."""
    count = site.rng.count(*counts)
    first = site.rng.count(0, max(len(stretches) - count, 0))
    return slice(first, first + count)
