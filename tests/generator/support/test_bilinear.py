import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from fractalgen.generator.support.bilinear import bilinear


def test_it_agrees_with_scipy_inside_and_beyond_the_edges():
    random = np.random.default_rng(0)
    raster, places = random.normal(size=(4, 7)), random.uniform(-2, 9, (200, 2))
    expected = map_coordinates(raster, places.T, order=1, mode="nearest")
    assert [bilinear(raster, *place) for place in places] == pytest.approx(expected)
