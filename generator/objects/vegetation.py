"""Single plants, grass and crops, and the crowns and trunks of every plant on a site. Metres."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.objects import species
from fractalgen.generator.objects.site import (
    FOOTING,
    SOLID,
    TEMPERATE,
    Form,
    Material,
    Site,
    SurveyClass,
    table,
)
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

CROWN_FIELDS = (*Footprint._fields, "base", "top", "species", "layers", "opacity", "reflectance", "tag")
"""A crown is the points of a species, stretched over a footprint from ``base`` to ``top``.
A pulse meets ``layers`` of them on average, and ends at each with the chance ``opacity``.
If its species is ``CLOSED``, it is an ellipsoid with a skin of leaves."""


class Build(NamedTuple):
    """A form's ranges of crown width and of bare trunk, as shares of its height."""

    width: tuple[float, float]
    trunk: tuple[float, float]


BUILDS = {
    Form.BROADLEAF: Build(width=(0.5, 1.0), trunk=(0.0, 0.42)),
    Form.CONIFER: Build(width=(0.28, 0.5), trunk=(0.03, 0.5)),
    Form.COLUMN: Build(width=(0.15, 0.32), trunk=(0.02, 0.15)),
    Form.PARASOL: Build(width=(0.4, 0.9), trunk=(0.55, 0.8)),
    Form.SHRUB: Build(width=(0.9, 2.0), trunk=(-0.25, 0.05)),
    Form.PALM: Build(width=(0.4, 1.1), trunk=(0.5, 0.8)),
    Form.EVERGREEN: Build(width=(0.4, 0.85), trunk=(0.45, 0.78)),
    Form.THICKET: Build(width=(0.9, 1.8), trunk=(-0.5, 0.3)),
}
CLIMATES = (
    (0.62, TEMPERATE),
    (0.12, {Form.BROADLEAF: 0.25, Form.CONIFER: 0.65, Form.COLUMN: 0.05, Form.PARASOL: 0.05}),
    (
        0.13,
        {Form.BROADLEAF: 0.3, Form.EVERGREEN: 0.2, Form.COLUMN: 0.12, Form.PARASOL: 0.26, Form.PALM: 0.12},
    ),
    (0.13, {Form.BROADLEAF: 0.2, Form.EVERGREEN: 0.5, Form.PALM: 0.3}),
)
"""Temperate, boreal, dry and tropical: the share of the scenes, and the forms of tree."""
TREE_HEIGHT = (3.5, 24.0)
SHRUB_HEIGHT = (0.5, 3.5)
WIDEST_CROWN = 22.0
WIDEST_PALM = 9.0
WIDEST_CONIFER = 13.0
LEAF_OFF_CHANCE = 0.4
EVERGREEN_SHARE = 0.2
"""Of the broadleaves in winter."""
CLOSED_CROWNS_CHANCE = 0.55
"""That some of a scene's broadleaves and shrubs are too dense to see into."""
GRASS_HEIGHT = (0.08, 1.2)
SHORT_GRASS_CHANCE = 0.35
STEEPEST_SOIL = (1.1, 1.9)


def draw_climate(rng: Rng) -> dict[Form, float]:
    return CLIMATES[rng.choice({index: share for index, (share, _) in enumerate(CLIMATES)})][1]


def tree(site: Site, footprint: Footprint) -> None:
    site.plant(footprint, site.rng.log_uniform(*TREE_HEIGHT), site.rng.choice(site.trees))


def shrub(site: Site, footprint: Footprint) -> None:
    site.plant(footprint, site.rng.log_uniform(*SHRUB_HEIGHT), Form.SHRUB)


