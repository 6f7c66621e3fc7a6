"""``fractalgen evaluate``: score a model, or another tool's output, on every labelled point."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from fractalgen.generator.convert import cached
from fractalgen.generator.convert.conversion import Conversion
from fractalgen.generator.io.classes import Classes, ClassMap
from fractalgen.generator.io.formats import files
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import progress, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.output_folder import recorded_classes
from fractalgen.trainer.evaluation.compare import compare, pair_files
from fractalgen.trainer.evaluation.metrics import Scores, pooled
from fractalgen.trainer.evaluation.scoring import LabelledScene, Scorer, score_split, warn_of_unlisted
from fractalgen.trainer.evaluation.task import FILE_DATASETS, default_classes
from fractalgen.trainer.evaluation.training_tiles import trained_on
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.sources import warn_of_assumed_units
from fractalgen.trainer.jobs.finetune import remembered_classes
from fractalgen.trainer.training.run import SETTINGS
from fractalgen.trainer.weights.format import WEIGHTS


def evaluate(
    weights: str | Path,
    dataset: str | None = None,
    *,
    data: str | Path,
    classes: Classes | None = None,
    units: str | None = None,
    split: str | None = None,
    all_classes: bool = False,
    device: str | None = None,
) -> Scores:
    """Scores from one confusion matrix over a split, with each scene's own beside them.

    Args:
        weights: A run, a weights file or "shipped"; or point files that are already classified.
        dataset: By default the one that the run was fine-tuned on, or else "las".
        classes: By default the run's, a published set's own, or else those that the model writes.
        split: By default "test", or "val" without one. A folder without splits is scored whole. Points that
            the model was trained on are scored only as "train".
        all_classes: Also score the classes that the model is not trusted with, as ``predict`` writes them.
    """
    if weights != "shipped" and _holds_point_files(Path(weights)):
        require(dataset in (None, *FILE_DATASETS), "the data set", dataset, "las for classified files")
        pairs = pair_files(Path(weights), Path(data).expanduser(), split)
        recorded = {recorded_classes(path) for path in pairs.values()}
        return compare(pairs, classes or (recorded.pop() if len(recorded) == 1 else None))
    classifier = Classifier.load(weights, device)
    provenance = classifier.weights.provenance
    dataset = (dataset or provenance.get("data", {}).get("dataset") or "las").lower()
    remembered = remembered_classes(classifier.weights, dataset, units)
    known = [] if split == "train" else trained_on(provenance)
    hold_out = split in ("train", "val")
    if dataset in FILE_DATASETS:
        conversion = Conversion.plan(dataset, data, units, hold_out=False)
        output_codes = OutputCodes.for_weights(classifier.weights, all_classes=all_classes)
        official = None if remembered else conversion.official
        classes = ClassMap.of(classes or official or default_classes(classifier.weights, output_codes))
        if split is None and remembered and "trained_on" not in provenance and len(conversion.splits) == 1:
            # Weights without fingerprints know their training data only by its size.
            hold_out = cached(dataset, data, units=units).totals.points == provenance["data"]["points"]
        # The files are read as predict reads them. A held-out part of them exists only in the shards.
        if "val" in conversion.splits or ("test" in conversion.splits and not hold_out):
            scorer = Scorer(classifier=classifier, output_codes=output_codes, task=classes, trained_on=known)
            return _score_files(scorer, conversion, _chosen(split, conversion.splits, data))
    shards = cached(dataset, data, classes=classes or remembered, units=units, hold_out=hold_out)
    split = _chosen(split, shards.manifest.splits, data)
    return score_split(classifier, shards, split, all_classes=all_classes, trained_on=known)


def _score_files(scorer: Scorer, conversion: Conversion, split: str) -> Scores:
    warn_of_unlisted(scorer)
    scenes = [
        LabelledScene(
            one.name, partial(conversion.dataset.read, one, conversion.units), files.crs_of(one.paths[0])
        )
        for one in conversion.splits[split]
    ]
    warn_of_assumed_units([] if conversion.units else [one.name for one in scenes if not one.crs.readable])
    with progress("scoring", len(scenes)) as advance:
        return pooled(scorer.score(scenes, advance=advance), scorer.task, str(conversion.data))


def _holds_point_files(path: Path) -> bool:
    if not path.is_dir():
        return path.is_file() and path.suffix.lower() in files.FORMATS
    return not any((path / name).exists() for name in (WEIGHTS, SETTINGS)) and bool(files.point_files(path))


def _chosen(split: str | None, splits: Mapping[str, object], data: str | Path) -> str:
    split = split or ("test" if "test" in splits else "val")
    if split not in splits:
        raise FractalgenError(f"{data} has no {split} split; choose --split from {', '.join(splits)}")
    say(f"scoring the {split} split")
    return split
