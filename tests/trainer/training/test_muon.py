import pytest
import torch

from fractalgen.trainer.training.muon import Muon

SHAPES = [(48, 16), (16, 48), (48, 16), (32, 32), (24, 80), (100, 70)]


def after_four_steps(optimiser_of):
    torch.manual_seed(0)
    matrices = [(0.01 * torch.randn(shape)).requires_grad_() for shape in SHAPES]
    optimiser = optimiser_of(matrices)
    optimiser.param_groups[0]["lr"] = 0.01
    for _ in range(4):
        for i, matrix in enumerate(matrices):
            matrix.grad = torch.randn(matrix.shape) * 10.0**-i
        optimiser.step()
    return matrices


def test_it_takes_the_steps_of_torchs_own():
    ours = after_four_steps(lambda matrices: Muon(matrices, 0.1, torch.float32))
    theirs = after_four_steps(lambda m: torch.optim.Muon(m, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"))
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * other.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_padding_to_a_common_shape_changes_no_step(dtype):
    padded = after_four_steps(lambda matrices: Muon(matrices, 0.1, dtype, pad=True))
    plain = after_four_steps(lambda matrices: Muon(matrices, 0.1, dtype))
    for one, other in zip(padded, plain, strict=True):
        assert (one - other).norm() < (1e-5 if dtype == torch.float32 else 0.02) * other.norm()
