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
from fractalgen.trainer.ops import MISSING, Edges, Graph, Neighbourhoods, Points, Stencil
from fractalgen.trainer.ops.layout import Reduction
from fractalgen.trainer.ops.sampling import INTERPOLATED, TOUCHING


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
    return deformable_kpconv(values, weight, torch.zeros_like(stencil.kernel), stencil)


def deformable_kpconv(values: Tensor, weight: Tensor, shifts: Tensor, stencil: Stencil) -> Tensor:
    offsets = gather(stencil.xyz, stencil.graph) - stencil.centres[:, None]
    distances = (offsets[:, None] - (stencil.kernel + shifts).unsqueeze(-2)).norm(dim=3)
    influences = (1 - distances / stencil.sigma).clamp(min=0) * (stencil.graph.index != MISSING)[:, None]
    sums = influences.to(values.dtype) @ gather(values, stencil.graph)
    return sums.flatten(1) @ weight.flatten(0, 1).to(values.dtype)


def farthest(points: Points, counts: Tensor) -> Points:
    samples = []
    for cloud, count in zip(points.xyz.split(points.offsets.diff().tolist()), counts.tolist(), strict=True):
        planes, squares = cloud.T.contiguous(), cloud.new_full((len(cloud),), math.inf)
        for _ in range(min(count, len(cloud))):
            row = squares.argmax(0, keepdim=True)
            x, y, z = (planes - planes[:, row]).square()
            squares = torch.minimum(squares, x + y + z).index_fill_(0, row, -1)
        samples.append(cloud[squares < 0])
    return Points(torch.cat(samples), counts.new_tensor([0, *map(len, samples)]).cumsum(0))


def feature_neighbours(values: Tensor, offsets: Tensor, k: int) -> Graph:
    index = torch.full((len(values), k), MISSING, dtype=torch.int32, device=values.device)
    for lo, hi in pairwise(offsets.tolist()):
        cloud = values[lo:hi].detach().float()
        scores = torch.addmm(cloud.square().sum(1) / -2, cloud, cloud.T)
        index[lo:hi, : hi - lo] = scores.topk(min(k, hi - lo)).indices + lo
    return Graph(index, len(values))


def link_offsets(centres: Points, support: Points, graph: Graph) -> Tensor:
    return (gather(support.xyz, graph) - centres.xyz[:, None]).flatten(0, 1).T


def interpolate(values: Tensor, known: Points, wanted: Points, power: int) -> Tensor:
    graph = neighbours(wanted, known, INTERPOLATED)
    distances = (gather(known.xyz, graph) - wanted.xyz[:, None]).norm(dim=2)
    weights = (graph.index != MISSING) / (distances + TOUCHING) ** power
    return (gather(values, graph) * (weights / weights.sum(1, keepdim=True)).to(values.dtype)[..., None]).sum(
        1
    )


def members(starts: Tensor, rows: int) -> Graph:
    return Graph(torch.repeat_interleave(starts.diff(), output_size=rows).int()[:, None], len(starts) - 1)


def segment(values: Tensor, starts: Tensor, how: Reduction) -> Tensor:
    return pool(values, members(starts, len(values)), how)


def norm_max(
    values: Tensor, starts: Tensor, layer: nn.BatchNorm1d, slope: float, bias: Tensor | None = None
) -> Tensor:
    active = norm(values if bias is None else values + bias.to(values.dtype), layer, slope)
    return torch.stack([run.max(0).values for run in active.split(starts.diff().tolist())])


def edge_linear(
    edges: Edges, layer: nn.BatchNorm1d, slope: float, weight: Tensor, bias: Tensor | None = None
) -> Edges:
    active = norm(_on_edges(edges).flatten(0, 1), layer, slope)
    return Edges(edges.graph, linear(active, weight, bias), listed=True)


def edge_max(edges: Edges, layer: nn.BatchNorm1d, slope: float) -> Tensor:
    values = _on_edges(edges)
    return norm(values.flatten(0, 1), layer, slope).view(values.shape).max(1).values


def position_code(near: Neighbourhoods, first: nn.Linear, layer: nn.BatchNorm1d) -> Tensor:
    return norm(linear(near.offsets.T, first.weight, first.bias), layer, 0.0).T


def vector_attention(
    relations: Edges, values: Edges, norms: tuple[nn.BatchNorm1d, ...], linears: tuple[nn.Linear, ...]
) -> Tensor:
    for layer, step in zip(norms, linears, strict=True):
        relations = edge_linear(relations, layer, 0.0, step.weight, step.bias)
    weights = _on_edges(relations).softmax(1)
    return (_on_edges(values).unflatten(2, (-1, weights.shape[2])) * weights[:, :, None]).sum(1).flatten(1)


def _on_edges(edges: Edges) -> Tensor:
    """(q, k, c)."""
    shape, kind = edges.graph.index.shape, edges.source.dtype
    values = edges.source.unflatten(0, shape) if edges.listed else gather(edges.source, edges.graph)
    if edges.target is not None:
        values = values + edges.target[:, None]
    if edges.code is not None and edges.projection is not None:
        values = values + (edges.code.T.to(kind) @ edges.projection.to(kind)).unflatten(0, shape)
    return values if edges.bias is None else values + edges.bias.to(kind)


def depthwise(values: Tensor, weight: Tensor, voxels: ops.Voxels) -> Tensor:
    return (values[voxels.links.long()] * weight[voxels.steps.long()]).sum(1).to(values.dtype)


voxel_pyramid = ops.voxel_pyramid
"""It has no gradient, and its tests compare its numbers with NumPy's one by one."""
