"""Scoring a model: the inference pipeline on points without their labels, and a confusion matrix."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import IGNORED, UNLABELLED, WITHHELD, ClassMap
from fractalgen.generator.io.formats.crs import Crs
from fractalgen.generator.io.labels import Scoring
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.console import Advance, progress, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.scenes import scene_parts, without
from fractalgen.trainer.evaluation.metrics import Scores, confusion, pooled
from fractalgen.trainer.evaluation.task import class_of_code, one_code_each
from fractalgen.trainer.evaluation.training_tiles import Fingerprint, training_rows
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.cells import CellGrid, Part
from fractalgen.trainer.inference.class_mapping import ground_class
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.pipeline import Pipeline, plan
from fractalgen.trainer.inference.point_cache import words
from fractalgen.trainer.inference.surface import Surface
from fractalgen.trainer.inference.tile import Tile

TERRAIN_CELL = 1.0
"""The cell, in metres, of the terrain models that are compared."""
VALIDATION_POINTS = 5_000_000
"""About this many points of a larger validation split are scored."""

_LEAST_WINDOW_POINTS = 250_000
_CONTEXT = 30.0  # metres
_REFERENCE = "reference"


@dataclass(frozen=True, eq=False)
class LabelledScene:
    """A source that gives the pipeline points without labels. ``read`` yields them with reference codes."""

    name: str
    read: Callable[[], Iterable[Scene]]
    crs: Crs = field(default_factory=Crs)

    def parts(self, folder: Path) -> Iterator[Scene]:
        with (folder / _REFERENCE).open("wb") as reference:
            for part in self.read():
                reference.write(part.codes.tobytes())
                columns = {**part.columns, "withheld": part.codes == WITHHELD}
                yield replace(part, codes=np.zeros_like(part.codes), columns=columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scorer:
    """Scores the codes that ``predict`` would write against a task's classes.

    Attributes:
        asprs: Whether the reference codes are ASPRS codes.
        trained_on: The fingerprints of training scenes, whose points are not scored.
    """

    classifier: Classifier
    output_codes: OutputCodes
    task: ClassMap
    asprs: bool = True
    rules: Scoring = field(default_factory=Scoring)
    check_columns: bool = True
    trained_on: Sequence[Fingerprint] = ()

    @classmethod
    def of(cls, classifier: Classifier, shards: Shards, *, all_classes: bool = False) -> "Scorer":
        manifest, classes = shards.manifest, classifier.classes
        written = OutputCodes.for_weights(classifier.weights, all_classes=all_classes)
        return cls(
            classifier=classifier,
            output_codes=one_code_each(classes) if manifest.generated else written,
            task=manifest.classes,
            asprs=manifest.asprs_codes,
            rules=manifest.scoring,
            check_columns=not set(classifier.required) <= set(manifest.columns),
        )

    @property
    def unlisted(self) -> list[str]:
        """The model's classes that are written as a code that is no class of the task."""
        table = class_of_code(self.task, self.output_codes, asprs=self.asprs)
        return [name for name, codes in self.output_codes.written.items() if IGNORED in table[list(codes)]]

    def score(
        self, scenes: Sequence[LabelledScene], share: slice = slice(None), advance: Advance | None = None
    ) -> dict[str, Scores]:
        """The scores of each scene, or of a ``share`` of them. Scenes side by side are neighbours."""
        table, scores, left_out = class_of_code(self.task, self.output_codes, asprs=self.asprs), {}, 0
        with Pipeline[LabelledScene](self.classifier, self.output_codes) as pipeline:
            extents = {
                scene: pipeline.scan(scene, check_columns=self.check_columns).extent for scene in scenes
            }
            for task in pipeline.schedule(plan(extents, self.classifier)[share]):
                with pipeline.turn(task) as tile:
                    reference = self.task.indices(np.fromfile(tile.folder / _REFERENCE, np.uint16))
                    trained = training_rows(tile, self.trained_on)
                    seen = trained & (reference != IGNORED)
                    reference[trained], left_out = IGNORED, left_out + int(seen.sum())
                    if not trained.any() or (reference != IGNORED).any():
                        predicted = table.take(pipeline.classify(task).codes)
                        scores[task.source] = self._scores(tile, reference, predicted)
                if advance:
                    advance(note=task.source.name)
        if left_out and not scores:
            raise FractalgenError(
                "the model was trained on all these labelled points; name other files, or give --split train"
            )
        if left_out:
            warn(f"{left_out:,} points are left out, because the model was trained on them")
        return {scene.name: scores[scene] for scene in scenes if scene in scores}

    def _scores(self, tile: Tile, reference: NDArray[np.int32], predicted: NDArray[np.int32]) -> Scores:
        names, ground, rmse = self.task.names, ground_class(self.task), None
        if self.rules.terrain_rmse and ground and tile.extent:
            index = names.index(ground)
            rmse = _terrain_rmse(tile, tile.extent.bounds, reference == index, predicted == index)
        matrix = confusion(reference, predicted, len(names))
        return Scores(names=names, matrix=matrix, left_out=self.rules.left_out, terrain_rmse=rmse)


