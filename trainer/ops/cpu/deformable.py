"""Aggregation on the CPU by kernel points that lie differently at each centre.

``kernels`` is (q, p, 3) float32 in metres from each centre, with p at most 16. For link j of centre i,
``h[i, j, m] = max(0, 1 - |xyz[j] - centres[i] - kernels[i, m]| / sigma)``. ``MISSING`` links are skipped.
Values are (n, c), with c a multiple of 16. The stencil's own kernel is not read.
"""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.convolution import Stencil
from fractalgen.trainer.ops.cpu import lane_maths, lanes
from fractalgen.trainer.ops.cpu.arrays import inlined, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING

_FAR = 1e18
"""Where the lanes without a kernel point lie."""


def deformed(values: Tensor, kernels: Tensor, stencil: Stencil) -> Tensor:
    """``out[i, m] = sum over j of h[i, j, m] * values[j]``: (q, p, c), in the values' type."""
    out = values.new_empty(*kernels.shape[:2], values.shape[1])
    _deformed(_geometry(kernels, stencil), view(stencil.graph.index), view(values), view(out))
    return out


def deformed_backward(
    grad: Tensor, values: Tensor, kernels: Tensor, stencil: Stencil
) -> tuple[Tensor, Tensor]:
    """From the (q, p, c) gradient of ``deformed``, those of the values and of the kernels.

    A neighbour that lies exactly on a kernel point does not move it.
    """
    values_grad, kernels_grad = torch.empty_like(values), torch.zeros(kernels.shape)
    geometry, lists = _geometry(kernels, stencil), stencil.graph.reverse_rows
    _values_backward(geometry, view(lists.starts), view(lists.rows), view(grad), view(values_grad))
    _kernels_backward(geometry, view(stencil.graph.index), view(grad), view(values), view(kernels_grad))
    return values_grad, kernels_grad


def _geometry(kernels: Tensor, stencil: Stencil) -> tuple:
    planes = np.full((len(kernels), 3, WIDTH), _FAR, np.float32)
    planes[:, :, : kernels.shape[1]] = view(kernels).transpose(0, 2, 1)
    return view(stencil.centres), view(stencil.xyz), planes, np.float32(stencil.sigma)


@inlined
def _reached(geometry: tuple, i: int, j: int, influences: NDArray) -> int:
    """A bit for each kernel point of centre i that reaches point j, whose h is put in ``influences``."""
    centres, xyz, planes, sigma = geometry
    squares = lanes.filled(0.0)
    for axis in range(3):
        apart = lanes.load(planes, (3 * i + axis) * WIDTH) - (xyz[j, axis] - centres[i, axis])
        squares = squares + apart * apart
    lanes.store(influences, 0, 1 - lanes.sqrt(squares) * (1 / sigma))
    return lanes.below(squares, sigma * sigma)


@inlined
def _add_row(sums: NDArray, at: int, values: NDArray, start: int, width: int, weight: float) -> None:
    for channel in range(0, width, WIDTH):
        total = lanes.load(sums, at + channel) + lanes.load(values, start + channel) * weight
        lanes.store(sums, at + channel, total)


@threaded
def _deformed(geometry: tuple, index: NDArray, values: NDArray, out: NDArray) -> None:
    q, points, width = out.shape
    for i in prange(q):
        sums, influences = np.zeros(points * width, np.float32), np.empty(WIDTH, np.float32)
        for j in index[i]:
            hits = _reached(geometry, np.int64(i), np.int64(j), influences) if j != MISSING else 0
            while hits:
                point = lanes.first(hits)
                _add_row(sums, point * width, values, j * width, width, influences[point])
                hits &= hits - 1
        for at in range(0, points * width, WIDTH):
            lanes.store(out, i * points * width + at, lanes.load(sums, at))


@threaded
def _values_backward(geometry: tuple, starts: NDArray, rows: NDArray, grad: NDArray, out: NDArray) -> None:
    _, points, width = grad.shape
    for j in prange(len(out)):
        sums, influences = np.zeros(width, np.float32), np.empty(WIDTH, np.float32)
        for i in rows[starts[j] : starts[j + 1]]:
            hits = _reached(geometry, np.int64(i), np.int64(j), influences)
            while hits:
                point = lanes.first(hits)
                _add_row(sums, 0, grad, (i * points + point) * width, width, influences[point])
                hits &= hits - 1
        for channel in range(0, width, WIDTH):
            lanes.store(out, j * width + channel, lanes.load(sums, channel))


@threaded
def _kernels_backward(geometry: tuple, index: NDArray, grad: NDArray, values: NDArray, out: NDArray) -> None:
    (q, points, width), (centres, xyz, planes, sigma) = grad.shape, geometry
    for i in prange(q):
        influences = np.empty(WIDTH, np.float32)
        for j in index[i]:
            hits = _reached(geometry, np.int64(i), np.int64(j), influences) if j != MISSING else 0
            while hits:
                point, pull = lanes.first(hits), lanes.filled(0.0)
                for channel in range(0, width, WIDTH):
                    g = lanes.load(grad, (i * points + point) * width + channel)
                    pull = pull + g * lanes.load(values, j * width + channel)
                distance = (1 - influences[point]) * sigma
                rate = lane_maths.total(pull) / (distance * sigma) if distance > 0 else 0
                for axis in range(3):
                    out[i, point, axis] += rate * (xyz[j, axis] - centres[i, axis] - planes[i, axis, point])
                hits &= hits - 1
