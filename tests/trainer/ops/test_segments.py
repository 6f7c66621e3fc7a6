import pytest
import torch
from torch import nn

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference, segments

REDUCTIONS = ["sum", "mean", "min", "max"]


@pytest.mark.parametrize("how", REDUCTIONS)
def test_segments_match_in_value_and_gradient(clouds, agree, how):
    starts = clouds(70, 1, 0, 2).offsets
    agree(lambda x: ops.segment(x, starts, how), lambda x: reference.segment(x, starts, how), (73, 20))


@pytest.mark.parametrize("how", REDUCTIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_torch_scatter_gives_the_same_as_the_kernels(clouds, agree, monkeypatch, how, dtype, tolerance):
    library, starts = pytest.importorskip("torch_scatter"), clouds(70, 1, 0, 2).offsets

    def through(backend):
        def run(x):
            monkeypatch.setattr(segments, "torch_scatter", backend)
            return ops.segment(x.to(dtype), starts, how)

        return run

    agree(through(library), through(None), (73, 20), dtype=dtype, tolerance=tolerance)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("sizes", [(150, 1, 2, 33), (1,)])
def test_norm_and_max_match_in_value_and_gradient(clouds, agree, device, sizes, training):
    def through(module):
        def run(x, weight, bias):
            layer = nn.BatchNorm1d(32, device=device).train(training)
            del layer.weight, layer.bias
            layer.weight, layer.bias = weight, bias
            return module.norm_max(x, clouds(*sizes).offsets, layer, 0.2)

        return run

    agree(through(ops), through(reference), (sum(sizes), 32), (32,), (32,))


def test_equal_maxima_take_one_gradient_between_them(clouds, device):
    values = torch.ones(100, 16, device=device, requires_grad=True)
    ops.norm_max(values, clouds(100).offsets, nn.BatchNorm1d(16, device=device).eval(), 0.0).sum().backward()
    assert values.grad.count_nonzero(1).tolist() == [16] + [0] * 99
