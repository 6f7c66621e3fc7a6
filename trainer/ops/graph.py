"""Links from points to points: neighbours, cells, and moving features along them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fractalgen.trainer.ops.kernels import kernels
from fractalgen.trainer.ops.layout import MISSING, Lists, Points, Reduction


@dataclass(eq=False)
class Graph:
    """For each of q points, up to k rows of another set of ``size`` points.

    Attributes:
        index: (q, k) int32, contiguous; short rows end in ``MISSING``.
    """

    index: Tensor
    size: int

    @cached_property
    def lists(self) -> Lists:
        q, k = self.index.shape
        return Lists(torch.arange(0, q * k + 1, k, device=self.index.device), self.index.view(-1))

    @cached_property
    def reverse(self) -> Lists:
        """For each of the ``size`` points, the flat places of ``index`` that name it."""
        return kernels(self.index).reverse(self.index, self.size)

    @cached_property
    def reverse_rows(self) -> Lists:
        """For each of the ``size`` points, the rows of ``index`` that name it."""
        k = self.index.shape[1]
        return self.reverse if k == 1 else Lists(self.reverse.starts, self.reverse.rows // k)

    def filled(self) -> "Graph":
        """The graph with each row's first link in place of its missing ones."""
        return Graph(torch.where(self.index == MISSING, self.index[:, :1], self.index), self.size)


def neighbours(queries: Points, support: Points, k: int, radius: float = math.inf) -> Graph:
    """Each query's ``k`` nearest within ``radius``: nearest first, the lower row first among equals."""
    return Graph(kernels(queries.xyz).search(queries, support, k, float(radius)), len(support.xyz))


def subsample(points: Points, cell: float) -> tuple[Points, Graph]:
    """The barycentres of the occupied cells of a grid from (0, 0, 0), and each point's link to its own.

    Cells are ordered by cloud, x, y and z, whatever the order of the points.
    """
    centres, parents, members = kernels(points.xyz).grid(points, cell)
    graph = Graph(parents[:, None], len(centres.xyz))
    graph.reverse = members
    return centres, graph


def gather(values: Tensor, graph: Graph) -> Tensor:
    """(size, c) values along the links of a graph with none missing: (q, k, c)."""
    return _Gather.apply(values, graph).view(*graph.index.shape, values.shape[1])


def reduce(values: Tensor, graph: Graph, how: Reduction) -> Tensor:
    """(size, c) values reduced over each row of links: (q, c), and 0 where a row has none."""
    if how in ("min", "max"):
        return _extreme(values, graph.lists, how)
    total = _Add.apply(values, graph, False)
    return total if how == "sum" else total / (graph.index != MISSING).sum(1, keepdim=True).clamp(min=1)


def pool(values: Tensor, graph: Graph, how: Reduction) -> Tensor:
    """(q, c) values reduced over the points that link to each of ``size``, by one link a point: (size, c)."""
    if how in ("min", "max"):
        return _extreme(values, graph.reverse, how)
    total = _Add.apply(values, graph, True)
    return total if how == "sum" else total / graph.reverse.starts.diff().clamp(min=1)[:, None]


def _extreme(values: Tensor, lists: Lists, how: Reduction) -> Tensor:
    return _Largest.apply(values, lists) if how == "max" else -_Largest.apply(-values, lists)


class _Gather(torch.autograd.Function):
    """Its gradient is a sum over the reversed graph: no atomics, so every run gives the same bits."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        return values.index_select(0, graph.index.view(-1))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return kernels(grad).add(grad, ctx.graph.reverse), None


class _Add(torch.autograd.Function):
    """Sums along a graph's links or against them; each is the other's gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, graph: Graph, against: bool) -> Tensor:
        ctx.graph, ctx.against = graph, against
        return kernels(values).add(values, graph.reverse_rows if against else graph.lists)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Add.apply(grad, ctx.graph, not ctx.against), None, None


class _Largest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, lists: Lists) -> Tensor:
        ctx.save_for_backward(values)
        ctx.lists = lists
        return kernels(values).largest(values, lists)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return kernels(grad).largest_backward(grad, ctx.saved_tensors[0], ctx.lists), None
