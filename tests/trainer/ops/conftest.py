import runpy
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes

from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch, Crop
from fractalgen.trainer.data.min_height_grid import FIELDS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models import backbone
from fractalgen.trainer.ops import cpu, kernels

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GIVE_ROWS = ("farthest", "grid", "search", "search_features")
"""Their results index other tensors, so the CPU's stand in for what the kernels would have written."""


@pytest.fixture(scope="session")
def interpreted():
    """Within this context, CPU tensors go to the Triton kernels, which Triton's interpreter runs."""
    pytest.importorskip("triton")
    return runpy.run_path(str(Path(__file__).with_name("interpreter.py")))["interpreted"]


@pytest.fixture(scope="session")
def dry_run():
    """Within this context, CPU tensors take the CUDA path, and ``launch`` stands in for each kernel."""
    triton = pytest.importorskip("triton")
    from fractalgen.trainer.ops import cuda

    def with_the_cpus_result(name):
        def run(*arguments):
            ours = getattr(cuda, name)(*arguments)
            with _disable_current_modes():
                theirs = getattr(cpu, name)(*arguments)
            return (type(ours[0])(*theirs[0]), *theirs[1:]) if name == "grid" else theirs

        return run

    def zeroed(allocate):
        def run(*arguments, **options):
            with _disable_current_modes():
                return allocate(*arguments, **options)

        return run

    @contextmanager
    def context(launch):
        functions = {n: with_the_cpus_result(n) if n in GIVE_ROWS else getattr(cuda, n) for n in cuda.__all__}
        with (
            mock.patch.object(triton.JITFunction, "run", launch),
            mock.patch.object(kernels, "backend", return_value=SimpleNamespace(**functions)),
            mock.patch.object(torch.cuda, "device_of", mock.MagicMock()),
            mock.patch.multiple(torch.Tensor, is_cuda=True, new_empty=zeroed(torch.Tensor.new_zeros)),
            mock.patch.object(torch, "empty_like", zeroed(torch.zeros_like)),  # as no kernel fills them
        ):
            yield

    return context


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
def slopes():
    """Makes a seeded batch of rough slopes."""

    def make(sizes, width):
        random, crops = np.random.default_rng(0), []
        for size in sizes:
            xyz = random.uniform(-0.5, 0.5, (size, 3)) * (width, width, 1)
            xyz[:, 2] += xyz[:, 0] / 4
            columns = {GRID_HEIGHTS: random.uniform(0, 2, (size, FIELDS)).astype(np.float32)}
            crops.append(
                Crop(xyz.astype(np.float32), columns, np.zeros(size, np.int32), density=size / width**2)
            )
        return Batch.of(crops)

    return make


@pytest.fixture(scope="session")
def training_step(slopes):
    """Runs a seeded backbone forward and backward on rough slopes: its output, and all its gradients."""

    def run(name, sizes, device="cpu", dtype=torch.float32, width=24.0, learning=True):
        random = np.random.default_rng(0)
        torch.manual_seed(0)
        spec = ModelSpec(name=name)
        model = backbone(spec).to(device)
        for module in model.modules():
            module.train(learning and not isinstance(module, torch.nn.Dropout))
        out, penalty = model(Inputs(slopes(sizes, width).to(torch.device(device)), spec, dtype))
        wanted = torch.from_numpy(random.normal(size=out.shape[1]).astype(np.float32)).to(device)
        ((out.float() - wanted).square().mean() + penalty).backward()
        return out.detach().float().cpu(), torch.cat([p.grad.flatten() for p in model.parameters()]).cpu()

    return run
