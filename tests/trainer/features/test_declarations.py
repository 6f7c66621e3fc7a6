"""Each feature behaves as it declares."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fractalgen.generator.io.scene import COLUMNS
from fractalgen.trainer.data.augment import AugmentConfig, augment
from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch, Crop
from fractalgen.trainer.data.min_height_grid import HEIGHTS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import FEATURES, declared
from fractalgen.trainer.features.inputs import Inputs


def two_patches(feature):
    """Only the declared columns, on 500 points and on 500 more that lie 100 m away."""
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, 10, (1000, 3)).astype(np.float32)
    xyz[500:, 0] += 100
    columns = {name: rng.integers(1, 4, 1000).astype(COLUMNS[name]) for name in feature.columns}
    if "intensity" in columns:
        columns["intensity"] = xyz[:, 0].copy()
    if feature.reads_grid:
        columns[GRID_HEIGHTS] = rng.random((1000, HEIGHTS + 1), np.float32)
    return Batch.of([Crop(xyz, columns, np.zeros(1000, np.int32), density=5.0)])


@pytest.mark.parametrize("name", FEATURES)
def test_its_width_columns_and_reach_are_as_declared(name):
    [feature] = declared([name])
    batch = two_patches(feature)
    whole = feature.compute(batch, ModelSpec())
    assert (whole.shape, whole.dtype) == ((1000, feature.width), torch.float32)
    alone = feature.compute(batch.select(torch.arange(1000) < 500), ModelSpec())
    assert torch.allclose(whole[:500], alone, atol=1e-4) != feature.crop_relative
    if feature.optional:
        zeros = {name: column * (name == GRID_HEIGHTS) for name, column in batch.columns.items()}
        absent = {name: column for name, column in zeros.items() if name == GRID_HEIGHTS}
        assert torch.equal(
            *(feature.compute(replace(batch, columns=c), ModelSpec()) for c in (zeros, absent))
        )


def test_normals_rotate_with_the_points():
    [normals] = declared(["normals"])
    batch = two_patches(normals)
    steps = batch.points.xyz - batch.points.xyz[0]
    batch = replace(batch, columns=dict(zip(normals.columns, steps.T, strict=True)))
    moved = augment(batch, AugmentConfig(scale=0), 0.5, np.random.default_rng(1), [normals.augment])
    expected = moved.points.xyz - moved.points.xyz[0]
    torch.testing.assert_close(normals.compute(moved, ModelSpec()), expected, atol=1e-3, rtol=0)


def test_a_backbone_that_reads_only_the_points_pays_for_no_cells(monkeypatch):
    monkeypatch.delattr("fractalgen.trainer.ops.subsample")
    inputs = Inputs(two_patches(*declared(["colour"])), ModelSpec(features=("colour",)), torch.bfloat16)
    assert (inputs.point_features.shape, inputs.densities) == ((1000, 4), (5.0,))
