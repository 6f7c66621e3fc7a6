import numpy as np
import pytest

from fractalgen.generator.sensors import processing
from fractalgen.generator.support.rng import Rng


@pytest.mark.parametrize("step", [processing.voxel_thinned, processing.gridded, processing.ground_thinned])
def test_thinning_keeps_fewer_points_on_the_same_surface(step, hillside, ground):
    for seed in range(4):
        x, y, z = step(Rng(seed), ground(), hillside).xyz.T
        assert 2_000 < len(z) < 17_000
        assert np.abs(z - hillside.levels(x, y)).max() < 0.1


def test_normalised_ground_lies_at_zero(hillside, ground):
    for seed in range(4):
        assert np.abs(processing.height_normalised(Rng(seed), ground(), hillside).xyz[:, 2]).max() < 1e-6


def test_first_and_last_returns_are_told_apart(hillside, ground):
    scene = ground()
    scene.columns["number_of_returns"][:300] = 2
    scene.columns["return_number"][:100] = 2
    assert len(processing.first_returns(Rng(0), scene, hillside)) == len(scene) - 100
    assert len(processing.last_returns(Rng(0), scene, hillside)) == len(scene) - 200


def test_most_tiles_stay_whole_and_none_is_clipped_away(ground):
    scene = ground()
    shares = np.array([len(processing.clipped(Rng(seed), scene, 60.0)) for seed in range(100)]) / len(scene)
    assert 0.55 < np.mean(shares == 1) < 0.9
    assert shares.min() > 0.1
