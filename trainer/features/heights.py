"""Heights above the nearest columns of points, and above the openings of the minimum-height grid."""

import torch
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch
from fractalgen.trainer.data.min_height_grid import HEIGHTS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.feature import Feature

_NEAR_COLUMNS = 10
"""Columns that the local heights look at: a metre or two in a dense survey, and ten in a sparse one."""
_FINE_HEIGHT = 0.2
"""Heights are linear up to this many cells, and logarithmic beyond."""


def _compute(batch: Batch, spec: ModelSpec) -> Tensor:
    xyz = batch.points.xyz
    plan = batch.points._replace(xyz=functional.pad(xyz[:, :2], (0, 1)))
    columns, parents = ops.subsample(plan, spec.cell)
    near, z = ops.neighbours(columns, columns, _NEAR_COLUMNS), xyz[:, 2:].contiguous()
    low = ops.pool(z, parents, "min")
    eroded = ops.reduce(low, near, "min")
    opened, highest = ops.reduce(eroded, near, "max"), ops.reduce(low, near, "max")
    levels = torch.cat(
        [low, ops.pool(z, parents, "max"), eroded, opened, highest, ops.reduce(low, near, "mean")], 1
    )
    heights = torch.cat([z - ops.gather(levels, parents)[:, 0], batch.columns[GRID_HEIGHTS][:, :HEIGHTS]], 1)
    return compressed(heights, spec)


def compressed(heights: Tensor, spec: ModelSpec) -> Tensor:
    """Heights in metres on a signed logarithmic scale."""
    return heights.abs().mul_(1 / (_FINE_HEIGHT * spec.cell)).add_(1).log_().mul_(1 / 3).copysign_(heights)


FEATURE = Feature(width=6 + HEIGHTS, compute=_compute, crop_relative=False, augment=None, reads_grid=True)
