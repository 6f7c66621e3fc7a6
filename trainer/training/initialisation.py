"""The model that a run starts from: new, or with parts of earlier weights."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from fractalgen.generator.io.shards.manifest import Manifest
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.models import backbone
from fractalgen.trainer.objectives import ObjectiveName
from fractalgen.trainer.objectives.classification import Classification
from fractalgen.trainer.objectives.contrast import PointContrast, SceneContexts
from fractalgen.trainer.objectives.objective import Objective
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training.config import TrainConfig, kept_logits
from fractalgen.trainer.weights.format import WEIGHTS, Weights, transfer

_NEW_LOGIT_BIAS = -4.0
"""A class that the initial weights lack begins as unlikely, since the kept logits are already confident."""
_ONCE_SHIPPED = ("9aba30238cdbb6a61b038d118a3f504f6630eafaeabc0ddb35e0909fc6af9285",)
"""The digests of the weights that earlier releases shipped."""


class Initialisation(NamedTuple):
    """An objective with its first weights.

    Attributes:
        logit_classes: The class of each logit of a supervised head.
        keeps_head: Whether any of those logits comes from the initial weights.
        notes: What was kept, part by part.
    """

    objective: Objective
    logit_classes: tuple[int, ...]
    keeps_head: bool
    notes: list[str]


def initial_weights(init: str | Path, out: Path) -> Weights | None:
    """The weights that ``--init`` names.

    A run in ``out`` that began from an earlier release's shipped weights must still continue. Its own weights
    then describe the same model, and its checkpoint replaces their values.
    """
    if init == "shipped" and (out / WEIGHTS).is_file():
        own = Weights.load(out)
        began = dict(own.provenance.get("init") or {})
        if (digest := began.pop("digest", None)) in _ONCE_SHIPPED and digest != Weights.load(init).digest:
            return replace(own, digest=digest, provenance=began)
    return None if init == "none" else Weights.load(init)


def initialise(
    name: ObjectiveName, config: TrainConfig, data: Manifest, init: Weights | None, dtype: torch.dtype
) -> Initialisation:
    if init and init.spec.name != config.model.name:
        raise FractalgenError(
            f"--init holds a {init.spec.name}, and --model is {config.model.name}; leave one of them out"
        )
    torch.default_generator.manual_seed(config.seed)
    shared, classes = (backbone(config.model), config.augment, dtype), data.classes
    kept = kept_logits(init, config, data) if name == "supervised" else []
    logit_classes = kept_classes = tuple(index for _, index in kept)
    objective: Objective
    if name == "supervised":
        logit_classes += tuple(index for index in range(len(classes)) if index not in kept_classes)
        objective = supervised = Supervised(*shared, logit_classes, config.class_weighting)
        if init and kept:
            copy_logits(init, [logit for logit, _ in kept], supervised, shared=True)
    elif name == "classification":
        objective = Classification(*shared, len(classes))
    else:
        objective = (PointContrast if name == "pointcontrast" else SceneContexts)(*shared)
    if "decoder" not in objective.parts:
        for module in objective.backbone.decoding():
            module.requires_grad_(False)
    names = ", ".join(classes.names[index] for index in sorted(set(kept_classes)))
    head = f"head kept for {names}" if kept else "head new"
    notes = [*transfer(init, objective.backbone, objective.parts), head] if init else []
    return Initialisation(objective, logit_classes, bool(kept), notes)


@torch.no_grad()
def copy_logits(init: Weights, logits: list[int], objective: Supervised, *, shared: bool) -> None:
    """Begin the head with these logits. If ``shared``, one that is repeated divides its probability."""
    head, uses = objective.head, Counter(logits)
    shares = torch.tensor([math.log(uses[logit]) * shared for logit in logits])
    head.bias.fill_(_NEW_LOGIT_BIAS)
    head.weight[: len(logits)] = init.tensors["head.weight"][logits]
    head.bias[: len(logits)] = init.tensors["head.bias"][logits] - shares
