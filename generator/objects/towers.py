"""Pylons, masts and wind turbines, which are all classed as poles. Metres."""

import math
from typing import Literal, NamedTuple

import numpy as np

from fractalgen.generator.objects import batches
from fractalgen.generator.objects.batches import Points
from fractalgen.generator.objects.site import FOOTING, Material, Site, SurveyClass
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

Body = Literal["lattice", "tube", "portal"]

BODIES: dict[Body, float] = {"lattice": 0.72, "tube": 0.14, "portal": 0.14}
PYLON_HEIGHTS: dict[Body, tuple[float, float]] = {"lattice": (16, 65), "tube": (14, 50), "portal": (12, 28)}
HUB_HEIGHT = (25.0, 120.0)
CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)])


class Pylon(NamedTuple):
    """The design that the pylons of one line share."""

    body: Body
    height: float
    foot: float  # half the side of the base
    waist: float  # half the side where the arms start
    arms: list[tuple[float, float]]  # the height and the reach of each
    inner: bool  # whether the lowest arm holds a second conductor on each side
    earth_reach: float  # of the arm that holds the shield wires; 0 for one wire at the peak
    insulator: float
    steel: Material

    @classmethod
    def draw(cls, rng: Rng) -> "Pylon":
        body = rng.choice(BODIES)
        height = rng.uniform(*PYLON_HEIGHTS[body])
        tiers = 1 if body == "portal" else rng.choice({1: 2, 2: 2.5, 3: 4, 4: 0.5})
        step = height * rng.uniform(0.1, 0.17) * min(3.3 / tiers, 1)
        reach = height * rng.uniform(0.1, 0.22) * (1.6 if tiers == 1 else 1) * (0.6 if body == "tube" else 1)
        highest = height * rng.uniform(0.8, 0.92)
        return cls(
            body=body,
            height=height,
            foot=height * rng.uniform(0.05, 0.12),
            waist=height * rng.uniform(0.018, 0.04),
            arms=[(highest - tier * step, reach * rng.uniform(0.8, 1.35)) for tier in range(tiers)],
            inner=tiers < 3 and body == "lattice" and rng.chance(0.5),
            earth_reach=reach * rng.uniform(0.4, 1) * rng.chance(0.55),
            insulator=height * rng.uniform(0.04, 0.08),
            steel=Material(opacity=rng.uniform(0.05, 0.4), echo=rng.log_uniform(0.15, 0.9)),
        )

    def conductors(self) -> list[tuple[float, float, float]]:
        """Where they hang: along, across and above the pylon's foot."""
        held = self.arms + [(self.arms[-1][0], self.arms[-1][1] * 0.55)] * self.inner
        middle = [(0.0, 0.0, self.arms[0][0] - self.insulator)] * (len(held) == 1)
        return [(0.0, side * reach, z - self.insulator) for z, reach in held for side in (-1, 1)] + middle

    def shield_wires(self) -> list[tuple[float, float, float]]:
        return [(0.0, across, self.height) for across in sorted({-self.earth_reach, self.earth_reach})]


def pylon(site: Site, place: Footprint, design: Pylon) -> None:
    """A pylon whose line runs along the footprint."""
    level, tag = site.land.level(place), site.tag(SurveyClass.POLE)
    height, lattice = design.height, design.body == "lattice"
    if lattice:
        outline = ((-FOOTING, design.arms[-1][0], height), (design.foot, design.waist, design.waist / 2))
        framework(site, place, level, *outline, tag, design.steel)
    else:
        for across in (0.0,) if design.body == "tube" else (-design.arms[0][1] / 2, design.arms[0][1] / 2):
            tube(site, place.part(0.0, across, 1.0, 1.0), height, height / 35, tag)
    root, bars = design.waist if lattice else 0.0, []
    for z, reach in design.arms + [(height - 0.3, design.earth_reach)] * (design.earth_reach > 0):
        for side in (-1, 1):
            tip, upper = (0.0, side * reach, z), min(z + reach * 0.25, height)
            bars += [((a, side * root, top), tip) for a in {-root, root} for top in (z, upper)]
            for bay in range(4 * lattice):
                near, far = 1 - bay / 4, (0.75 - bay / 4)
                start = ((-1) ** bay * root * near, side * (reach - (reach - root) * near), z)
                bars.append((start, (-((-1) ** bay) * root * far, side * (reach - (reach - root) * far), z)))
    splay = design.insulator * site.rng.choice({0.0: 2, 0.7: 1})
    for _, across, z in design.conductors():
        bars += [((0.0, across, z), (0.0, across + b, z + design.insulator)) for b in {-splay, splay}]
    ends = batches.placed(place, level, bars)
    batches.struts(site, ends[:, 0], ends[:, 1], 0.1 if lattice else 0.25, tag, design.steel)


