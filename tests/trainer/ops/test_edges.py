import pytest
import torch
from torch import nn

from fractalgen.trainer import ops
from fractalgen.trainer.ops import reference

SIZES = (70, 1, 2, 7)
N, K = sum(SIZES), 8
PRECISIONS = [(torch.float32, 2e-4), (torch.bfloat16, 0.4)]
"""Rounding to bfloat16 moves some values across a ReLU's corner and changes some maxima."""


@pytest.fixture
def near(clouds):
    points = clouds(*SIZES)
    graph = ops.neighbours(points, points, K).filled()
    return ops.Neighbourhoods(graph, ops.link_offsets(points, points, graph))


@pytest.fixture(params=[True, False], ids=["training", "evaluating"])
def norms(request, device):
    """Makes norms around given parameters; afterwards, both sides must have learned the same statistics."""
    made = {ops: [], reference: []}

    def make(module, weight, bias):
        layer = nn.BatchNorm1d(len(weight), device=device).train(request.param)
        layer.running_mean += 0.3
        made[module].append(holding(layer, weight, bias))
        return layer

    yield make
    for ours, theirs in zip(*made.values(), strict=True):
        torch.testing.assert_close(ours.running_mean, theirs.running_mean, rtol=0.02, atol=0.01)
        torch.testing.assert_close(ours.running_var, theirs.running_var, rtol=0.02, atol=0.01)


def holding(layer, weight, bias):
    del layer.weight, layer.bias
    layer.weight, layer.bias = weight, bias
    return layer


def linear(weight, bias):
    return holding(nn.Linear(*weight.shape[::-1]), weight, bias)


def both(run):
    return (lambda *inputs, module=module: run(module, *inputs) for module in (ops, reference))


def alive(out, *biases):
    """A batch's mean cancels a bias, whose gradient would be rounding noise but for this."""
    return out.float() + sum(bias.sum() for bias in biases)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("term", ["target", "code"])
def test_group_and_max_matches_in_value_and_gradient(agree, near, norms, term, dtype, tolerance):
    def run(module, source, weight, shift, bias, other, code=None):
        terms = {"target": other.to(source.dtype)} if code is None else {"code": code, "projection": other}
        edges = ops.Edges(near.graph, source, bias=bias, **terms)
        return alive(module.edge_max(edges, norms(module, weight, shift), 0.2), bias)

    others = [(N, 32)] if term == "target" else [(3, 32), (3, N * K)]
    agree(*both(run), (N, 32), (32,), (32,), (32,), *others, dtype=dtype, tolerance=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_a_chain_of_edge_layers_matches_in_value_and_gradient(agree, near, norms, dtype, tolerance):
    def run(module, source, target, *parameters):
        edges = ops.Edges(near.graph, source + 3, target.to(source.dtype))
        for scale, shift, weight, bias in (parameters[:4], parameters[4:8]):
            edges = module.edge_linear(edges, norms(module, scale, shift), 0.2, weight / 4, bias)
        return alive(module.edge_max(edges, norms(module, *parameters[8:]), 0.0), parameters[3], bias)

    layers = [(32,), (32,), (16, 32), (16,), (16,), (16,), (48, 16), (48,), (48,), (48,)]
    agree(*both(run), (N, 32), (N, 32), *layers, dtype=dtype, tolerance=tolerance)


def test_without_corners_bfloat16_is_close(agree, near, norms):
    def run(module, source, target, code, projection, scale, shift, weight):
        edges = ops.Edges(near.graph, source, target.to(source.dtype), code, projection)
        return module.edge_linear(edges, norms(module, scale, shift), 1.0, weight).source

    shapes = (N, 32), (N, 32), (3, N * K), (3, 32), (32,), (32,), (16, 32)
    agree(*both(run), *shapes, dtype=torch.bfloat16, tolerance=2e-2)


def test_the_position_code_matches_in_value_and_gradient(agree, near, norms):
    def run(module, weight, bias, scale, shift):
        return alive(module.position_code(near, linear(weight, bias), norms(module, scale, shift)), bias)

    agree(*both(run), (3, 3), (3,), (3,), (3,))


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(("c", "g"), [(32, 4), (64, 32)])
def test_vector_attention_matches_in_value_and_gradient(agree, near, norms, c, g, dtype, tolerance):
    def run(module, keys, queries, values, code, projection, *parameters):
        relations = ops.Edges(near.graph, keys, queries.to(keys.dtype), code, projection)
        layers = (norms(module, *parameters[:2]), norms(module, *parameters[2:4]))
        linears = (linear(parameters[4] / 4, parameters[5]), linear(parameters[6] / 4, parameters[7]))
        values = ops.Edges(near.graph, values.to(keys.dtype), None, code, projection)
        return alive(module.vector_attention(relations, values, layers, linears), *parameters[5::2])

    layers = [(c,), (c,), (g,), (g,), (g, c), (g,), (g, g), (g,)]
    agree(*both(run), *[(N, c)] * 3, (3, N * K), (3, c), *layers, dtype=dtype, tolerance=tolerance)


def test_the_values_on_edges_are_not_kept_for_the_backward_pass(near, device, monkeypatch):
    source = torch.randn(N, 32, device=device, requires_grad=True)
    kernels, made = ops.kernels.kernels(source), []
    edge_values = kernels.edge_values

    def watched(*arguments):
        values = edge_values(*arguments)
        made.append(torch.multiprocessing.reductions.StorageWeakRef(values.untyped_storage()))
        return values

    monkeypatch.setattr(kernels, "edge_values", watched)
    edges, layer = ops.Edges(near.graph, source), nn.BatchNorm1d(32, device=device)
    weight = torch.randn(16, 32, device=device, requires_grad=True)
    loss = ops.edge_linear(edges, layer, 0.0, weight).source.sum() + ops.edge_max(edges, layer, 0.0).sum()
    assert [storage.expired() for storage in made] == [True, True]
    loss.backward()
    assert len(made) == 4
