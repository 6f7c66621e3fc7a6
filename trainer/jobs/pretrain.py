"""``fractalgen pretrain``."""

from pathlib import Path
from typing import Any, get_args

from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.config import require
from fractalgen.trainer.training.config import settings
from fractalgen.trainer.training.distributed import joined
from fractalgen.trainer.training.initialisation import ObjectiveName
from fractalgen.trainer.training.train import train
from fractalgen.trainer.weights.format import Weights


def pretrain(
    shards: str | Path,
    out: str | Path,
    *,
    objective: ObjectiveName = "supervised",
    init: str | Path = "none",
    device: str | None = None,
    **options: Any,
) -> None:
    """Train a model on shards into the folder ``out``, or continue the run there.

    Args:
        options: ``model``, ``preset``, ``config``, ``features``, and any field of ``TrainConfig``.
    """
    require(
        objective in get_args(ObjectiveName),
        "objective",
        objective,
        f"one of {', '.join(get_args(ObjectiveName))}",
    )
    data, start = Shards(shards), None if init == "none" else Weights.load(init)
    with joined(device) as group:
        config = settings("pretrain", data.manifest, group.device.type, start, **options)
        train(data, Path(out), objective, config, start, group)
