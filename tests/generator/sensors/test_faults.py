import numpy as np
import pytest

from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.sensors import faults
from fractalgen.generator.support.rng import Rng

BELOW = {faults.low_outliers, faults.low_clusters, faults.false_echoes, faults.sunken_blobs}
ABOVE = {faults.high_outliers, faults.birds, faults.cloud}
NOISY = [
    fault
    for fault in {**faults.LASER, **faults.PHOTON_COUNTING, **faults.MATCHING}
    if fault not in (faults.interior_echoes, faults.dark_patches)
]


@pytest.mark.parametrize("fault", NOISY)
def test_a_fault_labels_as_noise_exactly_the_points_that_it_puts_clear_of_the_ground(fault, hillside, ground):
    heights = []
    for seed in range(6):
        scene = fault(Rng(seed), ground(), hillside)
        above = scene.xyz[:, 2] - hillside.levels(scene.xyz[:, 0], scene.xyz[:, 1])
        noise = scene.codes == SurveyClass.NOISE
        assert np.abs(above[~noise]).max() < 1e-6
        assert noise.mean() < 0.25
        assert (scene.columns["return_number"] <= scene.columns["number_of_returns"]).all()
        heights.extend(above[noise])
    assert np.abs(heights).min() >= faults.CLEARANCE
    assert (min(heights) < 0, max(heights) > 0) == (fault not in ABOVE, fault not in BELOW)


def test_interior_echoes_are_building_points_between_the_ground_and_the_roof(hillside, ground):
    heights = []
    for seed in range(6):
        scene = ground()
        scene.xyz[:, 2] += 12
        scene.codes[:] = SurveyClass.BUILDING
        found = faults.interior_echoes(Rng(seed), scene, hillside)
        assert (found.codes == SurveyClass.BUILDING).all()
        assert (found.columns["return_number"] <= found.columns["number_of_returns"]).all()
        x, y, z = found.xyz[len(scene) :].T
        heights.extend(z - hillside.levels(x, y))
    assert 3 < np.median(heights) < 7
    assert np.quantile(heights, [0.02, 0.98]) == pytest.approx([0.3, 11], abs=1.5)


def test_dark_patches_only_lose_points(hillside, ground):
    scene = ground()
    found = faults.dark_patches(Rng(0), ground(), hillside)
    assert 0.5 * len(scene) < len(found) < len(scene)
    assert np.isin(found.xyz[:, 0], scene.xyz[:, 0]).all()
