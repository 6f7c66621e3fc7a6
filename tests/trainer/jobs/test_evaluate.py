import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest

from fractalgen.generator.convert import cached
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer import evaluate, finetune, predict
from fractalgen.trainer.evaluation import scoring
from fractalgen.trainer.inference.blocks import Classifier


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
    assert 0 < scenes["T2"].terrain_rmse < 2  # the model takes one roof of this tile for ground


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
    assert scores.matrix[:, -1].sum() < 0.01 * scores.matrix.sum()  # only noise has no class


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
    with pytest.raises(FractalgenError, match="in the same order"):
        evaluate(tmp_path, data=labelled_tiles)


TASK = {"ground": 2, "building": 6, "other": [1, 3, 4, 5]}


def rewritten(source, target, rows=slice(None), codes=None):
    tile = laspy.read(source)
    tile.points = tile.points[np.arange(len(tile))[rows]]
    if codes is not None:
        tile.classification = codes(np.array(tile.classification))
    target.parent.mkdir(parents=True, exist_ok=True)
    tile.write(target)
    return target


@pytest.fixture(scope="module")
def adjacent(labelled_tiles, tmp_path_factory):
    """Two halves of a tile, side by side."""
    folder, source = tmp_path_factory.mktemp("adjacent"), labelled_tiles / "test/tile_4.laz"
    x = np.array(laspy.read(source).x)
    for name, rows in {"west.laz": x < np.median(x), "east.laz": x >= np.median(x)}.items():
        rewritten(source, folder / name, rows, lambda codes: np.where(np.isin(codes, [7, 18]), 1, codes))
    return folder


@pytest.fixture(scope="module")
def run(labelled_tiles, tmp_path_factory):
    """A run in "run", tuned on a part of the one tile in "tiles"."""
    folder = tmp_path_factory.mktemp("tuned")
    rewritten(labelled_tiles / "train/tile_0.laz", folder / "tiles/a.laz")
    finetune("las", folder / "tiles", folder / "run", classes=TASK, preset="debug", steps=2)
    return folder / "run"


@pytest.mark.parametrize("tuned", [False, True])
def test_a_model_scores_exactly_as_the_files_that_it_writes(tuned, run, adjacent, tmp_path):
    weights = run if tuned else "shipped"
    predict(adjacent, tmp_path, weights=weights)
    direct, written = evaluate(weights, data=adjacent), evaluate(tmp_path, data=adjacent)
    assert direct.names == written.names
    assert np.array_equal(direct.matrix, written.matrix)
    assert direct.accuracy > 50


@pytest.mark.parametrize("tuned", [False, True])
def test_old_classes_up_to_6_have_no_effect_on_new_ones(tuned, run, adjacent, tmp_path):
    random = np.random.default_rng(0)
    found = []
    for name, codes in {"none": np.zeros_like, "any": lambda old: random.integers(1, 7, len(old))}.items():
        path = rewritten(adjacent / "west.laz", tmp_path / name / "a.laz", codes=codes)
        predict(path, tmp_path / name / "out", weights=run if tuned else "shipped")
        found.append(np.array(laspy.read(tmp_path / name / "out/a.laz").classification))
    assert np.array_equal(*found)


def test_inference_sees_no_reference_label_not_even_noise(adjacent, tmp_path):
    def scores(code):
        def marked(old):
            return np.where(np.arange(len(old)) % 2, code, old)

        return evaluate(
            "shipped", data=rewritten(adjacent / "west.laz", tmp_path / f"{code}.laz", codes=marked)
        )

    assert np.array_equal(scores(7).matrix, scores(0).matrix)


def test_training_points_are_known_by_content_and_never_scored_as_test(run, labelled_tiles, tmp_path):
    held_out = evaluate(run, data=run.parent / "tiles", split="val").matrix.sum()
    original = run.parent / "tiles/a.laz"
    rewritten(original, tmp_path / "renamed.las", slice(None, None, -1))
    new = evaluate(run, data=shutil.copy(labelled_tiles / "val/tile_3.laz", tmp_path)).matrix.sum()
    scenes = evaluate(run, data=tmp_path).scenes
    assert 0 < held_out < len(laspy.read(original)) / 2
    assert scenes["renamed"].matrix.sum() == pytest.approx(held_out, abs=3)
    assert scenes["tile_3"].matrix.sum() == new


def test_a_missing_classified_file_is_an_error_and_copc_names_pair(adjacent, tmp_path):
    for name in ("west", "east"):
        rewritten(adjacent / f"{name}.laz", tmp_path / f"reference/{name}.copc.laz")
    rewritten(adjacent / "west.laz", tmp_path / "reference/out/west.laz")
    with pytest.raises(FractalgenError, match=r"one classified copy of .*east\.copc\.laz"):
        evaluate(tmp_path / "reference/out", data=tmp_path / "reference")
    rewritten(adjacent / "east.laz", tmp_path / "reference/out/east.laz")
    assert evaluate(tmp_path / "reference/out", data=tmp_path / "reference").accuracy == 100


def test_classes_of_one_name_match_whatever_their_numbers(adjacent, tmp_path):
    table = np.zeros(256, int)
    table[[2, 3, 4, 5, 6]] = 11, 2, 2, 2, 3
    own = rewritten(adjacent / "west.laz", tmp_path / "a.laz", codes=table.take)
    standard = evaluate("shipped", data=adjacent / "west.laz", classes="ground=2 vegetation=3,4,5 building=6")
    renumbered = evaluate("shipped", data=own, classes="ground=11 vegetation=2 building=3")
    assert np.array_equal(renumbered.matrix, standard.matrix)


def test_validation_scores_as_evaluate_does_and_samples_a_large_split(run, labelled_tiles, monkeypatch):
    shards, classifier = cached("las", labelled_tiles, classes=TASK), Classifier.load(run)
    whole = sum(scoring.validation_scores(classifier, shards, rank, 2).matrix for rank in range(2))
    direct = evaluate(run, data=labelled_tiles, classes=TASK, split="val").matrix
    assert np.array_equal(whole.sum(1), direct.sum(1))
    assert np.abs(whole - direct).sum() < 0.01 * direct.sum()
    monkeypatch.setattr(scoring, "VALIDATION_POINTS", whole.sum() // 4)
    monkeypatch.setattr(scoring, "_LEAST_WINDOW_POINTS", 1)
    assert 0 < scoring.validation_scores(classifier, shards).matrix.sum() < whole.sum()
