import lzma
from dataclasses import replace

import pytest
import torch

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.models import backbone
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training.config import TrainConfig
from fractalgen.trainer.training.optimisers import Optimisers
from fractalgen.trainer.training.run import Checkpoint
from fractalgen.trainer.weights import format as checkpoint
from fractalgen.trainer.weights.format import SHIPPED, Weights, transfer

PARTS = ("stem", "encoder", "decoder")


def test_weights_come_back_as_they_were_saved(trained_v1, tmp_path):
    trained_v1.save(tmp_path / "copy.safetensors")
    assert Weights.load(tmp_path / "copy.safetensors").digest == trained_v1.digest


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-100], "cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: b"\xff" * 8 + data[8:], "not a fractalgen weights file"),
        (lambda data: b"", "cut short"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil, cause):
    (tmp_path / "w").write_bytes(spoil(SHIPPED.read_bytes()))
    with pytest.raises(FractalgenError, match=cause):
        Weights.load(tmp_path / "w")


def test_a_newer_format_is_refused(trained_v1, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 2)
        trained_v1.save(tmp_path / "w")
    with pytest.raises(FractalgenError, match=r"format version 2.*upgrade"):
        Weights.load(tmp_path / "w")


def test_other_features_keep_the_rest_and_start_at_zero(trained_v1):
    model = backbone(replace(trained_v1.spec, features=("colour", "heights")))
    assert transfer(trained_v1, model, PARTS) == [
        "stem kept (new features: colour; dropped features: returns, walls)",
        "encoder kept",
        "decoder kept",
    ]
    weights = model.stem["points"].by_feature
    assert not weights["colour"].any()
    assert torch.equal(weights["heights"], trained_v1.tensors["backbone.stem.points.by_feature.heights"])


def test_a_missing_tensor_is_never_skipped(trained_v1):
    tensors = {
        name: tensor for name, tensor in trained_v1.tensors.items() if "encoder.2.strided.norm" not in name
    }
    with pytest.raises(FractalgenError, match="do not fit the encoder"):
        transfer(replace(trained_v1, tensors=tensors), backbone(trained_v1.spec), PARTS)


def test_a_run_of_format_version_1_still_opens(fixtures, tmp_path):
    """Its large tensors are constant, so that it packs small."""
    for packed in (fixtures / "run-v1").glob("*.xz"):
        (tmp_path / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    classifier, saved = Classifier.load(tmp_path, "cpu"), Checkpoint.load(tmp_path)
    assert (classifier.spec.name, classifier.classes.names[:2], saved.step) == (
        "kpconv-lite",
        ["ground", "vegetation"],
        2,
    )
    model = Supervised(backbone(classifier.spec), AugmentConfig(), torch.float32, classifier.weights.rows)
    model.load_state_dict(saved.model)
    optimisers = Optimisers(model, TrainConfig(), torch.float32)
    optimisers.restore(saved.optimiser)
    assert optimisers.state().keys() == saved.optimiser.keys()
