from itertools import product

import numpy as np
import pytest
import torch

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference
from fractalgen.trainer.ops.voxels import OWN_STEP, STEP_KINDS


def pyramid(xyz, *sizes):
    offsets = torch.tensor(np.cumsum([0, *(sizes or [len(xyz)])]))
    points = ops.Points(torch.tensor(xyz, dtype=torch.float32), offsets)
    return ops.voxel_pyramid(points, 3, torch.ones(len(offsets) - 1, 2), torch.float32)


def expanded(numbers):
    """The numbers before they were compressed."""
    numbers = numbers.numpy().astype(np.float64)
    return np.sign(numbers) * ((np.abs(numbers) / 2 + 0.02**0.25) ** 4 - 0.02)


def slope(seed=0, count=6000):
    xyz = np.random.default_rng(seed).uniform(-8, 8, (count, 3))
    xyz[:, 2] = 0.6 * xyz[:, 0] - 0.3 * xyz[:, 1]
    return xyz


@pytest.mark.parametrize("seed", range(3))
def test_a_voxel_links_to_the_nearest_in_height_of_each_column_around_it(seed):
    xyz = np.random.default_rng(seed).uniform(-1, 1, (700, 3)) * (3, 3, 30)  # over 16 voxels in some columns
    xyz[:300, :2] *= 0.3
    voxels = pyramid(xyz, 500, 200)[0][0]
    centres, clouds = voxels.centres.xyz.numpy(), voxels.centres.owners().numpy()
    keys, z = np.column_stack([clouds, np.floor(centres[:, :2])]), centres[:, 2]
    for v, links in enumerate(voxels.links.tolist()):
        for k, step in enumerate(product([0], (-1, 0, 1), (-1, 0, 1))):
            column = np.flatnonzero((keys == keys[v] + step).all(1))
            assert links[k] == (column[np.abs(z[column] - z[v]).argmin()] if len(column) else v)
        own = np.flatnonzero((keys == keys[v]).all(1))
        assert links[9:] == [max(v - 1, own[0]), min(v + 1, own[-1])]
    assert (voxels.steps[:, 4] == OWN_STEP).all()
    assert voxels.steps.max() < STEP_KINDS


def test_a_point_is_measured_from_the_slope_under_it():
    xyz = slope()
    middle = np.abs(xyz[:, :2]).max(1) < 5
    raised = np.abs(xyz[:, :2] - 0.5).max(1).argmin()
    xyz[raised, 2] += 3
    above_planes = expanded(pyramid(xyz)[1])[:, 6:11]
    assert above_planes[raised] == pytest.approx(3, abs=0.05)
    middle[raised] = False
    assert np.abs(above_planes[middle]).max() < 0.06  # the fit's ridge term flattens it a little


def test_the_spreads_are_those_of_the_covariance():
    xyz = np.random.default_rng(0).normal(size=(500, 3)) * (0.1, 0.03, 0.006)
    turned = xyz @ np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0] + 0.5
    values, vectors = np.linalg.eigh(np.cov(turned.T))
    shape = expanded(pyramid(turned)[0][0].shape)[0]
    assert shape[40:43] / (1, 1, 8) == pytest.approx(np.sqrt(values[::-1]), rel=0.15)
    assert 1 - shape[44] == pytest.approx(vectors[2, 0] ** 2, abs=0.05)


def test_shapes_ignore_the_order_of_the_points_and_other_clouds():
    xyz = slope().round(1)  # with many equal heights
    order = np.random.default_rng(1).permutation(len(xyz))
    (grids, shape), (others, shuffled) = pyramid(xyz), pyramid(np.vstack([xyz[order], slope(2)]), 6000, 6000)
    assert torch.allclose(shape[order], shuffled[:6000], atol=1e-4)
    for grid, other in zip(grids, others, strict=True):
        assert torch.allclose(grid.shape, other.shape[: len(grid.shape)], atol=1e-4)


@pytest.mark.parametrize("xyz", [[[1, 2, 3]], [[0, 0, z] for z in range(40)], [[5, 5, 5]] * 9])
def test_degenerate_clouds_have_finite_shapes(xyz):
    grids, shape = pyramid(np.array(xyz))
    assert all(numbers.isfinite().all() for numbers in (shape, *(grid.shape for grid in grids)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_depthwise_agrees_with_the_reference(clouds, agree, dtype, tolerance):
    voxels = ops.voxel_pyramid(clouds(300, 40), 3, torch.ones(2, 2), dtype)[0][0]
    agree(
        lambda values, weight: ops.depthwise(values, weight, voxels),
        lambda values, weight: reference.depthwise(values, weight, voxels),
        (len(voxels.links), 48),
        (STEP_KINDS, 48),
        dtype=dtype,
        tolerance=tolerance,
    )
