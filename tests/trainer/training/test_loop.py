import json
import subprocess
import sys

import pytest
import torch

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked
from fractalgen.trainer.jobs.pretrain import pretrain
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training import loop
from fractalgen.trainer.training.run import Checkpoint
from fractalgen.trainer.weights.format import Weights


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def fail_at(monkeypatch, call, fault):
    calls, forward = iter(range(1, 1000)), Supervised.forward

    def faulty(self, batch, rng):
        outcome = forward(self, batch, rng)
        return fault(outcome) if next(calls) == call else outcome

    monkeypatch.setattr(Supervised, "forward", faulty)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)


@pytest.mark.parametrize("optimiser", ["muon", "sgd"])
def test_an_interrupted_run_ends_with_the_same_weights(survey_shards, tmp_path, monkeypatch, optimiser):
    def interrupt(_):
        raise KeyboardInterrupt

    options = {"preset": "debug", "steps": 6, "optimiser": optimiser, "micro_batch": 1}
    pretrain(survey_shards, tmp_path / "whole", **options)
    fail_at(monkeypatch, 8, interrupt)
    with pytest.raises(KeyboardInterrupt):
        pretrain(survey_shards, tmp_path / "cut", **options)
    assert Checkpoint.load(tmp_path / "cut").step == 3
    pretrain(survey_shards, tmp_path / "cut", **options)
    assert Weights.load(tmp_path / "cut").digest == Weights.load(tmp_path / "whole").digest


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(survey_shards, tmp_path, monkeypatch):
    fail_at(monkeypatch, 3, lambda outcome: outcome._replace(loss=outcome.loss * torch.nan))
    with pytest.raises(FractalgenError, match="not finite at step 3"):
        pretrain(survey_shards, tmp_path, preset="debug")
    checkpoint = Checkpoint.load(tmp_path)
    assert checkpoint.step == 2
    assert all(tensor.isfinite().all() for tensor in checkpoint.model.values())


@pytest.mark.parametrize("objective", ["supervised", "pointcontrast", "csc"])
def test_the_loss_falls_and_is_logged(survey_shards, tmp_path, objective):
    pretrain(
        survey_shards,
        tmp_path,
        objective=objective,
        preset="debug",
        steps=20,
        config={"model": {"points": 600}},
    )
    first, last = metrics(tmp_path)
    assert (first["step"], last["step"]) == (10, 20)
    assert last["loss"] < first["loss"]
    assert list((tmp_path / "tensorboard").iterdir())


def test_a_folder_of_other_work_is_refused_and_left_alone(survey_shards, tmp_path):
    pretrain(survey_shards, tmp_path / "run", preset="debug", steps=1)
    before = Weights.load(tmp_path / "run").digest
    with pytest.raises(FractalgenError, match="whose seed is 0, not 1"):
        pretrain(survey_shards, tmp_path / "run", preset="debug", steps=1, seed=1)
    with pytest.raises(FractalgenError, match="holds other work"):
        pretrain(survey_shards, tmp_path, preset="debug", steps=1)
    with locked(Folder(tmp_path / "run")), pytest.raises(FractalgenError, match="another process"):
        pretrain(survey_shards, tmp_path / "run", preset="debug", steps=1)
    assert Weights.load(tmp_path / "run").digest == before


def test_two_processes_share_an_uneven_batch_and_one_validation_tile(labelled_tiles, tmp_path, command):
    (tmp_path / "passes.toml").write_text("micro_batch = 1\nprecision = 'fp32'\n[augment]\nrotate = false")
    words = ["finetune", "las", "--data", labelled_tiles, "--preset", "debug", "--steps", "4", "--batch", "3"]
    words += [
        "--classes",
        "ground=2 other=1,3,4,5,6",
        "--config",
        tmp_path / "passes.toml",
        "--device",
        "cpu",
    ]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    done = subprocess.run(
        [*torchrun, "-m", "fractalgen.cli", *words, "--out", tmp_path / "two"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    command(*words, "--out", tmp_path / "one")
    (start, trained, _), (lone_start, lone_trained, _) = metrics(tmp_path / "two"), metrics(tmp_path / "one")
    assert start["val_miou"] == pytest.approx(lone_start["val_miou"], abs=0.01)
    assert trained["loss"] == pytest.approx(lone_trained["loss"], rel=0.35)
    assert done.stderr.count("wrote ") == 1


@pytest.mark.parametrize(("model", "learning_steps"), [("pointnet2", 7), ("kpconv-lite", 10)])
def test_only_a_backbone_that_sees_whole_crops_settles_its_norms(
    survey_shards, tmp_path, monkeypatch, model, learning_steps
):
    learning, forward = [], Supervised.forward

    def watched(self, batch, rng):
        learning.append(any(part.training for part in self.modules() if hasattr(part, "running_mean")))
        return forward(self, batch, rng)

    monkeypatch.setattr(Supervised, "forward", watched)
    pretrain(survey_shards, tmp_path, preset="debug", model=model, config={"model": {"points": 300}})
    assert learning == [True] * learning_steps + [False] * (10 - learning_steps)


@pytest.mark.parametrize("keep_head", [True, False])
def test_a_start_keeps_its_norms_statistics_with_its_head(survey_shards, tmp_path, keep_head):
    pretrain(survey_shards, tmp_path, preset="debug", steps=2, init="shipped", keep_head=keep_head)
    before, after = Weights.load("shipped").tensors, Weights.load(tmp_path).tensors
    changed = {name.rpartition(".")[2] for name in before if not torch.equal(before[name], after[name])}
    assert "weight" in changed
    assert ("running_mean" in changed) != keep_head
