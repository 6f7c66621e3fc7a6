"""``fractalgen evaluate``: score a model, or another tool's output, on every labelled point."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.convert import cached
from fractalgen.generator.io.classes import GROUND, UNCLASSIFIED, ClassMap, PointClass
from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import Advance, progress, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.scenes import scene_parts
from fractalgen.trainer.evaluation.metrics import Scores, confusion
from fractalgen.trainer.evaluation.scoring import Labeller
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.class_mapping import written_codes
from fractalgen.trainer.inference.surface import Surface
from fractalgen.trainer.jobs.compare import compare, holds_point_files
from fractalgen.trainer.jobs.finetune import remembered_classes

TERRAIN_CELL = 1.0
"""Metres; the cell of the terrain models that are compared."""
_STRETCHED = 200
"""A chunk this many times wider than the usual one holds a stray."""

_Ground = Iterator[tuple[NDArray[np.float64], NDArray[np.bool_]]]
"""Parts of a scene: (n, 3) points, and which of them are ground."""


def evaluate(
    weights: str | Path,
    dataset: str | None = None,
    *,
    data: str | Path,
    classes: str | None = None,
    units: str | None = None,
    split: str | None = None,
    device: str | None = None,
) -> Scores:
    """Scores from one confusion matrix over a split, with each scene's own beside them.

    Args:
        weights: A run, a weights file or "shipped"; or point files that another tool classified.
        dataset: By default the one that the run was fine-tuned on, or else "las".
        classes: By default the run's, a published set's own, or else those that the model writes.
        split: By default "test", or "val" without one. A folder without splits is scored whole, unless
            the run was trained on it.
    """
    if weights != "shipped" and holds_point_files(Path(weights)):
        require(
            dataset in (None, "las", "demo"), "the data set", dataset, "las for files that are classified"
        )
        return compare(Path(weights), Path(data), classes, split)
    classifier = Classifier.load(weights, device)
    trained_on = classifier.weights.provenance.get("data", {})
    dataset = (dataset or trained_on.get("dataset") or "las").lower()
    remembered = remembered_classes(classifier.weights, dataset, units)
    classes = classes or remembered or (str(_written_classes(classifier)) if dataset == "las" else None)
    converted = partial(cached, dataset, data, classes=classes, units=units)
    shards = converted(hold_out=split in ("train", "val"))
    if list(shards.manifest.splits) == ["test"] and shards.totals.points == trained_on.get("points"):
        say(f"{weights} was trained on {data}, so only the part that was held out is scored")
        shards = converted(hold_out=True)
    splits = shards.manifest.splits
    split = split or ("test" if "test" in splits else "val")
    if split not in splits:
        raise FractalgenError(f"{data} has no {split} split; choose --split from {', '.join(splits)}")
    say(f"scoring the {split} split")
    return score(classifier, shards, split)


def score(classifier: Classifier, shards: Shards, split: str) -> Scores:
    labeller, rules = Labeller(classifier, shards), shards.manifest.source.get("scoring", {})
    if labeller.unlisted:
        say(f"the classes do not list the model's {', '.join(labeller.unlisted)}; those count as errors")
    names, outliers = shards.manifest.classes.names, rules.get("outliers", ())
    blank = Scores(
        names=names,
        matrix=np.zeros((len(names), len(names) + 1), np.int64),
        left_out=rules.get("left_out", ()),
    )
    scenes, pooled, terrain = {}, blank.matrix.copy(), rules.get("terrain_rmse", False)
    with progress("scoring", sum(shards.code_counts(split).values())) as advance:
        for index in shards.manifest.splits[split]:
            info = shards.info(index)
            scenes[info.name] = _score_scene(labeller, index, blank, (), terrain, advance)
            pooled += scenes[info.name].matrix
            if np.isin(outliers, info.codes).any():
                scenes[f"{info.name} without outliers"] = _score_scene(
                    labeller, index, blank, outliers, terrain, None
                )
    if not pooled.any():
        raise FractalgenError(
            f"no point of the {split} split has a code of {str(shards.manifest.classes)!r}; "
            "give --classes the codes present"
        )
    return replace(blank, matrix=pooled, scenes=scenes)


def _score_scene(
    labeller: Labeller,
    index: int,
    blank: Scores,
    deleted: Collection[int],
    terrain: bool,
    advance: Advance | None,
) -> Scores:
    shards, matrix = labeller.shards, blank.matrix.copy()
    classes = shards.manifest.classes
    is_ground = np.array([entry.asprs == GROUND for entry in classes] + [False])

    def predicted_ground() -> _Ground:
        for scene, predicted in labeller.blocks(index, deleted=deleted):
            matrix[:] += confusion(classes.indices(scene.codes), predicted, len(classes))
            if advance:
                advance(len(scene))
            yield scene.xyz, is_ground[predicted]

    if not terrain:
        for _ in predicted_ground():
            pass
        return replace(blank, matrix=matrix)
    reference = ((part.xyz, is_ground[classes.indices(part.codes)]) for part in scene_parts(shards, index))
    rmse = _terrain_rmse(predicted_ground(), reference, shards.info(index).chunk_bounds[:, :, :2])
    return replace(blank, matrix=matrix, terrain_rmse=rmse)


def _terrain_rmse(predicted: _Ground, reference: _Ground, chunk_bounds: NDArray[np.float64]) -> float:
    """Over the box of the (c, 2, 2) chunks, less any that a stray has stretched."""
    sides = np.ptp(chunk_bounds, axis=1).max(1)
    compact = chunk_bounds[sides <= _STRETCHED * np.median(sides)]
    corner = compact[:, 0].min(0)
    columns, rows = ((compact[:, 1].max(0) - corner) // TERRAIN_CELL).astype(int) + 2
    box = Box(*corner, *corner + np.array([columns, rows]) * TERRAIN_CELL)

    def surface(parts: _Ground) -> Surface:
        inside = ((xyz[held := box.holds(xyz)], ground[held]) for xyz, ground in parts)
        return Surface.fit(inside, corner, (rows, columns), TERRAIN_CELL, despike=False)

    ours, theirs = surface(predicted), surface(reference)
    centres = corner + (np.indices((columns, rows)).T.reshape(-1, 2) + 0.5) * TERRAIN_CELL
    errors = (ours.heights - theirs.heights).ravel()[theirs.covers(centres)]
    return float(np.sqrt(np.mean(errors**2)))


def _written_classes(classifier: Classifier) -> ClassMap:
    """The classes that ``predict`` writes by default, by their ASPRS codes."""
    written = [
        PointClass(name=entry.name, codes=written_codes(entry, classifier.classes), asprs=entry.asprs)
        for entry in classifier.classes
        if entry.name in classifier.trusted and entry.asprs != UNCLASSIFIED
    ]
    if len(written) < len(classifier.classes):
        written.append(PointClass(name="unclassified", codes=(UNCLASSIFIED,), asprs=UNCLASSIFIED))
    return ClassMap(tuple(written))
