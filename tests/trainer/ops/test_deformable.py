import pytest
import torch

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference


@pytest.fixture(params=["same level", "strided"])
def stencil(request, clouds):
    points = clouds(100, 1, 2, 7)
    centres = points if request.param == "same level" else ops.subsample(points, 0.8)[0]
    kernel = clouds(15, seed=2).xyz * 0.3
    kernel[0] = 0
    return ops.Stencil(centres.xyz, points.xyz, ops.neighbours(centres, points, 20, 1.2), kernel, 0.5)


@pytest.mark.parametrize("reach", [0.0, 0.2])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)])
def test_it_matches_in_value_and_in_the_gradient_of_its_shifts(agree, stencil, reach, dtype, tolerance):
    def through(module):
        return lambda x, w, shifts: module.deformable_kpconv(
            x, w, shifts * reach + (shifts - shifts.detach()), stencil
        )

    shapes = (110, 32), (15, 32, 16), (len(stencil.centres), 15, 3)
    agree(through(ops), through(reference), *shapes, dtype=dtype, tolerance=tolerance)


def test_without_shifts_it_is_the_rigid_convolution(agree, stencil, device):
    shifts = torch.zeros(len(stencil.centres), 15, 3, device=device)
    agree(
        lambda x, w: ops.deformable_kpconv(x, w, shifts, stencil),
        lambda x, w: ops.kpconv(x, w, stencil),
        (110, 16),
        (15, 16, 16),
    )


def test_any_width_works_and_a_weight_of_another_width_is_refused(agree, stencil, device):
    shifts = torch.zeros(len(stencil.centres), 15, 3, device=device)
    agree(
        lambda x, w: ops.deformable_kpconv(x, w, shifts, stencil),
        lambda x, w: reference.deformable_kpconv(x, w, shifts, stencil),
        (110, 5),
        (15, 5, 16),
    )
    with pytest.raises(ValueError, match="32 channels, and the weight takes 16"):
        ops.deformable_kpconv(torch.zeros(110, 32), torch.zeros(15, 16, 16), shifts, stencil)
