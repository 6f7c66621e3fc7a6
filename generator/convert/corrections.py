"""An analyst's corrections as labels: the points in and around what was changed in classified files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import UNLABELLED
from fractalgen.generator.io.formats import files
from fractalgen.generator.io.formats.description import SceneFiles
from fractalgen.generator.io.formats.pairs import paired_parts
from fractalgen.generator.io.labels import NOT_LABELS, reference_codes
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError

REVIEWED_CELL = 4.0
"""The side, in metres, of the squares that count as reviewed if a point in them was changed."""


def with_originals(tiles: Sequence[SceneFiles], data: Path, before: Path) -> list[SceneFiles]:
    """Each edited tile, with the file that it was edited from as its second path."""
    if not before.exists():
        raise FractalgenError(f"--before {before} does not exist; name the files as they were before editing")
    originals: dict[str, list[Path]] = {}
    for path in files.point_files(before) if before.is_dir() else [before]:
        originals.setdefault(_stem(path), []).append(path)
    return [replace(t, paths=(*t.paths, _original(t.paths[0], data, before, originals))) for t in tiles]


def read_corrections(tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    """An edited tile. Far from any change, nothing shows that a class was checked, so it is no label."""
    edited, original = tile.paths
    changed = [
        np.unique(_cells(new)[new.codes != old.codes]) for new, old in paired_parts(edited, original, units)
    ]
    reviewed = np.unique(np.concatenate(changed or [np.empty(0, np.int64)]))
    for part in files.read_parts(edited, units=units, labelled=True):
        codes = reference_codes(part)
        codes[~np.isin(_cells(part), reviewed) & ~np.isin(codes, list(NOT_LABELS))] = UNLABELLED
        yield replace(part, codes=codes)


def _original(edited: Path, data: Path, before: Path, originals: Mapping[str, list[Path]]) -> Path:
    if data.is_file() and before.is_file():
        return before
    found = originals.get(_stem(edited), [])
    if len(found) > 1:
        found = [path for path in found if path.parent == before / edited.relative_to(data).parent]
    if len(found) != 1:
        raise FractalgenError(
            f"{before} needs one file named like {edited}, as it was before editing; add it"
        )
    return found[0]


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".copc")


def _cells(part: Scene) -> NDArray[np.int64]:
    x, y = (part.xyz[:, :2] // REVIEWED_CELL).astype(np.int64).T
    return (x << 32) + y
