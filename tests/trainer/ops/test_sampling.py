import pytest
import torch

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference


@pytest.mark.parametrize("rounded", [False, True], ids=["scattered", "ties and duplicates"])
@pytest.mark.parametrize("sizes", [(300, 1, 2, 0, 16, 17, 256, 257), (4200,)])
def test_farthest_points_are_exact(clouds, sizes, rounded):
    points = clouds(*sizes)
    if rounded:
        points.xyz.round_()
    counts = torch.full_like(points.offsets[1:], 120)
    sample, expected = ops.farthest(points, counts), reference.farthest(points, counts)
    assert torch.equal(sample.offsets, expected.offsets)
    assert torch.equal(sample.xyz, expected.xyz)


def test_a_line_is_sampled_at_its_ends_and_middle(clouds):
    points = clouds(101)
    points.xyz[:] = torch.arange(101.0)[:, None]
    assert ops.farthest(points, points.offsets.new_tensor([3])).xyz[:, 0].tolist() == [0, 50, 100]


@pytest.mark.parametrize("k", [1, 20, 40])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_feature_neighbours_are_the_nearest_of_their_own_cloud(clouds, device, k, dtype):
    offsets = clouds(300, 1, 2, 0, 19, 33).offsets
    values = torch.randn(355, 64, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    found, expected = (module.feature_neighbours(values, offsets, k) for module in (ops, reference))
    assert torch.equal(found.index == ops.MISSING, expected.index == ops.MISSING)
    assert (found.index == expected.index).float().mean() > 0.999


def test_equal_features_are_listed_by_row(clouds, device):
    found = ops.feature_neighbours(torch.ones(90, 16, device=device), clouds(20, 70).offsets, 4)
    assert found.index[60].tolist() == [20, 21, 22, 23]


@pytest.mark.parametrize(("power", "width"), [(1, 32), (2, 5)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_interpolation_matches_in_value_and_gradient(clouds, agree, power, width, dtype, tolerance):
    known, wanted = clouds(30, 1, 2), clouds(90, 4, 5, seed=1)
    fast, plain = (lambda x, m=m: m.interpolate(x, known, wanted, power) for m in (ops, reference))
    agree(fast, plain, (33, width), dtype=dtype, tolerance=tolerance)


def test_a_known_point_keeps_its_own_value(clouds, device):
    points, values = clouds(30, 1, 2), torch.randn(33, 16, device=device)
    torch.testing.assert_close(ops.interpolate(values, points, points, 2), values)
