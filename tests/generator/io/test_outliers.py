import numpy as np
import pytest

from fractalgen.generator.io.outliers import outlier_mask


@pytest.mark.parametrize("side", [2.0, 50.0, 2000.0])
def test_only_the_points_apart_from_a_cloud_are_outliers(side):
    cloud = np.random.default_rng(0).uniform(0, [side, side, 2], (20_000, 3))
    apart = [[1, 1, 900], [1, 1, -700], [5e5, 6e6, 0]]
    assert not outlier_mask(cloud).any()
    assert np.flatnonzero(outlier_mask(np.vstack([apart, cloud]))).tolist() == [0, 1, 2]


def test_an_empty_cloud_has_none():
    assert outlier_mask(np.empty((0, 3))).shape == (0,)


def test_a_far_plot_is_no_outlier_and_points_that_lost_their_position_are():
    rng = np.random.default_rng(0)
    survey = rng.uniform(0, [150, 150, 5], (200_000, 3)) + np.array([5e5, 6e6, 100])
    plot = rng.uniform(0, [25, 25, 5], (8000, 3)) + np.array([5.5e5, 6e6, 400])
    lost = rng.uniform(0, [0, 0, 20], (8000, 3))
    assert np.array_equal(np.flatnonzero(outlier_mask(np.vstack([lost, plot, survey]))), np.arange(8000))
