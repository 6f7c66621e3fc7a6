from dataclasses import replace

import numpy as np
import pytest

from fractalgen.generator.terrain.window import Terrain, window_heights


def window(terrain, side=30.0, seed=0):
    return window_heights(terrain, side, np.random.default_rng(seed))


@pytest.mark.parametrize("ifs_share", [0.0, 1.0])
@pytest.mark.parametrize(("side", "cells"), [(1.0, 16), (30.0, 64), (125.0, 16)])
def test_any_allowed_window_has_relief_about_a_zero_mean(ifs_share, side, cells):
    for seed in range(10):
        heights = window(Terrain(ifs_share=ifs_share, cells=cells), side, seed)
        assert 0 < heights.std() < 20
        assert heights.mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("change", [{"hydraulic_steps": 0}, {"thermal_steps": 0}, {"ifs_share": 1.0}])
def test_each_process_shapes_the_window(change):
    steep = Terrain(relief=(8.0, 8.0), hurst=(0.7, 0.7), ifs_share=0.0)
    assert np.abs(window(steep) - window(replace(steep, **change))).max() > 0.3


def test_no_relief_is_a_plane():
    assert not window(Terrain(relief=(0.0, 0.0), ifs_share=0.0)).any()
