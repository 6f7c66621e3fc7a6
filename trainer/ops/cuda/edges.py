"""Passes over ``Edges`` on CUDA, whose values are made in registers and never stored.

A program holds a tile of (rows of the graph, channels) and walks the rows' links together. e, the types and
the shapes are as in ``cpu.edges``.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from fractalgen.trainer.ops.cuda.launch import (
    Kernel,
    block_and_channels,
    blocks,
    by_channel,
    channel_block,
    load_floats,
)
from fractalgen.trainer.ops.cuda.norm import about_pivot, store_sums
from fractalgen.trainer.ops.edges import Edges

TILE = 1024
"""Half the usual, as these kernels hold several."""


def edge_values(edges: Edges, affine: Tensor, slope: float) -> Tensor:
    """``leaky_relu(e * affine[0] + affine[1], slope)``: (q * k, c), in the source's type."""
    out = edges.source.new_empty(edges.graph.index.numel(), edges.source.shape[1])
    _over_edges(_edge_values, edges, affine, float(slope), out)
    return out


def edge_moments(edges: Edges) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of e over all edges, by channel, in float32."""
    first = edges.source[:1] if edges.listed else edges.source.index_select(0, edges.graph.index[0, :1])
    pivot = first[0].float() if edges.target is None else first[0].float() + edges.target[0]
    sums = _partial_sums(edges, 2)
    _over_edges(_edge_sums, edges, None, None, 1.0, pivot, sums)
    return about_pivot(pivot, sums, edges.graph.index.numel())


def edge_sums(
    grad: Tensor, edges: Edges, affine: Tensor, slope: float, mean: Tensor
) -> tuple[Tensor, Tensor]:
    """The float32 sums by channel of ``inner`` and of ``inner * (e - mean)``, from a (q * k, c) gradient.

    ``inner = grad * (1 if e * affine[0] + affine[1] > 0 else slope)``.
    """
    sums = _partial_sums(edges, 2)
    _over_edges(_edge_sums, edges, grad, affine, float(slope), mean, sums)
    total, product = sums.sum(0)
    return total, product


def edge_backward(
    grad: Tensor, edges: Edges, factors: Tensor | None, slope: float
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """From the (q * k, c) gradient of e, those of the target, code and projection; None for any it lacks.

    With (4, c) ``factors``, ``grad`` is first overwritten by ``inner * factors[0] + e * factors[2] +
    factors[3]``, where ``inner`` is that of ``edge_sums`` under the affine ``factors[:2]``.
    """
    target, width = None if edges.target is None else torch.empty_like(edges.target), grad.shape[1]
    if edges.code is None:
        if factors is not None or target is not None:
            _over_edges(_edge_backward, edges, grad, factors, float(slope), target, None, None)
        return target, None, None
    code = edges.code.new_empty(blocks(width, channel_block(width)), *edges.code.shape)
    sums = _partial_sums(edges, 3)
    _over_edges(_edge_backward, edges, grad, factors, float(slope), target, code, sums)
    return target, code.sum(0), sums.sum(0)


def terms(edges: Edges) -> tuple[Any, ...]:
    """The first arguments of every kernel over edges. The index is None if they are listed."""
    index = edges.graph.index
    return *edges.terms, None if edges.listed else index, *index.shape, edges.source.shape[1]


def _over_edges(kernel: Kernel, edges: Edges, *arguments: Any) -> None:
    width = edges.source.shape[1]
    channels = channel_block(width)
    programs = blocks(len(edges.graph.index), TILE // channels) * blocks(width, channels)
    kernel(programs, *terms(edges), *arguments, ROWS=TILE // channels, CHANNELS=channels)


def _partial_sums(edges: Edges, count: int) -> Tensor:
    width = edges.source.shape[1]
    chunks = blocks(len(edges.graph.index), TILE // channel_block(width))
    return edges.source.new_empty(chunks, count, width, dtype=torch.float32)


@triton.jit
def open_tile(
    target: tl.tensor,
    projection: tl.tensor,
    row: tl.tensor,
    channel: tl.tensor,
    q: tl.tensor,
    width: tl.tensor,
) -> tuple[tl.tensor, tl.tuple]:
    """Which of a tile of (rows, 1) by (channels,) exists, and what is the same for all of a row's links."""
    inside = (row < q) & (channel[None, :] < width)
    zeros = tl.zeros((1, channel.shape[0]), tl.float32)
    own, x, y, z = zeros, zeros, zeros, zeros
    if target is not None:
        own = load_floats(target, row * width + channel[None, :], inside)
    if projection is not None:
        x, y = by_channel(projection, channel, width), by_channel(projection + width, channel, width)
        z = by_channel(projection + 2 * width, channel, width)
    return inside, (channel[None, :], width, inside, own, x, y, z)


