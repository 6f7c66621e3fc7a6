from contextlib import nullcontext
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn

from fractalgen.generator.io.scene import Scale
from fractalgen.trainer.data.batch import Batch, Crop
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import declared
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models import BACKBONES, backbone, point_transformer
from fractalgen.trainer.models.layers import ByFeature
from fractalgen.trainer.ops import reference
from fractalgen.trainer.weights.format import Weights, transfer

CLASSES = 13
FIVE, SIX, NINE = ("colour", "intensity"), ("xyz", "colour"), ("xyz", "colour", "normals")
PLACED_NINE = ("colour", "normals")
"""With the position that these models add."""


def count(model, head_bias=True):
    return sum(parameter.numel() for parameter in model.parameters()) + (model.width + head_bias) * CLASSES


def crops(*sizes, width=24.0):
    """Rough, coloured slopes."""
    random = np.random.default_rng(0)
    made = []
    for size in sizes:
        xyz = random.uniform(-0.5, 0.5, (size, 3)) * (width, width, width / 24)
        xyz[:, 2] += xyz[:, 0] / 4
        columns = {name: random.integers(256, size=size, dtype=np.uint8) for name in ("red", "green", "blue")}
        made.append(Crop(xyz.astype(np.float32), columns, np.zeros(size, np.int32), (48 / width) ** 2))
    return made


def run(model, parts, dtype=torch.float32):
    torch.manual_seed(0)
    return model(Inputs(Batch.of(parts), model.spec, dtype))


@pytest.fixture(scope="module", params=BACKBONES)
def built(request):
    torch.manual_seed(0)
    model = backbone(ModelSpec(name=request.param, features=("colour",), crop=24.0))
    for parameter in model.parameters():  # so that no part hides behind a start at zero
        if not parameter.any():
            nn.init.normal_(parameter, std=0.003)
    return model


@pytest.fixture
def model(built):
    built.zero_grad()
    return built.train()


