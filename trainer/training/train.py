"""What ``pretrain`` and ``finetune`` share: from shards and settings to a finished run."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import fingerprint
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.crops import Crops, share_of_labels
from fractalgen.trainer.data.stream import Stream
from fractalgen.trainer.evaluation.metrics import Scores
from fractalgen.trainer.evaluation.scoring import validation_scores
from fractalgen.trainer.evaluation.training_tiles import fingerprints
from fractalgen.trainer.features import columns_read, columns_required, needs_heights
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.models.device import check_training, choose_dtype, crops_that_fit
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
    """Train a model whose classes are those of the data."""
    rule = "false, except to finetune an airborne model and its head on files with ASPRS codes"
    require(not config.keep_classes, "keep_classes", config.keep_classes, rule)
    run, classes = Run.of(shards, out, objective, config, init, group), shards.manifest.classes
    dtype = choose_dtype(group.device, config.precision)
    initial = initialise(objective, run.config, shards.manifest, init, dtype)
    supervised = objective == "supervised"
    weights = run.described(initial, classes if supervised else None, classes.names, scored=classes)
    validate = partial(validation_miou, shards, config, group)
    with run.claimed():
        best = run.fit(
            initial, weights, run.crops, validate if supervised and has_labels(shards, "val") else None
        )
    return TrainingResult(weights=out / WEIGHTS, config=run.config, val_miou=best)


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """Checked settings, the crops that they choose, and the folder that they are trained into."""

    out: Path
    objective: ObjectiveName
    config: TrainConfig
    crops: Crops
    init: Weights | None
    group: ProcessGroup

    @classmethod
    def of(
        cls,
        shards: Shards,
        out: Path,
        objective: ObjectiveName,
        config: TrainConfig,
        init: Weights | None,
        group: ProcessGroup,
    ) -> Self:
        require(objective in OBJECTIVES, "objective", objective, f"one of {', '.join(OBJECTIVES)}")
        required = columns_required(config.model.features)
        if missing := [name for name in required if name not in shards.manifest.columns]:
            raise FractalgenError(f"the data has no {', '.join(missing)}; leave that out of --features")
        require(config.batch >= group.size, "--batch", config.batch, f"at least the {group.size} processes")
        crops = _crops(shards, objective, config)
        if config.epochs is not None:
            config = replace(config, steps=_steps(crops, config))
        made = init.provenance if init else {}
        if group.is_main and "val_miou" not in made and made.get("step", 0) < made.get("steps", 0):
            warn(f"--init is an unfinished run, at step {made['step']:,} of {made['steps']:,}")
        return cls(out=out, objective=objective, config=config, crops=crops, init=init, group=group)

    def described(
        self,
        initial: Initialisation,
        classes: ClassMap | None,
        trusted: Collection[str],
        *,
        scored: ClassMap,
        **facts: object,
    ) -> Weights:
        """The run's weights, still without tensors.

        Args:
            trusted: The classes that ``predict`` writes, unless the settings name others.
            scored: The map that ``evaluate`` scores on by default.
            facts: More JSON for the provenance.
        """
        names, init = classes.names if classes else [], self.init
        for name in self.config.trusted if classes else ():
            require(name in names, "a name in trusted", name, "a class of the model")
        return Weights(
            spec=self.config.model,
            tensors={},
            parts=initial.objective.parts,
            classes=classes,
            rows=initial.logit_classes,
            trusted=tuple(name for name in names if name in (self.config.trusted or trusted)),
            provenance={
                "program": version("fractalgen"),
                **self._identity,
                "classes": str(scored),
                "init": init and {"digest": init.digest, **init.provenance},
                "trained_on": fingerprints(self.crops.shards, self.crops.scenes) if classes else [],
                **facts,
            },
        )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The main process holds the folder, and the others wait until it is known to be this run's."""
        with claimed(self.out, self._identity) if self.group.is_main else nullcontext():
            self.group.all_reduce(torch.zeros(1))
            yield

    def fit(
        self,
        initial: Initialisation,
        weights: Weights,
        crops: Crops,
        validate: Callable[[Weights], float] | None,
    ) -> float | None:
        """Train in the claimed folder, and return the best validation mIoU."""
        config, group = self.config, self.group
        check_training(config.model, group.device, initial.objective.dtype)
        micro_batch = config.micro_batch or crops_that_fit(config.model, group.device)
        stream = Stream(
            crops=crops, batch=config.batch, micro_batch=micro_batch, rank=group.rank, ranks=group.size
        )
        if group.is_main:
            _say_plan(initial, crops, config, group)
        return Training(
            objective=initial.objective,
            stream=stream,
            config=config,
            group=group,
            out=self.out,
            weights=weights,
            validate=validate,
            tuning=initial.keeps_head,
        ).run()

    @cached_property
    def _identity(self) -> dict[str, Any]:
        shards, settings = self.crops.shards, asdict(self.config)
        manifest = shards.manifest
        return {
            "kind": "training",
            "objective": self.objective,
            "data": {
                **{key: manifest.source[key] for key in _SOURCE if key in manifest.source},
                **({} if manifest.generated else {"training_digest": _training_digest(shards)}),
                "scenes": len(shards),
                "points": shards.totals.points,
                "digest": shards.digest,
            },
            "classes": str(manifest.classes),
            "init": self.init and self.init.digest,
            **{name: value for name, value in settings.items() if name not in ("micro_batch", "workers")},
        }


def _training_digest(shards: Shards) -> str:
    """Changes with the points of the train and val splits, and not with those of test."""
    infos = ([*map(shards.info, shards.manifest.splits.get(split, ()))] for split in ("train", "val"))
    return fingerprint([[(info.name, info.chunk_checksums.tolist()) for info in split] for split in infos])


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
    return float(np.nan_to_num(pooled_validation(shards, config, group, weights).miou))


def pooled_validation(shards: Shards, config: TrainConfig, group: ProcessGroup, weights: Weights) -> Scores:
    """The ranks share out the scenes, with none repeated."""
    scores = validation_scores(
        Classifier(weights, group.device, config.precision), shards, group.rank, group.size
    )
    return replace(scores, matrix=group.all_reduce(torch.from_numpy(scores.matrix)).cpu().numpy())


def _say_plan(initial: Initialisation, crops: Crops, config: TrainConfig, group: ProcessGroup) -> None:
    spec, dtype = config.model, initial.objective.dtype
    parameters = sum(tensor.numel() for tensor in initial.objective.parameters())
    say(
        f"{spec.name} ({parameters / 1e6:.1f}M parameters) on {spec.cell:g} m cells, "
        f"with {', '.join(spec.features) or 'no features'}: " + (", ".join(initial.notes) or "from scratch")
    )
    where = str(group.device) if group.size == 1 else f"{group.size} x {group.device.type}"
    say(
        f"{'up to ' * bool(config.patience)}{config.steps:,} steps of {config.batch} crops of up to "
        f"{spec.points:,} points from {len(crops.scenes):,} scenes, at a learning rate of {config.lr:g}, "
        f"on {where} in {str(dtype).removeprefix('torch.')}"
    )
    if crops.classes and (
        absent := [n for n, count in zip(crops.classes.names, crops.class_counts, strict=True) if not count]
    ):
        more = f" and {len(absent) - 10:,} more" if len(absent) > 10 else ""
        warn(f"no training point is {', '.join(absent[:10])}{more}, so that is not learned")
