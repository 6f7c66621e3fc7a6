import torch

from fractalgen.trainer.training.muon import Muon


def test_it_takes_the_steps_of_torchs_own():
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(48, 16, requires_grad=True) for _ in range(2))
    optimisers = (
        Muon([ours], 0.1, torch.float32),
        torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    optimisers[0].param_groups[0]["lr"] = 0.01
    for _ in range(4):
        ours.grad = torch.randn(48, 16)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * theirs.norm()
