"""Whether a pulse's returns are known, whether one came before this point, and whether one came after."""

from collections.abc import Mapping

import torch
from torch import Tensor

from fractalgen.trainer.data.augment import Draws
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature

_COLUMNS = ("return_number", "number_of_returns")


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    if not batch.columns.keys() >= set(_COLUMNS):
        return torch.zeros_like(batch.points.xyz)
    number, count = (batch.columns[name] for name in _COLUMNS)
    known = (number > 0) & (number <= count)
    return torch.stack([known, known & (number > 1), known & (number < count)], 1).float()


def _augment(columns: Mapping[str, Tensor], draws: Draws) -> dict[str, Tensor]:
    """Training hides the returns of some crops, which is why a model can do without them."""
    return {name: columns[name] * draws.keeps_returns for name in _COLUMNS if name in columns}


FEATURE = Feature(
    width=3, compute=_compute, crop_relative=False, augment=_augment, columns=_COLUMNS, optional=True
)