def topiary(site: Site, footprint: Footprint) -> None:
    """A clipped bush, or a bed of them with a flat top."""
    rng, level = site.rng, site.land.level(footprint)
    top, dome = level + rng.log_uniform(0.5, 3), rng.uniform(0.5, 1.5) * rng.chance(0.6)
    leaves = Material(opacity=rng.uniform(0.6, 1), echo=1.0, give=rng.log_uniform(0.06, 0.4))
    site.block(
        footprint, level - FOOTING, top, site.tag(SurveyClass.VEGETATION),
        eave=top - dome * footprint.width / 4, pitch=(dome, dome), rounded=dome > 0, material=leaves,
    )  # fmt: skip


def orchard(site: Site, footprint: Footprint) -> None:
    rng = site.rng
    height, form = rng.log_uniform(2.5, 14), rng.choice(site.trees)
    spacing = max(height * rng.uniform(0.6, 1.4), 3.5)
    for row in footprint.rows(spacing * rng.uniform(1, 1.4), 1.0):
        for spot in row.pieces(spacing):
            site.plant(spot, height * rng.uniform(0.8, 1.1), form)


def windbreak(site: Site, line: Footprint) -> None:
    """A tall, wide hedge, clipped as flat as a roof."""
    rng, land, tag = site.rng, site.land, site.tag(SurveyClass.VEGETATION)
    height, shoulder = rng.log_uniform(2, 9), rng.uniform(0.3, 1.5) * rng.chance(0.5)
    leaves = Material(opacity=rng.uniform(0.7, 1), echo=1.0, give=rng.log_uniform(0.06, 0.4))
    for piece in line.pieces(4.0):
        if land.covers(piece) and land.highest_use(piece) < Use.PAVED:
            level, along, _ = land.plane(piece)
            top = level + height + rng.around(0.1)
            site.block(
                piece, level - FOOTING, top, tag, eave=top - shoulder * line.width / 4, pitch=(shoulder, 0.0),
                rise=(along, 0.0), material=leaves,
            )  # fmt: skip


def strays(site: Site, per_hectare: float) -> None:
    """Single trees and bushes on the wild land."""
    arrays, land = site.rng.arrays, site.land
    x, y = arrays.uniform(-land.half, land.half, (2, arrays.poisson(per_hectare * (land.half / 50) ** 2)))
    wild = land.values(land.use, x, y) == Use.WILD
    x, y = x[wild], y[wild]
    bush = arrays.random(len(x)) < site.rng.uniform(0.3, 0.8)
    lowest, tallest = np.where(bush[:, None], SHRUB_HEIGHT, TREE_HEIGHT).T
    height = lowest * (tallest / lowest) ** arrays.random(len(x))
    trees = arrays.choice(list(site.trees), len(x), p=[*site.trees.values()])
    site.add_plants(x, y, height, np.where(bush, Form.SHRUB, trees))


def grass(site: Site) -> None:
    """Let tufts and patches of grass and weeds grow on the wild land."""
    rng, land = site.rng, site.land
    if not rng.chance(SHORT_GRASS_CHANCE):
        patches = land.noise(rng, rng.log_uniform(6, 40)) + land.noise(rng, 1.5) * rng.uniform(0.2, 0.8)
        height = np.clip(patches + rng.uniform(-1, 0.8), 0, 1.5) * rng.log_uniform(*GRASS_HEIGHT)
        np.maximum(land.grass_height, height * (land.use == float(Use.WILD)), out=land.grass_height)


def bare_cliffs(site: Site, *, uproot: bool) -> None:
    """Clear steep faces of grass and, if ``uproot``, of trees and bushes too."""
    land = site.land
    steep = land.gradient() > site.rng.uniform(*STEEPEST_SOIL)
    land.grass_height[steep] = 0
    if uproot:
        x, y, _, _ = site.plants().T
        site.keep_plants(~land.values(steep, x, y))


def vary_crops(site: Site) -> None:
    """Make crops uneven, with patches that have failed or fallen over."""
    rng, land = site.rng, site.land
    vigour = land.noise(rng, rng.log_uniform(3, 25))
    growth = (1 + vigour * rng.log_uniform(0.02, 0.2)) * np.clip((vigour + rng.uniform(1.2, 4)) * 3, 0, 1)
    np.multiply(land.grass_height, growth, out=land.grass_height, where=land.use == float(Use.FIELD))


