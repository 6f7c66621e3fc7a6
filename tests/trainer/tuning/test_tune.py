"""Tuning as a user does it, from a fixed trained model, on generated tiles."""

import json
import shutil
from dataclasses import replace

import laspy
import numpy as np
import pytest

from fractalgen.generator import FractalgenError, make_scene
from fractalgen.generator.io.formats import las
from fractalgen.generator.recipes import make_assets
from fractalgen.trainer import Model, evaluate, finetune, predict
from fractalgen.trainer.training.run import Checkpoint
from fractalgen.trainer.weights.format import Weights

SUBURB = {"width": 60.0, "density": 3.0, "land_use": "suburb"}
SHORT = {"steps": 24, "batch": 2, "validations": 2, "config": {"model": {"points": 3000}}}


@pytest.fixture(scope="module", autouse=True)
def _few_generated_scenes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fractalgen.trainer.tuning.tune._CHECKED_SCENES", 2)
        patch.setattr("fractalgen.trainer.tuning.tune._REPLAYED_SCENES", 8)
        yield


@pytest.fixture(scope="module")
def suburb(tmp_path_factory):
    path, scene = tmp_path_factory.mktemp("suburb") / "tile.laz", make_scene("survey", 5, 11, SUBURB)
    las.write_scene(path, scene, make_assets("survey", 11, SUBURB).classes)
    return path


@pytest.fixture(scope="module")
def initial(trained_v1_file, suburb):
    return Model.load(trained_v1_file).classify(laspy.read(suburb), keep="none")


@pytest.fixture
def tune(trained_v1_file, suburb, tmp_path):
    """Tunes on the tile with other codes."""

    def run(change=lambda codes, tile: codes, **options):
        tile = laspy.read(suburb)
        tile.classification = change(np.array(tile.classification), tile)
        tile.write(tmp_path / "tile.laz")
        return finetune(
            "las", tmp_path / "tile.laz", tmp_path / "run", init=trained_v1_file, **SHORT | options
        )

    return run


def last_codes(result, path):
    """The codes that the run's last step gives, whether or not validation kept it."""
    file = result.weights.with_name("last.safetensors")
    replace(Weights.load(result.weights), tensors=Checkpoint.load(file.parent).model).save(file)
    return Model.load(file).classify(laspy.read(path), keep="none").codes


def survives(code, initial, codes):
    assert (initial.codes == code).sum() > 300
    return (codes[initial.codes == code] == code).mean() > 0.8


@pytest.mark.parametrize("classes", ["ground=2 building=6 other=1,3,4,5", "ground=2 building=6"])
def test_trees_that_were_not_taught_stay_trees(tune, suburb, initial, classes):
    assert survives(5, initial, last_codes(tune(classes=classes), suburb))


def test_labels_of_1_and_2_keep_buildings_and_trees_and_add_no_water(tune, suburb, initial):
    result = tune(lambda codes, _: 1 + (codes == 2))
    codes = last_codes(result, suburb)
    assert survives(5, initial, codes)
    assert survives(6, initial, codes)
    assert (codes == 9).mean() < 0.005
    assert evaluate(result.weights, data=result.weights.parents[1] / "tile.laz").miou > 85


def test_a_tile_without_buildings_keeps_them(tune, suburb, initial):
    result = tune(lambda codes, _: np.where(codes == 6, 0, codes))
    assert survives(6, initial, last_codes(result, suburb))


def test_vegetation_is_one_class_with_the_surveys_bands(tune, initial, trained_v1, capsys):
    def banded(codes, _):
        codes = np.where(
            np.isin(codes, (3, 4, 5)), 3 + np.digitize(initial.height_above_ground, [1, 4]), codes
        )
        codes[::100] = 65
        return codes

    weights = Weights.load(tune(banded, steps=2).weights)
    assert weights.classes.names == trained_v1.classes.names
    assert weights.vegetation_heights == pytest.approx((1, 4), abs=0.2)
    assert "65 (" in next(line for line in capsys.readouterr().err.splitlines() if line.startswith("ignored"))


def test_a_new_class_is_learnt_beside_the_old_ones(tune, suburb, initial):
    crowns = (initial.codes == 5) & (initial.height_above_ground > 4)
    classes = "ground=2 vegetation=5,3,4 crown=64"
    result = tune(lambda codes, _: np.where(crowns, 64, codes), classes=classes, steps=40)
    before, after = result.outcome.held_out["crown"]
    assert before == 0
    assert after > 50
    assert result.outcome.generated
    assert survives(6, initial, Model.load(result.weights).classify(laspy.read(suburb), keep="none").codes)


def test_patches_with_the_rest_left_as_1_are_refused_before_any_run(tune, tmp_path):
    with pytest.raises(FractalgenError, match=r"labels are partial.*code 0"):
        tune(lambda codes, tile: np.where(np.array(tile.x) % 20 < 6, codes, 1))
    assert not (tmp_path / "run").exists()


