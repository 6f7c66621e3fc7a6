"""Scoring files that are already classified against reference files of the same names."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fractalgen.generator.io.classes import Classes, ClassMap
from fractalgen.generator.io.formats import files
from fractalgen.generator.io.formats.description import split_of
from fractalgen.generator.io.formats.pairs import paired_parts
from fractalgen.generator.io.labels import classes_present, reference_codes
from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.evaluation.metrics import Scores, confusion, pooled
from fractalgen.trainer.evaluation.task import class_of_code


def pair_files(
    classified: Path, reference: Path, split: str | None, *, every_file: bool = True
) -> dict[Path, Path]:
    """The classified file of each reference file of a split. One that is missing is an error.

    Args:
        split: By default the first of test, val and train that a classified file belongs to.
        every_file: Whether a classified file without a reference is an error too.
    """
    if classified.is_file() and reference.is_file():
        return {reference: classified}
    ours, theirs = _by_name(classified), _by_name(reference, apart_from=classified)
    if every_file and split is None and (extra := ours.keys() - theirs.keys()) and reference.is_dir():
        raise FractalgenError(
            f"{reference} holds no reference for {ours[min(extra)][0]}; add one, or move it"
        )
    splits = {path: split_of(path, reference) for paths in theirs.values() for path in paths}
    present = {splits[path] for name in ours for path in theirs.get(name, ())}
    if split := split or next((name for name in ("test", "val", "train") if name in present), None):
        say(f"scoring the {split} split")
    pairs: dict[Path, Path] = {}
    for path in sorted(path for path in splits if splits[path] == split):
        found = ours.get(_name(path), [])
        if len(found) > 1 or len(theirs[_name(path)]) > 1:  # then the folders must agree too
            inner = path.relative_to(reference).parent
            found = [one for one in found if one.relative_to(classified).parent in (inner, Path())]
        if len(found) != 1 or found[0] in pairs.values():
            raise FractalgenError(
                f"{classified} does not hold exactly one classified copy of {path}; "
                "classify every file, or give --data only those that were"
            )
        pairs[path] = found[0]
    if not pairs:
        raise FractalgenError(
            f"{reference} has no {split or 'labelled'} files; choose other --data or --split"
        )
    return pairs


def compare(pairs: Mapping[Path, Path], classes: Classes | None) -> Scores:
    """Score classified files, each listed by its reference. By default the classes are the codes present."""
    if classes is None:
        parts = (part for path in pairs for part in files.read_parts(path, units="m", labelled=True))
        classes = classes_present(
            {c for p in parts for c in np.unique(reference_codes(p)).tolist()}, "airborne"
        )
    task, scenes = ClassMap.of(classes), {}
    table = class_of_code(task)
    for reference, path in pairs.items():
        matrix = np.zeros((len(task), len(task) + 1), np.int64)
        for ours, theirs in paired_parts(path, reference, "m"):
            matrix += confusion(task.indices(reference_codes(theirs)), table.take(ours.codes), len(task))
        scenes[str(path) if path.name in scenes else path.name] = Scores(names=task.names, matrix=matrix)
    return pooled(scenes, task, "the reference")


def _name(path: Path) -> str:
    return path.stem.casefold().removesuffix(".copc")


def _by_name(path: Path, apart_from: Path | None = None) -> dict[str, list[Path]]:
    """The point files at a path. ``apart_from`` leaves out a folder of outputs that lies among them."""
    inner = apart_from.resolve() if apart_from and path.resolve() in apart_from.resolve().parents else None
    named = defaultdict(list)
    for file in [path] if path.is_file() else files.point_files(path):
        if not (inner and file.resolve().is_relative_to(inner)):
            named[_name(file)].append(file)
    return dict(named)
