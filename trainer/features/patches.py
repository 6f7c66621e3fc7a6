"""How far the edges of the smooth patch under a point drop and rise, which shows a roof of any size."""

from torch import Tensor

from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch
from fractalgen.trainer.data.patches import PATCH_FIELDS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    return batch.columns[GRID_HEIGHTS][:, -PATCH_FIELDS:] * (1 / (6 * spec.cell))


FEATURE = Feature(width=PATCH_FIELDS, compute=_compute, crop_relative=False, augment=None, reads_grid=True)
