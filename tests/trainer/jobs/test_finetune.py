import json
import math

import laspy
import numpy as np
import pytest

from fractalgen.trainer.training.run import Checkpoint
from fractalgen.trainer.weights.format import Weights

TASK = "ground=2 building=6 other=1,3,4,5"


def scores(command, *words):
    return json.loads(command("evaluate", *words, "--json").stdout)


@pytest.fixture
def finetune(command, labelled_tiles, tmp_path):
    def run(*words, classes=TASK, **checks):
        data = ["--data", labelled_tiles, "--classes", classes]
        return command(
            "finetune", "las", *data, "--preset", "debug", "--out", tmp_path / "run", *words, **checks
        ).stderr

    return run


def test_the_chain_from_fractals_to_a_classified_file(command, finetune, labelled_tiles, tmp_path):
    (tmp_path / "small.toml").write_text("categories = 12")
    command(
        "build",
        "--recipe",
        "paper",
        "--scenes",
        2,
        "--config",
        tmp_path / "small.toml",
        "--out",
        tmp_path / "shards",
    )
    command(
        "pretrain",
        "--shards",
        tmp_path / "shards",
        "--model",
        "kpconv-lite",
        "--preset",
        "debug",
        "--out",
        tmp_path / "start",
    )
    assert "stem kept (new features: returns, walls), encoder kept, decoder kept, head new" in finetune(
        "--init", tmp_path / "start", "--steps", 30
    )
    by_model = scores(command, tmp_path / "run", "--data", labelled_tiles)
    reference = laspy.read(labelled_tiles / "test" / "tile_4.laz")
    assert by_model["classes"] == ["ground", "building", "other"]
    assert by_model["points"] == np.isin(reference.classification, (1, 2, 3, 4, 5, 6)).sum()
    assert by_model["accuracy"] > 60

    command(
        "predict",
        labelled_tiles / "test",
        "--weights",
        tmp_path / "run",
        "--keep",
        "none",
        "--out",
        tmp_path / "out",
    )
    by_file = scores(command, tmp_path / "out", "--data", labelled_tiles, "--classes", TASK)
    assert by_file["points"] == by_model["points"]
    assert by_file["accuracy"] == pytest.approx(by_model["accuracy"], abs=4)


def test_tuning_starts_at_the_shipped_models_score_and_never_ends_below_it(
    command, finetune, labelled_tiles, tmp_path
):
    assert "head kept for all its classes" in finetune("--lr", 0.02)
    untuned = scores(command, "shipped", "--data", labelled_tiles, "--classes", TASK, "--split", "val")
    tuned = scores(command, tmp_path / "run", "--data", labelled_tiles, "--classes", TASK, "--split", "val")
    kept = Weights.load(tmp_path / "run").tensors
    assert all(kept[name].equal(tensor) for name, tensor in Weights.load("shipped").tensors.items())
    assert tuned["confusion"] == untuned["confusion"]


def test_an_absent_class_is_named_and_hangs_nothing(finetune):
    assert "no training point is rail" in finetune(
        "--fraction", 0.2, "--steps", 2, classes="ground=2 rail=10"
    )


def test_another_model_starts_from_scratch_and_says_so(finetune):
    assert "starting from scratch" in finetune("--model", "pointnet2", "--steps", 1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--features", "colour"], "has no red, green, blue"),
        (["--init", "nowhere"], "no weights at nowhere"),
        (["--init", "shipped", "--model", "kpconv"], "and --model is kpconv; leave one"),
        (["--device", "tpu"], "no device 'tpu'"),
    ],
)
def test_a_mistake_is_one_line_and_makes_no_run(finetune, tmp_path, words, cause):
    assert cause in finetune(*words, fails=True).splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_scored_on_its_own_training_points(command, labelled_tiles, tmp_path):
    data = ["--data", labelled_tiles / "train"]
    command("finetune", "las", *data, "--classes", TASK, "--preset", "debug", "--steps", 1, "--out", tmp_path)
    default = scores(command, tmp_path, *data)
    held_out = scores(command, tmp_path, *data, "--split", "val")
    assert default["points"] == pytest.approx(held_out["points"], abs=5)
    assert default["points"] < scores(command, tmp_path, *data, "--split", "train")["points"]


