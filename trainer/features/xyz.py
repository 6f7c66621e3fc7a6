"""The position from the crop's centroid in plan and from its lowest point, in half crop widths."""

import torch
from torch import Tensor

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    xyz, crops = batch.points.xyz, batch.crop_links()
    origin = torch.cat([ops.pool(xyz[:, :2], crops, "mean"), ops.pool(xyz[:, 2:], crops, "min")], 1)
    return (xyz - ops.gather(origin, crops)[:, 0]) * (2 / spec.crop)


FEATURE = Feature(width=3, compute=_compute, crop_relative=True, augment=None)
