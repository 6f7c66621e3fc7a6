import math

import pytest
import torch

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference

RAGGED = (150, 1, 2, 0, 7, 300)


@pytest.mark.parametrize(("k", "radius"), [(1, math.inf), (16, math.inf), (14, 0.6), (44, 1.5), (3, 0.05)])
def test_neighbours_match_a_kd_tree_on_ragged_clouds(clouds, k, radius):
    queries, support = clouds(40, 3, 1, 2, 0, 60, seed=1), clouds(*RAGGED)
    found = ops.neighbours(queries, support, k, radius).index
    assert torch.equal(found, reference.neighbours(queries, support, k, radius).index)


def test_duplicates_are_listed_by_row(clouds):
    points = clouds(200)
    points.xyz[20:] = points.xyz[20].clone()
    assert ops.neighbours(points, points, 5).index[100].tolist() == [20, 21, 22, 23, 24]


def test_far_strays_find_their_neighbours(clouds):
    points = clouds(100)
    points.xyz[0, 0], points.xyz[1, 2] = 300, -200
    assert torch.equal(ops.neighbours(points, points, 4).index, reference.neighbours(points, points, 4).index)


@pytest.mark.parametrize("cell", [0.01, 0.5, 100.0])
def test_subsampling_gives_the_barycentres(clouds, cell):
    points = clouds(*RAGGED)
    (centres, graph), (expected, expected_graph) = (
        ops.subsample(points, cell),
        reference.subsample(points, cell),
    )
    assert torch.equal(graph.index, expected_graph.index)
    assert torch.equal(centres.offsets, expected.offsets)
    torch.testing.assert_close(centres.xyz, expected.xyz)
    torch.testing.assert_close(ops.pool(points.xyz, graph, "mean"), expected.xyz)


def test_subsampling_ignores_the_order_of_points(clouds):
    points = clouds(900)
    shuffled = points._replace(xyz=points.xyz[torch.randperm(900)])
    assert torch.equal(ops.subsample(points, 0.7)[0].xyz, ops.subsample(shuffled, 0.7)[0].xyz)


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("width", [1, 35])
def test_reductions_match_in_value_and_gradient(clouds, agree, how, width):
    points = clouds(*RAGGED)
    near = ops.neighbours(clouds(40, 3, 1, 2, 0, 60, seed=1), points, 6, 0.5)
    cells = ops.subsample(points, 0.8)[1]
    shape = (len(points.xyz), width)
    agree(lambda x: ops.reduce(x, near, how), lambda x: reference.reduce(x, near, how), shape)
    agree(lambda x: ops.pool(x, cells, how), lambda x: reference.pool(x, cells, how), shape)


def test_equal_maxima_take_one_gradient_between_them(clouds, device):
    points = clouds(30)
    values = torch.ones(30, 16, device=device, requires_grad=True)
    ops.reduce(values, ops.neighbours(points, points, 4), "max").sum().backward()
    assert torch.equal(values.grad, torch.ones_like(values))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_gathering_matches_in_value_and_gradient(clouds, agree, dtype, tolerance):
    points = clouds(50, 2, 20)
    graph = ops.neighbours(points, points, 5).filled()
    fast, plain = (lambda x, module=module: module.gather(x, graph) for module in (ops, reference))
    agree(fast, plain, (72, 20), dtype=dtype, tolerance=tolerance)
