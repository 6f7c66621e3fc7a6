"""The unit normal that the file gives each point."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fractalgen.trainer.data.augment import Draws
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature

_COLUMNS = ("nx", "ny", "nz")


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    return torch.stack([batch.columns[name] for name in _COLUMNS], 1)


def _augment(columns: Mapping[str, Tensor], draws: Draws) -> dict[str, Tensor]:
    nx, ny = draws.rotated(columns["nx"], columns["ny"])
    return {"nx": nx, "ny": ny}


FEATURE = Feature(width=3, compute=_compute, crop_relative=False, augment=_augment, columns=_COLUMNS)
