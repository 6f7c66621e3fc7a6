"""``fractalgen finetune``."""

from pathlib import Path
from typing import Any

from fractalgen.generator.datasets.convert import cached
from fractalgen.generator.io.console import say
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.checkpoint import Weights
from fractalgen.trainer.inference import Classifier
from fractalgen.trainer.jobs.train import has_labels, train, validation_miou
from fractalgen.trainer.scoring import Labeller
from fractalgen.trainer.settings import TrainConfig, settings
from fractalgen.trainer.team import Team, joined


def finetune(
    dataset: str,
    data: str | Path,
    out: str | Path,
    *,
    classes: str | None = None,
    units: str | None = None,
    init: str | Path | None = None,
    device: str | None = None,
    **options: Any,
) -> None:
    """Train a model on a labelled data set into the folder ``out``, or continue the run there.

    Args:
        init: A run, a weights file, "shipped" or "none". By default the shipped weights, if they fit.
        options: ``model``, ``preset``, ``config``, ``features``, and any field of ``TrainConfig``.
    """
    start = None if init == "none" else Weights.load(init or "shipped")
    with joined(device) as team:
        shards = cached(dataset, data, classes=classes, units=units)
        if start and init is None:
            spec, shipped = (
                settings("finetune", shards.manifest, team.device.type, None, **options).model,
                start.spec,
            )
            if (spec.name, spec.scale) != (shipped.name, shipped.scale):
                start = None
            if team.leads:
                say(
                    "starting from the shipped weights; --init none starts from scratch"
                    if start
                    else f"starting from scratch: the shipped weights are an {shipped.scale} {shipped.name}"
                )
        config = settings(
            "finetune", shards.manifest, team.device.type, start.spec if start else None, **options
        )
        train(shards, Path(out), "supervised", config, start, team)
        if team.leads and init not in (None, "none", "shipped"):
            _compare_with_shipped(shards, config, Team(team.device))


def _compare_with_shipped(shards: Shards, config: TrainConfig, team: Team) -> None:
    """A short pre-training run is often a worse start than the shipped weights, and the user should know."""
    shipped = Weights.load("shipped")
    comparable = config.model.scale == shipped.spec.scale and has_labels(shards, "val")
    if comparable and not Labeller(Classifier(shipped, team.device), shards).unlisted:
        miou = validation_miou(shards, config, team, shipped)
        say(f"the shipped weights reach {miou:.2f} there before any tuning; --init shipped starts from them")
