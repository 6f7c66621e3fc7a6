import pytest
import torch
from torch import nn

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference


@pytest.mark.parametrize("rows", [1, 33, 256, 777])
def test_tiled_linear_matches_in_value_and_gradient(agree, rows):
    agree(ops.linear, reference.linear, (rows, 24), (40, 24), (40,), dtype=torch.bfloat16, tolerance=1e-2)


@pytest.mark.parametrize("shape", [(700, 48), (1, 16), (50, 3)])
@pytest.mark.parametrize("slope", [0.0, 0.1, 1.0])
@pytest.mark.parametrize("training", [True, False])
def test_fused_norm_matches_in_value_gradient_and_statistics(agree, device, shape, slope, training):
    layers = {module: nn.BatchNorm1d(shape[1], device=device).train(training) for module in (ops, reference)}

    def through(module):
        def run(x, weight, bias, residual):
            layer = layers[module]
            del layer.weight, layer.bias
            layer.weight, layer.bias = weight, bias
            return module.norm(x * 2 + 5, layer, slope, residual)

        return run

    agree(through(ops), through(reference), shape, shape[1:], shape[1:], shape)
    torch.testing.assert_close(layers[ops].running_mean, layers[reference].running_mean)
    torch.testing.assert_close(layers[ops].running_var, layers[reference].running_var)