@pytest.fixture
def settled(model):
    """Evaluating, with the statistics of a batch, without which deep layers would hardly count."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.momentum = 1.0
    with torch.no_grad():
        run(model, crops(500, 300, 200, 100))
    return model.eval()


def test_a_backbone_has_valid_defaults_at_every_scale(model):
    for scale in get_args(Scale):
        assert declared(ModelSpec(**model.defaults[scale]._asdict()).features)


@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [
        ("kpconv", FIVE, 24_377_933),
        ("kpconv-deform", FIVE, 25_587_758),
        ("point-transformer", SIX, 7_767_729),
        ("pointnet", PLACED_NINE, 3_529_558),
        ("pointnet2", NINE, 968_269),
        ("dgcnn", PLACED_NINE, 983_552),
    ],
)
def test_parameter_counts_are_those_of_the_reference_layouts(name, features, expected):
    with torch.device("meta"):
        model = backbone(ModelSpec(name=name, features=features))
    assert count(model, head_bias=name != "dgcnn") == expected


@pytest.mark.parametrize(
    ("blocks", "expected"), [(point_transformer.SEG26, 4_854_145), (point_transformer.SEG38, 6_658_857)]
)
def test_the_smaller_point_transformers_have_their_counts(blocks, expected):
    with torch.device("meta"):
        assert count(point_transformer.PointTransformer(ModelSpec(features=SIX), blocks)) == expected


def test_only_named_weights_of_the_stem_depend_on_the_features(model):
    with torch.device("meta"):
        other = backbone(replace(model.spec, features=("heights", "returns")))
    shapes = [{(name, p.shape) for name, p in each.named_parameters()} for each in (model, other)]
    assert {name.split(".")[0] for name, _ in shapes[0]} == {"stem", "encoder", "decoder"}
    assert {name.split(".by_feature.")[1] for name, _ in shapes[0] ^ shapes[1]} == {
        "colour",
        "heights",
        "returns",
    }
    assert not any(
        isinstance(m, ByFeature) for part in (model.encoder, model.decoder) for m in part.modules()
    )


def test_its_weights_carry_over_to_other_features(model):
    tensors = {f"backbone.{name}": tensor for name, tensor in model.state_dict().items()}
    weights, other = (
        Weights(spec=model.spec, tensors=tensors),
        backbone(replace(model.spec, features=("xyz",))),
    )
    assert transfer(weights, other, ("stem", "encoder", "decoder")) == [
        "stem kept (new features: xyz; dropped features: colour)",
        "encoder kept",
        "decoder kept",
    ]


@pytest.mark.parametrize("sizes", [(1,), (2,), (150, 1, 2, 7)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tiny_and_ragged_clouds_give_every_parameter_a_finite_gradient(model, sizes, dtype):
    out, penalty = run(model, crops(*sizes), dtype)
    assert (out.shape, out.dtype) == ((sum(sizes), model.width), dtype)
    (out.float().square().mean() + penalty).backward()
    assert all(parameter.grad.sum().isfinite() for parameter in model.parameters())
    assert all(buffer.isfinite().all() for buffer in model.buffers())


@pytest.mark.parametrize("name", ["point-transformer", "pointnet", "pointnet2", "dgcnn"])
def test_geometry_alone_tells_points_apart(name):
    out, _ = run(backbone(ModelSpec(name=name, features=(), crop=24.0)).eval(), crops(100))
    assert len(out.unique(dim=0)) > 50


def test_the_encoding_ends_at_the_encoders_width(model):
    encoding = model.encode(Inputs(Batch.of(crops(60, 5)), model.spec, torch.float32))
    assert encoding.features[-1].shape == (len(encoding.points[-1].xyz), model.encoder_width)
    assert len(encoding.points[-1].offsets) == 3


def test_a_training_step_matches_the_reference_operations(model):
    results = []
    for context in (nullcontext(), reference.injected()):
        with context:
            out, penalty = run(model, crops(400, 300, 200, 100, 7, 2, 1))
            loss = (out - torch.linspace(-1, 1, model.width)).square().mean() + penalty
            gradients = torch.autograd.grad(loss, list(model.parameters()))
        results.append((out.detach(), torch.cat([gradient.flatten() for gradient in gradients])))
    for ours, theirs, tolerance in zip(*results, (0.01, 0.1), strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


def assert_alike(ours, theirs, tolerance=2e-3):
    assert (ours - theirs).norm() < tolerance * (theirs - theirs.mean(0)).norm()


@torch.no_grad()
def test_results_ignore_the_order_of_points_and_the_other_clouds(settled):
    crop, other = crops(500, 40)
    order = np.random.default_rng(1).permutation(500)
    shuffled = Crop(
        crop.xyz[order],
        {name: column[order] for name, column in crop.columns.items()},
        crop.labels,
        crop.density,
    )
    assert_alike(run(settled, [other, shuffled])[0][40:], run(settled, [crop])[0][order])


def test_inference_mode_changes_nothing(settled):
    with torch.inference_mode():
        out, _ = run(settled, crops(200, 3))
    assert torch.equal(out, run(settled, crops(200, 3))[0])


@torch.no_grad()
def test_weights_carry_over_to_another_scale(settled):
    indoor = backbone(replace(settled.spec, cell=settled.spec.cell / 16, crop=settled.spec.crop / 16)).eval()
    indoor.load_state_dict(settled.state_dict())
    assert_alike(run(indoor, crops(500, width=24 / 16))[0], run(settled, crops(500))[0])


def test_deformable_kpconv_starts_as_the_rigid_one_and_penalises_its_kernels():
    rigid, deformable = (backbone(ModelSpec(name=name, features=())) for name in ("kpconv", "kpconv-deform"))
    added = deformable.load_state_dict(rigid.state_dict(), strict=False).missing_keys
    assert [name.split(".")[-2] for name in added] == ["offsets"] * 10
    out, penalty = run(deformable, crops(300))
    assert_alike(out, run(rigid, crops(300))[0], 0.1)  # its wider lists add the rim of each influence
    biases = [p for name, p in deformable.named_parameters() if name.endswith("offsets.bias")]
    with torch.no_grad():
        for bias, gradient in zip(biases, torch.autograd.grad(penalty, biases), strict=True):
            bias -= gradient
    assert run(deformable, crops(300))[1] < 0.8 * penalty
