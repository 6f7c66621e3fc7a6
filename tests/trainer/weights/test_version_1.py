"""Weights of format version 1 must keep giving the outputs that they gave when that format was released.

The fixture holds a trained kpconv-lite, with its large tensors rounded so that it packs small, a sloping
suburb, and that release's float32 outputs for every tenth point. Never regenerate the outputs: a feature that
has to change needs a new name.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fractalgen.generator.io.scene import Scene
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.batch import Batch, Crop
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.data.spec import MIN_HEIGHT_CELLS
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models import backbone
from fractalgen.trainer.objectives.supervised import Supervised, logit_probabilities


@pytest.fixture(scope="module")
def batch(fixtures, trained_v1):
    columns = dict(np.load(fixtures / "trained-v1" / "points.npz"))
    xyz, grid = columns.pop("xyz"), MinHeightGrid(MIN_HEIGHT_CELLS * trained_v1.spec.cell)
    grid.add(xyz)
    scene = Scene(xyz=xyz, codes=np.zeros(len(xyz), np.uint16), columns=columns)
    return Batch.of([Crop.of(scene, np.zeros(3), grid, heights=True)])


@pytest.fixture(scope="module")
def stored(fixtures):
    return dict(np.load(fixtures / "trained-v1" / "outputs.npz"))


@pytest.mark.parametrize("name", ["heights", "walls", "returns", "intensity", "colour", "normals", "xyz"])
def test_a_feature_keeps_its_values(trained_v1, batch, stored, name):
    inputs = Inputs(batch, replace(trained_v1.spec, features=(name,)), torch.float32)
    np.testing.assert_allclose(inputs.point_features[::10, 1:], stored[name], atol=1e-4)


@torch.no_grad()
def test_the_weights_keep_their_probabilities(trained_v1, batch, stored):
    model = Supervised(backbone(trained_v1.spec), AugmentConfig(), torch.float32, trained_v1.rows).eval()
    model.load_state_dict(trained_v1.tensors)
    features, _ = model.backbone(Inputs(batch, trained_v1.spec, torch.float32))
    np.testing.assert_allclose(
        logit_probabilities(model.head, features).T[::10], stored["probabilities"], atol=2e-3
    )
