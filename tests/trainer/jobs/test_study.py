import csv
from pathlib import Path

import pytest

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.evaluation.study_plan import Plan
from fractalgen.trainer.jobs.study import study
from fractalgen.trainer.weights.format import Weights

STUDY = """
models = ["kpconv-lite"]
seeds = [0, 1]
rates = [0.001, 0.9]
preset = "debug"
data = { classes = "ground=2 building=6 other=1,3,4,5" }
pretrain = { steps = 2 }
finetune = { steps = 2 }
labels = { "=one | tile" = { tiles = ["tile_1"] } }
[starts]
contrast = { own_data = true, objective = "pointcontrast" }
untuned = { weights = 'WEIGHTS', tune = false }
"""


def test_a_study_writes_its_tables_and_repeats_nothing(command, labelled_tiles, trained_v1_file, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.replace("WEIGHTS", str(trained_v1_file)))
    table = command(
        "study", tmp_path / "study.toml", "--out", tmp_path / "out", "--data", labelled_tiles
    ).stdout
    runs = list(csv.DictReader((tmp_path / "out" / "runs.csv").read_text().splitlines()))
    assert [(run["start"], run["seed"]) for run in runs] == [
        ("contrast", "0"),
        ("contrast", "1"),
        ("untuned", "0"),
    ]
    assert runs[0]["lr"] == runs[1]["lr"]
    assert runs[0]["labels"] == "'=one | tile"
    assert r"=one \| tile" in table
    assert f"{(float(runs[0]['miou']) + float(runs[1]['miou'])) / 2:.1f} ±" in table

    def written():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*.safetensors")}

    before = written()
    assert study(tmp_path / "study.toml", tmp_path / "out", data=labelled_tiles).table == table
    assert written() == before


def test_arms_share_the_files_features_and_a_kept_head_lowers_the_learning_rate(
    labelled_tiles, trained_v1_file, tmp_path
):
    weights = {"weights": str(trained_v1_file)}
    plan = {
        "models": ["kpconv-lite"],
        "preset": "debug",
        "split": "val",
        "data": {"classes": "ground=2 other=1,3,4,5,6"},
        "finetune": {"steps": 1, "model": {"features": ["heights"]}},
        "starts": {"kept": weights, "new": {**weights, "keep_head": False}},
    }
    result = study(plan, tmp_path, data=labelled_tiles)
    assert [(run.start, run.lr) for run in result.runs] == [("kept", 0.0005), ("new", 0.006)]
    assert [Weights.load(run).spec.features for run in (tmp_path / "runs").iterdir()] == [("heights",)] * 2


def test_a_misspelt_tile_is_met_before_any_run(labelled_tiles, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.replace("tile_1", "tile_9"))
    with pytest.raises(FractalgenError, match="tile_9"):
        study(tmp_path / "study.toml", tmp_path / "out", data=labelled_tiles)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[3] / "docs" / "studies").glob("*.toml")), ids=lambda p: p.stem
)
def test_the_shipped_studies_are_sound(path):
    assert "scratch" in Plan.read(path, None).starts
