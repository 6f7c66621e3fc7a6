import pytest
import torch

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference


@pytest.fixture(params=["same level", "strided"])
def stencil(request, clouds):
    points = clouds(150, 1, 2, 60)
    centres = points if request.param == "same level" else ops.subsample(points, 0.8)[0]
    kernel = clouds(15, seed=2).xyz * 0.3
    return ops.Stencil(centres.xyz, points.xyz, ops.neighbours(centres, points, 20, 1.0), kernel, 0.5)


@pytest.mark.parametrize(("inputs", "outputs"), [(5, 7), (32, 48)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)])
def test_kpconv_matches_in_value_and_gradient(agree, stencil, inputs, outputs, dtype, tolerance):
    fast, plain = (lambda x, w, module=module: module.kpconv(x, w, stencil) for module in (ops, reference))
    agree(fast, plain, (213, inputs), (15, inputs, outputs), dtype=dtype, tolerance=tolerance)


def test_a_stem_gets_its_gradient_without_one_for_the_input(agree, stencil, device):
    values = torch.randn(213, 16, device=device)
    fast, plain = (lambda w, module=module: module.kpconv(values, w, stencil) for module in (ops, reference))
    agree(fast, plain, (15, 16, 32))


def test_values_of_another_width_are_refused_before_a_kernel_runs():
    with pytest.raises(ValueError, match="16 channels, and the weight takes 17"):
        ops.kpconv(torch.zeros(4, 16), torch.zeros(15, 17, 32), None)
