"""Vector attention (Zhao et al. 2021, equations 3 and 4), with exact BatchNorm statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from fractalgen.trainer.ops.edges import Edges, edge_linear, keep, kept, term_gradients
from fractalgen.trainer.ops.graph import Graph
from fractalgen.trainer.ops.kernels import CHANNEL_MULTIPLE, kernels
from fractalgen.trainer.ops.scaling import scaling


@dataclass(eq=False)
class Neighbourhoods:
    """A (q, k) graph with none missing, and the (3, q * k) float32 offset along each link."""

    graph: Graph
    offsets: Tensor

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The offsets' mean and covariance, which give the statistics of any linear map of them."""
        mean = self.offsets.mean(1)
        centred = self.offsets - mean[:, None]
        return mean, torch.stack([(centred * plane).mean(1) for plane in centred])


def position_code(near: Neighbourhoods, first: nn.Linear, layer: nn.BatchNorm1d) -> Tensor:
    """``relu(layer(first(offsets)))``: (3, q * k) float32."""

    def moments() -> tuple[Tensor, Tensor]:
        mean, covariance = near.moments
        return first.weight @ mean, (first.weight @ covariance * first.weight).sum(1).clamp(min=0)

    scale, shift = scaling(layer, (near.offsets.shape[1], 3), moments, first.bias).affine()[:, :, None]
    return torch.addmm(shift, first.weight * scale, near.offsets).relu_()


def vector_attention(
    relations: Edges, values: Edges, norms: tuple[nn.BatchNorm1d, ...], linears: tuple[nn.Linear, ...]
) -> Tensor:
    """The sum over each row of links of ``weight[channel % g] * values``: (q, c). The values have no bias.

    The weights are a softmax over the row, of the relations after two rounds of norm, ReLU and linear layer:
    from c to g channels, then from g to g. g is a power of two; fewer than 16 are repeated to fill the lanes.
    """
    (first, second), copies = linears, max(CHANNEL_MULTIPLE // linears[0].out_features, 1)
    hidden = edge_linear(relations, norms[0], 0.0, first.weight.repeat(copies, 1), first.bias)
    # The softmax cancels the last bias, but distributed training wants a gradient for every parameter.
    weight = (second.weight + 0 * second.bias[:, None]).repeat(copies, copies) / copies
    return _Attend.apply(edge_linear(hidden, norms[1], 0.0, weight).source, values, *values.terms)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, edges: Edges, *_: Tensor | None) -> Tensor:
        keep(ctx, edges, logits)
        return kernels(logits).attend(logits, edges)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        edges, (logits,) = kept(ctx)
        logits_grad, edges_grad = kernels(grad).attend_backward(grad.contiguous(), logits, edges)
        return logits_grad, None, *term_gradients(edges_grad, edges)
