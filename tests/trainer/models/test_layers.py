import torch

from fractalgen.trainer.models.layers import Dropout


def test_dropout_zeroes_half_of_every_channel_and_keeps_the_mean():
    torch.manual_seed(0)
    values = torch.ones(4001, 12, dtype=torch.bfloat16)
    out = Dropout()(values)
    assert (out.dtype, out.unique().tolist()) == (torch.bfloat16, [0, 2])
    assert (out.float().mean(0) - 1).abs().max() < 0.06
    assert Dropout().eval()(values) is values
