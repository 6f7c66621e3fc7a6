"""The paper's control: the same scenes with CAD meshes, such as ModelNet's, in place of the fractals."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.off import read_off
from fractalgen.generator.io.scene import Scale, Scene
from fractalgen.generator.objects.scatter import MOST_CATEGORIES, ScatterConfig, arrange, classes_of
from fractalgen.generator.recipes import Assets
from fractalgen.generator.shapes.meshes import meshes_by_class, sample_surface
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import progress, warn
from fractalgen.generator.support.errors import FractalgenError

REVISION = 1
NOTICE = "--recipe paper makes the same scenes with fractals"
SCALE: Scale = "objects"
RESOLUTION = 0.005

_STEP = 2.0**-14
"""Metres per unit of the 16-bit points that are kept of each mesh."""

_MOST_POINTS = 10**8
"""The limit on the points of all meshes together, which take 600 MB in every worker."""


@dataclass(frozen=True, kw_only=True)
class Config(ScatterConfig):
    """``meshes`` is a folder of .off files, of which at most ``most_meshes`` are used."""

    meshes: str = ""
    most_meshes: int = 4096

    def __post_init__(self) -> None:
        super().__post_init__()
        most = min(MOST_CATEGORIES, _MOST_POINTS // self.most_object_points)
        rule = f"from 1 to {most:,}, with {self.most_object_points:,} points an object"
        require(1 <= self.most_meshes <= most, "most_meshes", self.most_meshes, rule)


def prepare(config: Config, seed: int) -> Assets[Config]:
    """Sample the meshes, one at a time, so that scenes need no file.

    The arrays are ``clouds``, (meshes, points, 3) int16 in class order, and ``starts``, (classes + 1,).
    """
    if not config.meshes:
        raise FractalgenError("the cad recipe needs a folder of .off meshes; pass --meshes, or set meshes")
    rng = np.random.default_rng(seed)
    classes = _choose(meshes_by_class(Path(config.meshes).expanduser()), config.most_meshes, rng)
    paths = [path for members in classes.values() for path in members]
    clouds = np.empty((len(paths), config.most_object_points, 3), np.int16)
    with progress("Sampling meshes", len(paths)) as advance:
        for cloud, path in zip(clouds, paths, strict=True):
            cloud[:] = np.rint(_sample(path, len(cloud), rng) / _STEP)
            advance()
    names = ("ground (mesh)" if name == "ground" else name for name in classes)
    arrays = {"clouds": clouds, "starts": np.cumsum([0, *map(len, classes.values())])}
    return Assets(config=config, seed=seed, classes=classes_of(names), arrays=arrays)


def scene(assets: Assets[Config], index: int) -> Scene:
    clouds, starts = assets.arrays["clouds"], assets.arrays["starts"]

    def shape(category: int, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        cloud = clouds[rng.integers(starts[category], starts[category + 1])]
        return np.roll(cloud, rng.integers(len(cloud)), axis=0)[:count] * _STEP

    return arrange(assets.config, len(starts) - 1, shape, assets.seed, index)


def _choose(classes: dict[str, list[Path]], most: int, rng: np.random.Generator) -> dict[str, list[Path]]:
    """At most ``most`` meshes, at random, shared between the classes as evenly as their sizes allow."""
    require(most >= len(classes), "most_meshes", most, f"{len(classes):,} or more, one for each class")
    if (total := sum(map(len, classes.values()))) > most:
        warn(f"Using {most:,} of {total:,} meshes; the setting most_meshes allows more.")
    chosen = {}
    for done, name in enumerate(sorted(classes, key=lambda name: len(classes[name]))):
        rows = rng.permutation(len(classes[name]))[: most // (len(classes) - done)]
        chosen[name] = [classes[name][row] for row in sorted(rows)]
        most -= len(rows)
    return {name: chosen[name] for name in classes}


def _sample(path: Path, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """(count, 3) points of a mesh that is scaled to fit [-1, 1], as a fractal is."""
    vertices, triangles = read_off(path)
    try:
        points = sample_surface(vertices, triangles, count, rng)
    except FractalgenError as error:
        raise FractalgenError(f"{path}: {error}; remove it") from error
    used = vertices[np.bincount(triangles.ravel(), minlength=len(vertices)) > 0]
    low, high = used.min(axis=0), used.max(axis=0)
    return (2 * points - (low + high)) / (high - low).max()
