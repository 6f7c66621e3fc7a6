"""What a model is told about each point. None of it depends on where a survey lies."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.min_height_grid import HEIGHTS
from fractalgen.trainer.data.spec import ModelSpec

_NEAR_COLUMNS = 10
"""Columns that the local heights look at: a metre or two in a dense survey, and ten in a sparse one."""
_FINE_HEIGHT = 0.2
"""Heights are linear up to this many cells, and logarithmic beyond."""


class Inputs(NamedTuple):
    """A batch as every backbone starts from it.

    Attributes:
        points: The n input points.
        point_features: (n, f), in the type that the model computes in.
        cells: The barycentres of the m occupied cells, in an order that ignores that of the points.
        features: (m, f), the mean of each cell's points.
        parents: Each point's link to its cell.
    """

    points: ops.Points
    point_features: Tensor
    cells: ops.Points
    features: Tensor
    parents: ops.Graph


def inputs(batch: Batch, spec: ModelSpec, dtype: torch.dtype) -> Inputs:
    one = batch.points.xyz.new_ones(len(batch.points.xyz), 1)
    features = torch.cat([one, *(FEATURES[name].compute(batch, spec) for name in spec.features)], 1)
    cells, parents = ops.subsample(batch.points, spec.cell)
    return Inputs(
        batch.points, features.to(dtype), cells, ops.pool(features, parents, "mean").to(dtype), parents
    )


def feature_widths(spec: ModelSpec) -> dict[str, int]:
    """The channels of ``Inputs.features``, by name and in order. A constant comes first."""
    return {"one": 1} | {name: FEATURES[name].width for name in spec.features}


def columns_read(features: Iterable[str]) -> tuple[str, ...]:
    return tuple(column for name in features for column in FEATURES[name].columns)


def columns_required(features: Iterable[str]) -> tuple[str, ...]:
    """Return numbers are often hidden in training, so a model does without them."""
    return columns_read(name for name in features if name != "returns")


def _heights(batch: Batch, spec: ModelSpec) -> Tensor:
    """Heights over the nearest columns of points, and over the floor's wide windows."""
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
    heights = torch.cat([z - ops.gather(levels, parents)[:, 0], batch.columns["floor"][:, :HEIGHTS]], 1)
    return _squeezed(heights, spec)


def _walls(batch: Batch, spec: ModelSpec) -> Tensor:
    """The highest step on the easiest way up from the low ground."""
    return _squeezed(batch.columns["floor"][:, HEIGHTS:], spec)


def _squeezed(heights: Tensor, spec: ModelSpec) -> Tensor:
    return heights.abs().mul_(1 / (_FINE_HEIGHT * spec.cell)).add_(1).log_().mul_(1 / 3).copysign_(heights)


def _returns(batch: Batch, spec: ModelSpec) -> Tensor:
    """Whether the pulse's returns are known, whether one came before, and whether one came after."""
    if not {"return_number", "number_of_returns"} <= batch.columns.keys():
        return torch.zeros_like(batch.points.xyz)
    number, count = batch.columns["return_number"], batch.columns["number_of_returns"]
    known = (number > 0) & (number <= count)
    return torch.stack([known, known & (number > 1), known & (number < count)], 1).float()


def _intensity(batch: Batch, spec: ModelSpec) -> Tensor:
    """Relative to the crop's own, since every scanner has its own range."""
    level = batch.columns["intensity"].float().log1p()[:, None]
    crops = _crops(batch)
    return level - ops.gather(ops.pool(level, crops, "mean"), crops)[:, 0]


def _colour(batch: Batch, spec: ModelSpec) -> Tensor:
    return torch.stack([batch.columns[name] for name in ("red", "green", "blue")], 1) / 127.5 - 1


def _normals(batch: Batch, spec: ModelSpec) -> Tensor:
    return torch.stack([batch.columns[name] for name in ("nx", "ny", "nz")], 1)


def _xyz(batch: Batch, spec: ModelSpec) -> Tensor:
    """From the crop's centroid in plan and its lowest point, in half crop widths."""
    xyz, crops = batch.points.xyz, _crops(batch)
    origin = torch.cat([ops.pool(xyz[:, :2], crops, "mean"), ops.pool(xyz[:, 2:], crops, "min")], 1)
    return (xyz - ops.gather(origin, crops)[:, 0]) * (2 / spec.crop)


def _crops(batch: Batch) -> ops.Graph:
    return ops.Graph(batch.points.owners().int()[:, None], len(batch.sizes))


class Feature(NamedTuple):
    width: int
    columns: tuple[str, ...]
    compute: Callable[[Batch, ModelSpec], Tensor]


FEATURES: Mapping[str, Feature] = {
    "heights": Feature(6 + HEIGHTS, (), _heights),
    "walls": Feature(1, (), _walls),
    "returns": Feature(3, ("return_number", "number_of_returns"), _returns),
    "intensity": Feature(1, ("intensity",), _intensity),
    "colour": Feature(3, ("red", "green", "blue"), _colour),
    "normals": Feature(3, ("nx", "ny", "nz"), _normals),
    "xyz": Feature(3, (), _xyz),
}
