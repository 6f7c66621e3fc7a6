"""Red, green and blue, from -1 to 1."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fractalgen.trainer.data.augment import Draws
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature

_COLUMNS = ("red", "green", "blue")


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    return torch.stack([batch.columns[name] for name in _COLUMNS], 1) / 127.5 - 1


def _augment(columns: Mapping[str, Tensor], draws: Draws) -> dict[str, Tensor]:
    return {name: columns[name] * draws.keeps_colour for name in _COLUMNS}


FEATURE = Feature(width=3, compute=_compute, crop_relative=False, augment=_augment, columns=_COLUMNS)
