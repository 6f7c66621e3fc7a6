"""Passes over ``Edges`` on the CPU, whose values are made in registers and never stored.

With e the value of an edge as ``Edges`` defines it, less its ``bias``, which no kernel reads. All arithmetic
is float32; (c,) and (m, c) parameters are float32; c is a multiple of 16.
"""

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.trainer.ops.cpu import lane_maths, lanes
from fractalgen.trainer.ops.cpu.arrays import inlined, threaded, view
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.edges import Edges

CHUNK = 32
"""Rows of the graph that a thread takes at a time."""


def edge_values(edges: Edges, affine: Tensor, slope: float) -> Tensor:
    """``leaky_relu(e * affine[0] + affine[1], slope)``: (q * k, c), in the source's type."""
    out = edges.source.new_empty(edges.graph.index.numel(), edges.source.shape[1])
    _values(terms(edges), view(affine), np.float32(slope), view(out))
    return out


def edge_moments(edges: Edges) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of e over all edges, by channel, in float32."""
    pivot, sums = (
        edges.source[0 if edges.listed else edges.graph.index[0, 0]].float(),
        _partial_sums(edges, 2),
    )
    if edges.target is not None:
        pivot = pivot + edges.target[0]
    _sums(terms(edges), view(edges.source[:0]), view(pivot[None]), np.float32(1), view(pivot), sums)
    shift, square = torch.from_numpy(sums.sum(0, dtype=np.float64)) / edges.graph.index.numel()
    return pivot + shift.float(), (square - shift * shift).clamp(min=0).float()


def edge_sums(
    grad: Tensor, edges: Edges, affine: Tensor, slope: float, mean: Tensor
) -> tuple[Tensor, Tensor]:
    """The float32 sums by channel of ``inner`` and of ``inner * (e - mean)``, from a (q * k, c) gradient.

    ``inner = grad * (1 if e * affine[0] + affine[1] > 0 else slope)``.
    """
    sums = _partial_sums(edges, 2)
    _sums(terms(edges), view(grad), view(affine), np.float32(slope), view(mean), sums)
    total, product = torch.from_numpy(sums.sum(0))
    return total, product


def edge_backward(
    grad: Tensor, edges: Edges, factors: Tensor | None, slope: float
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """From the (q * k, c) gradient of e, those of the target, code and projection; None for any it lacks.

    With (4, c) ``factors``, ``grad`` is first overwritten by ``inner * factors[0] + e * factors[2] +
    factors[3]``, where ``inner`` is that of ``edge_sums`` under the affine ``factors[:2]``.
    """
    arrays = terms(edges)
    target = torch.empty_like(edges.source[:0] if edges.target is None else edges.target)
    code, sums = np.empty_like(arrays[3]), _partial_sums(edges, len(arrays[3]))
    listed_factors = np.empty((0, 0), np.float32) if factors is None else view(factors)
    _backward(arrays, view(grad), listed_factors, np.float32(slope), view(target), code, sums)
    target_grad = None if edges.target is None else target
    if edges.code is None:
        return target_grad, None, None
    return target_grad, torch.from_numpy(code), torch.from_numpy(sums.sum(0))


def terms(edges: Edges) -> tuple:
    """The arrays that ``value`` reads; those that the edges lack are empty."""
    nothing = np.empty((0, 0), np.float32)
    return (
        view(edges.graph.index),
        view(edges.source),
        view(edges.source[:0] if edges.target is None else edges.target),
        nothing if edges.code is None else view(edges.code),
        nothing if edges.projection is None else view(edges.projection),
        edges.listed,
    )


def _partial_sums(edges: Edges, count: int) -> NDArray[np.float32]:
    return np.zeros((-(-len(edges.graph.index) // CHUNK), count, edges.source.shape[1]), np.float32)


@inlined
def value(arrays: tuple, i: int, slot: int, channel: int) -> object:
    """Sixteen channels of e."""
    index, source, target, code, projection, listed = arrays
    width, edge = source.shape[1], np.uint64(i * index.shape[1] + slot)
    row = np.int64(edge) if listed else np.int64(index[np.uint64(i), np.uint64(slot)])
    out = lanes.load(source, row * width + channel)
    if len(target):
        out = out + lanes.load(target, i * width + channel)
    if len(code):
        for axis in range(3):
            out = out + lanes.load(projection, axis * width + channel) * code[axis, edge]
    return out


@threaded
def _values(arrays: tuple, affine: NDArray, slope: np.float32, out: NDArray) -> None:
    (q, k), width = arrays[0].shape, out.shape[1]
    for i in prange(q):
        for channel in range(0, width, WIDTH):
            scale, shift = lanes.load(affine, channel), lanes.load(affine, width + channel)
            for slot in range(k):
                e = value(arrays, np.int64(i), slot, channel) * scale + shift
                lanes.store(out, (i * k + slot) * width + channel, lanes.where_positive(e, e, e * slope))


@threaded
def _sums(
    arrays: tuple, grad: NDArray, affine: NDArray, slope: np.float32, mean: NDArray, sums: NDArray
) -> None:
    """Without a gradient, ``e - mean`` takes the place of ``inner``."""
    (q, k), width = arrays[0].shape, len(mean)
    for chunk in prange(len(sums)):
        for channel in range(0, width, WIDTH):
            centre, total, product = lanes.load(mean, channel), lanes.filled(0.0), lanes.filled(0.0)
            for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, q)):
                for slot in range(k):
                    e = value(arrays, i, slot, channel)
                    inner = e - centre
                    if len(grad):
                        active = e * lanes.load(affine, channel) + lanes.load(affine, width + channel)
                        inner = lanes.load(grad, (i * k + slot) * width + channel)
                        inner = inner * lanes.where_positive(active, 1.0, slope)
                    total, product = total + inner, product + inner * (e - centre)
            lanes.store(sums, 2 * chunk * width + channel, total)
            lanes.store(sums, (2 * chunk + 1) * width + channel, product)


@threaded
def _backward(
    arrays: tuple,
    grad: NDArray,
    factors: NDArray,
    slope: np.float32,
    target_grad: NDArray,
    code_grad: NDArray,
    sums: NDArray,
) -> None:
    (q, k), width, code, projection = arrays[0].shape, grad.shape[1], arrays[3], arrays[4]
    for chunk in prange(len(sums)):
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, q)):
            for channel in range(0, width, WIDTH):
                total = x = y = z = lanes.filled(0.0)
                for slot in range(k):
                    edge = i * k + slot
                    g = lanes.load(grad, edge * width + channel)
                    if len(factors):
                        e, scale = value(arrays, i, slot, channel), lanes.load(factors, channel)
                        active = e * scale + lanes.load(factors, width + channel)
                        g = g * scale * lanes.where_positive(active, 1.0, slope)
                        g = g + e * lanes.load(factors, 2 * width + channel)
                        g = g + lanes.load(factors, 3 * width + channel)
                        lanes.store(grad, edge * width + channel, g)
                    total = total + g
                    if len(code):
                        at = np.uint64(edge)
                        x, y, z = x + g * code[0, at], y + g * code[1, at], z + g * code[2, at]
                if len(target_grad):
                    lanes.store(target_grad, i * width + channel, total)
                if len(code):
                    place = 3 * chunk * width + channel
                    lanes.store(sums, place, lanes.load(sums, place) + x)
                    lanes.store(sums, place + width, lanes.load(sums, place + width) + y)
                    lanes.store(sums, place + 2 * width, lanes.load(sums, place + 2 * width) + z)
            if len(code):
                for edge in range(i * k, (i + 1) * k):
                    _project(grad, edge, projection, code_grad)


@inlined
def _project(grad: NDArray, edge: int, projection: NDArray, out: NDArray) -> None:
    width = grad.shape[1]
    x = y = z = lanes.filled(0.0)
    for channel in range(0, width, WIDTH):
        g = lanes.load(grad, edge * width + channel)
        x = x + g * lanes.load(projection, channel)
        y = y + g * lanes.load(projection, width + channel)
        z = z + g * lanes.load(projection, 2 * width + channel)
    out[0, edge], out[1, edge], out[2, edge] = lane_maths.total(x), lane_maths.total(y), lane_maths.total(z)
