"""ModelNet40 (Wu et al. 2015): CAD meshes, each sampled into a scene with one label."""

import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats.description import Dataset, SceneFiles, numbered, tiles_in_splits
from fractalgen.generator.io.formats.off import read_off
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.shapes.meshes import sample_surface
from fractalgen.generator.support.errors import FractalgenError

POINTS = 4096
SIDE = 2.0
"""Metres: the longest side of an object's box."""

_VALIDATION_STEP = 10
"""Every tenth training mesh of a class goes to validation, starting with the second."""


def tiles(data: Path) -> list[SceneFiles]:
    meshes = tiles_in_splits(data, ".off")
    labels = {name: label for label, name in enumerate(_class_names(meshes))}
    has_val = any(mesh.split == "val" for mesh in meshes)
    seen: Counter[int] = Counter()
    found = []
    for mesh in meshes:
        label, split = labels[_class_name(mesh)], mesh.split
        if split == "train" and not has_val:
            seen[label] += 1
            split = "val" if seen[label] % _VALIDATION_STEP == 2 else split
        found.append(SceneFiles(name=mesh.name, split=split, paths=mesh.paths, label=label))
    return found


def read(tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    """The object stands on z = 0, centred in plan. Its points depend on its name alone."""
    mesh, rng = read_off(tile.paths[0]), np.random.default_rng(zlib.crc32(ascii(tile.name).encode()))
    try:
        xyz = sample_surface(*mesh, POINTS, rng)
    except FractalgenError as error:
        raise FractalgenError(f"{tile.paths[0]}: {error}; remove it") from error
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    foot = [*(low + high)[:2] / 2, low[2]]
    yield Scene(xyz=(xyz - foot) * (SIDE / (high - low).max()), codes=np.full(POINTS, tile.label, np.uint16))


def classes(meshes: list[SceneFiles]) -> ClassMap:
    return numbered(_class_names(meshes))


def _class_name(mesh: SceneFiles) -> str:
    return mesh.paths[0].parents[1].name


def _class_names(meshes: list[SceneFiles]) -> list[str]:
    return sorted(set(map(_class_name, meshes)))


DATASET = Dataset(
    missing="download https://modelnet.cs.princeton.edu/ModelNet40.zip and unpack it there, "
    "as in {data}/airplane/train/",
    tiles=tiles,
    read=read,
    classes=classes,
    scale="objects",
    size=12_311,
    test_size=2_468,
)
