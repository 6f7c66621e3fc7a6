"""What is particular to the Triton kernels. The other tests here check them too, through ``device``."""

import inspect
import math
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from unittest import mock

import pytest
import torch

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer import ops
from fractalgen.trainer.models import BACKBONES
from fractalgen.trainer.ops import cpu, kernels, reference
from fractalgen.trainer.ops.layout import Lists

triton = pytest.importorskip("triton")

from fractalgen.trainer.ops import cuda  # noqa: E402
from fractalgen.trainer.ops.cuda.columns import columns  # noqa: E402

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_triton = pytest.mark.parametrize(
    "device", ["interpreted", pytest.param("cuda", marks=needs_gpu)], indirect=True
)


def distance(ours, theirs):
    return float((ours.cpu().float() - theirs.float()).norm() / theirs.float().norm())


def test_both_devices_have_the_same_functions():
    assert cuda.__all__ == cpu.__all__
    for name in cpu.__all__:
        ours, theirs = (list(inspect.signature(getattr(module, name)).parameters) for module in (cuda, cpu))
        assert ours == theirs, name


def test_missing_triton_names_the_remedy():
    with (
        mock.patch.dict(sys.modules, {"triton.runtime": None}),
        pytest.raises(FractalgenError, match=r"pip install triton.*--device cpu"),
    ):
        kernels.backend.__wrapped__("cuda")


@pytest.mark.parametrize(
    "failure", [RuntimeError("Failed to find\nC compiler."), subprocess.CalledProcessError(1, ["gcc"])]
)
def test_a_missing_compiler_names_the_remedy_in_one_line(failure):
    driver = mock.Mock(**{"get_current_target.side_effect": failure})
    with (
        mock.patch.object(triton.runtime.driver, "_active", driver),
        pytest.raises(FractalgenError, match=r"^Triton.*C compiler.*install gcc.*--device cpu$"),
    ):
        kernels.backend.__wrapped__("cuda")


@on_triton
@pytest.mark.parametrize(("k", "radius"), [(7, math.inf), (20, 1.0), (70, math.inf)])
def test_ties_and_points_on_the_radius_go_as_on_the_cpu(device, k, radius):
    lattice = torch.cartesian_prod(*[torch.arange(side) / 2 for side in (5, 4, 4)]) + 1000
    wall, pole = lattice * torch.tensor([0, 1, 1]), lattice[:9] * torch.tensor([0, 0, 1])
    support = ops.Points(torch.cat([lattice, wall, pole]), torch.tensor([0, 80, 160, 169]))
    queries = ops.Points(support.xyz[::6].contiguous(), torch.tensor([0, 14, 27, 29]))
    moved = [ops.Points(*(part.to(device) for part in points)) for points in (queries, support)]
    assert torch.equal(cuda.search(*moved, k, radius).cpu(), cpu.search(queries, support, k, radius))


@on_triton
def test_a_search_among_points_that_are_not_finite_ends_and_stays_in_bounds(clouds):
    points = clouds(6, 6, 6)
    points.xyz[0, 0], points.xyz[7, 1] = math.nan, math.inf
    found = ops.neighbours(points, points, 3, 5.0).index[:, 0].tolist()
    assert found == [ops.MISSING if row in (0, 7) else row for row in range(18)]


@on_triton
def test_no_points_give_no_cells_and_no_neighbours(clouds):
    nothing = clouds(0, 0)
    assert ops.subsample(nothing, 1.0)[0].offsets.tolist() == [0, 0, 0]
    assert ops.neighbours(nothing, clouds(2, 1), 2).index.shape == (0, 2)
    assert ops.neighbours(clouds(1, 0), nothing, 2).index.tolist() == [[ops.MISSING] * 2]


@on_triton
@pytest.mark.parametrize("how", ["sum", "max"])
@pytest.mark.parametrize("width", [2, 80])
def test_whole_clouds_are_pooled(clouds, agree, how, width):
    crops = ops.Graph(clouds(700, 0, 1, 400).owners().int()[:, None], 4)
    agree(lambda x: ops.pool(x, crops, how), lambda x: reference.pool(x, crops, how), (1101, width))


@on_triton
def test_the_first_of_equal_maxima_in_a_long_list_takes_the_gradient(device):
    values = torch.zeros(300, 64, device=device)
    values[[45, 70, 77]] = 1
    lists = Lists(torch.tensor([0, 300], device=device), torch.arange(300, device=device).int())
    grad = cuda.largest_backward(torch.ones(1, 64, device=device), values, lists)
    assert grad.sum(1).tolist() == [64 * (row == 45) for row in range(300)]


@on_triton
def test_moments_keep_a_small_variance_under_a_large_mean(device):
    values = torch.randn(1100, 80, generator=torch.Generator().manual_seed(0)) / 100 + 1000
    mean, variance = cuda.moments(values.to(device))
    assert distance(mean, values.double().mean(0)) < 1e-6
    assert distance(variance, values.double().var(0, correction=0)) < 1e-5
    norm, _ = cuda.norm_scaling(values.to(device), torch.nn.BatchNorm1d(80, eps=0, device=device))
    assert distance(norm.mean, mean.cpu()) < 1e-6
    assert distance(norm.inverse_deviation**-2, variance.cpu()) < 1e-5


@on_triton
def test_a_norm_adds_up_more_partial_sums_than_it_reads_at_once(agree, device):
    layer = torch.nn.BatchNorm1d(16, device=device)
    agree(partial(ops.norm, layer=layer), partial(reference.norm, layer=layer), (34_000, 16))


