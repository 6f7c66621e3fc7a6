"""Roofs, and what stands on them. Each covers a plot from its eaves up, with any ridge along its length."""

import math
from collections.abc import Callable
from itertools import pairwise

from fractalgen.generator.objects.site import DARK, GLASS, RAILING, SOLID, Material, Site
from fractalgen.generator.terrain.plot import QUARTER_TURN, Plot

Roof = Callable[[Site, Plot, float, int], None]
"""Takes the height of the eaves in metres, and the building's tag."""

PITCH = (0.27, 1.35)
"""Gradients: 15 to 53 degrees."""
HIGHEST_RIDGE = 8.0
OVERHANG = (0.05, 0.9)
SLAB = 0.2
CHIMNEYS = 0.9
DORMER_CHANCE = 0.35
PARAPET_CHANCE = 0.6
TILES = Material(opacity=1.0, echo=1.0, give=0.03)
COVERINGS = {SOLID: 0.57, TILES: 0.4, DARK: 0.03}
PARAPETS = {SOLID: 0.75, RAILING: 0.25}
PENTHOUSE_CHANCE = 0.25
PANELS_CHANCE = 0.25
AERIAL_CHANCE = 0.25
CLUTTER_AREA = (10.0, 500.0)
"""Square metres of flat roof for each vent, tank or stair head."""
MOST_CLUTTER = 40


def gable(site: Site, plot: Plot, eave: float, tag: int) -> None:
    _pitched(site, plot, eave, tag, hipped=False)


def hip(site: Site, plot: Plot, eave: float, tag: int) -> None:
    _pitched(site, plot, eave, tag, hipped=True)


def mansard(site: Site, plot: Plot, eave: float, tag: int) -> None:
    dice = site.dice
    rise, pitch = dice.between(2, 3.5), dice.between(2, 4)
    end_pitch = pitch if dice.chance(0.5) else 0.0
    site.block(plot, eave - SLAB, eave + rise, tag, eave=eave, pitch=(pitch, end_pitch))
    _chimneys(site, plot, eave + rise, tag)


def lean_to(site: Site, plot: Plot, eave: float, tag: int) -> None:
    rise = min(site.dice.between(0.06, 0.4), 3 / plot.width)
    middle = eave + rise * plot.width / 2
    site.block(plot, eave - rise * plot.width / 2, middle, tag, rise=(0.0, rise))
    site.block(plot.grown(site.dice.between(*OVERHANG) / 2), middle - SLAB, middle, tag, rise=(0.0, rise))


def flat(site: Site, plot: Plot, eave: float, tag: int) -> None:
    dice = site.dice
    if plot.width < 4.5 or plot.length < 4.5:
        return
    fall = dice.between(0.005, 0.03)
    site.block(plot, eave - SLAB, eave + min(fall * plot.width / 2, 0.4), tag, eave=eave, pitch=(fall, 0.0))
    if 8 < min(plot.length, plot.width) < 30 and dice.chance(PENTHOUSE_CHANCE):
        upper = plot.somewhere(
            dice, plot.length * dice.between(0.3, 0.95), plot.width * dice.between(0.4, 0.8)
        )
        top = eave + dice.between(2.2, 3.2)
        site.block(upper, eave, top, tag)
        dice.pick({flat: 3, hip: 1, lean_to: 1})(site, upper, top, tag)
    if site.shows(0.3 * plot.length) and dice.chance(PARAPET_CHANCE):
        material = dice.pick(PARAPETS)
        top, thickness = eave + dice.between(0.2, 1.2), dice.between(0.2, 0.5)
        for side in range(4):
            site.block(plot.side(side, thickness, -thickness / 2), eave, top, tag, material=material)
    largest = max(min(plot.length, plot.width, 20) / 2.5, 0.7)
    for _ in range(min(dice.about(plot.area / dice.log_between(*CLUTTER_AREA)), MOST_CLUTTER)):
        size = dice.log_between(0.6, largest)
        if site.shows(size * size):
            box = plot.somewhere(dice, size, size * dice.between(0.5, 1))
            site.block(box, eave, eave + dice.log_between(0.3, 3), tag, rounded=dice.chance(0.15))
    if plot.area > 150 and dice.chance(PANELS_CHANCE):
        _panels(site, plot.somewhere(dice, plot.length * 0.7, plot.width * dice.between(0.3, 0.8)), eave, tag)


