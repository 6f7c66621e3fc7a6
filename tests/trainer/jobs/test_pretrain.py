import json
import subprocess
import sys

import numpy as np

from fractalgen.trainer.jobs.pretrain import pretrain
from fractalgen.trainer.weights.format import Weights

SCRIPT = """
import logging, sys
import torch
from fractalgen.trainer.jobs.pretrain import pretrain

print("script")
state, threads = torch.get_rng_state(), torch.get_num_threads()
result = pretrain(sys.argv[1], sys.argv[2], preset="debug", steps=2, workers=1, features=["heights"])
assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
assert not logging.getLogger().handlers
assert result.weights.is_file() and result.val_miou is None and result.config.model.features == ("heights",)
"""


def test_a_script_with_loader_workers_needs_no_guard_and_keeps_its_state(survey_shards, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    words = [sys.executable, tmp_path / "script.py", survey_shards, tmp_path / "run"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "script\n"), done.stderr
    assert "wrote" not in done.stderr


def test_classification_learns_shapes_and_trains_only_the_encoder(command, labelled_tiles, tmp_path):
    rng, faces = np.random.default_rng(0), "3 0 1 2\n3 0 1 3\n3 0 2 3\n3 1 2 3\n"
    for name, size in (("slab", (1, 1, 0.05)), ("spire", (0.1, 0.1, 1))):
        (folder := tmp_path / "meshes" / name / "train").mkdir(parents=True)
        for index in range(5):
            corners = np.eye(4, 3) * size * rng.uniform(0.8, 1.2, 3)
            vertices = "".join(f"{x} {y} {z}\n" for x, y, z in corners)
            (folder / f"{name}_{index:04}.off").write_text(f"OFF\n4 4 0\n{vertices}{faces}")
    command(
        "convert", "modelnet", "--data", tmp_path / "meshes", "--out", tmp_path / "shards", "--workers", 1
    )
    words = ["--objective", "classification", "--model", "kpconv-lite", "--preset", "debug", "--batch", 4]
    command("pretrain", "--shards", tmp_path / "shards", *words, "--steps", 60, "--out", tmp_path / "run")
    assert json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[-1])["loss"] < 0.5
    weights = Weights.load(tmp_path / "run")
    assert (weights.parts, weights.classes) == (("stem", "encoder"), None)

    words = ["--data", labelled_tiles, "--init", tmp_path / "run", "--preset", "debug", "--steps", 1]
    notices = command("finetune", "las", *words, "--out", tmp_path / "tuned").stderr
    assert "encoder kept, decoder new, head new" in notices


def test_classification_needs_a_class_for_each_scene(command, survey_shards, tmp_path):
    words = ["--shards", survey_shards, "--objective", "classification", "--out", tmp_path / "run"]
    assert "convert modelnet" in command("pretrain", *words, fails=True).stderr


def test_a_run_continues_with_its_own_backbone_when_none_is_named(survey_shards, tmp_path):
    begun = pretrain(survey_shards, tmp_path, model="kpconv-lite", preset="debug", steps=1)
    assert pretrain(survey_shards, tmp_path, preset="debug", steps=1).config == begun.config
