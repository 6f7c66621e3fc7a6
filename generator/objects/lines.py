"""Overhead lines: poles or pylons, and the wires that sag between them. Metres."""

from itertools import pairwise

from fractalgen.generator.objects.site import FOOTING, Material, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint, Route, between
from fractalgen.generator.terrain.land import Use

POLE_HEIGHT, POLE_SPAN = (7.0, 13.0), (25.0, 60.0)
PYLON_HEIGHT, PYLON_SPAN = (22.0, 50.0), (120.0, 300.0)
SAG = (0.01, 0.035)
"""As a share of the span."""
WIRE_PIECE = 8.0
LATTICE = Material(opacity=0.1, echo=0.45)

Hanger = tuple[Footprint, float]
"""Where a wire is held, and at what height."""


def pole_line(site: Site, route: Route, offset: float) -> None:
    """Poles beside a route, with one to four wires."""
    rng = site.rng
    height, span, wires = rng.uniform(*POLE_HEIGHT), rng.uniform(*POLE_SPAN), rng.count(1, 4)
    arm, supports = 0.6 * (wires - 1) + 0.2, []
    for index in range(int(route.length / span) + 1):
        place = route.beside(index * span, offset, 0.25, 0.25)
        top, tag = site.land.level(place) + height, site.tag(SurveyClass.POLE)
        if site.land.highest_use(place) != Use.WATER:
            site.stand(place, height, tag, rounded=True)
            site.block(place._replace(length=0.12, width=arm), top - 0.35, top - 0.2, tag)
        supports.append([(spot, top - 0.15) for spot in place._replace(width=arm).rows(arm / wires, 0.1)])
    _string(site, supports)


def pylon_line(site: Site, course: Footprint) -> None:
    rng = site.rng
    height, span, tiers = rng.uniform(*PYLON_HEIGHT), rng.uniform(*PYLON_SPAN), rng.count(1, 3)
    first, foot, supports = rng.around(span / 2), height / 6, []
    for index in range(-2, 3):
        place = course.part(first + index * span, 0.0, foot, foot)
        level, tag = site.land.level(place), site.tag(SurveyClass.POLE)
        taper = 2.4 * height / foot
        site.block(
            place, level - FOOTING, level + height, tag, eave=level, pitch=(taper, taper), material=LATTICE
        )
        hangers = [(place, level + height)]
        for tier in range(tiers):
            arm, reach = level + height * (0.9 - 0.14 * tier), height * (0.15 + 0.05 * (tier % 2))
            site.block(place._replace(length=1.0, width=2 * reach), arm, arm + 0.8, tag, material=LATTICE)
            hangers += [(place.part(0.0, side * reach, 1.0, 1.0), arm - 1.5) for side in (-1, 1)]
        supports.append(hangers)
    _string(site, supports)


def _string(site: Site, supports: list[list[Hanger]]) -> None:
    sag = site.rng.uniform(*SAG)
    material = Material(opacity=0.02, echo=site.rng.uniform(0.3, 1))
    for before, after in pairwise(supports):
        for (start, low), (end, high) in zip(before, after, strict=True):
            line, tag = between(start.x, start.y, end.x, end.y, 0.03), site.tag(SurveyClass.WIRE)
            pieces = list(line.pieces(max(WIRE_PIECE, line.length / 14))) if site.land.covers(line) else []
            for index, piece in enumerate(pieces):
                share = (index + 0.5) / len(pieces)
                height = low + (high - low) * share - 4 * sag * line.length * share * (1 - share)
                rise = (high - low) / line.length - 4 * sag * (1 - 2 * share)
                site.block(piece, height - 0.03, height, tag, rise=(rise, 0.0), material=material)
