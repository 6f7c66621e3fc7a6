"""Fences, free-standing walls and hedges, along the length of a footprint. Metres."""

from collections.abc import Callable

from fractalgen.generator.objects import vegetation
from fractalgen.generator.objects.site import FOOTING, RAILING, SOLID, Form, Material, Site, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

Boundary = Callable[[Site, Footprint], None]

PANEL = 7.0
"""The length of the straight pieces that follow the ground."""
FENCE_HEIGHT = (0.9, 2.2)
WALL_HEIGHT = (0.5, 2.8)
HEDGE_HEIGHT = (0.8, 6.0)
HEDGE_WIDTH = (0.6, 4.5)


def fence(site: Site, line: Footprint) -> None:
    """Boards, or mesh that most pulses pass."""
    material = site.rng.choice({SOLID: 0.5, RAILING: 0.5})
    _run(site, line._replace(width=0.06), site.rng.uniform(*FENCE_HEIGHT), SurveyClass.FENCE, material)


def wall(site: Site, line: Footprint) -> None:
    _run(
        site,
        line._replace(width=site.rng.uniform(0.2, 0.6)),
        site.rng.uniform(*WALL_HEIGHT),
        SurveyClass.FENCE,
    )


def hedge(site: Site, line: Footprint) -> None:
    """Clipped, with a flat top that pulses sink a little into."""
    rng = site.rng
    leaves = Material(opacity=rng.uniform(0.6, 1), echo=1.0, give=rng.log_uniform(0.05, 0.4))
    _run(
        site,
        line._replace(width=rng.log_uniform(*HEDGE_WIDTH)),
        rng.log_uniform(*HEDGE_HEIGHT),
        SurveyClass.VEGETATION,
        leaves,
    )


def hedgerow(site: Site, line: Footprint) -> None:
    """Unclipped bushes, with trees among them."""
    rng = site.rng
    height, tree_chance = rng.uniform(1.5, 5), rng.uniform(0, 0.3)
    for spot in line.pieces(height * 0.7):
        if rng.chance(tree_chance):
            vegetation.tree(site, spot)
        site.plant(spot, height * rng.uniform(0.6, 1.2), Form.SHRUB)


def vines(site: Site, footprint: Footprint) -> None:
    """Rows of vines or soft fruit."""
    rng = site.rng
    height, leaves = rng.uniform(0.7, 2.2), Material(opacity=rng.uniform(0.2, 0.8), echo=0.9, give=0.4)
    for row in footprint.rows(rng.uniform(2, 3.5), rng.uniform(0.4, 0.9)):
        _run(site, row, height, SurveyClass.VEGETATION, leaves)


def enclose(site: Site, footprint: Footprint, boundaries: dict[Boundary, float], chance: float) -> None:
    for side in range(4):
        if site.rng.chance(chance):
            site.rng.choice(boundaries)(site, footprint.side(side, 0.1, -0.7))


def _run(site: Site, line: Footprint, height: float, kind: SurveyClass, material: Material = SOLID) -> None:
    """Panels that follow the ground, and leave out buildings, roads and water."""
    land, tag = site.land, site.tag(kind)
    for panel in line.pieces(PANEL if site.shows(0.2) else 2 * PANEL):
        if land.covers(panel) and land.highest_use(panel) < Use.BUILT:
            level, along, _ = land.plane(panel)
            site.block(panel, level - FOOTING, level + height, tag, rise=(along, 0.0), material=material)


ROUND_GARDENS: dict[Boundary, float] = {fence: 3, wall: 2, hedge: 4, hedgerow: 1}
ROUND_FIELDS: dict[Boundary, float] = {fence: 2, wall: 1, hedge: 1.5, hedgerow: 4}
