"""DGCNN (Wang et al. 2019): edge convolutions over graphs that are rebuilt in feature space.

A convolution is ``out[i] = max over neighbours j of h(f[j] - f[i], f[i])``, with features f of (n, c).
"""

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models.base import Backbone, Encoding
from fractalgen.trainer.models.cells import BLOCK_DEFAULTS, placed, placed_widths
from fractalgen.trainer.models.layers import (
    ByFeature,
    Dense,
    DenseMax,
    DenseWithCloud,
    Dropout,
    EdgeMax,
    Linear,
)

NEIGHBOURS = 20
LOCAL, GLOBAL = 64, 1024
DEPTHS = (2, 2, 1)
"""The layers of each edge convolution."""
SLOPE = 0.2


def _pairs(values: Tensor, graph: ops.Graph, difference: Tensor, centre: Tensor) -> ops.Edges:
    """A convolution's first layer, as ``D (f[j] - f[i]) + C f[i] = D f[j] + (C - D) f[i]``."""
    return ops.Edges(graph.filled(), ops.linear(values, difference), ops.linear(values, centre - difference))


class _Stem(nn.Module):
    """The first layer of the first convolution, whose neighbours are the nearest in space."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.difference, self.centre = (ByFeature(placed_widths(spec), LOCAL) for _ in range(2))

    def forward(self, values: Tensor, cells: ops.Points) -> ops.Edges:
        graph = ops.neighbours(cells, cells, NEIGHBOURS)
        return _pairs(values, graph, self.difference.weight.T, self.centre.weight.T)


class _Dynamic(nn.Module):
    """A convolution over the nearest in feature space."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.linear, self.pool = Linear(2 * LOCAL, LOCAL, bias=False), EdgeMax([LOCAL] * depth, SLOPE)

    def forward(self, values: Tensor, offsets: Tensor) -> Tensor:
        graph = ops.feature_neighbours(values, offsets, NEIGHBOURS)
        return self.pool(_pairs(values, graph, *self.linear.weight.chunk(2, 1)))


class DGCNN(Backbone):
    defaults = BLOCK_DEFAULTS
    width, encoder_width = 256, GLOBAL
    encoder: nn.ModuleDict
    decoder: nn.ModuleDict

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        joined = LOCAL * len(DEPTHS)
        self.stem = _Stem(spec)
        self.encoder = nn.ModuleDict(
            {
                "first": EdgeMax([LOCAL] * DEPTHS[0], SLOPE),
                "dynamic": nn.ModuleList(_Dynamic(depth) for depth in DEPTHS[1:]),
                "pool": DenseMax(joined, GLOBAL, SLOPE),
            }
        )
        hidden = nn.Sequential(Dense(512, self.width, SLOPE), Dropout())
        self.decoder = nn.ModuleDict({"join": DenseWithCloud(joined + GLOBAL, 512, SLOPE), "hidden": hidden})

    def encode(self, inputs: Inputs) -> Encoding:
        (values, centroids), cells = placed(inputs, self.spec), inputs.cells
        layers = [self.encoder["first"](self.stem(values, cells))]
        for convolution in self.encoder["dynamic"].children():
            layers.append(convolution(layers[-1], cells.offsets))
        joined = torch.cat(layers, 1)
        return Encoding(
            points=[cells, centroids], features=[joined, self.encoder["pool"](joined, cells.offsets)]
        )

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        values = self.decoder["hidden"](self.decoder["join"](*encoding.features, inputs.cells.offsets))
        return ops.gather(values, inputs.parents).squeeze(1)


BACKBONE = DGCNN
