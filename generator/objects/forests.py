"""Stands of trees and bushes on the wild land: woods, closed forest, plantations and scrub. Metres."""

import math

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.objects.site import SOLID, Form, Site, SurveyClass
from fractalgen.generator.objects.vegetation import BUILDS, WIDEST_CONIFER, WIDEST_CROWN, WIDEST_PALM

Mask = NDArray[np.bool_]

BEYOND = 0.3
"""How far a stand goes on past the land, in tree heights, so that slanting pulses find no open side."""
WOOD_HEIGHT = (6.0, 36.0)
OLD_GROWTH_HEIGHT = (30.0, 70.0)
OLD_GROWTH_CHANCE = 0.25
"""Of a wood of conifers."""
CLOSED_FOREST_HEIGHT = (4.0, 45.0)
UNDERGROWTH_CHANCE = 0.65
HERBS_CHANCE = 0.55
DEADWOOD_CHANCE = 0.35
THICKET_CHANCE = 0.35
PLANTED = {Form.CONIFER: 3, Form.PALM: 2, Form.COLUMN: 1, Form.PARASOL: 1, Form.EVERGREEN: 1.5}
FELLED_CHANCE = 0.2
"""Of each compartment of a plantation."""


def woods(site: Site, share: float) -> None:
    """Cover about this share of the wild land with a stand of trees, from open woodland to a closed one."""
    rng, stand = site.rng, site.land.patches(site.rng, share)
    main, other = rng.choice(site.trees), rng.choice(site.trees)
    old = main == Form.CONIFER and rng.chance(OLD_GROWTH_CHANCE)
    height = rng.log_uniform(*(OLD_GROWTH_HEIGHT if old else WOOD_HEIGHT))
    x, y = site.land.scatter(
        rng, max(_crown(main, height) * rng.log_uniform(0.4, 1.0), 2.0), stand, height * BEYOND
    )
    uneven = rng.arrays.uniform(rng.uniform(0.35, 0.85), 1.15, len(x))
    form = np.where(rng.arrays.random(len(x)) < rng.uniform(0.5, 1), main, other)
    site.add_plants(x, y, height * uneven, form)
    if rng.chance(UNDERGROWTH_CHANCE):
        shrub = Form.THICKET if rng.chance(THICKET_CHANCE / 2) else rng.choice({Form.SHRUB: 3, other: 1})
        _layer(site, shrub, rng.log_uniform(1, 8), rng.log_uniform(0.6, 3), stand)
    if rng.chance(HERBS_CHANCE):
        _herbs(site, rng.log_uniform(0.2, 1.8), stand)
    if rng.chance(DEADWOOD_CHANCE):
        deadwood(site, min(height, 30), stand)


def closed_forest(site: Site, share: float) -> None:
    """Evergreen forest or tall bush in layers, through which few pulses reach the ground."""
    rng, land, stand = site.rng, site.land, site.land.patches(site.rng, share)
    height, spread = rng.log_uniform(*CLOSED_FOREST_HEIGHT), rng.log_uniform(0.37, 0.62)
    vigour = np.clip(1 + land.noise(rng, rng.log_uniform(20, 100)) * rng.uniform(0.05, 0.35), 0.3, 1.6)
    x, y = land.scatter(
        rng, max(_crown(Form.EVERGREEN, height) * spread, 1 / math.sqrt(site.density)), stand, height * BEYOND
    )
    uneven = rng.arrays.uniform(rng.uniform(0.55, 0.92), 1.08, len(x))
    uneven[rng.arrays.random(len(x)) < rng.uniform(0, 0.04)] = 1.4  # emergent trees
    mixed = rng.arrays.random(len(x)) < rng.uniform(0, 0.3)
    form = np.where(mixed, rng.choice({Form.PALM: 1, Form.PARASOL: 1}), Form.EVERGREEN)
    site.add_plants(x, y, height * uneven * land.values(vigour, x, y), form)
    if height > 8:
        _layer(site, Form.EVERGREEN, height * rng.uniform(0.35, 0.6), rng.uniform(0.6, 1.4), stand)
    understorey = min(height * rng.uniform(0.3, 0.6), rng.uniform(2, 6))
    _layer(site, Form.THICKET, understorey, rng.log_uniform(0.65, 1.7), stand)
    if rng.chance(0.75):
        _herbs(site, rng.log_uniform(0.3, 2), stand)


