"""Depthwise convolution over the links between voxels, on the CPU. Channels come in multiples of 16."""

import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.cpu.voxels import LINKS


def depthwise(values: Tensor, weight: Tensor, index: Tensor, steps: Tensor) -> Tensor:
    """``out[i] = sum over k of values[index[i, k]] * weight[steps[i, k]]``, accumulated in float32."""
    out = torch.empty_like(values)
    _depthwise(view(values), view(weight), view(index), view(steps), view(out))
    return out


def depthwise_backward(
    grad: Tensor, values: Tensor, weight: Tensor, index: Tensor, steps: Tensor
) -> tuple[Tensor, Tensor]:
    """The float32 gradients of the values and of the weight."""
    grads = torch.zeros(values.shape), torch.zeros(weight.shape)
    _depthwise_backward(*map(view, (grad, values, weight, index, steps, *grads)))
    return grads


@threaded
def _depthwise(values: NDArray, weight: NDArray, index: NDArray, steps: NDArray, out: NDArray) -> None:
    width = values.shape[1]
    for i in prange(len(values)):
        for channel in range(0, width, WIDTH):
            total = lanes.filled(0.0)
            for k in range(LINKS):
                factor = lanes.load(weight, steps[i, k] * width + channel)
                total = total + lanes.load(values, index[i, k] * width + channel) * factor
            lanes.store(out, i * width + channel, total)


@threaded
def _depthwise_backward(
    grad: NDArray,
    values: NDArray,
    weight: NDArray,
    index: NDArray,
    steps: NDArray,
    values_grad: NDArray,
    weight_grad: NDArray,
) -> None:
    """Threads own channels, so no two add to one number."""
    width = values.shape[1]
    for block in prange(width // WIDTH):
        channel = block * WIDTH
        for i in range(len(values)):
            own = lanes.load(grad, i * width + channel)
            for k in range(LINKS):
                at, step = index[i, k] * width + channel, steps[i, k] * width + channel
                lanes.store(values_grad, at, lanes.load(values_grad, at) + own * lanes.load(weight, step))
                lanes.store(weight_grad, step, lanes.load(weight_grad, step) + own * lanes.load(values, at))
