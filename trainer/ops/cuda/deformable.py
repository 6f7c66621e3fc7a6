"""Aggregation on CUDA by kernel points that lie differently at each centre. h is as in ``cpu.deformable``."""

import torch
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.convolution import Stencil
from fractalgen.trainer.ops.cuda.kernel_points import (
    CENTRES,
    MOST_POINTS,
    aggregate,
    influences,
    offsets_from_kernel,
)
from fractalgen.trainer.ops.cuda.launch import (
    MISSING,
    Kernel,
    blocks,
    list_bounds,
    list_rows,
    load_points,
    load_rows,
    own_rows,
)

_STEP = 16
"""Neighbours in one product."""
_CHANNELS = {torch.bfloat16: 32, torch.float32: 16}
"""More would not fit in registers."""


def deformed(values: Tensor, kernels: Tensor, stencil: Stencil) -> Tensor:
    """``out[i, m] = sum over j of h[i, j, m] * values[j]``: (q, p, c), in the values' type."""
    out = values.new_empty(*kernels.shape[:2], values.shape[1])
    moved = influences(stencil.centres, stencil.xyz, stencil.graph.lists, kernels, stencil.sigma)
    aggregate(values, moved, 0, out.flatten(1))
    return out


def deformed_backward(
    grad: Tensor, values: Tensor, kernels: Tensor, stencil: Stencil
) -> tuple[Tensor, Tensor]:
    """From the (q, p, c) gradient of ``deformed``, those of the values and of the kernels.

    A neighbour that lies exactly on a kernel point does not move it.
    """
    values_grad, kernels_grad = torch.zeros_like(values, dtype=torch.float32), torch.empty_like(kernels)
    _deformed_backward(
        blocks(len(grad), CENTRES),
        *(grad, values, stencil.centres, stencil.xyz, *stencil.graph.lists, kernels),
        *(values_grad, kernels_grad, *grad.shape, 1 / stencil.sigma),
        CENTRES=CENTRES,
        STEP=_STEP,
        CHANNELS=_CHANNELS[values.dtype],
        num_stages=1,
    )
    return values_grad.to(values.dtype), kernels_grad


@Kernel
def _deformed_backward(
    grad: tl.tensor,
    values: tl.tensor,
    centres: tl.tensor,
    xyz: tl.tensor,
    starts: tl.tensor,
    rows: tl.tensor,
    kernels: tl.tensor,
    values_grad: tl.tensor,
    kernels_grad: tl.tensor,
    count: tl.int64,
    points: tl.int32,
    width: tl.int32,
    per_sigma: tl.float32,
    CENTRES: tl.constexpr,
    STEP: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """A centre's gradient is read once and scattered, to the neighbours that some kernel point reaches."""
    which, point = own_rows(CENTRES), tl.arange(0, MOST_POINTS)[None, :]
    own, exists = which[:, None] * points + point, (which[:, None] < count) & (point < points)
    start, length = list_bounds(starts, which, which < count)
    centre, kernel = load_points(centres, which, which < count), load_points(kernels, own, exists)
    by_x = tl.zeros((CENTRES, MOST_POINTS), tl.float32)
    by_y, by_z = by_x, by_x
    for place in range(0, tl.max(length, 0), STEP):
        row = list_rows(rows, start, length, place + tl.arange(0, STEP))
        dx, dy, dz = offsets_from_kernel(xyz, row, centre, kernel)
        distance = tl.sqrt(dx * dx + dy * dy + dz * dz)
        influence = tl.where(exists[:, :, None], tl.maximum(1 - distance * per_sigma, 0.0), 0.0)
        row = tl.where(tl.max(influence, 1) > 0, row, MISSING)
        by_neighbour = tl.permute(influence, (0, 2, 1)).to(grad.dtype.element_ty)
        pull = tl.zeros((CENTRES, MOST_POINTS, STEP), tl.float32)
        for first in range(0, width, CHANNELS):
            channel = first + tl.arange(0, CHANNELS)
            g = load_rows(grad, tl.where(exists, own, MISSING), channel, width, 0.0)
            value = tl.permute(load_rows(values, row, channel, width, 0.0), (0, 2, 1))
            pull = tl.dot(g, value, pull, input_precision="ieee")
            tl.atomic_add(
                values_grad + row[:, :, None] * width + channel[None, None, :],
                tl.dot(by_neighbour, g, input_precision="ieee"),
                (row[:, :, None] != MISSING) & (channel[None, None, :] < width),
                sem="relaxed",
            )
        rate = tl.where((influence > 0) & (distance > 0), pull * per_sigma / distance, 0.0)
        by_x, by_y, by_z = (
            by_x + tl.sum(rate * dx, 2),
            by_y + tl.sum(rate * dy, 2),
            by_z + tl.sum(rate * dz, 2),
        )
    tl.store(kernels_grad + own * 3, by_x, exists)
    tl.store(kernels_grad + own * 3 + 1, by_y, exists)
    tl.store(kernels_grad + own * 3 + 2, by_z, exists)
