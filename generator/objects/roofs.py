"""Roofs, and what stands on them. Each covers a footprint from its eaves up, with any ridge lengthwise."""

import math
from collections.abc import Callable
from itertools import pairwise

from fractalgen.generator.objects import batches
from fractalgen.generator.objects.site import DARK, GLASS, RAILING, SOLID, Material, Site
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint

Roof = Callable[[Site, Footprint, float, int], None]
"""Takes the height of the eaves in metres, and the building's tag."""

PITCH = (0.18, 1.45)
"""Gradients: 10 to 55 degrees."""
HIGHEST_RIDGE = 8.0
OVERHANG = (0.05, 0.9)
SLAB = 0.2
CHIMNEYS = 0.9
DORMER_CHANCE = 0.35
PARAPET_CHANCE = 0.6
TILES = Material(opacity=1.0, echo=1.0, give=0.03)
THATCH = Material(opacity=1.0, echo=1.0, give=0.08)
SLATE = Material(opacity=1.0, echo=0.6)
COVERINGS = {SOLID: 0.53, TILES: 0.36, THATCH: 0.04, SLATE: 0.04, DARK: 0.03}
PARAPETS = {SOLID: 0.75, RAILING: 0.25}
PENTHOUSE_CHANCE = 0.25
PANELS_CHANCE = 0.25
AERIAL_CHANCE = 0.25
CLUTTER_AREA = (10.0, 500.0)
"""Square metres of flat roof for each vent, tank or stair head."""
MOST_CLUTTER = 40
BARE_CHANCE = 0.25
"""That a flat roof has nothing on it, so that only its walls tell it from the ground."""
ROOF_LIGHT_CHANCE = 0.4
TERRACE_CHANCE = 0.15


