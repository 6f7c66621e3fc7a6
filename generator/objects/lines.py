"""Overhead lines: rows of poles or pylons, and the wires that sag between them. Metres."""

import numpy as np

from fractalgen.generator.objects import batches, towers
from fractalgen.generator.objects.batches import Points
from fractalgen.generator.objects.site import Material, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint, Route
from fractalgen.generator.terrain.land import Use

POLE_HEIGHT, POLE_SPAN = (6.5, 16.0), (22.0, 75.0)
PYLON_SPAN = (4.5, 9.0)
"""As a multiple of the pylons' height."""
SAG = (0.008, 0.035)
"""As a share of the span."""
WIRE_PIECE = 6.0
WIRE = Material(opacity=0.02, echo=1.0, reflectance=0.06)
THIN_ECHO, THICK_ECHO = (0.15, 1.0), (0.3, 1.0)
"""The chance that a pulse which touches a wire returns from it. Sparse surveys are flown too high
to see much of a thin wire."""
BUNDLES = {
    ((0.0, 0.0),): 4,
    ((-0.2, 0.0), (0.2, 0.0)): 3,
    ((-0.2, 0.0), (0.2, 0.0), (0.0, -0.35)): 1,
    ((-0.23, 0.0), (0.23, 0.0), (-0.23, -0.45), (0.23, -0.45)): 1.5,
}
"""The offsets, across and up, of the conductors of one phase."""
CLEARED_CHANCE = 0.65
SERVICE_CHANCE = 0.5


def pole_line(site: Site, route: Route, offset: float, *, services: bool = False) -> None:
    """Poles beside a route, with wires on cross-arms and cables below them.

    Args:
        services: Whether cables may run from the poles down to the lots on either side.
    """
    rng, land = site.rng, site.land
    height, span = rng.log_uniform(*POLE_HEIGHT), rng.log_uniform(*POLE_SPAN)
    wires, spacing = rng.choice({1: 2, 2: 2, 3: 4, 4: 2}), rng.uniform(0.35, 1.2)
    arms = [height - 0.3 - tier * rng.uniform(0.8, 1.5) for tier in range(rng.choice({1: 3, 2: 1}))]
    held = [(0.0, (wire - (wires - 1) / 2) * spacing, z + 0.15) for z in arms for wire in range(wires)]
    held += [(0.0, 0.15, height * rng.uniform(0.55, 0.8)) for _ in range(rng.choice({0: 3, 1: 2, 3: 1}))]
    first, supports, drops = rng.uniform(0, span), [], []
    for index in range(-1, int(route.length / span) + 1):
        side = rng.uniform(0.2, 0.35)
        place = route.beside(max(first + index * span, 0), offset, side, side)
        level, tag = land.level(place), site.tag(SurveyClass.POLE)
        supports.append(batches.placed(place, level, held))
        if not land.covers(place) or land.highest_use(place) in (Use.BUILT, Use.WATER, Use.RESERVED):
            continue
        site.stand(place, height, tag, rounded=True)
        for z in arms:
            arm = place._replace(length=0.12, width=spacing * (wires - 1) + 0.3)
            site.block(arm, level + z - 0.12, level + z, tag)
        if rng.chance(0.2):
            top = level + height * 0.8
            site.block(place.part(0.45, 0.0, 0.6, 0.6), top - 1, top, tag, rounded=True)
        for _ in range(rng.count(1, 3) if services and rng.chance(SERVICE_CHANCE) else 0):
            wall = place.part(rng.around(15), rng.sign() * rng.uniform(8, 22), 1.0, 1.0)
            drops.append([(place.x, place.y, level + height * 0.7), (wall.x, wall.y, land.level(wall) + 3.5)])
    echo = rng.log_uniform(*THIN_ECHO) * min(0.2 + site.density / 3, 1)
    string(site, np.array(supports), rng.uniform(*SAG), echo)
    if drops:
        string(site, np.array(drops).transpose(1, 0, 2), 0.02, echo * 0.7)


def pylon_line(site: Site, place: Footprint) -> None:
    """A transmission line with one pylon on the footprint, along which it runs. It may bend there."""
    rng, land, design = site.rng, site.land, towers.Pylon.draw(site.rng)
    span, bend = design.height * rng.uniform(*PYLON_SPAN), rng.around(0.35) * rng.chance(0.3)
    count, cleared = int(1.5 * land.width / span) + 1, rng.chance(CLEARED_CHANCE)
    bundle = rng.choice(BUNDLES) if design.height > 25 else ((0.0, 0.0),)
    held = [(a, b + across, z + up) for a, b, z in design.conductors() for across, up in bundle]
    strip, grass = 2 * design.arms[-1][1] + rng.uniform(6, 30), rng.log_uniform(0.05, 1.5)
    conductors, shields = [], []
    for index in range(-count, count + 1):
        heading = place._replace(yaw=place.yaw + bend * np.sign(index))
        foot = heading.part(index * span, 0.0, 30.0, 30.0)
        if land.covers(foot):
            towers.pylon(site, foot, design)
        if cleared and index:
            land.claim(heading.part((index - np.sign(index) / 2) * span, 0.0, span, strip), Use.FIELD, grass)
        conductors.append(batches.placed(foot, land.level(foot), held))
        shields.append(batches.placed(foot, land.level(foot), design.shield_wires()))
    sag = min(rng.uniform(0.015, 0.045), (design.arms[-1][0] - design.insulator - 5) / span)
    echo = rng.uniform(*THICK_ECHO)
    string(site, np.array(conductors), sag, echo)
    string(site, np.array(shields), sag * 0.8, echo * rng.log_uniform(0.12, 0.9))


def string(site: Site, supports: Points, sag: float, echo: float) -> None:
    """Hang wires between (supports, wires, 3) points. They return pulses unevenly, with gaps."""
    starts, ends = supports[:-1].reshape(-1, 1, 3), supports[1:].reshape(-1, 1, 3)
    spans = np.linalg.norm(ends - starts, axis=-1)
    share = np.linspace(0, 1, max(int(spans.max() / WIRE_PIECE), 6) + 1)
    nodes = starts + (ends - starts) * share[:, None]
    nodes[..., 2] -= 4 * sag * spans * share * (1 - share)
    wire, piece = np.nonzero(np.abs(nodes[:, 1:, :2]).max(axis=-1) < site.land.half + WIRE_PIECE)
    uneven = site.rng.arrays.normal(1, site.rng.uniform(0.1, 0.7), len(wire))
    tags = site.tags(SurveyClass.WIRE, len(nodes))[wire]
    batches.struts(
        site, nodes[wire, piece], nodes[wire, piece + 1], 0.03, tags, WIRE, np.clip(echo * uneven, 0, 1)
    )
