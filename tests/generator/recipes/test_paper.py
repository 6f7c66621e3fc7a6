import re
import tomllib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from fractalgen.generator.build import build
from fractalgen.generator.recipes import make_assets, make_scene, paper, recipe_config
from fractalgen.generator.support.errors import FractalgenError

FEW = {"categories": 12}


def test_a_scene_has_the_papers_size_and_density():
    scene = make_scene("paper", 0, config=FEW)
    assert (scene.xyz.shape, scene.xyz.dtype, scene.codes.dtype) == ((40_000, 3), np.float64, np.uint16)
    assert scene.columns["instance"].dtype == np.uint32
    ground = scene.xyz[scene.codes == 0]
    assert np.ptp(ground[:, :2], axis=0) == pytest.approx([30, 30], abs=0.05)
    assert len(ground) == 10 * 30 * 30
    widths = [np.ptp(scene.xyz[scene.columns["instance"] == number], axis=0).max() for number in range(1, 16)]
    assert 1.5 < np.median(widths) < 2.5


def test_classes_are_the_ground_and_one_for_each_category():
    classes = make_assets("paper", config=FEW).classes
    assert classes.names == ["ground", *(f"fractal-{code}" for code in range(1, 13))]
    assert [(entry.codes, entry.asprs) for entry in classes][:2] == [((0,), 2), ((1,), 1)]


def test_a_scene_depends_on_its_seed_and_index_alone():
    scene = make_scene("paper", 5, config=FEW)
    assert not np.array_equal(scene.xyz, make_scene("paper", 6, config=FEW).xyz)
    assert not np.array_equal(scene.xyz, make_scene("paper", 5, seed=1, config=FEW).xyz)
    assert np.array_equal(scene.xyz, paper.scene(paper.prepare(paper.Config(**FEW), 0), 5).xyz)


def test_a_config_is_a_mapping_a_file_or_an_object_and_its_assets_are_made_once(tmp_path):
    (path := tmp_path / "few.toml").write_text("categories = 12")
    assets = make_assets("paper", config=FEW)
    assert all(make_assets("paper", config=same) is assets for same in (path, str(path), paper.Config(**FEW)))


def test_make_scene_gives_the_scene_that_build_stores(tmp_path):
    stored = build(
        tmp_path / "s", scenes=2, recipe="paper", seed=4, workers=1, config=paper.Config(**FEW)
    ).read(1)
    scene = make_scene("paper", 1, seed=4, config=FEW)
    assert np.array_equal(np.sort(stored.codes), np.sort(scene.codes))
    assert np.abs(np.sort(stored.xyz, axis=0) - np.sort(scene.xyz, axis=0)).max() < 0.00251


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"categories": 1}, "categories is 1"),
        ({"categories": 70_000}, "categories is 70000"),
        ({"noise": 0.5}, "noise is 0.5"),
        ({"points": 5000}, "points is 5000 and must be 9,015 or more"),
        ({"points": 400_000}, "ifs.iterations is 4000 and must be 26,067 or more"),
        ({"side": 200}, "half of terrain.side"),
        ({"spread": 20}, "half of side"),
        ({"size": [2, 1]}, "size is"),
        ({"terrain": {"hurst": [0.5, 1.5]}}, "terrain.hurst is"),
        ({"terrain": {"cells": 4}}, "terrain.cells is 4"),
        ({"ifs": {"maps": [1, 7]}}, "ifs.maps is"),
        ({"catgories": 5}, "no setting 'catgories'"),
        (7, "a mapping, a path or paper.Config"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(FractalgenError, match=message):
        make_scene("paper", 0, config=settings)


@pytest.mark.parametrize(("index", "seed"), [(-1, 0), (0, -1)])
def test_a_negative_index_or_seed_is_refused(index, seed):
    with pytest.raises(FractalgenError, match="-1 and must be 0 or more"):
        make_scene("paper", index, seed)


@pytest.mark.parametrize("recipe", ["paper", "cad"])
def test_the_manual_lists_every_setting_with_its_default(recipe):
    def names(table):
        return {name: names(value) if isinstance(value, dict) else None for name, value in table.items()}

    manual = (Path(__file__).parents[3] / "docs/recipes.md").read_text(encoding="utf-8")
    listed = {}
    for block in re.findall(rf"```toml\n(# [^\n]*\b{recipe}\b.*?)```", manual, re.S):
        listed |= tomllib.loads(block)
    assert recipe_config(recipe, listed) == recipe_config(recipe)
    assert names(listed) == names(asdict(recipe_config(recipe)))