@triton.jit
def _load_code(code: tl.tensor, edge: tl.tensor, count: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    at, exists = code + edge, edge < count
    return (
        tl.load(at, exists, 0.0),
        tl.load(at + count, exists, 0.0),
        tl.load(at + count + count, exists, 0.0),
    )


@triton.jit
def value(
    source: tl.tensor, code: tl.tensor, index: tl.tensor, tile: tl.tuple, edge: tl.tensor, count: tl.tensor
) -> tl.tensor:
    """e of (rows, 1) among ``count`` edges; 0 outside the tile."""
    channel, width, inside, own, x, y, z = tile
    row = edge
    if index is not None:
        row = tl.load(index + edge, edge < count, 0).to(tl.int64)
    e = load_floats(source, row * width + channel, inside) + own
    if code is not None:
        dx, dy, dz = _load_code(code, edge, count)
        e = e + x * dx + y * dy + z * dz
    return e


@Kernel
def _edge_values(
    source: tl.tensor,
    target: tl.tensor,
    code: tl.tensor,
    projection: tl.tensor,
    index: tl.tensor,
    q: tl.int64,
    k: tl.int64,
    width: tl.int32,
    affine: tl.tensor,
    slope: tl.float32,
    out: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    block, channel = block_and_channels(width, CHANNELS)
    row = block * ROWS + tl.arange(0, ROWS)[:, None]
    inside, tile = open_tile(target, projection, row, channel, q, width)
    scale, shift = by_channel(affine, channel, width), by_channel(affine + width, channel, width)
    for slot in range(k):
        edge = row * k + slot
        active = value(source, code, index, tile, edge, q * k) * scale + shift
        tl.store(out + edge * width + channel[None, :], tl.where(active > 0, active, active * slope), inside)


@Kernel
def _edge_sums(
    source: tl.tensor,
    target: tl.tensor,
    code: tl.tensor,
    projection: tl.tensor,
    index: tl.tensor,
    q: tl.int64,
    k: tl.int64,
    width: tl.int32,
    grad: tl.tensor,
    affine: tl.tensor,
    slope: tl.float32,
    mean: tl.tensor,
    sums: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """Without a gradient, ``e - mean`` takes the place of ``inner``."""
    block, channel = block_and_channels(width, CHANNELS)
    row = block * ROWS + tl.arange(0, ROWS)[:, None]
    inside, tile = open_tile(target, projection, row, channel, q, width)
    centre = by_channel(mean, channel, width)
    if grad is not None:
        scale, shift = by_channel(affine, channel, width), by_channel(affine + width, channel, width)
    total, product = tl.zeros((ROWS, CHANNELS), tl.float32), tl.zeros((ROWS, CHANNELS), tl.float32)
    for slot in range(k):
        edge = row * k + slot
        e = value(source, code, index, tile, edge, q * k)
        if grad is None:
            inner = tl.where(inside, e - centre, 0.0)
        else:
            inner = load_floats(grad, edge * width + channel[None, :], inside)
            inner *= tl.where(e * scale + shift > 0, 1.0, slope)
        total += inner
        product += inner * (e - centre)
    store_sums(sums, 2 * block, channel, width, total)
    store_sums(sums, 2 * block + 1, channel, width, product)


@Kernel
def _edge_backward(
    source: tl.tensor,
    target: tl.tensor,
    code: tl.tensor,
    projection: tl.tensor,
    index: tl.tensor,
    q: tl.int64,
    k: tl.int64,
    width: tl.int32,
    grad: tl.tensor,
    factors: tl.tensor,
    slope: tl.float32,
    target_grad: tl.tensor,
    code_grad: tl.tensor,
    sums: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """``code_grad`` has a (3, q * k) part for each block of channels, and ``sums`` one for each of rows."""
    block, channel = block_and_channels(width, CHANNELS)
    row, count = block * ROWS + tl.arange(0, ROWS)[:, None], q * k
    inside, tile = open_tile(target, projection, row, channel, q, width)
    if factors is not None:
        scale, shift = by_channel(factors, channel, width), by_channel(factors + width, channel, width)
        by_value = by_channel(factors + 2 * width, channel, width)
        constant = by_channel(factors + 3 * width, channel, width)
    part = count * 3 * (tl.program_id(0) % tl.cdiv(width, CHANNELS))
    total = tl.zeros((ROWS, CHANNELS), tl.float32)
    by_x, by_y, by_z = total, total, total
    for slot in range(k):
        edge = row * k + slot
        at = edge * width + channel[None, :]
        g = load_floats(grad, at, inside)
        if factors is not None:
            e = value(source, code, index, tile, edge, count)
            g = g * scale * tl.where(e * scale + shift > 0, 1.0, slope) + e * by_value + constant
            tl.store(grad + at, g, inside)
        total += g
        if code is not None:
            dx, dy, dz = _load_code(code, edge, count)
            by_x, by_y, by_z = by_x + g * dx, by_y + g * dy, by_z + g * dz
            _, _, _, _, x, y, z = tile
            tl.store(code_grad + part + edge, tl.sum(g * x, 1)[:, None], row < q)
            tl.store(code_grad + part + count + edge, tl.sum(g * y, 1)[:, None], row < q)
            tl.store(code_grad + part + 2 * count + edge, tl.sum(g * z, 1)[:, None], row < q)
    if target is not None:
        tl.store(target_grad + row * width + channel[None, :], total, inside)
    if code is not None:
        store_sums(sums, 3 * block, channel, width, by_x)
        store_sums(sums, 3 * block + 1, channel, width, by_y)
        store_sums(sums, 3 * block + 2, channel, width, by_z)
