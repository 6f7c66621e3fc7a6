"""Depthwise convolution over the links between voxels, on CUDA."""

import torch
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import Kernel, block_and_channels, blocks, load_floats, power_of_two

_ROWS, _CHANNELS = 64, 32
_CHUNK = tl.constexpr(512)
"""The rows whose share of the weight's gradient one program sums."""
_BACKWARD_ROWS = 32


def depthwise(values: Tensor, weight: Tensor, index: Tensor, steps: Tensor) -> Tensor:
    """``out[i] = sum over k of values[index[i, k]] * weight[steps[i, k]]``, accumulated in float32."""
    (count, width), out = values.shape, torch.empty_like(values)
    programs = blocks(count, _ROWS) * blocks(width, _CHANNELS)
    shape = {"LINKS": index.shape[1], "ROWS": _ROWS, "CHANNELS": _CHANNELS}
    _depthwise(programs, values, weight, index, steps, out, count, width, **shape)
    return out


def depthwise_backward(
    grad: Tensor, values: Tensor, weight: Tensor, index: Tensor, steps: Tensor
) -> tuple[Tensor, Tensor]:
    """The float32 gradients of the values and of the weight, whose rows are grouped by link."""
    (count, width), links = values.shape, index.shape[1]
    grads = torch.zeros_like(values, dtype=torch.float32), torch.zeros_like(weight)
    kinds = len(weight) // links
    _depthwise_backward(
        blocks(count, _CHUNK.value) * links * blocks(width, _CHANNELS),
        *(values, weight, index, steps, grad, *grads, count, width),
        LINKS=links,
        ROWS=_BACKWARD_ROWS,
        CHANNELS=_CHANNELS,
        KINDS=kinds,
        PADDED=power_of_two(kinds),
    )
    return grads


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
    """A program takes one link of a chunk of rows, and sums the weight's gradient for its few kinds."""
    block, channel = block_and_channels(width, CHANNELS)
    chunk, link, kind = block // LINKS, block % LINKS, tl.arange(0, PADDED)
    by_kind = tl.zeros((PADDED, ROWS, CHANNELS), tl.float32)
    for first in range(chunk * _CHUNK, tl.minimum((chunk + 1) * _CHUNK, count), ROWS):
        row = first + tl.arange(0, ROWS)[:, None]
        inside = (row < count) & (channel[None, :] < width)
        own = load_floats(grad, row * width + channel[None, :], inside)
        at = tl.load(index + row * LINKS + link, row < count, 0).to(tl.int64) * width + channel[None, :]
        step = tl.load(steps + row * LINKS + link, row < count, 0).to(tl.int32)
        factor = load_floats(weight, step * width + channel[None, :], inside)
        tl.atomic_add(values_grad + at, own * factor, inside, sem="relaxed")
        chosen = (step % KINDS)[None, :, :] == kind[:, None, None]
        by_kind += tl.where(chosen, (own * load_floats(values, at, inside))[None, :, :], 0.0)
    written = (kind[:, None] < KINDS) & (channel[None, :] < width)
    place = (link * KINDS + kind[:, None]) * width + channel[None, :]
    tl.atomic_add(weight_grad + place, tl.sum(by_kind, 1), written, sem="relaxed")
