"""What ``pretrain`` and ``finetune`` share: from shards and settings to a finished run."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from fractalgen.generator.io.classes import IGNORED
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.crops import Crops, share_of_labels
from fractalgen.trainer.data.stream import Stream
from fractalgen.trainer.evaluation.scoring import validation_scores
from fractalgen.trainer.evaluation.training_tiles import fingerprints
from fractalgen.trainer.features import columns_read, columns_required, needs_heights
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.models.device import choose_dtype, crops_that_fit
from fractalgen.trainer.objectives import OBJECTIVES, ObjectiveName
from fractalgen.trainer.training.config import TrainConfig
from fractalgen.trainer.training.distributed import ProcessGroup
from fractalgen.trainer.training.initialisation import Initialisation, initialise
from fractalgen.trainer.training.loop import Training
from fractalgen.trainer.training.run import claimed
from fractalgen.trainer.weights.format import WEIGHTS, Weights

_SOURCE = ("dataset", "recipe", "seed", "units")


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """A finished run.

    Attributes:
        weights: The file of the kept weights, for ``predict``, ``evaluate`` or another run's ``init``.
        config: The settings that were used.
        val_miou: The kept weights' mIoU on the validation split, in percent; None without one.
    """

    weights: Path
    config: TrainConfig
    val_miou: float | None


def train(
    shards: Shards,
    out: Path,
    objective: ObjectiveName,
    config: TrainConfig,
    init: Weights | None,
    group: ProcessGroup,
) -> TrainingResult:
    manifest, spec = shards.manifest, config.model
    require(objective in OBJECTIVES, "objective", objective, f"one of {', '.join(OBJECTIVES)}")
    if missing := [name for name in columns_required(spec.features) if name not in manifest.columns]:
        raise FractalgenError(f"the data has no {', '.join(missing)}; leave that out of --features")
    require(config.batch >= group.size, "--batch", config.batch, f"at least the {group.size} processes")
    for name in config.trusted:
        require(name in manifest.classes.names, "a name in trusted", name, "a class of the data")
    crops = _crops(shards, objective, config)
    if config.epochs is not None:
        config = replace(config, steps=_steps(crops, config))
    dtype = choose_dtype(group.device, config.precision)
    initial = initialise(objective, config, manifest, init, dtype)

    made = init.provenance if init else {}
    if group.is_main and "val_miou" not in made and made.get("step", 0) < made.get("steps", 0):
        warn(f"--init is an unfinished run, at step {made['step']:,} of {made['steps']:,}")
    identity = {
        "kind": "training",
        "objective": objective,
        "data": {
            **{key: manifest.source[key] for key in _SOURCE if key in manifest.source},
            "scenes": len(shards),
            "points": shards.totals.points,
            "digest": shards.digest,
        },
        "classes": str(manifest.classes),
        "init": init and init.digest,
        **{name: value for name, value in asdict(config).items() if name not in ("micro_batch", "workers")},
    }
    supervised = objective == "supervised"
    weights = Weights(
        spec=spec,
        tensors={},
        parts=initial.objective.parts,
        classes=manifest.classes if supervised else None,
        rows=initial.logit_classes,
        trusted=(config.trusted or tuple(manifest.classes.names)) if supervised else (),
        provenance={
            "program": version("fractalgen"),
            **identity,
            "init": init and {"digest": init.digest, **init.provenance},
            "trained_on": fingerprints(shards, crops.scenes) if supervised else [],
        },
    )
    micro_batch = config.micro_batch or crops_that_fit(spec, group.device)
    stream = Stream(
        crops=crops, batch=config.batch, micro_batch=micro_batch, rank=group.rank, ranks=group.size
    )
    validates = supervised and has_labels(shards, "val")
    with claimed(out, identity) if group.is_main else nullcontext():
        group.all_reduce(torch.zeros(1))  # the others wait until the folder is known to be this run's
        if group.is_main:
            _say_plan(initial, stream, config, group, dtype)
        best = Training(
            objective=initial.objective,
            stream=stream,
            config=config,
            group=group,
            out=out,
            weights=weights,
            validate=partial(validation_miou, shards, config, group) if validates else None,
            tuning=initial.keeps_head,
        ).run()
    return TrainingResult(weights=out / WEIGHTS, config=config, val_miou=best)


def _crops(shards: Shards, objective: ObjectiveName, config: TrainConfig) -> Crops:
    scenes, classes = training_scenes(shards, config.tiles), shards.manifest.classes
    if objective == "classification" and shards.info(scenes[0]).label is None:
        raise FractalgenError(
            f"the scenes of {shards.folder} have no class of their own; convert modelnet for that"
        )
    labelled = classes if objective == "supervised" else None
    crops = Crops(
        shards=shards,
        scenes=scenes,
        classes=labelled,
        spec=config.model,
        columns=columns_read(config.model.features),
        heights=needs_heights(config.model.features),
        seed=config.seed,
        balance=config.balance,
        smallest_crop=config.smallest_crop,
        crops_a_scene=config.crops_a_scene,
    )
    if labelled is not None and not crops.class_counts.any():
        raise FractalgenError(
            f"no training point has a code of {str(classes)!r}; give --classes the codes present"
        )
    if config.fraction < 1:
        scenes, limits = share_of_labels(shards, scenes, classes, config.fraction, config.seed)
        crops = replace(crops, scenes=scenes, east_limits=limits)
    return crops


def training_scenes(shards: Shards, tiles: Sequence[str]) -> Sequence[int]:
    scenes = shards.manifest.splits.get("train")
    if not scenes:
        raise FractalgenError("the data has no train split; put labelled tiles in a folder named train")
    if not tiles:
        return scenes
    named: Mapping[str, int] = {shards.info(index).name: index for index in scenes}
    for tile in tiles:
        require(tile in named, "a name in tiles", tile, f"a training scene, such as {next(iter(named))!r}")
    return [named[tile] for tile in tiles]


def _steps(crops: Crops, config: TrainConfig) -> int:
    assert config.epochs is not None
    points = sum(crops.shards.info(index).points for index in crops.scenes)
    return math.ceil(config.epochs * points / (config.batch * config.model.points))


def has_labels(shards: Shards, split: str) -> bool:
    codes = list(shards.code_counts(split)) if split in shards.manifest.splits else []
    return bool((shards.manifest.classes.indices(np.array(codes, int)) != IGNORED).any())


def validation_miou(shards: Shards, config: TrainConfig, group: ProcessGroup, weights: Weights) -> float:
    """The ranks share out the scenes, with none repeated."""
    scores = validation_scores(
        Classifier(weights, group.device, config.precision), shards, group.rank, group.size
    )
    pooled = group.all_reduce(torch.from_numpy(scores.matrix)).cpu().numpy()
    return float(np.nan_to_num(replace(scores, matrix=pooled).miou))


def _say_plan(
    initial: Initialisation, stream: Stream, config: TrainConfig, group: ProcessGroup, dtype: torch.dtype
) -> None:
    spec, crops = config.model, stream.crops
    parameters = sum(tensor.numel() for tensor in initial.objective.parameters())
    say(
        f"{spec.name} ({parameters / 1e6:.1f}M parameters) on {spec.cell:g} m cells, "
        f"with {', '.join(spec.features) or 'no features'}: " + (", ".join(initial.notes) or "from scratch")
    )
    where = str(group.device) if group.size == 1 else f"{group.size} x {group.device.type}"
    say(
        f"{config.steps:,} steps of {config.batch} crops of up to {spec.points:,} points from "
        f"{len(crops.scenes):,} scenes, at a learning rate of {config.lr:g}, on {where} "
        f"in {str(dtype).removeprefix('torch.')}"
    )
    if crops.classes and (
        absent := [n for n, count in zip(crops.classes.names, crops.class_counts, strict=True) if not count]
    ):
        more = f" and {len(absent) - 10:,} more" if len(absent) > 10 else ""
        warn(f"no training point is {', '.join(absent[:10])}{more}, so that is not learned")
