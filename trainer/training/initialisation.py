"""The model that a run starts from: new, or with parts of earlier weights."""

import math
from collections import Counter
from typing import Literal

import torch

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.class_mapping import match
from fractalgen.trainer.models import backbone
from fractalgen.trainer.objectives.classification import Classification
from fractalgen.trainer.objectives.contrast import PointContrast, SceneContexts
from fractalgen.trainer.objectives.objective import Objective
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training.config import TrainConfig
from fractalgen.trainer.weights.format import Weights, transfer

ObjectiveName = Literal["supervised", "classification", "pointcontrast", "csc"]

_NEW_ROW_BIAS = -4.0
"""A class that the start lacks begins as unlikely, beside rows that are already confident."""


class Start:
    """An objective with its first weights.

    Attributes:
        rows: The class of each row of a supervised head.
        keeps_head: Whether any of those rows comes from ``init``.
        notes: What was kept, part by part.
    """

    objective: Objective

    def __init__(
        self,
        name: ObjectiveName,
        config: TrainConfig,
        classes: ClassMap,
        init: Weights | None,
        dtype: torch.dtype,
        *,
        asprs: bool,
    ) -> None:
        if init and init.spec.name != config.model.name:
            raise FractalgenError(
                f"--init holds a {init.spec.name}, and --model is {config.model.name}; leave one of them out"
            )
        torch.manual_seed(config.seed)
        shared = (backbone(config.model), config.augment, dtype)
        self.rows: tuple[int, ...] = ()
        inherited: list[tuple[int, int]] = []
        if name == "supervised":
            if init and config.keep_head and init.spec.scale == config.model.scale:
                inherited = _inherited_rows(init, classes, asprs)
            self.rows = tuple(index for _, index in inherited)
            self.rows += tuple(index for index in range(len(classes)) if index not in self.rows)
            self.objective = supervised = Supervised(*shared, self.rows)
            if init and inherited:
                _copy_rows(init, [row for row, _ in inherited], supervised)
        elif name == "classification":
            self.objective = Classification(*shared, len(classes))
        else:
            self.objective = (PointContrast if name == "pointcontrast" else SceneContexts)(*shared)
        if "decoder" not in self.objective.parts:
            for module in self.objective.backbone.decoding():
                module.requires_grad_(False)
        self.keeps_head = bool(inherited)
        kept = ", ".join(classes.names[index] for index in sorted({index for _, index in inherited}))
        self.notes = (
            [
                *transfer(init, self.objective.backbone, self.objective.parts),
                f"head kept for {kept}" if kept else "head new",
            ]
            if init
            else []
        )


def _inherited_rows(init: Weights, classes: ClassMap, asprs: bool) -> list[tuple[int, int]]:
    """Pairs of a row of the start's head and the class that it serves now."""
    if init.classes is None:
        return []
    matches = match(init.classes, init.trusted, classes, asprs=asprs)
    return [(row, index) for row, old in enumerate(init.rows) for index in matches[old]]


@torch.no_grad()
def _copy_rows(init: Weights, rows: list[int], objective: Supervised) -> None:
    """A row that serves several classes shares its probability among them."""
    head, uses = objective.head, Counter(rows)
    head.bias.fill_(_NEW_ROW_BIAS)
    head.weight[: len(rows)] = init.tensors["head.weight"][rows]
    head.bias[: len(rows)] = init.tensors["head.bias"][rows] - torch.tensor(
        [math.log(uses[row]) for row in rows]
    )
