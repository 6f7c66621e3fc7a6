"""Rigid kernel-point convolution (Thomas et al. 2019, equations 1 to 3)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer.ops.dense import row_tiles
from fractalgen.trainer.ops.graph import Graph
from fractalgen.trainer.ops.kernels import CHANNEL_MULTIPLE, kernels


@dataclass(eq=False)
class Stencil:
    """Where a kernel meets a cloud. Every convolution between the same two sets of points shares one.

    Attributes:
        centres: (q, 3) float32, where the kernel is put.
        xyz: (n, 3) float32, the points that hold features.
        graph: The neighbours of each centre among those points.
        kernel: (k, 3) float32 kernel points, in metres from a centre.
        sigma: The distance at which a kernel point's influence has fallen to 0, in metres.
    """

    centres: Tensor
    xyz: Tensor
    graph: Graph
    kernel: Tensor
    sigma: float

    @cached_property
    def forward(self) -> Any:
        return kernels(self.xyz).influences(self.centres, self.xyz, self.graph.lists, self.kernel, self.sigma)

    @cached_property
    def backward(self) -> Any:
        """The same influences, listed by point: the reversed graph under the mirrored kernel."""
        lists = self.graph.reverse_rows
        return kernels(self.xyz).influences(self.xyz, self.centres, lists, -self.kernel, self.sigma)


def kpconv(values: Tensor, weight: Tensor, stencil: Stencil) -> Tensor:
    """Convolve (n, c) values with a (k, c, d) float32 weight: (q, d), in the values' type."""
    check_width(values, weight)
    _, inputs, outputs = weight.shape
    spare_inputs, spare_outputs = -inputs % CHANNEL_MULTIPLE, -outputs % CHANNEL_MULTIPLE
    if spare_inputs or spare_outputs:
        weight = functional.pad(weight, (0, spare_outputs, 0, spare_inputs))
        return kpconv(functional.pad(values, (0, spare_inputs)), weight, stencil)[:, :outputs]
    return _Convolution.apply(values.contiguous(), weight, stencil)


def check_width(values: Tensor, weight: Tensor) -> None:
    """The aggregation kernels check no bounds, and would write past their buffers."""
    if values.shape[1] != weight.shape[1]:
        raise ValueError(
            f"the values have {values.shape[1]} channels, and the weight takes {weight.shape[1]}"
        )


def _aggregated(values: Tensor, influences: Any, rows: int, points: int) -> Iterator[tuple[slice, Tensor]]:
    """Tiles of the (rows, kernel points * c) sums, which never stand in memory whole."""
    width, tile = points * values.shape[1], None
    for part, repeated in row_tiles(rows, width, values.is_cuda):
        if tile is None or len(tile) != part.stop - part.start:
            tile = values.new_empty(part.stop - part.start, width)
            if repeated:
                tile[:repeated] = 0
        kernels(values).aggregate(values, influences, part.start + repeated, tile[repeated:])
        yield part, tile


class _Convolution(torch.autograd.Function):
    """The gradient, aggregated over the reversed stencil, yields both of the backward products.

    So only the input is kept between the passes, and nothing is scattered.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, stencil: Stencil) -> Tensor:
        ctx.weight_type, weight = weight.dtype, weight.to(values.dtype)
        ctx.save_for_backward(values, weight)
        ctx.stencil = stencil
        out = values.new_empty(len(stencil.centres), weight.shape[2])
        for rows, sums in _aggregated(values, stencil.forward, len(out), len(weight)):
            torch.mm(sums, weight.flatten(0, 1), out=out[rows])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (values, weight), grad = ctx.saved_tensors, grad.contiguous()
        points, inputs, outputs = weight.shape
        if not ctx.needs_input_grad[0]:  # a stem, whose few inputs are the cheaper side to aggregate
            total = weight.new_zeros(points * inputs, outputs, dtype=torch.float32)
            for rows, sums in _aggregated(values, ctx.stencil.forward, len(grad), points):
                total += sums.T @ grad[rows]
            return None, total.view(weight.shape), None
        transposed = weight.transpose(1, 2).reshape(points * outputs, inputs)
        values_grad, total = torch.empty_like(values), None
        for rows, sums in _aggregated(grad, ctx.stencil.backward, len(values), points):
            torch.mm(sums, transposed, out=values_grad[rows])
            part = values[rows].T @ sums
            total = part if total is None else total.float().add_(part)
        total = values.new_zeros(inputs, points * outputs) if total is None else total
        by_point = total.view(inputs, points, outputs).transpose(0, 1)
        return values_grad, by_point.to(ctx.weight_type, memory_format=torch.contiguous_format), None
