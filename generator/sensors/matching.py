"""Image matching: the smoothed top surface of a site, with nothing under it. Lengths are in metres."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fractalgen.generator.io.scene import Scene
from fractalgen.generator.objects.site import BLOCK_FIELDS, CLASS_BITS, Site, SurveyClass
from fractalgen.generator.sensors import rays
from fractalgen.generator.sensors.target import Target, labelled
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import earthworks
from fractalgen.generator.terrain.land import Raster

Tags = NDArray[np.int64]

FINEST_CELL = 0.1
THINNEST = 0.25
"""Narrower blocks, such as wires and masts, are not matched."""
LEAST_OPACITY = 0.4
LEAST_GROUND_BAND = 0.2
TALLEST_GRASS = 0.8
MATCHED_GRASS = 0.5
"""The share of its height at which grass is matched."""
STEEP = 2.5
"""The gradient above which a surface is a side, which is matched only as far as ``sides`` says."""
MOST_SIDE_POINTS = 6
"""The most points that one cell's side adds."""


@dataclass(frozen=True, kw_only=True)
class Matcher:
    """A camera flight and the software that matched its images."""

    density: float
    """Points per square metre of open, level ground."""
    blur: float = 0.8
    """The smoothing of the whole surface, in cells."""
    canopy_blur: float = 0.6
    """The smoothing of foliage, which also closes its gaps."""
    sides: float = 0.3
    """The density of points on walls and the flanks of trees, over that on level ground."""
    foliage_holes: float = 0.0
    """The share of foliage that fails to match."""
    water_holes: float = 0.9
    holes: float = 0.0
    """The share of everything else that fails, as shadow, sand and snow do."""
    noise: float = 0.02
    jitter: float = 1.0
    """The scatter of points in their cells; at 0 they are the nodes of a surface model."""
    ground_band: float = LEAST_GROUND_BAND

    @classmethod
    def draw(cls, rng: Rng, density: float, ground_band: float) -> "Matcher":
        gridded = rng.chance(0.2)
        return cls(
            density=density,
            blur=rng.log_uniform(0.4, 1.6),
            canopy_blur=rng.log_uniform(0.15, 1.5),
            sides=0.0 if gridded else rng.log_uniform(0.02, 0.6),
            foliage_holes=rng.uniform(0, 0.8) * rng.chance(0.55),
            water_holes=rng.uniform(0.3, 1.3),
            holes=rng.log_uniform(0.005, 0.12) * rng.chance(0.5),
            noise=rng.log_uniform(0.02, 0.25) / math.sqrt(density),
            jitter=0.0 if gridded else 1.0,
            ground_band=max(ground_band, LEAST_GROUND_BAND),
        )


def match(site: Site, crowns: NDArray[np.float64], species: NDArray[np.float32], matcher: Matcher) -> Scene:
    """The matched points of the site's tile. They have one return each and no intensity.

    The skirt that smoothing drapes round an object has the object's class down to the ground band. Short
    grass hides the soil and cannot be told from it, so it is added to the site's land and is ground.
    """
    rng, land = site.rng, site.land
    short = land.grass_height < TALLEST_GRASS
    land.height += land.grass_height * short * MATCHED_GRASS
    land.grass_height[short] = 0
    size = math.ceil(land.width / max(1 / math.sqrt(matcher.density), FINEST_CELL))
    cell = land.width / size
    axis = (np.arange(size) - (size - 1) / 2) * cell
    x, y = (each.ravel() for each in np.meshgrid(axis, axis))
    bare = land.levels(x, y).astype(np.float32).reshape(size, size)
    top, tags = _top_surface(site, crowns, species, np.column_stack([x, y]), size)
    above, tags = _smoothed(top - bare, tags, matcher, cell)
    surface = ndimage.gaussian_filter(bare, matcher.blur / 2) + above
    roughness = np.full(len(SurveyClass), 5 * matcher.noise, np.float32)
    roughness[[SurveyClass.VEGETATION, SurveyClass.WATER]] *= rng.arrays.uniform(1, 4, 2)
    ripple = ndimage.gaussian_filter(rng.arrays.standard_normal(surface.shape, np.float32), 1.5)
    surface += ripple * roughness[_classes(tags)]

    gradient = np.hypot(*np.gradient(surface, cell))
    points = np.ones_like(surface)
    if matcher.jitter:
        points = np.where(gradient > STEEP, np.minimum(gradient * matcher.sides, MOST_SIDE_POINTS), points)
        points = points * (matcher.density * cell**2)
    points *= ~_holes(rng, matcher, tags, cell)
    cells = np.repeat(np.arange(size * size), (points.ravel() + rng.arrays.random(size * size)).astype(int))
    x, y = (
        each[cells] + rng.arrays.uniform(-0.5, 0.5, len(cells)) * (cell * matcher.jitter) for each in (x, y)
    )
    z, lift = np.empty((2, len(cells)))
    earthworks.heights_at(surface, cell, x, y, z)
    earthworks.heights_at(above, cell, x, y, lift)
    tag = tags.ravel()[cells]
    tag[(lift < matcher.ground_band) & (_classes(tag) != SurveyClass.WATER)] = SurveyClass.GROUND
    z += rng.arrays.standard_normal(len(z), np.float32) * (matcher.noise / 3)
    ones = np.ones(len(z), np.uint8)
    return labelled(np.column_stack([x, y, z]), tag, ones, ones, 0 * ones)