@on_triton
def test_searches_among_the_same_cells_sort_them_once_and_find_what_the_cpu_does(clouds):
    points = clouds(0, 30, 0, 0, 25, 1, 0)
    cells, _ = ops.subsample(points, 1.0)
    assert columns(cells) is columns(cells)
    for queries in (points, cells):
        on_host = (ops.Points(*(part.cpu() for part in each)) for each in (queries, cells))
        assert torch.equal(cuda.search(queries, cells, 3, 2.0).cpu(), cpu.search(*on_host, 3, 2.0))


def test_buckets_of_many_tiles_give_the_same_farthest_points(interpreted):
    points = ops.Points(
        torch.rand(1100, 3, generator=torch.Generator().manual_seed(0)), torch.tensor([0, 1100])
    )
    offsets, module = torch.tensor([0, 12]), sys.modules[cuda.farthest.__module__]
    with interpreted(), mock.patch.object(module, "_BUCKETS", triton.language.constexpr(2)):
        assert torch.equal(cuda.farthest(points, offsets), cpu.farthest(points, offsets))


@on_triton
def test_features_that_are_not_finite_still_have_neighbours(device):
    values = torch.full((9, 3), math.nan, device=device)
    found = cuda.search_features(values, torch.tensor([0, 4, 9], device=device), 2)
    assert found.tolist() == [[0, 1]] * 4 + [[4, 5]] * 5


@on_triton
def test_edges_wider_than_a_program_go_as_on_the_cpu(device):
    def run(module, device):
        torch.manual_seed(0)
        graph = ops.Graph(torch.randint(30, (21, 3)).int().to(device), 30)
        shapes = (30, 96), (21, 96), (3, 63), (3, 96), (63, 96), (4, 96), (63, 32), (21, 96)
        *terms, grad, factors, logits, by_row = (torch.randn(shape).to(device) for shape in shapes)
        edges = ops.Edges(graph, *terms)
        return [
            *module.edge_moments(edges),
            *module.edge_sums(grad, edges, factors[:2], 0.1, factors[2]),
            *module.edge_backward(grad, edges, factors, 0.1),
            grad,
            module.attend(logits, edges),
            *module.attend_backward(by_row, logits, edges),
        ]

    for ours, theirs in zip(run(cuda, device), run(cpu, "cpu"), strict=True):
        assert distance(ours, theirs) < 1e-5


@on_triton
def test_long_runs_give_their_extremes_as_on_the_cpu(device):
    def run(module, device):
        torch.manual_seed(0)
        values, grad, factors = (torch.randn(rows, 80).round().to(device) for rows in (800, 3, 3))
        starts = torch.tensor([0, 790, 790, 800], device=device)
        picked = module.extremes(values, starts, torch.ones_like(grad[0]).copysign(factors[0]))
        return picked, module.extremes_backward(grad, picked, values, starts, factors)

    for ours, theirs in zip(run(cuda, device), run(cpu, "cpu"), strict=True):
        assert torch.equal(ours.cpu(), theirs)


@pytest.fixture
def huge():
    """More than 2**31 values. Made before the interpreter starts, only the pages in use take memory."""
    return torch.empty(2**25 + 2, 64, dtype=torch.bfloat16)


@on_triton
def test_rows_past_two_billion_values_are_reached(huge, device):
    huge[-2], huge[-1] = 2, 3
    values, last = huge.to(device), len(huge) - 1
    lists = Lists(torch.tensor([0, 2], device=device), torch.tensor([last - 1, last], device=device).int())
    assert cuda.add(values, lists).tolist() == [[5] * 64]
    assert cuda.largest(values, lists).tolist() == [[3] * 64]


def test_an_interpreted_model_matches_the_cpu(training_step, interpreted):
    expected = training_step("kpconv-lite", (20, 12), width=40.0)
    with interpreted():
        found = training_step("kpconv-lite", (20, 12), width=40.0)
    assert distance(found[0], expected[0]) < 1e-4
    assert distance(found[1], expected[1]) < 1e-2


@needs_gpu
@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("learning", [False, True], ids=["running statistics", "batch statistics"])
def test_a_model_on_cuda_matches_the_cpu_and_repeats_itself(training_step, name, dtype, learning):
    """Batch statistics magnify rounding, so the yardstick is how far another sound run on the CPU lies."""
    step = partial(training_step, name, (3000, 1, 1200, 2000), learning=learning)
    expected = step()
    with reference.injected() if dtype == torch.float32 else nullcontext():
        other = step(dtype=dtype)
    found, again = (step("cuda", dtype) for _ in range(2))
    for ours, theirs, yardstick, least in zip(found, expected, other, (1e-3, 2e-2), strict=True):
        assert distance(ours, theirs) < max(3 * distance(yardstick, theirs), least)
    assert torch.equal(found[0], again[0])


@needs_gpu
def test_a_full_batch_is_sampled_and_searched_as_on_the_cpu():
    xyz = torch.rand(64 * 40_000, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([50, 50, 2])
    points, results = ops.Points(xyz - 25, torch.arange(65) * 40_000), []
    for device in ("cpu", "cuda"):
        cells, parents = ops.subsample(ops.Points(*(part.to(device) for part in points)), 0.25)
        near = ops.neighbours(cells, cells, 26, 0.625)
        sample = ops.farthest(cells, cells.offsets.diff() // 4)
        results.append([*cells, *sample, parents.index, near.index, near.reverse.starts.diff()])
    for theirs, ours in zip(*results, strict=True):
        assert torch.equal(ours.cpu(), theirs)
