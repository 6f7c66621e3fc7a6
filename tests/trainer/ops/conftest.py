import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch, Crop
from fractalgen.trainer.data.min_height_grid import FIELDS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models import backbone

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="session")
def interpreted():
    """Within this context, CPU tensors go to the Triton kernels, which Triton's interpreter runs."""
    pytest.importorskip("triton")
    return runpy.run_path(str(Path(__file__).with_name("interpreter.py")))["interpreted"]


@pytest.fixture(params=["cpu", "interpreted", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    if request.param == "interpreted":
        with request.getfixturevalue("interpreted")():
            yield torch.device("cpu")
    else:
        yield torch.device(request.param)


@pytest.fixture
def clouds(device):
    """Makes seeded ragged clouds of the given sizes in a box of 4 x 4 x 2 m around the origin."""

    def make(*sizes, seed=0):
        xyz = np.random.default_rng(seed).uniform(-1, 1, (sum(sizes), 3)) * (2, 2, 1)
        offsets = torch.tensor(np.cumsum([0, *sizes]), device=device)
        return ops.Points(torch.tensor(xyz, dtype=torch.float32, device=device), offsets)

    return make


@pytest.fixture
def agree(device):
    """Checks that two functions give the same values, and the same gradient for each input."""

    def check(fast, plain, *shapes, dtype=torch.float32, tolerance=1e-4):
        results = []
        for function, kind in ((fast, dtype), (plain, torch.float32)):
            torch.manual_seed(0)
            inputs = [torch.randn(shape).to(dtype).float().to(device).requires_grad_() for shape in shapes]
            out = function(inputs[0].to(kind), *inputs[1:]).float()
            out.backward(torch.randn(out.shape).to(device))
            results.append([out.detach(), *(tensor.grad for tensor in inputs)])
        for ours, theirs in zip(*results, strict=True):
            assert ours.shape == theirs.shape
            assert (ours - theirs).norm() <= tolerance * theirs.norm() + 1e-6

    return check


@pytest.fixture(scope="session")
def training_step():
    """Runs a seeded backbone forward and backward on rough slopes: its output, and all its gradients."""

    def run(name, sizes, device="cpu", dtype=torch.float32, width=24.0, learning=True):
        random, crops = np.random.default_rng(0), []
        for size in sizes:
            xyz = random.uniform(-0.5, 0.5, (size, 3)) * (width, width, 1)
            xyz[:, 2] += xyz[:, 0] / 4
            columns = {GRID_HEIGHTS: random.uniform(0, 2, (size, FIELDS)).astype(np.float32)}
            crops.append(
                Crop(xyz.astype(np.float32), columns, np.zeros(size, np.int32), density=size / width**2)
            )
        torch.manual_seed(0)
        spec = ModelSpec(name=name)
        model = backbone(spec).to(device)
        for module in model.modules():
            module.train(learning and not isinstance(module, torch.nn.Dropout))
        out, penalty = model(Inputs(Batch.of(crops).to(torch.device(device)), spec, dtype))
        wanted = torch.from_numpy(random.normal(size=out.shape[1]).astype(np.float32)).to(device)
        ((out.float() - wanted).square().mean() + penalty).backward()
        return out.detach().float().cpu(), torch.cat([p.grad.flatten() for p in model.parameters()]).cpu()

    return run
