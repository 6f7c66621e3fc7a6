"""Woods, scrub, orchards and grass, and the crowns and trunks of every plant on a site. Metres."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.objects import species
from fractalgen.generator.objects.site import FOOTING, SOLID, Form, Material, Site, SurveyClass, table
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

CROWN_FIELDS = (*Footprint._fields, "base", "top", "species", "layers", "opacity", "tag")
"""A crown is the points of a species, stretched over a footprint from ``base`` to ``top``.
A pulse meets ``layers`` of them on average, and ends at each with the chance ``opacity``."""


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
}
TREES = {Form.BROADLEAF: 0.68, Form.CONIFER: 0.2, Form.COLUMN: 0.05, Form.PARASOL: 0.07}
TREE_HEIGHT = (3.5, 24.0)
SHRUB_HEIGHT = (0.5, 3.5)
WOOD_HEIGHT = (7.0, 36.0)
WIDEST_CROWN = 20.0
LEAF_OFF_CHANCE = 0.42
EVERGREEN_SHARE = 0.2
"""Of the broadleaves in winter."""
UNDERGROWTH_CHANCE = 0.6
GRASS_HEIGHT = (0.08, 1.2)
SHORT_GRASS_CHANCE = 0.35


def tree(site: Site, footprint: Footprint) -> None:
    site.plant(footprint, site.rng.log_uniform(*TREE_HEIGHT), site.rng.choice(TREES))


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
    height, form = rng.log_uniform(2.5, 14), rng.choice(TREES)
    spacing = max(height * rng.uniform(0.6, 1.4), 3.5)
    for row in footprint.rows(spacing * rng.uniform(1, 1.4), 1.0):
        for spot in row.pieces(spacing):
            site.plant(spot, height * rng.uniform(0.8, 1.1), form)


def woods(site: Site, share: float) -> None:
    """Cover about this share of the wild land with a stand of trees."""
    rng = site.rng
    height, main, other = rng.log_uniform(*WOOD_HEIGHT), rng.choice(TREES), rng.choice(TREES)
    crown = min(height * sum(BUILDS[main].width) / 2, WIDEST_CROWN)
    stand = _patches(site, share)
    x, y = _scatter(site, max(crown * rng.uniform(0.5, 0.95), 2.5), stand)
    uneven = rng.arrays.uniform(rng.uniform(0.35, 0.85), 1.15, len(x))
    site.add_plants(
        x, y, height * uneven, np.where(rng.arrays.random(len(x)) < rng.uniform(0.5, 1), main, other)
    )
    if rng.chance(UNDERGROWTH_CHANCE):
        _shrubs(site, rng.log_uniform(1, 8), rng.log_uniform(0.8, 4), stand)


def scrub(site: Site, share: float) -> None:
    """Cover about this share of the wild land with bushes, up to closed maquis."""
    rng = site.rng
    height, thicket = rng.log_uniform(0.8, 4.5), _patches(site, share)
    _shrubs(site, height, rng.uniform(0.6, 1.8), thicket)
    if rng.chance(UNDERGROWTH_CHANCE):
        heath = np.clip(site.land.noise(rng, 3) * 0.3 + 0.5, 0, 1) * min(height, 2)
        np.copyto(site.land.grass_height, heath, where=thicket)


def strays(site: Site, per_hectare: float) -> None:
    """Single trees and bushes on the wild land."""
    arrays, land = site.rng.arrays, site.land
    x, y = arrays.uniform(-land.half, land.half, (2, arrays.poisson(per_hectare * (land.half / 50) ** 2)))
    wild = land.values(land.use, x, y) == Use.WILD
    x, y = x[wild], y[wild]
    bush = arrays.random(len(x)) < site.rng.uniform(0.3, 0.8)
    lowest, tallest = np.where(bush[:, None], SHRUB_HEIGHT, TREE_HEIGHT).T
    height = lowest * (tallest / lowest) ** arrays.random(len(x))
    site.add_plants(
        x, y, height, np.where(bush, Form.SHRUB, arrays.choice(list(TREES), len(x), p=[*TREES.values()]))
    )


def grass(site: Site) -> None:
    """Let tufts and patches of grass and weeds grow on the wild land."""
    rng, land = site.rng, site.land
    if not rng.chance(SHORT_GRASS_CHANCE):
        patches = land.noise(rng, rng.log_uniform(6, 40)) + land.noise(rng, 1.5) * rng.uniform(0.2, 0.8)
        height = np.clip(patches + rng.uniform(-1, 0.8), 0, 1.5) * rng.log_uniform(*GRASS_HEIGHT)
        np.maximum(land.grass_height, height * (land.use == float(Use.WILD)), out=land.grass_height)


def grow(site: Site) -> NDArray[np.float64]:
    """Give the site's plants their trunks, and return their crowns as rows of ``CROWN_FIELDS``."""
    rng, arrays, land = site.rng, site.rng.arrays, site.land
    plants = site.plants()
    use = land.values(land.use, plants[:, 0], plants[:, 1])
    rooted = (use != Use.BUILT) & (use != Use.WATER) & (np.abs(plants[:, :2]).max(axis=1) < land.half)
    x, y, height, form = plants[rooted].T
    count, level, tag = len(x), land.levels(x, y), site.tags(SurveyClass.VEGETATION, len(x))

    lowest, highest = np.array([BUILDS[each] for each in Form])[form.astype(int)].T
    width, trunk = lowest + (highest - lowest) * (arrays.random((2, count)) + arrays.random((2, 1))) / 2
    width = np.minimum(width * height, WIDEST_CROWN)

    sheds_leaves = rng.chance(LEAF_OFF_CHANCE) & np.isin(form, (Form.BROADLEAF, Form.SHRUB))
    bare = sheds_leaves & (arrays.random(count) > np.where(form == Form.SHRUB, 0.6, EVERGREEN_SHARE))
    forked = (form == Form.BROADLEAF) & (arrays.random(count) < rng.uniform(0, 0.7))
    habit = np.select(
        [bare, forked, form == Form.CONIFER], [species.BARE, species.LEAFY, species.WHORLED], species.DOME
    )
    layers = np.where(bare, rng.log_uniform(0.7, 4.5), rng.uniform(2, 6)) * arrays.uniform(0.7, 1.3, count)
    opacity = np.where(bare, rng.uniform(0.05, 0.25), rng.log_uniform(0.15, 0.85))

    thickness = 0.12 + rng.uniform(0.015, 0.035) * height
    stems = (form != Form.SHRUB) & site.shows(0.5)
    site.add_blocks(
        x=x[stems], y=y[stems], length=thickness[stems], width=thickness[stems], base=level[stems] - FOOTING,
        top=(level + height * (trunk + 0.3))[stems], rounded=True, tag=tag[stems], **SOLID._asdict(),
    )  # fmt: skip
    return table(
        CROWN_FIELDS, x=x, y=y, yaw=arrays.uniform(0, 2 * np.pi, count), length=width,
        width=width * arrays.uniform(0.75, 1, count), base=level + height * trunk, top=level + height,
        species=habit * species.VARIETIES + arrays.integers(species.VARIETIES, size=count),
        layers=layers, opacity=opacity, tag=tag,
    )  # fmt: skip


def _patches(site: Site, share: float) -> NDArray[np.bool_]:
    """A mask of about this share of the wild land."""
    noise = site.land.noise(site.rng, site.rng.log_uniform(20, 150))
    wild = site.land.use == float(Use.WILD)
    return wild if share >= 1 else wild & (noise < np.quantile(noise[::8, ::8], share))


def _scatter(site: Site, spacing: float, mask: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    """The points of a shaken grid that fall on the mask."""
    land = site.land
    axis = np.arange(-land.half, land.half, spacing)
    x, y = site.rng.arrays.uniform(-0.6, 0.6, (2, len(axis), len(axis))) * spacing
    x, y = (x + axis).ravel(), (y + axis[:, None]).ravel()
    inside = land.values(mask, x, y)
    return x[inside], y[inside]


def _shrubs(site: Site, height: float, spread: float, mask: NDArray[np.bool_]) -> None:
    """Bushes about ``spread`` times their height apart, and no more of them than there are pulses."""
    x, y = _scatter(site, max(height * spread, 1.2, 2 / site.density**0.5), mask)
    site.add_plants(x, y, height * site.rng.arrays.uniform(0.4, 1.3, len(x)), np.full(len(x), Form.SHRUB))
