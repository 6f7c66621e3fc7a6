"""Log intensity, relative to the mean of the crop, since every scanner has its own range."""

from torch import Tensor

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    level, crops = batch.columns["intensity"].float().log1p()[:, None], batch.crop_links()
    return level - ops.gather(ops.pool(level, crops, "mean"), crops)[:, 0]


FEATURE = Feature(width=1, compute=_compute, crop_relative=True, augment=None, columns=("intensity",))
