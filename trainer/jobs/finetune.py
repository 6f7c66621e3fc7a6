"""``fractalgen finetune``."""

from functools import partial
from pathlib import Path
from typing import Unpack

from fractalgen.generator.convert import cached
from fractalgen.generator.io.classes import Classes
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.evaluation.scoring import Scorer
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.training.config import TrainConfig, TrainOptions, settings
from fractalgen.trainer.training.distributed import ProcessGroup, process_group
from fractalgen.trainer.training.initialisation import initial_weights
from fractalgen.trainer.training.train import TrainingResult, has_labels, train, validation_miou
from fractalgen.trainer.weights.format import Weights


def finetune(
    dataset: str,
    data: str | Path,
    out: str | Path,
    *,
    classes: Classes | None = None,
    units: str | None = None,
    init: str | Path | None = None,
    device: str | None = None,
    **options: Unpack[TrainOptions],
) -> TrainingResult:
    """Train a model on a labelled data set into the folder ``out``, or continue the run there.

    Args:
        classes: A map such as ``{"ground": 2, "other": [1, 3, 4]}``, or the text of ``--classes``.
        init: A run, a weights file, "shipped" or "none". By default the shipped weights, if they fit.
    """
    run = Path(out).expanduser()
    weights = initial_weights(init or "shipped", run)
    remembered = remembered_classes(weights, dataset, units)
    with process_group(device) as group:
        shards = cached(dataset, data, classes=classes or remembered, units=units)
        choose = partial(settings, "finetune", shards.manifest, group.device.type, **options)
        if weights and init is None:
            spec, shipped = choose(weights).model, weights.spec
            notice = "starting from the shipped weights; --init none starts from scratch"
            if (spec.name, spec.scale) != (shipped.name, shipped.scale):
                weights = None
                notice = f"starting from scratch: the shipped weights are an {shipped.scale} {shipped.name}"
            if group.is_main:
                say(notice)
        result = train(shards, run, "supervised", config := choose(weights), weights, group)
        if group.is_main and init not in (None, "none", "shipped"):
            _compare_with_shipped(shards, config, ProcessGroup(group.device))
        return result


def remembered_classes(weights: Weights | None, dataset: str, units: str | None) -> str | None:
    """The class map that the weights were trained with, if that was on this kind of data set."""
    data = weights.provenance.get("data", {}) if weights else {}
    if weights is None or data.get("dataset") != dataset.lower():
        return None
    if units is None and data.get("units"):
        raise FractalgenError("that run was told the units of its files; give --units for these files too")
    return str(weights.classes) if weights.classes and weights.spec.scale != "objects" else None


def _compare_with_shipped(shards: Shards, config: TrainConfig, group: ProcessGroup) -> None:
    """A short pre-training run often initialises worse than the shipped weights, and the user should know."""
    shipped = Weights.load("shipped")
    comparable = config.model.scale == shipped.spec.scale and has_labels(shards, "val")
    if comparable and not Scorer.of(Classifier(shipped, group.device), shards).unlisted:
        miou = validation_miou(shards, config, group, shipped)
        say(f"the shipped weights reach {miou:.2f} there before any tuning; --init shipped starts from them")