def framework(
    site: Site,
    place: Footprint,
    level: float,
    heights: tuple[float, ...],
    half_sides: tuple[float, ...],
    tag: int,
    steel: Material,
) -> None:
    """Four legs with braced panels between them, through squares of these sizes at these heights."""
    joints = [heights[0]]
    while joints[-1] < heights[-1]:
        panel = max(2.2 * float(np.interp(joints[-1], heights, half_sides)), 2.5)
        joints.append(min(joints[-1] + panel, heights[-1]))
    local = np.empty((len(joints), len(CORNERS), 3))
    local[..., :2] = np.interp(joints, heights, half_sides)[:, None, None] * CORNERS
    local[..., 2] = np.array(joints)[:, None]
    rings: Points = batches.placed(place, level, local)
    low, high = rings[:-1], rings[1:]
    starts = np.stack([low[:, 1:], low[:, 1:], low[:, :-1], high[:, :-1]])
    ends = np.stack([high[:, 1:], high[:, :-1], high[:, 1:], high[:, 1:]])
    batches.struts(site, starts, ends, site.rng.uniform(0.05, 0.14), tag, steel)


def tube(site: Site, place: Footprint, height: float, diameter: float, tag: int) -> None:
    """A round mast that tapers to half its diameter."""
    level = site.land.level(place)
    for section in range(4):
        side = diameter * (1 - section / 6)
        base, top = level + height * section / 4 - FOOTING, level + height * (section + 1) / 4
        site.block(place._replace(length=side, width=side), base, top, tag, rounded=True)


def mast(site: Site, place: Footprint) -> None:
    """A radio mast with aerials."""
    rng, level, tag = site.rng, site.land.level(place), site.tag(SurveyClass.POLE)
    height = rng.log_uniform(15, 60)
    if rng.chance(0.5):
        tube(site, place, height, height / 30, tag)
    else:
        steel = Material(opacity=0.3, echo=rng.uniform(0.3, 0.9))
        framework(site, place, level, (-FOOTING, height), (height * rng.uniform(0.02, 0.08), 0.5), tag, steel)
    for _ in range(rng.count(2, 6)):
        top = level + height * rng.uniform(0.75, 1)
        site.block(place.part(rng.around(1.2), rng.around(1.2), 0.4, 0.6), top - 2, top, tag)


def turbine(site: Site, place: Footprint) -> None:
    """A wind turbine on a hard standing. Its rotor faces along the footprint."""
    rng, tag = site.rng, site.tag(SurveyClass.POLE)
    height = rng.uniform(*HUB_HEIGHT)
    hub, blade = site.land.level(place) + height, height * rng.uniform(0.4, 0.65)
    site.land.claim(place._replace(length=height / 3, width=height / 4), Use.PAVED)
    tube(site, place, height, height / 20, tag)
    site.block(place.part(-height / 60, 0.0, height / 8, height / 25), hub - 1, hub + height / 40, tag)
    angles = rng.angle() + np.arange(3)[:, None] * (math.tau / 3)
    for inner, outer, chord in ((0.0, 0.35, 1 / 22), (0.35, 0.7, 1 / 35), (0.7, 1.0, 1 / 70)):
        radii = np.linspace(inner, outer, 3) * blade
        local = np.stack([np.full((3, 3), height / 18), np.cos(angles) * radii, np.sin(angles) * radii], -1)
        batches.chains(site, batches.placed(place, hub, local), blade * chord, tag)