def _classes(tags: Tags) -> Tags:
    return tags & (2**CLASS_BITS - 1)


def _top_surface(
    site: Site, crowns: NDArray[np.float64], species: NDArray[np.float32], nodes: NDArray, size: int
) -> tuple[Raster, Tags]:
    """The (size, size) height and tag of the first thing seen from straight above each node."""
    blocks = site.blocks()
    length, width, opacity, echo = (
        BLOCK_FIELDS.index(name) for name in ("length", "width", "opacity", "echo")
    )
    blocks = blocks[
        (blocks[:, [length, width]].min(axis=1) > THINNEST) & (blocks[:, opacity] > LEAST_OPACITY)
    ]
    blocks[:, [opacity, echo]] = 1
    target, side = (
        Target(site, blocks, crowns, species, 1.0, 1.0, np.ones_like(site.land.use)),
        site.land.width,
    )
    sweep = rays.Sweep(0.0, 0.0, -side / 2, -side / 2, side / size, size, size)
    heights, tags = target.trace(sweep, nodes, np.arange(len(nodes) + 2), 0.0, 1.0)
    passed = heights[:, 1] > heights[:, 0]
    top, tag = np.where(passed, heights[:, 1], heights[:, 0]), np.where(passed, tags[:, 1], tags[:, 0])
    return top.reshape(size, size), (tag & (2**rays.STRENGTH_SHIFT - 1)).reshape(size, size)


def _smoothed(above: Raster, tags: Tags, matcher: Matcher, cell: float) -> tuple[Raster, Tags]:
    """Heights above the land as matching smooths them, and tags spread over the skirts that this makes."""
    foliage, reach = _classes(tags) == SurveyClass.VEGETATION, matcher.canopy_blur / cell
    canopy = ndimage.grey_closing(above * foliage, 2 * math.ceil(1.5 * reach) + 1)
    canopy, solid = ndimage.gaussian_filter(canopy, reach, truncate=2), above * ~foliage
    tags = np.where(foliage, SurveyClass.GROUND, tags)
    # One maximum filter spreads the tag of the highest neighbour, since the height is in the upper bits.
    ranked = (solid * 100).astype(np.int64) << rays.STRENGTH_SHIFT | tags
    highest = ndimage.maximum_filter(ranked, 2 * int(2 * matcher.blur + 0.5) + 3) & (
        2**rays.STRENGTH_SHIFT - 1
    )
    draped = ndimage.gaussian_filter(solid, matcher.blur, truncate=2)
    skirt = (solid < matcher.ground_band) & ((tags != SurveyClass.WATER) | (draped > matcher.ground_band))
    tags = np.where(skirt & (highest != SurveyClass.WATER), highest, tags)
    return np.maximum(draped, canopy), np.where(canopy > draped + 0.05, SurveyClass.VEGETATION, tags)


def _holes(rng: Rng, matcher: Matcher, tags: Tags, cell: float) -> NDArray[np.bool_]:
    """Where matching fails, in patches."""
    knots = min(int(len(tags) * cell / rng.log_uniform(1.5, 8)), len(tags)) + 2
    noise = ndimage.zoom(rng.arrays.random((knots, knots), np.float32), len(tags) / knots, order=1)
    shares = np.full(len(SurveyClass), matcher.holes)
    shares[SurveyClass.VEGETATION], shares[SurveyClass.WATER] = matcher.foliage_holes, matcher.water_holes
    limits = np.where(shares > 0, np.quantile(noise[::3, ::3], shares.clip(0, 1)), -1)
    return noise < limits[_classes(tags)]
