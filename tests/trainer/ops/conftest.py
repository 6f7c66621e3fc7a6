import numpy as np
import pytest
import torch

from fractalgen.trainer import ops


@pytest.fixture(params=["cpu"])
def device(request):
    return torch.device(request.param)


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
