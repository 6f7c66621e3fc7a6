"""Reductions over runs of rows, such as clouds. Run i is rows ``starts[i]`` to ``starts[i + 1] - 1``."""

from typing import Any

import torch
from torch import Tensor, nn

from fractalgen.trainer.ops.graph import Graph, pool
from fractalgen.trainer.ops.kernels import kernels
from fractalgen.trainer.ops.layout import Lists, Reduction
from fractalgen.trainer.ops.scaling import Scaling, scaling

try:
    import torch_scatter
except ModuleNotFoundError:
    torch_scatter = None


def members(starts: Tensor, rows: int) -> Graph:
    """Each row's link to its run."""
    graph = Graph(torch.repeat_interleave(starts.diff(), output_size=rows).int()[:, None], len(starts) - 1)
    graph.reverse = Lists(starts, torch.arange(rows, dtype=torch.int32, device=starts.device))
    return graph


def segment(values: Tensor, starts: Tensor, how: Reduction) -> Tensor:
    """(n, c) values reduced over each run: (runs, c), 0 for an empty one. By torch-scatter if installed."""
    if torch_scatter is None:
        return pool(values, members(starts, len(values)), how)
    return torch_scatter.segment_csr(values.float(), starts, reduce=how).to(values.dtype)


def norm_max(
    values: Tensor, starts: Tensor, layer: nn.BatchNorm1d, slope: float, bias: Tensor | None = None
) -> Tensor:
    """The maximum of ``leaky_relu(layer(values + bias), slope)`` over each run, none empty: (runs, c).

    Norm and activation keep or reverse the order within a channel, so only the winners go through them.
    c is a multiple of 16.
    """
    values = values.contiguous()
    norm = scaling(
        layer, (len(values), values.shape[1]), lambda: kernels(values).moments(values.detach()), bias
    )
    return _NormMax.apply(values, norm.weight, norm.bias, starts, norm, slope)


class _NormMax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, starts: Tensor, norm: Scaling, slope: float
    ) -> Tensor:
        device, (scale, shift) = kernels(values), norm.affine()
        picked = device.extremes(values, starts, torch.ones_like(scale).copysign_(scale))
        out = torch.empty_like(picked)
        device.activate(picked, scale, shift, None, slope, out)
        ctx.save_for_backward(values, picked, out, starts)
        ctx.norm, ctx.slope = norm, slope
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, picked, out, starts), device = ctx.saved_tensors, kernels(grad)
        inner, factors, *own = device.activate_backward(grad.contiguous(), out, picked, ctx.norm, ctx.slope)
        return device.extremes_backward(inner, picked, values, starts, factors), *own, None, None, None
