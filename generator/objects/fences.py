"""Fences, free-standing walls and hedges, along the length of a plot. Metres."""

from collections.abc import Callable

from fractalgen.generator.objects import vegetation
from fractalgen.generator.objects.site import FOOTING, RAILING, SOLID, Form, Kind, Material, Site
from fractalgen.generator.terrain.land import Use
from fractalgen.generator.terrain.plot import Plot

Boundary = Callable[[Site, Plot], None]

PANEL = 7.0
"""The length of the straight pieces that follow the ground."""
FENCE_HEIGHT = (0.9, 2.2)
WALL_HEIGHT = (0.5, 2.8)
HEDGE_HEIGHT = (0.8, 4.0)
HEDGE_WIDTH = (0.6, 2.5)


def fence(site: Site, line: Plot) -> None:
    """Boards, or mesh that most pulses pass."""
    material = site.dice.pick({SOLID: 0.5, RAILING: 0.5})
    _run(site, line._replace(width=0.06), site.dice.between(*FENCE_HEIGHT), Kind.FENCE, material)


def wall(site: Site, line: Plot) -> None:
    _run(site, line._replace(width=site.dice.between(0.2, 0.6)), site.dice.between(*WALL_HEIGHT), Kind.FENCE)


def hedge(site: Site, line: Plot) -> None:
    """Clipped, with a flat top that pulses sink a little into."""
    dice = site.dice
    leaves = Material(opacity=dice.between(0.6, 1), echo=1.0, give=dice.log_between(0.05, 0.4))
    _run(
        site,
        line._replace(width=dice.log_between(*HEDGE_WIDTH)),
        dice.log_between(*HEDGE_HEIGHT),
        Kind.VEGETATION,
        leaves,
    )


def hedgerow(site: Site, line: Plot) -> None:
    """Unclipped bushes, with trees among them."""
    dice = site.dice
    height, tree_chance = dice.between(1.5, 5), dice.between(0, 0.3)
    for spot in line.pieces(height * 0.7):
        if dice.chance(tree_chance):
            vegetation.tree(site, spot)
        site.plant(spot, height * dice.between(0.6, 1.2), Form.SHRUB)


def vines(site: Site, plot: Plot) -> None:
    """Rows of vines or soft fruit."""
    dice = site.dice
    height, leaves = dice.between(0.7, 2.2), Material(opacity=dice.between(0.2, 0.8), echo=0.9, give=0.4)
    for row in plot.rows(dice.between(2, 3.5), dice.between(0.4, 0.9)):
        _run(site, row, height, Kind.VEGETATION, leaves)


def _run(site: Site, line: Plot, height: float, kind: Kind, material: Material = SOLID) -> None:
    """Panels that follow the ground, and leave out buildings, roads and water."""
    land, tag = site.land, site.tag(kind)
    for panel in line.pieces(PANEL if site.shows(0.2) else 2 * PANEL):
        if land.covers(panel) and land.highest_use(panel) < Use.BUILT:
            level, along, _ = land.plane(panel)
            site.block(panel, level - FOOTING, level + height, tag, rise=(along, 0.0), material=material)


ROUND_GARDENS: dict[Boundary, float] = {fence: 3, wall: 2, hedge: 4, hedgerow: 1}
ROUND_FIELDS: dict[Boundary, float] = {fence: 2, wall: 1, hedge: 1.5, hedgerow: 4}
