"""Points on triangle meshes, and the meshes of a folder by class."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.files import files_under
from fractalgen.generator.support.errors import FractalgenError


def sample_surface(
    vertices: NDArray[np.floating], triangles: NDArray[np.integer], count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """(count, 3) points, even by area and in random order, on (v, 3) vertices joined by (t, 3) triangles."""
    a, b, c = np.asarray(vertices, np.float64).take(triangles.T, axis=0)
    b, c = b - a, c - a
    areas = np.linalg.norm(np.cross(b, c), axis=1)
    if not 0 < areas.sum() < np.inf:
        raise FractalgenError("the mesh has no surface to put points on")
    chosen = rng.choice(len(areas), count, p=areas / areas.sum())
    u, v = rng.random((2, count, 1))
    outside = u + v > 1
    return a[chosen] + np.where(outside, 1 - u, u) * b[chosen] + np.where(outside, 1 - v, v) * c[chosen]


def meshes_by_class(folder: Path) -> dict[str, list[Path]]:
    """The .off files under a folder, sorted, without those in a ``test`` folder or a hidden one.

    A file's class is the nearest folder it lies in, apart from ``train``. With none, it is the file's name
    less a final number, so ``chair_0001.off`` and ``chair_0002.off`` are both ``chair``.
    """
    if not folder.is_dir():
        raise FractalgenError(f"{folder} is not a folder; pass the one that holds the .off meshes")
    classes = defaultdict(list)
    for path in sorted(files_under(folder), key=Path.as_posix):
        parents = path.relative_to(folder).parts[:-1]
        if path.suffix.lower() == ".off" and "test" not in map(str.lower, parents):
            named = [parent for parent in parents if parent.lower() != "train"]
            classes[named[-1] if named else re.sub(r"(?<=.)[_ -]\d+$", "", path.stem)].append(path)
    if not classes:
        raise FractalgenError(f"{folder} holds no .off meshes outside test folders; pass a folder that does")
    return dict(sorted(classes.items()))
