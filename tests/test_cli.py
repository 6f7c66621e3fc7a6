"""Every command, run as the README chains them."""

import json
from typing import get_args

import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from fractalgen import cli
from fractalgen.generator import Shards, read
from fractalgen.generator.datasets import DATASETS
from fractalgen.generator.io.shards.manifest import Format
from fractalgen.generator.recipes import RECIPES

QUICK = ("--preset", "debug", "--steps", 2, "--device", "cpu")


@pytest.mark.parametrize("name", cli.main.commands)
def test_every_command_has_help_and_a_test(command, name):
    assert f" {name} [OPTIONS]" in command(name, "--help").stdout
    assert f"test_{name}" in globals()


def test_the_choices_are_those_of_their_owners(command):
    assert all("|".join(names) in command("build", "-h").stdout for names in (RECIPES, get_args(Format)))
    assert ", ".join(map(repr, DATASETS)) in command("convert", "kitti", fails=True).stderr


def test_a_users_error_is_one_line(tmp_path):
    result = CliRunner().invoke(cli.main, ["inspect", str(tmp_path)])
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert str(tmp_path) in result.stderr


def test_build(command, tmp_path):
    (config := tmp_path / "few.toml").write_text("categories = 3")
    result = command("build", "--scenes", 2, "--recipe", "paper", "--config", config, "--out", tmp_path / "s")
    assert (result.stdout, "holds 2 scenes" in result.stderr) == ("", True)
    assert len(Shards(tmp_path / "s").manifest.classes) == 4


def test_convert(command, labelled_tiles, tmp_path):
    command("convert", "LAS", "--data", labelled_tiles, "--classes", "ground=2 rest=1,5", "--out", tmp_path)
    manifest = Shards(tmp_path).manifest
    assert (manifest.classes.names, list(manifest.splits)) == (["ground", "rest"], ["train", "val", "test"])
    assert (manifest.asprs_codes, manifest.generated) == (True, False)


def test_inspect(command, survey_shards):
    summary = json.loads(command("inspect", survey_shards, "--verify", "--json").stdout)
    assert (summary["digest"], summary["verified"]) == (Shards(survey_shards).digest, True)
    assert "survey recipe" in command("inspect", survey_shards).stdout


def test_show(command, survey_shards, tmp_path):
    command("show", survey_shards, "--scene", 1, "--out", tmp_path / "a.png")
    assert imread(tmp_path / "a.png").std() > 0.05


def test_export(command, survey_shards, tmp_path):
    command("export", survey_shards, "--scene", 1, "--out", tmp_path / "a.laz")
    assert read(tmp_path / "a.laz").xyz == pytest.approx(Shards(survey_shards).read(1).xyz, abs=0.006)


@pytest.fixture(scope="module")
def pretrained(command, survey_shards, tmp_path_factory):
    command("pretrain", "--shards", survey_shards, "--out", run := tmp_path_factory.mktemp("pre"), *QUICK)
    return run


@pytest.fixture(scope="module")
def tuned(command, pretrained, labelled_tiles, tmp_path_factory):
    run = tmp_path_factory.mktemp("tuned")
    command("finetune", "las", "--data", labelled_tiles, "--init", pretrained, "--out", run, *QUICK)
    return run


def last_step(run):
    return json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["step"]


def test_pretrain(pretrained):
    assert (last_step(pretrained), (pretrained / "weights.safetensors").exists()) == (2, True)


def test_finetune(tuned):
    assert (last_step(tuned), (tuned / "weights.safetensors").exists()) == (2, True)


def test_evaluate(command, tuned, labelled_tiles):
    scores = json.loads(command("evaluate", tuned, "--data", labelled_tiles, "--json").stdout)
    assert 0 <= scores["miou"] <= 100


def test_predict(command, tuned, labelled_tiles, tmp_path):
    tile = next((labelled_tiles / "test").iterdir())
    assert "1 written" in command("predict", tile, "--weights", tuned, "--out", tmp_path).stdout
    assert (read(tmp_path / tile.name).xyz == read(tile).xyz).all()


def test_study(command, labelled_tiles, tmp_path):
    plan = 'seeds = [0]\npreset = "debug"\n[starts]\nuntuned = { weights = "shipped", tune = false }'
    (tmp_path / "plan.toml").write_text(plan)
    result = command("study", tmp_path / "plan.toml", "--data", labelled_tiles, "--out", tmp_path / "out")
    assert "| untuned" in result.stdout
    assert len((tmp_path / "out" / "runs.csv").read_text().splitlines()) == 2


def test_a_tilde_that_the_shell_left_is_the_home_folder(command, survey_shards, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    command("export", survey_shards, "--scene=0", "--out=~/a.laz")
    command("convert", "las", "--data", "~/a.laz", "--out=~/shards")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home"]
    assert sorted(path.name for path in (tmp_path / "home").iterdir()) == ["a.laz", "shards"]


def test_report(command, labelled_tiles, tmp_path):
    tiles = labelled_tiles / "test"
    assert "mIoU 100.00" in command("report", tiles, "--out", tmp_path / "a", "--reference", tiles).stdout
    (broken := tmp_path / "broken.laz").write_bytes(b"LASF")
    result = command("report", broken, "--out", tmp_path / "b", fails=True)
    assert ("1 unreadable" in result.stdout, f"Error: {broken}" in result.stderr) == (True, True)
