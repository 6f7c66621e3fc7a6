import numpy as np
import pytest

from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.sensors import faults
from fractalgen.generator.support.rng import Rng

BELOW = {faults.low_outliers, faults.low_clusters, faults.false_echoes, faults.sunken_blobs}
ABOVE = {faults.high_outliers, faults.birds, faults.cloud}


@pytest.mark.parametrize("fault", {**faults.LASER, **faults.PHOTON_COUNTING, **faults.MATCHING})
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
