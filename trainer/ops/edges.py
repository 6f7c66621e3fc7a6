"""Layers over the links of a graph, which keep as few (q * k, c) tensors as they can.

A linear layer commutes with a gather, so the first layer over a neighbourhood runs once a point. Its value
on each link is then a short sum, which kernels redo whenever they need it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fractalgen.trainer.ops.dense import linear
from fractalgen.trainer.ops.graph import Graph
from fractalgen.trainer.ops.kernels import kernels
from fractalgen.trainer.ops.scaling import Scaling, scaling
from fractalgen.trainer.ops.segments import norm_max


class Edges(NamedTuple):
    """c values on each link of a (q, k) graph with none missing; c is a multiple of 16.

    Edge ``n = i * k + s`` holds ``source[graph.index[i, s]] + target[i] + code[:, n] @ projection + bias``,
    without the terms that are None. All tensors are contiguous.

    Attributes:
        source: (graph.size, c), float32 or bfloat16.
        target: (q, c), in the source's type.
        code: (3, q * k) float32, such as each link's offset.
        projection: (3, c) float32; given with ``code``.
        bias: (c,) float32.
        listed: The source is (q * k, c) instead, and edge n reads its row n.
    """

    graph: Graph
    source: Tensor
    target: Tensor | None = None
    code: Tensor | None = None
    projection: Tensor | None = None
    bias: Tensor | None = None
    listed: bool = False

    @property
    def terms(self) -> tuple[Tensor | None, ...]:
        """The tensors that kernels read."""
        return self.source, self.target, self.code, self.projection


def edge_linear(
    edges: Edges, layer: nn.BatchNorm1d, slope: float, weight: Tensor, bias: Tensor | None = None
) -> Edges:
    """Batch norm over all edges, a leaky ReLU, then a linear layer with a (d, c) float32 weight."""
    device, shape = kernels(edges.source), (edges.graph.index.numel(), edges.source.shape[1])
    norm = scaling(layer, shape, torch.no_grad()(lambda: device.edge_moments(edges)), edges.bias)
    affine = norm.affine().detach()
    active = _Values.apply(edges, norm, affine, slope, norm.weight, norm.bias, *edges.terms)
    with _remade(active, lambda: device.edge_values(edges, affine, slope)):
        return Edges(edges.graph, linear(active, weight), bias=bias, listed=True)


def edge_max(edges: Edges, layer: nn.BatchNorm1d, slope: float) -> Tensor:
    """Batch norm over all edges, a leaky ReLU, then the maximum over each row of the graph: (q, c)."""
    starts = edges.graph.lists.starts
    if edges.listed:
        return norm_max(edges.source, starts, layer, slope, edges.bias)
    unchanged = torch.eye(2, 1, device=starts.device).repeat(1, edges.source.shape[1])
    values = _Values.apply(edges, None, unchanged, 1.0, None, None, *edges.terms)
    with _remade(values, lambda: kernels(starts).edge_values(edges, unchanged, 1.0)):
        return norm_max(values, starts, layer, slope, edges.bias)


def keep(ctx: Any, edges: Edges, *others: Tensor) -> None:
    """Save edges for a backward pass, which frees them."""
    ctx.save_for_backward(*edges.terms, *others)
    ctx.graph, ctx.listed = edges.graph, edges.listed


def kept(ctx: Any) -> tuple[Edges, list[Tensor]]:
    source, target, code, projection, *others = ctx.saved_tensors
    return Edges(ctx.graph, source, target, code, projection, listed=ctx.listed), others


def term_gradients(
    grad: Tensor, edges: Edges, factors: Tensor | None = None, slope: float = 1.0
) -> tuple[Tensor | None, ...]:
    """The gradient of each of ``edges.terms``, from a (q * k, c) one that it may overwrite."""
    others = kernels(grad).edge_backward(grad, edges, factors, slope)
    return grad if edges.listed else kernels(grad).add(grad, edges.graph.reverse), *others


def _remade(values: Tensor, make: Callable[[], Tensor]) -> AbstractContextManager[Any]:
    """Within this context, autograd does not keep ``values`` but makes them again."""
    identity = (values.data_ptr(), values.shape, values.stride())
    return torch.autograd.graph.saved_tensors_hooks(
        lambda saved: None if (saved.data_ptr(), saved.shape, saved.stride()) == identity else saved.detach(),
        lambda saved: make() if saved is None else saved,
    )


class _Values(torch.autograd.Function):
    """Every edge's value, normed and activated. Its one consumer hands back a gradient of its own."""

    @staticmethod
    def forward(
        ctx: Any, edges: Edges, norm: Scaling | None, affine: Tensor, slope: float, *_: Any
    ) -> Tensor:
        keep(ctx, edges, affine)
        ctx.norm, ctx.slope = norm, slope
        return kernels(affine).edge_values(edges, affine, slope)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (edges, (affine,)), norm, grad = kept(ctx), ctx.norm, grad.contiguous()
        if norm is None:
            return *[None] * 6, *term_gradients(grad, edges)
        total, product = kernels(grad).edge_sums(grad, edges, affine, ctx.slope, norm.mean)
        factors = torch.cat([affine, norm.through_statistics(total, product)])
        terms = term_gradients(grad, edges, factors, ctx.slope)
        return *[None] * 4, product * norm.inverse_deviation, total, *terms
