import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.jobs.evaluate import evaluate


@pytest.fixture
def opengf(labelled_tiles, tmp_path):
    """A miniature in OpenGF's layout, whose test site has outliers."""
    names = {
        "train/tile_0": "Training/City/S1/S1_1",
        "val/tile_3": "Validation/S1_v",
        "test/tile_4": "Test/T2",
    }
    for source, name in names.items():
        tile = laspy.read(labelled_tiles / f"{source}.laz")
        tile.classification = np.where(np.arange(len(tile)) < 5, 0, np.where(tile.classification == 2, 2, 1))
        (tmp_path / "opengf" / name).parent.mkdir(parents=True)
        tile.write(tmp_path / "opengf" / f"{name}.laz")
    return tmp_path / "opengf"


def test_opengf_is_scored_by_site_with_and_without_outliers(opengf):
    scenes = evaluate("shipped", "opengf", data=opengf).scenes
    assert list(scenes) == ["T2", "T2 without outliers"]
    assert scenes["T2"].matrix.sum() - scenes["T2 without outliers"].matrix.sum() == 5
    assert scenes["T2"].accuracy > 90
    assert 0 < scenes["T2"].terrain_rmse < 0.5


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_build_and_the_two_make_targets_chain(opengf, survey_shards, tmp_path):
    settings = [f"BIN={Path(sys.executable).parent}", "INSTALLED=Makefile", "PRESET=debug", "STEPS=2"]
    settings += [
        f"SHARDS={survey_shards}",
        f"RUN={tmp_path}/runs/pretrain",
        f"DATA={opengf}",
        f"OUT={tmp_path}/runs/opengf",
        "DATASET=opengf",
    ]
    done = subprocess.run(
        ["make", "-o", "Makefile", "pretrain", "finetune", *settings],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"MAKEFLAGS": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "encoder kept" in done.stderr
    assert "the shipped weights" in done.stderr
    assert "terrain RMSE" in done.stdout


def test_without_a_map_the_shipped_model_is_scored_on_what_it_writes(labelled_tiles):
    scores = evaluate("shipped", data=labelled_tiles / "test" / "tile_4.laz")
    assert {"ground", "vegetation", "building", "unclassified"} <= set(scores.names)
    assert not scores.matrix[:, -1].any()


def test_a_prediction_that_the_map_does_not_list_is_an_error(labelled_tiles):
    scores = evaluate("shipped", data=labelled_tiles, classes="ground=2 deck=6,17")
    assert scores.matrix[:, -1].any()
    assert scores.accuracy < 100


def test_another_tools_files_are_scored_point_for_point(command, labelled_tiles, tmp_path):
    tile = laspy.read(labelled_tiles / "test" / "tile_4.laz")
    ground = np.flatnonzero(tile.classification == 2)
    tile.classification[ground[:10]] = 6
    tile.write(tmp_path / "TILE_4.las")
    printed = command(
        "evaluate", tmp_path, "--data", labelled_tiles, "--classes", "ground=2 building=6", "--json"
    )
    assert json.loads(printed.stdout)["confusion"][0] == [len(ground) - 10, 10]

    tile.points = tile.points[np.arange(len(tile))[::-1].copy()]
    tile.write(tmp_path / "TILE_4.las")
    with pytest.raises(FractalgenError, match="in their order"):
        evaluate(tmp_path, data=labelled_tiles)
