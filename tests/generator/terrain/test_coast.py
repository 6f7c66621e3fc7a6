import numpy as np
from scipy import ndimage

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.coast import shape_coast
from fractalgen.generator.terrain.land import Land, Use


def test_the_sea_is_level_and_some_coasts_have_cliffs_and_islets():
    steepest, islands = [], []
    for seed in range(12):
        land = Land(120.0, 1.0)
        shape_coast(land, Rng(seed), 0.0)
        sea = land.use == Use.WATER
        assert 0.02 < sea.mean() < 0.9
        assert np.abs(land.height[sea]).max() < 1
        assert land.height[~sea].min() > 0
        steepest.append(np.percentile(land.gradient(), 99))
        islands.append(ndimage.label(~sea)[1])
    assert min(steepest) < 1 < 3 < max(steepest)
    assert max(islands) > 3
