"""Linear layers and batch norm over (n, c) features, where n differs at every step."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fractalgen.trainer.ops.kernels import CHANNEL_MULTIPLE, kernels
from fractalgen.trainer.ops.scaling import Scaling

_SMALLEST_TILE = 32
_TILE_VALUES = {"cpu": 2**20, "cuda": 2**28}
"""The most numbers in one tile of a product's left side: what a CPU's cache, or a GPU's memory, can spare."""


def row_tiles(rows: int, width: int, on_gpu: bool) -> Iterator[tuple[slice, int]]:
    """Tiles that cover the rows, each with how many of its first rows a later tile covers again.

    On a CPU their heights are powers of two, since oneDNN spends 2 ms compiling each new shape of bfloat16
    product, ten times what the product takes.
    """
    most = max(_TILE_VALUES["cuda" if on_gpu else "cpu"] // width, 1)
    if on_gpu:
        height = max(math.ceil(rows / max(math.ceil(rows / most), 1)), 1)
    else:
        height = 1 << max(min(most, rows).bit_length() - 1, 0)
    least = height if on_gpu else min(max(height // 8, _SMALLEST_TILE), height)
    if rows % least:
        yield slice(rows - least, rows), least - rows % least
    start = 0
    while height >= least:
        if start + height <= rows:
            yield slice(start, start + height), 0
            start += height
        else:
            height //= 2


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``values @ weight.T + bias`` in the type of the (n, c) values, from float32 parameters."""
    if values.is_cuda or values.dtype == torch.float32 or len(values) < _SMALLEST_TILE:
        kind = values.dtype if values.is_cuda else torch.float32
        bias = None if bias is None else bias.to(kind)
        return functional.linear(values.to(kind), weight.to(kind), bias).to(values.dtype)
    out = _TiledLinear.apply(values.contiguous(), weight)
    return out if bias is None else out + bias.to(out.dtype)


def norm(values: Tensor, layer: nn.BatchNorm1d, slope: float = 1.0, residual: Tensor | None = None) -> Tensor:
    """``leaky_relu(layer(values) + residual, slope)`` in one pass; slope 1 is no activation, 0 is ReLU.

    Without gradients the result may take the place of ``values``. A single row has no statistics of its own
    and is scaled by the running ones.
    """
    if values.shape[1] % CHANNEL_MULTIPLE:
        state = (layer.running_mean, layer.running_var, layer.weight, layer.bias)
        learning = layer.training and len(values) > 1
        out = functional.batch_norm(values, *state, learning, layer.momentum or 0.0, layer.eps)
        return functional.leaky_relu(out if residual is None else out + residual, slope)
    values, residual = values.contiguous(), None if residual is None else residual.contiguous()
    scaled, affine = kernels(values).norm_scaling(values.detach(), layer)
    if torch.is_grad_enabled():
        return _Norm.apply(values, scaled.weight, scaled.bias, residual, scaled, affine, slope)
    kernels(values).activate(values, *affine, residual, slope, values)
    return values


class _TiledLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor) -> Tensor:
        weight = weight.to(values.dtype)
        ctx.save_for_backward(values, weight)
        return _product(values, weight.T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        (values, weight), grad = ctx.saved_tensors, grad.contiguous()
        weight_grad = torch.zeros(weight.shape)
        for rows, repeated in row_tiles(len(values), values.shape[1], values.is_cuda):
            tile = grad[rows]
            if repeated:
                tile = tile.clone()
                tile[:repeated] = 0
            weight_grad += tile.T @ values[rows]
        return _product(grad, weight) if ctx.needs_input_grad[0] else None, weight_grad


def _product(values: Tensor, matrix: Tensor) -> Tensor:
    out = values.new_empty(len(values), matrix.shape[1])
    for rows, _ in row_tiles(len(values), values.shape[1], values.is_cuda):
        torch.mm(values[rows], matrix, out=out[rows])
    return out


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        weight: Tensor,
        bias: Tensor,
        residual: Tensor | None,
        scaled: Scaling,
        affine: Tensor,
        slope: float,
    ) -> Tensor:
        out = torch.empty_like(values)
        kernels(values).activate(values, *affine, residual, slope, out)
        ctx.save_for_backward(values, out)
        ctx.scaled, ctx.slope = scaled, slope
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, out), device = ctx.saved_tensors, kernels(grad)
        inner, factors, *own = device.activate_backward(grad.contiguous(), out, values, ctx.scaled, ctx.slope)
        residual_grad = inner if ctx.needs_input_grad[3] else None
        return device.combine(inner, values, factors), *own, residual_grad, None, None, None
