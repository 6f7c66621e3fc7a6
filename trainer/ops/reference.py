"""Each operation in plain torch and SciPy: what tests check values against and benchmarks time against."""

import math
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any
from unittest import mock

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from fractalgen.trainer import ops
from fractalgen.trainer.ops import MISSING, Graph, Points, Stencil
from fractalgen.trainer.ops.layout import Reduction


def injected() -> AbstractContextManager[Any]:
    """Within this context, models run on the reference operations."""
    operations = {name: globals()[name] for name in ops.__all__ if name.islower()}
    return mock.patch.multiple(ops, **operations)


def neighbours(queries: Points, support: Points, k: int, radius: float = math.inf) -> Graph:
    index = np.full((len(queries.xyz), k), MISSING, np.int32)
    asked, known = queries.xyz.cpu().numpy(), support.xyz.cpu().numpy()
    for (a, b), (lo, hi) in zip(
        pairwise(queries.offsets.tolist()), pairwise(support.offsets.tolist()), strict=True
    ):
        tree = KDTree(known[lo:hi])
        _, rows = tree.query(
            asked[a:b], range(1, k + 1), distance_upper_bound=radius, workers=torch.get_num_threads()
        )
        index[a:b] = np.where(rows < hi - lo, rows + lo, MISSING)
    return Graph(torch.from_numpy(index).to(queries.xyz.device), len(known))


def subsample(points: Points, cell: float) -> tuple[Points, Graph]:
    keys, owners = points.owners(), points.owners()
    for column in (points.xyz * (1 / cell)).floor().long().T:
        keys = keys * (column.max() - column.min() + 1) + column - column.min()
    cells, parents = keys.unique(return_inverse=True)
    graph = Graph(parents.int()[:, None], len(cells))
    clouds = owners.new_empty(len(cells)).scatter_(0, parents, owners)
    offsets = torch.searchsorted(clouds, torch.arange(len(points.offsets), device=clouds.device))
    return Points(pool(points.xyz.double(), graph, "mean").float(), offsets), graph


def gather(values: Tensor, graph: Graph) -> Tensor:
    return values[graph.index.long()]


def reduce(values: Tensor, graph: Graph, how: Reduction) -> Tensor:
    linked, rows = (graph.index != MISSING)[..., None], gather(values, graph)
    if how in ("sum", "mean"):
        total = (rows * linked).sum(1)
        return total if how == "sum" else total / linked.sum(1).clamp(min=1)
    sign = 1 if how == "max" else -1
    return sign * (sign * rows).masked_fill(~linked, -math.inf).max(1).values.masked_fill(~linked[:, 0], 0)


def pool(values: Tensor, graph: Graph, how: Reduction) -> Tensor:
    name = {"min": "amin", "max": "amax"}.get(how, how)
    out = values.new_zeros(graph.size, values.shape[1])
    return out.scatter_reduce(0, graph.index.long().expand_as(values), values, name, include_self=False)


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.linear(values, weight.to(values.dtype), None if bias is None else bias.to(values.dtype))


def norm(values: Tensor, layer: nn.BatchNorm1d, slope: float = 1.0, residual: Tensor | None = None) -> Tensor:
    state = (layer.running_mean, layer.running_var, layer.weight, layer.bias)
    out = functional.batch_norm(
        values, *state, layer.training and len(values) > 1, layer.momentum or 0.0, layer.eps
    )
    return functional.leaky_relu(out if residual is None else out + residual, slope)


def kpconv(values: Tensor, weight: Tensor, stencil: Stencil) -> Tensor:
    offsets = gather(stencil.xyz, stencil.graph) - stencil.centres[:, None]
    distances = (offsets[:, None] - stencil.kernel[:, None]).norm(dim=3)
    influences = (1 - distances / stencil.sigma).clamp(min=0) * (stencil.graph.index != MISSING)[:, None]
    sums = influences.to(values.dtype) @ gather(values, stencil.graph)
    return sums.flatten(1) @ weight.flatten(0, 1).to(values.dtype)
