"""The highest step on the easiest way up from the low ground, which tells a roof from a hilltop."""

from torch import Tensor

from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch
from fractalgen.trainer.data.min_height_grid import HEIGHTS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature
from fractalgen.trainer.features.heights import compressed


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    return compressed(batch.columns[GRID_HEIGHTS][:, HEIGHTS : HEIGHTS + 1], spec)


FEATURE = Feature(width=1, compute=_compute, crop_relative=False, augment=None, reads_grid=True)
