"""Deformable kernel-point convolution (Thomas et al. 2019, equations 4 and 5)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer.ops.convolution import Stencil, check_width
from fractalgen.trainer.ops.dense import linear
from fractalgen.trainer.ops.kernels import CHANNEL_MULTIPLE, kernels


def deformable_kpconv(values: Tensor, weight: Tensor, shifts: Tensor, stencil: Stencil) -> Tensor:
    """``kpconv`` with each centre's kernel points moved by (q, k, 3) float32 ``shifts``, in metres."""
    check_width(values, weight)
    if spare := -values.shape[1] % CHANNEL_MULTIPLE:
        values, weight = functional.pad(values, (0, spare)), functional.pad(weight, (0, 0, 0, spare))
    sums = _Aggregate.apply(values.contiguous(), (stencil.kernel + shifts).contiguous(), stencil)
    return linear(sums.flatten(1), weight.flatten(0, 1).T)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, moved: Tensor, stencil: Stencil) -> Tensor:
        ctx.save_for_backward(values, moved)
        ctx.stencil = stencil
        return kernels(values).deformed(values, moved, stencil)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *kernels(grad).deformed_backward(grad.contiguous(), *ctx.saved_tensors, ctx.stencil), None
