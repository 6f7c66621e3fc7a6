"""Nested voxel grids with the shape around each voxel, and a convolution over their links."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fractalgen.trainer.ops.cpu import voxels as host
from fractalgen.trainer.ops.cpu.arrays import view
from fractalgen.trainer.ops.graph import Graph, subsample
from fractalgen.trainer.ops.kernels import CHANNEL_MULTIPLE, kernels
from fractalgen.trainer.ops.layout import Points

STEP_KINDS = host.LINKS * host.STEPS
"""The rows of a depthwise weight: one for each direction of a link and each size of its step in height."""
OWN_STEP = host.OWN * host.STEPS + host.STEPS - 1
"""The row for a voxel's link to itself."""


class Voxels(NamedTuple):
    """The m occupied voxels of one grid.

    Attributes:
        members: The link to its voxel from each point, or from each voxel of the next finer grid.
        links: (m, 11) int32, the voxels that each links to.
        steps: (m, 11) uint8, the kind of each link, below ``STEP_KINDS``.
        shape: (m, 48), what the points around each voxel look like.
    """

    centres: Points
    members: Graph
    links: Tensor
    steps: Tensor
    shape: Tensor


def voxel_pyramid(
    points: Points, levels: int, scales: Tensor, dtype: torch.dtype
) -> tuple[list[Voxels], Tensor]:
    """Three or more grids with cells of 1, 2, 4 and so on, and the (n, 16) shape around each point.

    The points are sorted on their own device. The shapes are computed on the host.

    Args:
        scales: (clouds, 2) float32: each cloud's cell over the model's finest, and its points a square cell.
    """
    grids = [subsample(points, 1.0)]
    for level in range(1, levels):
        grids.append(subsample(grids[-1][0], 2.0**level))
    xyz, device = view(points.xyz.cpu()), points.xyz.device
    parents = [view(members.index.cpu()).ravel() for _, members in grids] + [np.empty(0, np.int32)]
    moments = [host.sum_points(xyz, parents[0], grids[0][1].size)]
    for level in range(1, levels):
        moments.append(host.sum_voxels(*moments[-1], parents[level], grids[level][1].size))

    pyramid: list[Voxels] = []
    surfaces = [np.empty((0, host.SURFACE_FIELDS), np.float32)]
    for level in reversed(range(levels)):
        (centres, members), (sums, extremes), size = grids[level], moments[level], 2.0**level
        starts, clouds, around = host.columns(extremes, view(centres.offsets.cpu()), size)
        index, steps = host.link(sums, starts, around, size)
        columns = (starts, clouds, around, host.fit_lowest(extremes, starts, around, size))
        coarser = (parents[level + 1], surfaces[0])
        shape = torch.empty(len(sums), host.VOXEL_SHAPE, dtype=dtype)
        surfaces.insert(
            0,
            host.describe_voxels(sums, extremes, *columns, index, size, view(scales), *coarser, view(shape)),
        )
        tensors = (torch.from_numpy(index), torch.from_numpy(steps), shape)
        pyramid.insert(0, Voxels(centres, members, *(tensor.to(device) for tensor in tensors)))
    shape = torch.empty(len(xyz), host.POINT_SHAPE, dtype=dtype)
    host.describe_points(
        xyz, parents[0], moments[0][1], tuple(parents[1:3]), tuple(surfaces[:3]), view(shape)
    )
    return pyramid, shape.to(device)


def depthwise(values: Tensor, weight: Tensor, voxels: Voxels) -> Tensor:
    """``out[i] = sum over links k of values[links[i, k]] * weight[steps[i, k]]``.

    The values are (m, c) and the weight is (STEP_KINDS, c) float32, with c a multiple of 16.
    """
    if values.shape[1] % CHANNEL_MULTIPLE or weight.shape != (STEP_KINDS, values.shape[1]):
        raise ValueError(f"values of {tuple(values.shape)} do not fit a weight of {tuple(weight.shape)}")
    return _Depthwise.apply(values.contiguous(), weight.contiguous(), voxels.links, voxels.steps)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, index: Tensor, steps: Tensor) -> Tensor:
        ctx.save_for_backward(values, weight, index, steps)
        return kernels(values).depthwise(values, weight, index, steps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values_grad, weight_grad = kernels(grad).depthwise_backward(grad.contiguous(), *ctx.saved_tensors)
        return values_grad.to(grad.dtype), weight_grad, None, None
