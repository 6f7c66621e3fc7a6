"""``fractalgen finetune``."""

from pathlib import Path
from typing import Any

from fractalgen.generator.datasets.convert import cached
from fractalgen.generator.io.console import say
from fractalgen.trainer.checkpoint import Weights
from fractalgen.trainer.jobs.train import train
from fractalgen.trainer.settings import settings
from fractalgen.trainer.team import joined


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
                    else f"starting from scratch: the shipped weights are a {shipped.name} for {shipped.scale} data"
                )
        config = settings("finetune", shards.manifest, team.device.type, start and start.spec, **options)
        train(shards, Path(out), "supervised", config, start, team)