def grow(site: Site) -> NDArray[np.float64]:
    """Give the site's plants their trunks, and return their crowns as rows of ``CROWN_FIELDS``."""
    rng, arrays, land = site.rng, site.rng.arrays, site.land
    plants = site.plants()
    use = land.values(land.use, plants[:, 0], plants[:, 1])
    rooted = (
        (use != Use.BUILT)
        & (use != Use.WATER)
        & (np.abs(plants[:, :2]).max(axis=1) < land.half + plants[:, 2] / 2)
    )
    x, y, height, form = plants[rooted].T
    count, level, tag = len(x), land.levels(x, y), site.tags(SurveyClass.VEGETATION, len(x))

    lowest, highest = np.array([BUILDS[each] for each in Form])[form.astype(int)].T
    width, trunk = lowest + (highest - lowest) * (arrays.random((2, count)) + arrays.random((2, 1))) / 2
    palm, conifer = form == Form.PALM, form == Form.CONIFER
    width = np.minimum(
        width * height, np.select([palm, conifer], [WIDEST_PALM, WIDEST_CONIFER], WIDEST_CROWN)
    )
    trunk = np.where(palm, np.maximum(trunk, 1 - 0.7 * width / height), trunk)

    leafy = (form == Form.BROADLEAF) | (form == Form.SHRUB)
    sheds_leaves = rng.chance(LEAF_OFF_CHANCE * (Form.PALM not in site.trees)) & leafy
    bare = sheds_leaves & (arrays.random(count) > np.where(form == Form.SHRUB, 0.6, EVERGREEN_SHARE))
    forked = (form == Form.BROADLEAF) & (arrays.random(count) < rng.uniform(0, 0.7))
    dense = arrays.random(count) < rng.uniform(0, 1) * rng.chance(CLOSED_CROWNS_CHANCE)
    closed = (form >= Form.EVERGREEN) | (dense & ~bare & ~palm & ~conifer)
    habit = np.select(
        [bare, forked, conifer, palm],
        [species.BARE, species.LEAFY, species.WHORLED, species.PALM],
        species.DOME,
    )
    kind = habit * species.VARIETIES + arrays.integers(species.VARIETIES, size=count)
    layers = np.where(bare, rng.log_uniform(0.7, 4.5), rng.uniform(2, 6.5)) * arrays.uniform(0.7, 1.3, count)
    opacity = np.select(
        [bare, closed], [rng.uniform(0.05, 0.25), rng.uniform(0.3, 0.86)], rng.log_uniform(0.15, 0.85)
    )
    opacity = np.minimum(opacity * arrays.uniform(0.8, 1.2, count), 0.98)
    reflectance = (
        rng.log_uniform(0.15, 0.5) * np.where(bare | conifer, 0.65, 1) * arrays.uniform(0.7, 1.3, count)
    )

    thickness = 0.12 + rng.uniform(0.015, 0.035) * height
    stems = (form != Form.SHRUB) & (form != Form.THICKET) & site.shows(0.5)
    site.add_blocks(
        x=x[stems], y=y[stems], length=thickness[stems], width=thickness[stems], base=level[stems] - FOOTING,
        top=(level + height * np.minimum(trunk + 0.3, 0.85))[stems], rounded=True, tag=tag[stems],
        **SOLID._asdict(),
    )  # fmt: skip
    return table(
        CROWN_FIELDS, x=x, y=y, yaw=arrays.uniform(0, 2 * np.pi, count), length=width,
        width=width * arrays.uniform(0.75, 1, count), base=level + height * trunk, top=level + height,
        species=np.where(closed, species.CLOSED, kind), layers=layers, opacity=opacity,
        reflectance=reflectance, tag=tag,
    )  # fmt: skip
