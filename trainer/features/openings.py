"""Heights above the openings of the minimum-height grid: ``heights`` without its search for near columns."""

from torch import Tensor

from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch
from fractalgen.trainer.data.min_height_grid import HEIGHTS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature
from fractalgen.trainer.features.heights import compressed


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    return compressed(batch.columns[GRID_HEIGHTS][:, :HEIGHTS], spec)


FEATURE = Feature(width=HEIGHTS, compute=_compute, crop_relative=False, augment=None, reads_grid=True)
