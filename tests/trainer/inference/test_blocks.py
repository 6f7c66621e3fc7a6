import numpy as np
import pytest
import torch

from fractalgen.generator.recipes import make_scene
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.models import backbone
from fractalgen.trainer.weights.format import Weights


def classify(scene):
    classifier = Classifier(Weights.load("shipped"), torch.device("cpu"))
    scene = type(scene)(
        xyz=scene.xyz, codes=scene.codes, columns={**scene.columns, "row": np.arange(len(scene))}
    )
    grid = MinHeightGrid(classifier.grid_cell)
    grid.add(scene.xyz)
    probabilities, visits, blocks = np.zeros((len(scene), len(classifier.classes))), np.zeros(len(scene)), 0
    for block, found in classifier.blocks(
        lambda box: scene.take(box.holds(scene.xyz)), grid, grid, grid.density
    ):
        probabilities[block.columns["row"]] = found
        visits[block.columns["row"]] += 1
        blocks += 1
    assert (visits == 1).all()
    return probabilities, blocks


@pytest.fixture(scope="module")
def scene():
    return make_scene("survey", 3, 5, {"width": 90.0, "density": 4.0, "land_use": "suburb"})


def test_the_order_of_the_points_does_not_matter(scene):
    order = np.random.default_rng(0).permutation(len(scene))
    (first, _), (second, _) = classify(scene), classify(scene.take(order))
    assert first.sum(1) == pytest.approx(1, abs=1e-4)
    assert (first[order].argmax(1) == second.argmax(1)).mean() > 0.999


def test_small_blocks_agree_with_large_ones(scene, monkeypatch):
    whole, few = classify(scene)
    monkeypatch.setattr(type(backbone(Weights.load("shipped").spec)), "block_points", 5000)
    cut, many = classify(scene)
    assert many >= 4 * few
    assert (whole.argmax(1) == cut.argmax(1)).mean() > 0.97


def test_threads_change_no_probability_and_keep_the_callers_setting(scene, monkeypatch):
    monkeypatch.setattr(type(backbone(Weights.load("shipped").spec)), "block_points", 5000)
    monkeypatch.setattr("fractalgen.trainer.inference.blocks._CPU_BATCH_POINTS", 1)
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found.append(classify(scene)[0])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert np.array_equal(*found)
