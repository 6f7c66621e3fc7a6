import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from fractalgen.generator.support.interpolation import bilinear


def test_it_agrees_with_scipy_inside_and_beyond_the_edges():
    rng = np.random.default_rng(0)
    raster, places = rng.random((4, 7)), np.vstack([rng.uniform(-2, 9, (200, 2)), [[3, 6], [0, 0]]])
    expected = map_coordinates(raster, places.T, order=1, mode="nearest")
    assert [bilinear(raster, column, row) for row, column in places] == pytest.approx(expected)
