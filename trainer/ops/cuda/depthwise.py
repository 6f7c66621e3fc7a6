"""Depthwise convolution over the links between voxels, on CUDA."""

import torch
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import Kernel, block_and_channels, blocks, load_floats, power_of_two

_ROWS, _CHANNELS = 64, 32


def depthwise(values: Tensor, weight: Tensor, index: Tensor, steps: Tensor) -> Tensor:
    """``out[i] = sum over k of values[index[i, k]] * weight[steps[i, k]]``, accumulated in float32."""
    out = torch.empty_like(values)
    _launch(_depthwise, values, weight, index, steps, out)
    return out


def depthwise_backward(
    grad: Tensor, values: Tensor, weight: Tensor, index: Tensor, steps: Tensor
) -> tuple[Tensor, Tensor]:
    """The float32 gradients of the values and of the weight."""
    grads = torch.zeros_like(values, dtype=torch.float32), torch.zeros_like(weight)
    kinds = {"KINDS": len(weight), "PADDED": power_of_two(len(weight))}
    _launch(_depthwise_backward, values, weight, index, steps, grad, *grads, **kinds)
    return grads


def _launch(
    kernel: Kernel, values: Tensor, weight: Tensor, index: Tensor, *more: Tensor, **kinds: int
) -> None:
    count, width = values.shape
    shape = {"LINKS": index.shape[1], "ROWS": _ROWS, "CHANNELS": _CHANNELS, **kinds}
    kernel(
        blocks(count, _ROWS) * blocks(width, _CHANNELS), values, weight, index, *more, count, width, **shape
    )


@Kernel
def _depthwise(
    values: tl.tensor,
    weight: tl.tensor,
    index: tl.tensor,
    steps: tl.tensor,
    out: tl.tensor,
    count: tl.int64,
    width: tl.int32,
    LINKS: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    row = (block * ROWS + tl.arange(0, ROWS))[:, None]
    inside = (row < count) & (channel[None, :] < width)
    total = tl.zeros((ROWS, CHANNELS), tl.float32)
    for k in range(LINKS):
        at = tl.load(index + row * LINKS + k, row < count, 0).to(tl.int64) * width + channel[None, :]
        step = tl.load(steps + row * LINKS + k, row < count, 0).to(tl.int32) * width + channel[None, :]
        total += load_floats(values, at, inside) * load_floats(weight, step, inside)
    tl.store(out + row * width + channel[None, :], total, inside)


@Kernel
def _depthwise_backward(
    values: tl.tensor,
    weight: tl.tensor,
    index: tl.tensor,
    steps: tl.tensor,
    grad: tl.tensor,
    values_grad: tl.tensor,
    weight_grad: tl.tensor,
    count: tl.int64,
    width: tl.int32,
    LINKS: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    KINDS: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    """A product with the links' one-hot kinds sums the weight's gradient, so a program adds it only once."""
    block, channel = block_and_channels(width, CHANNELS)
    row, kind = block * ROWS + tl.arange(0, ROWS), tl.arange(0, PADDED)[:, None]
    inside = (row[:, None] < count) & (channel[None, :] < width)
    own = load_floats(grad, row[:, None] * width + channel[None, :], inside)
    by_kind = tl.zeros((PADDED, CHANNELS), tl.float32)
    for k in range(LINKS):
        at = tl.load(index + row * LINKS + k, row < count, 0).to(tl.int64)[:, None] * width + channel[None, :]
        step = tl.load(steps + row * LINKS + k, row < count, 0).to(tl.int32)
        factor = load_floats(weight, step[:, None] * width + channel[None, :], inside)
        tl.atomic_add(values_grad + at, own * factor, inside, sem="relaxed")
        one_hot = (kind == step[None, :]).to(tl.float32)
        by_kind += tl.dot(one_hot, own * load_floats(values, at, inside), input_precision="ieee")
    written = (kind < KINDS) & (channel[None, :] < width)
    tl.atomic_add(weight_grad + kind * width + channel[None, :], by_kind, written, sem="relaxed")
