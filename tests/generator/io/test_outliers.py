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