def test_an_unclassified_tile_is_refused(tune):
    with pytest.raises(FractalgenError, match="tell no class from another"):
        tune(lambda codes, _: np.ones_like(codes))


def test_tuning_that_does_harm_stops_and_keeps_the_initial_weights(
    suburb, initial, trained_v1, trained_v1_file, tmp_path, capsys
):
    """The validation labels are the initial model's own, so nothing can beat it."""
    tile = laspy.read(suburb)
    for split, codes in (("train", tile.classification.copy()), ("val", initial.codes)):
        (tmp_path / "tiles" / split).mkdir(parents=True)
        tile.classification = codes
        tile.write(tmp_path / "tiles" / split / f"{split}.laz")
    options = SHORT | {"validations": 24, "patience": 2}
    result = finetune("las", tmp_path / "tiles", tmp_path / "run", init=trained_v1_file, lr=0.005, **options)
    assert "tuning did not help" in capsys.readouterr().err
    assert Checkpoint.load(tmp_path / "run").step == 2
    assert all(before == after for before, after in result.outcome.held_out.values())
    kept = Weights.load(result.weights)
    assert all(kept.tensors[name].equal(tensor) for name, tensor in trained_v1.tensors.items())


def test_corrections_are_learnt_from_what_changed(suburb, tmp_path, command, trained_v1_file):
    """The analyst gives the roofs in the west a class of their own, and never looks at those in the east."""
    predict(suburb, tmp_path / "classified", weights=trained_v1_file, keep="none")
    shutil.copytree(tmp_path / "classified", tmp_path / "edited")
    words = ["finetune", "las", "--data", tmp_path / "edited", "--before", tmp_path / "classified"]
    assert "no class in" in command(*words, "--out", tmp_path / "run", fails=True).stderr

    tile = laspy.read(tmp_path / "edited" / "tile.laz")
    roofs = np.array(tile.classification) == 6
    west = np.array(tile.x) < np.quantile(np.array(tile.x)[roofs], 0.7) // 4 * 4 + 4
    tile.classification[roofs & west] = 64
    tile.write(tmp_path / "edited" / "tile.laz")
    options = SHORT | {
        "before": tmp_path / "classified",
        "classes": "ground=2 building=6 roof=64",
        "steps": 40,
    }
    result = finetune("las", tmp_path / "edited", tmp_path / "run", init=trained_v1_file, **options)
    assert "building" not in result.outcome.held_out
    assert result.outcome.held_out["roof"][1] > 50


def test_our_own_outputs_are_left_out_unless_they_are_named(suburb, tmp_path, command):
    (tmp_path / "tiles").mkdir()
    shutil.copy(suburb, tmp_path / "tiles")
    command("predict", tmp_path / "tiles", "--out", tmp_path / "tiles" / "classified")
    points = f"{len(laspy.read(suburb)):,} points"
    for folder, left_out in (("tiles", True), ("tiles/classified", False)):
        words = ["--data", tmp_path / folder, "--preset", "debug", "--steps", 1]
        done = command("finetune", "las", *words, "--out", tmp_path / f"run-{left_out}")
        assert f"{tmp_path / folder}: {points}" in done.stderr
        assert ("left out, as predict wrote them" in done.stderr) == left_out
        assert "before   after" in done.stdout


def test_intensities_are_not_taken_for_classes(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.uniform(0, 50, (5000, 3)), rng.integers(0, 60_000, 5000)])
    np.savetxt(tmp_path / "scan.xyz", rows, fmt="%g")
    with pytest.raises(FractalgenError, match="likely an intensity"):
        finetune("las", tmp_path / "scan.xyz", tmp_path / "run")


def test_a_released_run_keeps_its_protocol(tune, tmp_path):
    tune(steps=1, keep_classes=False)
    path = tmp_path / "run" / "run.json"
    stored = json.loads(path.read_text())
    path.write_text(json.dumps({key: value for key, value in stored.items() if key != "keep_classes"}))
    for _ in range(2):
        config = tune(steps=1).config
        assert (config.keep_classes, config.lr) == (False, 0.0005)


def test_a_run_continues_after_a_test_tile_is_added_but_not_a_training_tile(labelled_tiles, tmp_path):
    def run():
        return finetune("las", tiles, tmp_path / "run", preset="debug", steps=1)

    shutil.copytree(labelled_tiles, tiles := tmp_path / "tiles")
    first = run()
    shutil.copy(tiles / "test" / "tile_4.laz", tiles / "test" / "another.laz")
    assert run().outcome == first.outcome
    shutil.move(tiles / "test" / "another.laz", tiles / "train")
    with pytest.raises(FractalgenError, match="holds a run with"):
        run()
