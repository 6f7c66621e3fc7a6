"""A batch with its features, as a backbone takes it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import declared


@dataclass(frozen=True, eq=False)
class Inputs:
    """The n points of a batch. Each tensor is computed when a backbone first reads it.

    Attributes:
        dtype: The type that the model computes in.
    """

    batch: Batch
    spec: ModelSpec
    dtype: torch.dtype

    @property
    def points(self) -> ops.Points:
        return self.batch.points

    @property
    def densities(self) -> tuple[float, ...]:
        """The density of each crop's survey, in points per square metre."""
        return self.batch.densities

    @cached_property
    def point_features(self) -> Tensor:
        """(n, f) in ``dtype``."""
        return self._float_features.to(self.dtype)

    @property
    def cells(self) -> ops.Points:
        """The barycentres of the m occupied cells, in an order that ignores that of the points."""
        return self._subsampled[0]

    @property
    def parents(self) -> ops.Graph:
        """Each point's link to its cell."""
        return self._subsampled[1]

    @cached_property
    def features(self) -> Tensor:
        """(m, f) in ``dtype``: the mean of each cell's points."""
        return ops.pool(self._float_features, self.parents, "mean").to(self.dtype)

    @cached_property
    def _float_features(self) -> Tensor:
        values = (feature.compute(self.batch, self.spec) for feature in declared(self.spec.features))
        return torch.cat([self.points.xyz.new_ones(len(self.points.xyz), 1), *values], 1)

    @cached_property
    def _subsampled(self) -> tuple[ops.Points, ops.Graph]:
        return ops.subsample(self.points, self.spec.cell)


def feature_widths(spec: ModelSpec) -> dict[str, int]:
    """The channels of ``Inputs.features``, by name and in order. A constant comes first."""
    widths = (feature.width for feature in declared(spec.features))
    return {"one": 1} | dict(zip(spec.features, widths, strict=True))
