import numpy as np
import pytest

from fractalgen.generator.io.scene import Scene
from fractalgen.generator.plot.thinning import thin, without_outliers

FIELD = np.random.default_rng(0).uniform(0, [100, 100, 1], (20_000, 3))


def cloud(*groups):
    """Each group of points has its number as its code."""
    codes = np.arange(len(groups), dtype=np.uint16).repeat([len(group) for group in groups])
    return Scene(xyz=np.vstack(groups), codes=codes)


def test_thinning_favours_no_part_and_counts_every_point():
    parts = (Scene(xyz=FIELD, codes=np.full(len(FIELD), code, np.uint16)) for code in range(10))
    sample = thin(parts, 20_000)
    assert 15_000 < len(sample.scene) <= 20_000
    assert np.bincount(sample.scene.codes) / len(sample.scene) == pytest.approx([0.1] * 10, abs=0.01)
    assert sample.counts[sample.codes].tolist() == [20_000] * 10


def test_a_small_cloud_is_kept_whole():
    assert np.array_equal(thin([cloud(FIELD)], 20_000).scene.xyz, FIELD)


@pytest.mark.parametrize(
    "outliers",
    [
        [[50, 50, 1300], [50, 50, -300]],
        [[50, 50, 35]],
        [[-6e5, -5e6, 0]],
        np.random.default_rng(1).normal([50, 50, 600], 1, (200, 3)),
        np.random.default_rng(1).uniform([0, 0, 32], [100, 100, 2000], (50, 3)),
    ],
)
def test_outliers_are_left_out(outliers):
    assert np.array_equal(without_outliers(cloud(FIELD, outliers)).xyz, FIELD)


def test_a_wire_and_a_mast_are_not_outliers():
    wire, mast = np.linspace([0, 50, 25], [100, 50, 25], 150), np.linspace([9, 9, 0], [9, 9, 60], 100)
    assert np.bincount(without_outliers(cloud(FIELD, wire, mast)).codes).tolist() == [20_000, 150, 100]
