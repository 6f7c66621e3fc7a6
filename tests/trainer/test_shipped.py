import numpy as np
import pytest

from fractalgen.generator.recipes import make_scene
from fractalgen.trainer.jobs.evaluate import evaluate
from fractalgen.trainer.jobs.predict import classify
from fractalgen.trainer.weights.format import SHIPPED, Weights

FILTER = "ground=2 object=1,3,4,5,6,7,9,14,15,17,18"


def test_it_is_small_and_has_seen_only_generated_scenes():
    provenance = Weights.load("shipped").provenance
    assert SHIPPED.stat().st_size <= 10**7
    assert (provenance["data"]["recipe"], provenance["init"]) == ("survey", None)


@pytest.mark.parametrize("density", [1, 20])
def test_ground_holds_on_a_wooded_45_degree_slope(density):
    slope = make_scene("survey", 1, 99, {"land_use": "forest", "slope": 45, "density": density, "width": 70})
    assert (classify(slope.xyz) == 2)[slope.codes == 0].mean() > 0.85


@pytest.mark.parametrize("density", [1, 20])
def test_ground_stays_off_the_middle_of_a_150_m_flat_roof(density):
    xyz = np.random.default_rng(1).uniform(-100, 100, (200 * 200 * density, 3)) * (1, 1, 0.0004)
    from_middle = np.abs(xyz[:, :2]).max(1)
    xyz[from_middle < 75, 2] += 8
    ground = classify(xyz) == 2
    assert ground[from_middle < 75].mean() < 0.01
    assert ground[from_middle > 75].mean() > 0.95


@pytest.mark.parametrize("density", [0.1, 1, 20, 1000])
def test_a_dead_level_plain_is_ground(density):
    half = np.sqrt(20_000 / density) / 2
    assert (
        classify(np.random.default_rng(2).uniform(-1, 1, (20_000, 3)) * (half, half, 0.02)) == 2
    ).mean() > 0.99


def test_it_finds_the_ground_of_the_isprs_samples(real_data):
    scenes = evaluate("shipped", data=real_data / "isprs", classes=FILTER).scenes
    assert np.mean([100 - scores.accuracy for scores in scenes.values()]) <= 4


def test_it_classifies_the_airborne_task_with_no_labels(real_data):
    task = "ground=2 building=6 other=1,3,4,5,64"
    assert evaluate("shipped", data=real_data / "airborne", classes=task, split="val").miou >= 86
