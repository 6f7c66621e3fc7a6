import json
import subprocess
import sys

import pytest
import torch

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked
from fractalgen.trainer.jobs.finetune import finetune
from fractalgen.trainer.jobs.pretrain import pretrain
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training import initialisation, loop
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

    options = {"preset": "debug", "steps": 6, "optimiser": optimiser, "micro_batch": 1, "average": 0.7}
    pretrain(survey_shards, tmp_path / "whole", **options)
    fail_at(monkeypatch, 8, interrupt)
    with pytest.raises(KeyboardInterrupt):
        pretrain(survey_shards, tmp_path / "cut", **options)
    assert Checkpoint.load(tmp_path / "cut").step == 3
    pretrain(survey_shards, tmp_path / "cut", **options)
    assert Weights.load(tmp_path / "cut").digest == Weights.load(tmp_path / "whole").digest


def test_the_kept_weights_are_the_mean_of_the_last_steps(survey_shards, tmp_path, monkeypatch):
    heads, save = [], Checkpoint.save

    def noting(self, run):
        heads.append(self.model["head.weight"].clone())
        save(self, run)

    monkeypatch.setattr(Checkpoint, "save", noting)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    pretrain(survey_shards, tmp_path, preset="debug", steps=6, average=0.5)
    kept = Weights.load(tmp_path).tensors["head.weight"]
    assert torch.allclose(kept, torch.stack(heads[3:]).mean(0), atol=1e-7)
    assert not torch.allclose(kept, heads[-1], atol=1e-4)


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
    with pytest.raises(FractalgenError, match="with seed 0, not 1"):
        pretrain(survey_shards, tmp_path / "run", preset="debug", steps=1, seed=1)
    with pytest.raises(FractalgenError, match="holds other work"):
        pretrain(survey_shards, tmp_path, preset="debug", steps=1)
    with locked(Folder(tmp_path / "run")), pytest.raises(FractalgenError, match="another process"):
        pretrain(survey_shards, tmp_path / "run", preset="debug", steps=1)
    assert Weights.load(tmp_path / "run").digest == before


def test_two_processes_give_the_gradients_and_weights_of_one(
    labelled_tiles, trained_v1_file, tmp_path, command
):
    """The batch is uneven, and there is one validation tile. SGD's momentum is a sum of the gradients."""
    plain_sgd = "micro_batch = 1\nprecision = 'fp32'\noptimiser = 'sgd'\nweight_decay = 0\nclip = 1e9"
    (tmp_path / "sgd.toml").write_text(plain_sgd)
    words = ["finetune", "las", "--data", labelled_tiles, "--classes", "ground=2 other=1,3,4,5,6"]
    words += ["--init", trained_v1_file, "--preset", "debug", "--steps", "2", "--batch", "3"]
    words += ["--config", tmp_path / "sgd.toml", "--device", "cpu"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, "--nproc-per-node=2", "-m", "fractalgen.cli", *words, "--out", tmp_path / "two"],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("wrote ") == 1
    command(*words, "--out", tmp_path / "one")

    def gradients_and_updates(run):
        saved, before = Checkpoint.load(run), Weights.load(trained_v1_file).tensors
        updates = [saved.model[name] - before[name] for name in sorted(before) if name.startswith("backbone")]
        gradients = [saved.optimiser[name] for name in sorted(saved.optimiser)]
        return [torch.cat([tensor.flatten() for tensor in tensors]) for tensors in (gradients, updates)]

    for two, one in zip(*map(gradients_and_updates, (tmp_path / "two", tmp_path / "one")), strict=True):
        assert (two - one).norm() < 2e-3 * one.norm()
    (first, trained, _), (lone_first, lone_trained, _) = metrics(tmp_path / "two"), metrics(tmp_path / "one")
    assert first["val_miou"] == pytest.approx(lone_first["val_miou"], abs=0.01)
    assert trained["loss"] == pytest.approx(lone_trained["loss"], rel=1e-4)


@pytest.mark.parametrize(("model", "learning_steps"), [("pointnet2", 7), ("kpconv-lite", 10)])
def test_only_a_backbone_that_sees_whole_crops_freezes_batch_norm_at_the_end(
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
def test_batch_norm_statistics_are_frozen_with_a_kept_head(
    survey_shards, trained_v1_file, tmp_path, keep_head
):
    pretrain(survey_shards, tmp_path, preset="debug", steps=2, init=trained_v1_file, keep_head=keep_head)
    before, after = Weights.load(trained_v1_file).tensors, Weights.load(tmp_path).tensors
    changed = {
        name.rpartition(".")[2]
        for name in before
        if "head" not in name and not torch.equal(before[name], after[name])
    }
    assert "weight" in changed
    assert ("running_mean" in changed) != keep_head


def test_a_run_continues_after_a_release_replaces_the_shipped_weights(
    labelled_tiles, trained_v1_file, tmp_path, monkeypatch
):
    def interrupt(_):
        raise KeyboardInterrupt

    def tune(name):
        finetune(
            "las",
            labelled_tiles,
            tmp_path / name,
            classes="ground=2 other=1,3,4,5,6",
            preset="debug",
            steps=3,
            keep_classes=False,  # as that release tuned
        )

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("fractalgen.trainer.weights.format.SHIPPED", trained_v1_file)
        tune("whole")
        fail_at(earlier_release, 3, interrupt)
        with pytest.raises(KeyboardInterrupt):
            tune("cut")
    monkeypatch.setattr(initialisation, "_ONCE_SHIPPED", (Weights.load(trained_v1_file).digest,))
    tune("cut")
    whole, cut = (Checkpoint.load(tmp_path / name).model for name in ("whole", "cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)