def plantation(site: Site) -> None:
    """Compartments of trees of one age in rows, some of them felled."""
    rng, arrays, land = site.rng, site.rng.arrays, site.land
    yaw, form, wild = rng.angle(), rng.choice(PLANTED), land.patches(rng, 1)
    cos, sin, reach = math.cos(yaw), math.sin(yaw), 1.42 * land.half
    start = -reach
    while start < reach:
        end, height = start + rng.log_uniform(40, 250), rng.log_uniform(2.5, 28)
        if rng.chance(FELLED_CHANCE):
            felled = wild & (np.abs(land.along(yaw) - (start + end) / 2) < (end - start) / 2)
            deadwood(site, 8.0, felled)
            _herbs(site, rng.log_uniform(0.3, 1.5), felled)
        else:
            step = max(_crown(form, height) * rng.uniform(0.5, 1.1), 2.0)
            rows = np.arange(start, min(end, reach), step * rng.uniform(1, 1.6))
            a, b = (axis.ravel() for axis in np.meshgrid(rows, np.arange(-reach, reach, step)))
            x, y = arrays.normal((a * cos - b * sin, a * sin + b * cos), 0.2)
            alive = land.values(wild, x, y) & (arrays.random(len(x)) < rng.uniform(0.85, 1))
            x, y = x[alive], y[alive]
            site.add_plants(x, y, height * arrays.uniform(0.85, 1.1, len(x)), np.full(len(x), form))
        start = end + rng.uniform(3, 12)


def scrub(site: Site, share: float) -> None:
    """Cover about this share of the wild land with bushes, from desert scrub to closed maquis."""
    rng, thicket = site.rng, site.land.patches(site.rng, share)
    height, form = rng.log_uniform(0.7, 5), Form.THICKET if rng.chance(THICKET_CHANCE) else Form.SHRUB
    _layer(site, form, height, rng.log_uniform(0.45, 2.2), thicket)
    if rng.chance(HERBS_CHANCE):
        _herbs(site, min(height, 2) / 2, thicket)


def deadwood(site: Site, length: float, mask: Mask) -> None:
    """Fallen trunks up to about this long, some propped on their roots."""
    rng, arrays, land = site.rng, site.rng.arrays, site.land
    if not site.shows(0.3):
        return
    x, y = land.scatter(rng, rng.log_uniform(4, 20), mask)
    yaw = arrays.normal(rng.angle(), rng.log_uniform(0.3, 3), len(x))
    long, thick = length * arrays.uniform(0.2, 0.8, len(x)), arrays.uniform(0.2, 0.4 + length / 50, len(x))
    dx, dy = np.cos(yaw) * long / 2, np.sin(yaw) * long / 2
    tip, root = land.levels(x + dx, y + dy), land.levels(x - dx, y - dy) + arrays.exponential(0.4, len(x))
    site.add_blocks(
        x=x, y=y, yaw=yaw, length=long, width=thick, base=(tip + root) / 2, top=(tip + root) / 2 + thick,
        rise_along=(tip - root) / long, tag=site.tags(SurveyClass.VEGETATION, len(x)), **SOLID._asdict(),
    )  # fmt: skip


def _crown(form: Form, height: float) -> float:
    """The typical width of a crown."""
    widest = {Form.PALM: WIDEST_PALM, Form.CONIFER: WIDEST_CONIFER}.get(form, WIDEST_CROWN)
    return min(height * sum(BUILDS[form].width) / 2, widest)


def _layer(site: Site, form: Form, height: float, spread: float, mask: Mask) -> None:
    """Plants about ``spread`` crowns apart, and fewer of them than there are pulses."""
    spacing = max(_crown(form, height) * spread * 0.8, 0.9, 1.7 / math.sqrt(site.density))
    x, y = site.land.scatter(site.rng, spacing, mask)
    heights = height * site.rng.arrays.uniform(site.rng.uniform(0.3, 0.8), 1.3, len(x))
    site.add_plants(x, y, heights, np.full(len(x), form))


def _herbs(site: Site, height: float, mask: Mask) -> None:
    """Ferns, brambles or heath."""
    rng, land = site.rng, site.land
    cover = np.clip(
        land.noise(rng, rng.log_uniform(1.5, 8)) * rng.uniform(0.3, 0.8) + rng.uniform(0.3, 1), 0, 2
    )
    np.copyto(land.grass_height, cover * height, where=mask)