def gable(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    _pitched(site, footprint, eave, tag, hipped=False)


def hip(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    _pitched(site, footprint, eave, tag, hipped=True)


def mansard(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    rng = site.rng
    rise, pitch = rng.uniform(2, 3.5), rng.uniform(2, 4)
    end_pitch = pitch if rng.chance(0.5) else 0.0
    site.block(footprint, eave - SLAB, eave + rise, tag, eave=eave, pitch=(pitch, end_pitch))
    _chimneys(site, footprint, eave + rise, tag)


def lean_to(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    rise = min(site.rng.uniform(0.06, 0.4), 3 / footprint.width)
    middle = eave + rise * footprint.width / 2
    site.block(footprint, eave - rise * footprint.width / 2, middle, tag, rise=(0.0, rise))
    site.block(footprint.grown(site.rng.uniform(*OVERHANG) / 2), middle - SLAB, middle, tag, rise=(0.0, rise))


def flat(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    rng = site.rng
    if footprint.width < 4.5 or footprint.length < 4.5:
        return
    fall, covering = rng.log_uniform(0.002, 0.04), rng.choice(COVERINGS)
    crown = eave + 0.3 + min(fall * footprint.width / 2, 0.4 + footprint.width / 100)
    site.block(footprint, eave - SLAB, crown, tag, eave=eave + 0.3, pitch=(fall, 0.0), material=covering)
    if rng.chance(BARE_CHANCE):
        return
    eave += 0.3
    if 8 < min(footprint.length, footprint.width) < 30 and rng.chance(PENTHOUSE_CHANCE):
        upper = footprint.somewhere(
            rng, footprint.length * rng.uniform(0.3, 0.95), footprint.width * rng.uniform(0.4, 0.8)
        )
        top = eave + rng.uniform(2.2, 3.2)
        site.block(upper, eave, top, tag)
        rng.choice({flat: 3, hip: 1, lean_to: 1})(site, upper, top, tag)
    if site.shows(0.3 * footprint.length) and rng.chance(PARAPET_CHANCE):
        material = rng.choice(PARAPETS)
        top, thickness = eave + rng.uniform(0.2, 1.2), rng.uniform(0.2, 0.5)
        for side in range(4):
            site.block(footprint.side(side, thickness, -thickness / 2), eave, top, tag, material=material)
    largest = max(min(footprint.length, footprint.width, 20) / 2.5, 0.7)
    if footprint.area > 1500 and rng.chance(ROOF_LIGHT_CHANCE):
        _roof_lights(site, footprint.grown(-3.0), eave + 0.4, tag)
    elif footprint.area < 400 and site.shows(0.2) and rng.chance(TERRACE_CHANCE):
        things = Material(opacity=0.5, echo=rng.uniform(0.2, 0.8), give=rng.uniform(0.5, 2))
        terrace = footprint.somewhere(rng, footprint.length / 2, footprint.width / 2)
        site.block(terrace, eave, eave + rng.uniform(1, 2.5), tag, material=things)
    each = max(rng.log_uniform(*CLUTTER_AREA), 20 / site.density)
    for _ in range(min(rng.about(footprint.area / each), MOST_CLUTTER)):
        size = rng.log_uniform(0.6, largest)
        if site.shows(size * size):
            box = footprint.somewhere(rng, size, size * rng.uniform(0.5, 1))
            site.block(box, eave, eave + rng.log_uniform(0.3, 3), tag, rounded=rng.chance(0.15))
    if footprint.area > 150 and rng.chance(PANELS_CHANCE):
        _panels(
            site,
            footprint.somewhere(rng, footprint.length * 0.7, footprint.width * rng.uniform(0.3, 0.8)),
            eave,
            tag,
        )


def sawtooth(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    count, height = max(round(footprint.width / site.rng.uniform(5, 12)), 1), site.rng.uniform(1.5, 4)
    width = footprint.width / count
    for bay in footprint.rows(width, width):
        site.block(bay, eave - height / 2, eave + height / 2, tag, rise=(0.0, height / width))


def bays(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    """Low gables side by side."""
    width = footprint.width / max(round(footprint.width / site.rng.log_uniform(8, 60)), 1)
    pitch = min(site.rng.log_uniform(0.04, 0.45), 10 / width)
    for bay in footprint.rows(width, width):
        site.block(bay, eave - SLAB, eave + pitch * width / 2, tag, eave=eave, pitch=(pitch, 0.0))


def arched(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    width = footprint.width / max(round(footprint.width / site.rng.uniform(15, 70)), 1)
    rise = width * site.rng.uniform(0.1, 0.4)
    for bay in footprint.rows(width, width):
        vault(site, bay, eave, rise, tag)


def vault(
    site: Site, footprint: Footprint, eave: float, rise: float, tag: int, *, dome: bool = False
) -> None:
    """A barrel vault or a dome, as layers that lean in more and more."""
    shares = (1.0, 0.85, 0.65, 0.45, 0.22, 0.0)
    for outer, inner in pairwise(shares):
        base, top = (eave + rise * (1 - share**2) for share in (outer, inner))
        pitch = (top - base) / ((outer - inner) * footprint.width / 2)
        layer = footprint.part(0.0, 0.0, footprint.length * (outer if dome else 1), footprint.width * outer)
        site.block(layer, base - SLAB, top, tag, eave=base, pitch=(pitch, pitch * dome), rounded=dome)


def _pitched(site: Site, footprint: Footprint, eave: float, tag: int, *, hipped: bool) -> None:
    rng = site.rng
    pitch = min(rng.log_uniform(*PITCH), 2 * HIGHEST_RIDGE / footprint.width)
    overhang = rng.uniform(*OVERHANG)
    edge, ridge = eave - pitch * overhang / 2, eave + pitch * (footprint.width + overhang) / 2
    material = rng.choice(COVERINGS)
    site.block(
        footprint.grown(overhang),
        edge - SLAB,
        ridge,
        tag,
        eave=edge,
        pitch=(pitch, pitch * hipped),
        material=material,
    )
    if footprint.width < 5:
        return
    _chimneys(site, footprint, ridge, tag)
    if ridge - eave > 2.5 and site.shows(3) and rng.chance(DORMER_CHANCE):
        side, width, top = (
            rng.sign(),
            rng.uniform(1.2, 3.5),
            eave + (ridge - eave) * rng.uniform(0.55, 0.85),
        )
        cap = rng.uniform(0.5, 1) if rng.chance(0.5) else 0.0
        row = footprint.part(
            0.0, side * footprint.width * 0.22, footprint.length - footprint.width * hipped * 0.6, 1.0
        )
        for place in row.pieces(width * rng.uniform(1.6, 3)):
            dormer = place.part(0.0, 0.0, footprint.width * 0.42, width, QUARTER_TURN)
            site.block(dormer, eave, top, tag, eave=top - cap * width / 2, pitch=(cap, 0.0))


def _chimneys(site: Site, footprint: Footprint, ridge: float, tag: int) -> None:
    rng = site.rng
    for _ in range(rng.about(CHIMNEYS * math.sqrt(footprint.length / 10)) if site.shows(0.5) else 0):
        along, across = rng.around(footprint.length / 2.2), rng.around(footprint.width / 4)
        stack = footprint.part(along, across, rng.uniform(0.4, 0.8), rng.uniform(0.5, 1.6))
        top = ridge + rng.uniform(0.1, 1.3)
        site.block(stack, ridge - HIGHEST_RIDGE / 2, top, tag)
        if rng.chance(AERIAL_CHANCE):
            site.block(stack._replace(length=0.1), top, top + rng.uniform(1, 2.5), tag, material=RAILING)


def _panels(site: Site, footprint: Footprint, eave: float, tag: int) -> None:
    """Rows of solar panels or roof lights."""
    width, rise = site.rng.uniform(1, 2.5), site.rng.uniform(0, 0.5)
    material = site.rng.choice({SOLID: 0.7, DARK: 0.15, GLASS: 0.15})
    for row in footprint.rows(max(width * site.rng.log_uniform(1.4, 7), footprint.width / 25), width):
        site.block(row, eave + 0.4, eave + 0.6, tag, rise=(0.0, rise), material=material)


def _roof_lights(site: Site, footprint: Footprint, level: float, tag: int) -> None:
    """A regular grid of roof lights or vents."""
    rng = site.rng
    along, across = rng.uniform(6, 25), rng.uniform(6, 25)
    x, y = batches.grid(site, footprint, along, across)
    site.add_blocks(
        x=x, y=y, yaw=footprint.yaw, length=rng.log_uniform(1, along), width=rng.uniform(1, 3),
        base=level - 0.5, top=level + rng.log_uniform(0.2, 1.5), tag=tag,
        **rng.choice({SOLID: 3, DARK: 1})._asdict(),
    )  # fmt: skip
