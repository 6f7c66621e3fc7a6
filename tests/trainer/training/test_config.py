from dataclasses import fields, replace
from types import SimpleNamespace

import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.labels import Scoring
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.training.config import TrainConfig, TrainOptions, settings
from fractalgen.trainer.weights.format import Weights

BARE = {"scale": "airborne", "columns": (), "scoring": Scoring(), "totals": None}


def weights(classes=None, **spec):
    return Weights(spec=ModelSpec(**spec), tensors={}, classes=classes, rows=(0,) if classes else ())


@pytest.fixture
def choose(survey_shards):
    return lambda stage, init=None, **options: settings(
        stage, Shards(survey_shards).manifest, "cpu", init, **options
    )


def test_a_large_set_gets_more_steps_on_a_gpu():
    large = SimpleNamespace(**BARE | {"totals": SimpleNamespace(codes=lambda _: {2: 400_000_000})})
    gpu, cpu = (settings("finetune", large, device, None) for device in ("cuda", "cpu"))
    assert gpu.steps * gpu.batch * gpu.model.points == pytest.approx(20 * 400e6, rel=0.001)
    assert (cpu.steps, cpu.batch) == (TrainConfig().steps, TrainConfig().batch)


def test_official_scores_on_coordinates_alone_leave_out_the_returns(survey_shards):
    data = Shards(survey_shards).manifest
    bare = replace(data, source={**data.source, "scoring": {"coordinates_only": True}})
    assert "returns" in settings("finetune", data, "cpu", None).model.features
    assert "returns" not in settings("finetune", bare, "cpu", None).model.features


def test_the_papers_schedules_are_presets(choose):
    before, after = (choose(stage, preset="paper") for stage in ("pretrain", "finetune"))
    assert (before.batch, before.model.points, before.lr, before.steps * 64) == (64, 40_000, 0.004, 1_800_000)
    assert (after.epochs, after.lr, after.schedule) == (180, 0.01, "steps")


def test_options_outrank_the_file_which_outranks_the_preset(choose, tmp_path):
    (tmp_path / "run.toml").write_text("batch = 8\nlr = 0.1\n[model]\ncell = 1")
    config = choose("finetune", preset="paper", config=tmp_path / "run.toml", lr=0.2, steps=7)
    assert (config.batch, config.lr, config.model.cell, config.steps, config.epochs) == (8, 0.2, 1.0, 7, None)


def test_steps_in_a_file_replace_a_presets_epochs(choose):
    assert choose("finetune", preset="paper", config={"steps": 1000}).epochs is None


def test_initial_weights_give_their_model_and_at_the_same_scale_their_cells(choose):
    assert choose("finetune", weights(name="kpconv", cell=0.7)).model.cell == 0.7
    other = choose("finetune", weights(name="kpconv", scale="objects", cell=0.08, crop=30)).model
    assert (other.name, other.cell) == ("kpconv", 0.25)


def test_default_features_that_the_data_lacks_are_left_out(choose):
    assert "colour" not in choose("finetune", preset="indoor").model.features


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lr": float("nan")}, "lr"),
        ({"features": "color"}, "'colour'"),
        ({"preset": "x"}, "airborne"),
        ({"config": {"step": 3}}, "no setting 'step'"),
    ],
)
def test_a_bad_setting_is_named(choose, options, cause):
    with pytest.raises(FractalgenError, match=cause):
        choose("pretrain", **options)


def test_only_a_kept_head_lowers_the_learning_rate(choose):
    trained = weights(ClassMap.parse("ground=2"))
    assert choose("finetune", trained).lr < choose("finetune").lr
    assert (
        choose("finetune", trained, keep_head=False).lr
        == choose("finetune", weights()).lr
        == choose("finetune").lr
    )


def test_a_head_with_none_of_the_classes_is_new_and_takes_the_full_learning_rate():
    data = SimpleNamespace(classes=ClassMap.parse("wire=14"), asprs_codes=True, **BARE)
    assert settings("finetune", data, "cpu", weights(ClassMap.parse("ground=2"))).lr == TrainConfig().lr


def test_a_file_is_checked_against_its_own_scale(choose):
    assert choose("finetune", preset="indoor", config={"model": {"cell": 0.02}}).model.cell == 0.02


def test_returns_that_training_never_sees_get_no_weights():
    bare = SimpleNamespace(**BARE)
    assert settings("finetune", bare, "cpu", None, model="kpconv-lite").model.features == ("heights", "walls")
    assert settings("finetune", bare, "cpu", weights()).model.features == ("heights", "walls", "returns")


def test_every_setting_is_a_typed_keyword_argument(choose):
    assert {field.name for field in fields(TrainConfig)} <= TrainOptions.__annotations__.keys()
    assert choose("pretrain", features=["xyz", "walls"]) == choose("pretrain", features="xyz,walls")
