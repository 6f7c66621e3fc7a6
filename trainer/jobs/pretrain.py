"""``fractalgen pretrain``."""

from pathlib import Path
from typing import Unpack

from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.objectives import ObjectiveName
from fractalgen.trainer.training.config import TrainOptions, settings
from fractalgen.trainer.training.distributed import process_group
from fractalgen.trainer.training.initialisation import initial_weights
from fractalgen.trainer.training.run import stored_settings
from fractalgen.trainer.training.train import TrainingResult, train


def pretrain(
    shards: str | Path | Shards,
    out: str | Path,
    *,
    objective: ObjectiveName = "supervised",
    init: str | Path = "none",
    device: str | None = None,
    **options: Unpack[TrainOptions],
) -> TrainingResult:
    """Train a model on shards into the folder ``out``, or continue the run there.

    Args:
        init: A run, a weights file, "shipped" or "none".
    """
    data, run = shards if isinstance(shards, Shards) else Shards(shards), Path(out).expanduser()
    weights = initial_weights(init, run)
    model = (stored_settings(run) or {}).get("model")
    begun = model and {"model": {"name": model["name"]}}  # the default may have been another when it began
    with process_group(device) as group:
        config = settings("pretrain", data.manifest, group.device.type, weights, begun=begun, **options)
        return train(data, run, objective, config, weights, group)