def sawtooth(site: Site, plot: Plot, eave: float, tag: int) -> None:
    count, height = max(round(plot.width / site.dice.between(5, 12)), 1), site.dice.between(1.5, 4)
    width = plot.width / count
    for bay in plot.rows(width, width):
        site.block(bay, eave - height / 2, eave + height / 2, tag, rise=(0.0, height / width))


def bays(site: Site, plot: Plot, eave: float, tag: int) -> None:
    """Low gables side by side."""
    width = plot.width / max(round(plot.width / site.dice.log_between(8, 60)), 1)
    pitch = min(site.dice.log_between(0.04, 0.45), 10 / width)
    for bay in plot.rows(width, width):
        site.block(bay, eave - SLAB, eave + pitch * width / 2, tag, eave=eave, pitch=(pitch, 0.0))


def arched(site: Site, plot: Plot, eave: float, tag: int) -> None:
    width = plot.width / max(round(plot.width / site.dice.between(15, 70)), 1)
    rise = width * site.dice.between(0.1, 0.4)
    for bay in plot.rows(width, width):
        vault(site, bay, eave, rise, tag)


def vault(site: Site, plot: Plot, eave: float, rise: float, tag: int, *, dome: bool = False) -> None:
    """A barrel vault or a dome, as layers that lean in more and more."""
    shares = (1.0, 0.85, 0.65, 0.45, 0.22, 0.0)
    for outer, inner in pairwise(shares):
        base, top = (eave + rise * (1 - share**2) for share in (outer, inner))
        pitch = (top - base) / ((outer - inner) * plot.width / 2)
        layer = plot.part(0.0, 0.0, plot.length * (outer if dome else 1), plot.width * outer)
        site.block(layer, base - SLAB, top, tag, eave=base, pitch=(pitch, pitch * dome), rounded=dome)


def _pitched(site: Site, plot: Plot, eave: float, tag: int, *, hipped: bool) -> None:
    dice = site.dice
    pitch = min(dice.log_between(*PITCH), 2 * HIGHEST_RIDGE / plot.width)
    overhang = dice.between(*OVERHANG)
    edge, ridge = eave - pitch * overhang / 2, eave + pitch * (plot.width + overhang) / 2
    material = dice.pick(COVERINGS)
    site.block(
        plot.grown(overhang),
        edge - SLAB,
        ridge,
        tag,
        eave=edge,
        pitch=(pitch, pitch * hipped),
        material=material,
    )
    if plot.width < 5:
        return
    _chimneys(site, plot, ridge, tag)
    if ridge - eave > 2.5 and site.shows(3) and dice.chance(DORMER_CHANCE):
        side, width, top = (
            dice.sign(),
            dice.between(1.2, 3.5),
            eave + (ridge - eave) * dice.between(0.55, 0.85),
        )
        cap = dice.between(0.5, 1) if dice.chance(0.5) else 0.0
        row = plot.part(0.0, side * plot.width * 0.22, plot.length - plot.width * hipped * 0.6, 1.0)
        for place in row.pieces(width * dice.between(1.6, 3)):
            dormer = place.part(0.0, 0.0, plot.width * 0.42, width, QUARTER_TURN)
            site.block(dormer, eave, top, tag, eave=top - cap * width / 2, pitch=(cap, 0.0))


def _chimneys(site: Site, plot: Plot, ridge: float, tag: int) -> None:
    dice = site.dice
    for _ in range(dice.about(CHIMNEYS * math.sqrt(plot.length / 10)) if site.shows(0.5) else 0):
        along, across = dice.around(plot.length / 2.2), dice.around(plot.width / 4)
        stack = plot.part(along, across, dice.between(0.4, 0.8), dice.between(0.5, 1.6))
        top = ridge + dice.between(0.1, 1.3)
        site.block(stack, ridge - HIGHEST_RIDGE / 2, top, tag)
        if dice.chance(AERIAL_CHANCE):
            site.block(stack._replace(length=0.1), top, top + dice.between(1, 2.5), tag, material=RAILING)


def _panels(site: Site, plot: Plot, eave: float, tag: int) -> None:
    """Rows of solar panels or roof lights."""
    width, rise = site.dice.between(1, 2.5), site.dice.between(0, 0.5)
    material = site.dice.pick({SOLID: 0.7, DARK: 0.15, GLASS: 0.15})
    for row in plot.rows(width * site.dice.log_between(1.4, 7), width):
        site.block(row, eave + 0.4, eave + 0.6, tag, rise=(0.0, rise), material=material)
