"""Farthest-point samples, neighbours in feature space, and interpolation back from a sample."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer.ops.graph import Graph, neighbours
from fractalgen.trainer.ops.kernels import CHANNEL_MULTIPLE, kernels
from fractalgen.trainer.ops.layout import MISSING, Points

INTERPOLATED = 3
"""Neighbours that a value is interpolated from."""
TOUCHING = 1e-8
"""Metres added to each distance, so that a point that is in the sample takes its own value."""


def farthest(points: Points, counts: Tensor) -> Points:
    """A farthest-point sample of ``counts[i]`` points of cloud i, or all of a smaller one, in their order.

    It starts from each cloud's first point, and takes the earlier of points that are equally far.
    """
    offsets = functional.pad(torch.minimum(counts, points.offsets.diff()).cumsum(0), (1, 0))
    rows = kernels(points.xyz).farthest(points, offsets)
    return Points(points.xyz.index_select(0, rows.sort().values), offsets)


def feature_neighbours(values: Tensor, offsets: Tensor, k: int) -> Graph:
    """The ``k`` rows of its own cloud that are nearest to each row of (n, c) values, nearest first."""
    return Graph(kernels(values).search_features(values.detach().contiguous(), offsets, k), len(values))


def interpolate(values: Tensor, known: Points, wanted: Points, power: int) -> Tensor:
    """(n, c) values of the known points at the wanted ones: the three nearest, by distance^-power."""
    if spare := -values.shape[1] % CHANNEL_MULTIPLE:
        return interpolate(functional.pad(values, (0, spare)), known, wanted, power)[:, :-spare]
    found = neighbours(wanted, known, INTERPOLATED)
    graph = found.filled()
    distances = link_offsets(wanted, known, graph).square_().sum(0).sqrt_().view(graph.index.shape)
    weights = distances.add_(TOUCHING).pow_(-power).mul_(found.index != MISSING)
    return _Blend.apply(values.contiguous(), graph, weights.div_(weights.sum(1, keepdim=True)).view(-1))


def link_offsets(centres: Points, support: Points, graph: Graph) -> Tensor:
    """From each centre to each of its neighbours, none missing: (3, q * k) float32, in metres."""
    planes = torch.stack([plane.index_select(0, graph.index.view(-1)) for plane in support.xyz.T])
    return planes.view(3, *graph.index.shape).sub_(centres.xyz.T[:, :, None]).flatten(1)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, graph: Graph, weights: Tensor) -> Tensor:
        ctx.graph, ctx.weights = graph, weights
        return kernels(values).blend(values, graph.lists, weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        weights = ctx.weights.index_select(0, ctx.graph.reverse.rows)
        return kernels(grad).blend(grad.contiguous(), ctx.graph.reverse_rows, weights), None, None
