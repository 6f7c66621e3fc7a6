"""``fractalgen finetune``."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Unpack

from fractalgen.generator.build import build
from fractalgen.generator.convert import cached
from fractalgen.generator.io.classes import Classes, ClassMap
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.console import collecting_notices, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.evaluation.scoring import Scorer
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.training.config import TrainConfig, TrainOptions, settings
from fractalgen.trainer.training.distributed import ProcessGroup, process_group
from fractalgen.trainer.training.initialisation import initial_weights
from fractalgen.trainer.training.run import stored_settings
from fractalgen.trainer.training.train import TrainingResult, has_labels, train, validation_miou
from fractalgen.trainer.tuning.label_sets import default_map, numbered_as_asprs
from fractalgen.trainer.tuning.tune import Tuning, can_keep_classes, tuning_defaults
from fractalgen.trainer.weights.format import Weights


def finetune(
    dataset: str,
    data: str | Path,
    out: str | Path,
    *,
    before: str | Path | None = None,
    classes: Classes | None = None,
    units: str | None = None,
    init: str | Path | None = None,
    device: str | None = None,
    **options: Unpack[TrainOptions],
) -> TrainingResult:
    """Train a model on a labelled data set into the folder ``out``, or continue the run there.

    On a user's airborne files, the model keeps all the initial classes, and the result is a ``TuningResult``.

    Args:
        before: The files that those of ``data`` were edited from. Only the corrections are then labels.
        classes: A map such as ``{"ground": 2, "other": [1, 3, 4]}``, or the text of ``--classes``.
        init: A run, a weights file, "shipped" or "none". By default the shipped weights, if they fit.
    """
    run = Path(out).expanduser()
    weights = initial_weights(init or "shipped", run)
    remembered = remembered_classes(weights, dataset, units)
    classes, begun = classes or remembered, stored_settings(run)
    with process_group(device) as group, ExitStack() as stack:

        def tuning_config(shards: Shards) -> TrainConfig | None:
            """The settings of a run that keeps the classes; None where the data's protocol applies."""
            trainable = "train" in shards.manifest.splits and (begun is None or begun.get("keep_classes"))
            if weights is None or not trainable:
                return None
            own = tuning_defaults(shards)
            config = settings(
                "finetune", shards.manifest, group.device.type, weights, own_defaults=own, **options
            )
            return config if can_keep_classes(weights, config, shards) else None

        def models_classes(shards: Shards) -> ClassMap | None:
            known = weights.classes if weights and tuning_config(shards) else None
            return known and default_map(known, shards.code_counts("train"))

        shards = cached(dataset, data, before=before, classes=classes, units=units, default=models_classes)
        same = begun and {key: begun[key] for key in ("model", "steps", "batch") if key in begun}
        choose = partial(settings, "finetune", shards.manifest, group.device.type, begun=same, **options)
        if weights and init is None:
            spec, shipped = choose(weights).model, weights.spec
            notice = "starting from the shipped weights; --init none starts from scratch"
            if (spec.name, spec.scale) != (shipped.name, shipped.scale):
                weights = None
                notice = f"starting from scratch: the shipped weights are an {shipped.scale} {shipped.name}"
            if group.is_main:
                say(notice)
        result: TrainingResult
        if weights and numbered_as_asprs(shards.manifest.classes) and (config := tuning_config(shards)):
            result = Tuning(
                shards=shards,
                out=run,
                config=config,
                init=weights,
                group=group,
                generate=partial(_generate, stack),
                mapped=classes is not None or shards.manifest.dataset != "las",
            ).run()
        else:
            result = train(shards, run, "supervised", choose(weights), weights, group)
        if group.is_main and init not in (None, "none", "shipped"):
            _compare_with_shipped(shards, result.config, ProcessGroup(group.device))
        return result


def remembered_classes(weights: Weights | None, dataset: str, units: str | None) -> str | None:
    """The class map that the weights were trained with, if that was on this kind of data set."""
    data = weights.provenance.get("data", {}) if weights else {}
    if weights is None or data.get("dataset") != dataset.lower():
        return None
    if units is None and data.get("units"):
        raise FractalgenError("that run was told the units of its files; give --units for these files too")
    own = str(weights.classes) if weights.classes and weights.spec.scale != "objects" else None
    return weights.provenance.get("class_map", own)


def _generate(stack: ExitStack, scenes: int, seed: int) -> Shards:
    """Survey scenes in a temporary folder that lasts as long as ``stack``."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="fractalgen-"))
    with collecting_notices():
        return build(folder, scenes=scenes, seed=seed, workers=1)


def _compare_with_shipped(shards: Shards, config: TrainConfig, group: ProcessGroup) -> None:
    """A short pre-training run often initialises worse than the shipped weights, and the user should know."""
    shipped = Weights.load("shipped")
    comparable = config.model.scale == shipped.spec.scale and has_labels(shards, "val")
    if comparable and not Scorer.of(Classifier(shipped, group.device), shards).unlisted:
        miou = validation_miou(shards, config, group, shipped)
        say(f"the shipped weights reach {miou:.2f} there before any tuning; --init shipped starts from them")