def score_split(
    classifier: Classifier,
    shards: Shards,
    split: str,
    *,
    all_classes: bool = False,
    trained_on: Sequence[Fingerprint] = (),
) -> Scores:
    """The scores of a split of some shards, with each scene's own beside them."""
    scorer = replace(Scorer.of(classifier, shards, all_classes=all_classes), trained_on=trained_on)
    indices = shards.manifest.splits[split]
    warn_of_unlisted(scorer)
    with progress("scoring", len(indices)) as advance:
        scenes = _score_scenes(
            scorer, shards, [_labelled(shards, index) for index in indices], advance=advance
        )
    scores = pooled(scenes, scorer.task, f"the {split} split")
    for index in indices:
        if np.isin(outliers := scorer.rules.outliers, shards.info(index).codes).any():
            whole = _labelled(shards, index)
            read = partial(_without_codes, whole.read, outliers)
            scenes |= scorer.score([LabelledScene(f"{whole.name} without outliers", read)])
    return replace(scores, scenes=scenes)


def validation_scores(classifier: Classifier, shards: Shards, rank: int = 0, ranks: int = 1) -> Scores:
    """One process's share of the scores of the validation split. The matrices of all ranks add up.

    Of a large split, the middle parts of evenly spread scenes are scored, so the cost is bounded.
    """
    scorer, indices = Scorer.of(classifier, shards), shards.manifest.splits["val"]
    scorer = replace(scorer, rules=replace(scorer.rules, terrain_rmse=False))
    mean = max(sum(shards.code_counts("val").values()) / len(indices), 1)
    points = min(mean, max(VALIDATION_POINTS / len(indices), _LEAST_WINDOW_POINTS))
    step = math.ceil(round(points * len(indices) / VALIDATION_POINTS, 6)) or 1
    sample = [_labelled(shards, index, points / mean) for index in indices[::step]]
    matrix = np.zeros((len(scorer.task), len(scorer.task) + 1), np.int64)
    for scores in _score_scenes(scorer, shards, sample, slice(rank, None, ranks)).values():
        matrix += scores.matrix
    return Scores(names=scorer.task.names, matrix=matrix, left_out=scorer.rules.left_out)


def warn_of_unlisted(scorer: Scorer) -> None:
    if unlisted := scorer.unlisted:
        warn(f"the classes do not list the code of the model's {', '.join(unlisted)}; those count as errors")


def _score_scenes(
    scorer: Scorer,
    shards: Shards,
    scenes: Sequence[LabelledScene],
    share: slice = slice(None),
    advance: Advance | None = None,
) -> dict[str, Scores]:
    """Real tiles can be neighbours. Generated scenes, objects and a published set's rooms stand alone."""
    manifest = shards.manifest
    if manifest.asprs_codes or (manifest.scale == "airborne" and not manifest.generated):
        return scorer.score(scenes, share, advance)
    alone: Iterable[Mapping[str, Scores]] = (
        scorer.score([scene], advance=advance) for scene in scenes[share]
    )
    return {name: scores for one in alone for name, scores in one.items()}


def _labelled(shards: Shards, index: int, share: float = 1.0) -> LabelledScene:
    """A scene of some shards, or a square in it that holds about a share of its points."""
    info = shards.info(index)
    name = f"scene {index}" if shards.manifest.generated else info.name
    if share >= 1 or not info.points:
        return LabelledScene(name, partial(_with_context, shards, index))
    centres = info.chunk_bounds[:, :, :2].mean(axis=1)
    middle = centres[np.abs(centres - np.median(centres, axis=0)).max(axis=1).argmin()]
    distances = np.abs(centres - middle).max(axis=1)
    box = Box(*middle, *middle).grown(np.quantile(distances, share, method="higher"))
    return LabelledScene(name, lambda: [shards.read(index, box)])


def _with_context(shards: Shards, index: int) -> Iterator[Scene]:
    """A scene's points. The held-out side of a user's tile also gets those across the cut, unlabelled."""
    manifest, info = shards.manifest, shards.info(index)
    yield from scene_parts(shards, index, manifest.columns)
    if manifest.asprs_codes and index in manifest.splits.get("val", ()) and info.points:
        low, high = info.chunk_bounds[:, 0, :2].min(0), info.chunk_bounds[:, 1, :2].max(0)
        for other in manifest.splits.get("train", ()):
            if shards.info(other).name == info.name:
                for part in shards.read_parts(other, Box(*low, *high).grown(_CONTEXT)):
                    yield replace(
                        part, codes=np.where(part.codes == WITHHELD, WITHHELD, UNLABELLED).astype(np.uint16)
                    )


def _without_codes(read: Callable[[], Iterable[Scene]], codes: Sequence[int]) -> Iterator[Scene]:
    return (without(part, codes) for part in read())


def _terrain_rmse(tile: Tile, bounds: Box, *grounds: NDArray[np.bool_]) -> float:
    """Metres between the terrain models of two (n,) masks of a tile's ground points."""
    columns, rows = (np.subtract(bounds[2:], bounds[:2]) // TERRAIN_CELL + 2).astype(int).tolist()
    grid = CellGrid(float(bounds.west), float(bounds.south), TERRAIN_CELL, rows, columns)

    def parts() -> Iterator[Part]:
        own = (points[points["row"] < tile.count] for points in tile.visible.parts())
        return ((words(points), points["row"].copy()) for points in own)

    first, second = (Surface.through(parts, ground, grid) for ground in grounds)
    return float(np.sqrt(np.mean((first.heights - second.heights)[first.covered] ** 2)))