def test_feet_outliers_and_withheld_noise_change_no_score(command, labelled_tiles, tmp_path):
    for source in labelled_tiles.glob("*/*.laz"):
        tile = laspy.read(source)
        xyz = np.vstack(
            [
                tile.xyz + np.array([5e5, 4e6, 0]),
                [[0, 0, 0], [5e5, 4e6, 1000]],
                tile.xyz[::20] + np.array([5e5, 4e6, -3]),
            ]
        )
        extra = len(xyz) - len(tile)
        dirty = laspy.create(point_format=6)
        dirty.header.scales = np.full(3, 0.01)
        dirty.xyz = xyz / 0.3048
        dirty.classification = np.append(tile.classification, [0, 0] + [7] * (extra - 2))
        dirty.withheld = np.arange(len(xyz)) >= len(tile) + 2
        for name in ("return_number", "number_of_returns"):
            dirty[name] = np.append(tile[name], [1] * extra)
        (tmp_path / "feet" / source.parent.name).mkdir(parents=True, exist_ok=True)
        dirty.write(tmp_path / "feet" / source.parent.name / source.name)
    data = ["--data", tmp_path / "feet"]
    options = ["--classes", TASK, "--units", "ft", "--preset", "debug", "--steps", 2, "--lr", 1e-6]
    command("finetune", "las", *data, *options, "--out", tmp_path / "run")
    clean = scores(command, tmp_path / "run", "--data", labelled_tiles, "--units", "m")
    assert "give --units" in command("evaluate", tmp_path / "run", *data, fails=True).stderr
    assert scores(command, tmp_path / "run", *data, "--units", "ft")["accuracy"] == pytest.approx(
        clean["accuracy"], abs=1.5
    )


def test_epochs_set_the_steps_from_the_training_points(finetune, labelled_tiles, tmp_path):
    (tmp_path / "epochs.toml").write_text("epochs = 0.5")
    finetune("--config", tmp_path / "epochs.toml", "--init", "none")
    points = sum(len(laspy.read(path)) for path in (labelled_tiles / "train").iterdir())
    assert Checkpoint.load(tmp_path / "run").step == math.ceil(0.5 * points / (2 * 2000)) != 10


def test_rooms_train_at_the_indoor_scale_and_learn_from_colour(command, tmp_path):
    """Each room is one level sheet, so only the colour tells its two classes apart."""
    rng = np.random.default_rng(0)
    for area, room in ((1, 1), (1, 2), (1, 3), (5, 1)):
        folder = tmp_path / "s3dis" / f"Area_{area}" / f"office_{room}" / "Annotations"
        folder.mkdir(parents=True)
        for side, (name, colour) in enumerate((("floor", (200, 30, 30)), ("clutter", (30, 30, 200)))):
            xyz = rng.uniform((side, 0, 0), (side + 1, 1, 0.01), (400, 3))
            np.savetxt(folder / f"{name}_1.txt", np.column_stack([xyz, np.tile(colour, (400, 1))]), fmt="%g")
    data = ["--data", tmp_path / "s3dis"]
    words = ["--model", "kpconv-lite", "--preset", "debug", "--steps", 40, "--out", tmp_path / "run"]
    assert "starting from scratch" in command("finetune", "s3dis", *data, *words).stderr
    spec = Weights.load(tmp_path / "run").spec
    assert (spec.scale, spec.cell, spec.features) == ("indoor", 0.04, ("heights", "colour"))
    assert scores(command, tmp_path / "run", *data)["accuracy"] > 90
