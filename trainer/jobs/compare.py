"""Scoring files that are already classified against reference files of the same names."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import files
from fractalgen.generator.io.formats.description import split_of
from fractalgen.generator.io.labels import classes_present, reference_codes
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.evaluation.metrics import Scores, confusion
from fractalgen.trainer.training.run import SETTINGS
from fractalgen.trainer.weights.format import WEIGHTS

_SAMPLE_STEP = 97
"""One point in so many is checked to lie where the reference's does."""
_TOLERANCE = 0.02
"""In the files' units: another tool may round coordinates."""


def holds_point_files(path: Path) -> bool:
    if path.is_dir():
        return not any((path / name).exists() for name in (WEIGHTS, SETTINGS)) and bool(
            files.point_files(path)
        )
    return path.is_file() and path.suffix.lower() in files.FORMATS


def compare(classified: Path, reference: Path, classes: str | None, split: str | None) -> Scores:
    """Each pair must hold the same points in the same order."""
    pairs = _pairs(classified, reference, split)
    if classes is None:
        present = {code for _, path in pairs for code in np.unique(_read(path, True)[0]).tolist()}
        task = classes_present(present, "airborne")
    else:
        task = ClassMap.parse(classes)
    scenes = {}
    for ours, theirs in pairs:
        (predicted, places), (codes, reference_places) = _read(ours, False), _read(theirs, True)
        if len(predicted) != len(codes) or not np.allclose(places, reference_places, rtol=0, atol=_TOLERANCE):
            raise FractalgenError(
                f"{ours} ({len(predicted):,} points) does not hold the points of {theirs} ({len(codes):,}) "
                "in their order; classify without sorting or removing points"
            )
        matrix = confusion(task.indices(codes), task.indices(predicted), len(task))
        scenes[str(ours.relative_to(classified)) if classified.is_dir() else ours.name] = Scores(
            names=task.names, matrix=matrix
        )
    pooled = Scores(names=task.names, matrix=np.sum([scene.matrix for scene in scenes.values()], 0))
    if not pooled.matrix.any():
        raise FractalgenError(
            f"no point of {reference} has a code of {str(task)!r}; give --classes the codes present"
        )
    return replace(pooled, scenes=scenes)


def _pairs(classified: Path, reference: Path, split: str | None) -> list[tuple[Path, Path]]:
    if classified.is_file() and reference.is_file():
        return [(classified, reference)]
    named: dict[str, list[Path]] = {}
    for path in _files(reference):
        if split is None or split_of(path, reference) == split:
            named.setdefault(path.stem.casefold(), []).append(path)
    pairs = []
    for path in _files(classified):
        found = named.get(path.stem.casefold(), [])
        if len(found) > 1 or not (found or split):
            raise FractalgenError(
                f"{reference} holds {len(found)} files named {path.stem}; "
                f"name a folder with one reference for {path}"
            )
        pairs += [(path, match) for match in found]
    if not pairs:
        raise FractalgenError(
            f"no file of {classified} is in the {split} split of {reference}; leave out --split"
        )
    return pairs


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else files.point_files(path)


def _read(path: Path, reference: bool) -> tuple[NDArray[np.uint16], NDArray[np.float64]]:
    """A file's codes, and a sample of its coordinates as they are stored."""
    codes, places, count = [np.empty(0, np.uint16)], [np.empty((0, 3))], 0
    for part in files.read_parts(path, units="m", labelled=True):
        codes.append(reference_codes(part) if reference else part.codes)
        places.append(part.xyz[-count % _SAMPLE_STEP :: _SAMPLE_STEP].copy())
        count += len(part)
    return np.concatenate(codes), np.concatenate(places)
