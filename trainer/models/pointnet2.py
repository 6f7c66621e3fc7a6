"""PointNet++ with single-scale grouping (Qi et al. 2017): small PointNets in balls around sampled centres.

A level is ``out[i] = max over j in the ball of i of h(x[j] - x[i], f[j])``, with features f of (n, c).
"""

from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.models.backbone import Backbone, Encoding
from fractalgen.trainer.models.cells import varying, varying_widths
from fractalgen.trainer.models.features import Inputs
from fractalgen.trainer.models.layers import ByFeature, Dense, EdgeMax, Linear
from fractalgen.trainer.models.spec import ModelSpec


class Level(NamedTuple):
    centres: int
    """In each cloud."""
    radius: float
    """In crop widths."""
    widths: tuple[int, ...]


LEVELS = (
    Level(1024, 0.1, (32, 32, 64)),
    Level(256, 0.2, (64, 64, 128)),
    Level(64, 0.4, (128, 128, 256)),
    Level(16, 0.8, (256, 256, 512)),
)
PROPAGATION = ((512 + 256, 256, 256), (256 + 128, 256, 256), (256 + 64, 256, 128), (128, 128, 128, 128))
"""The widths of each step back to a finer level, from its input on. The last has no skip."""
NEIGHBOURS = 32
DROPOUT = 0.5


class _Abstraction(nn.Module):
    """``inputs`` is None when the stem has applied the first layer to the features."""

    def __init__(self, inputs: int | None, level: Level, crop: float) -> None:
        super().__init__()
        self.centres, self.radius, first = level.centres, level.radius * crop, level.widths[0]
        self.features = nn.Identity() if inputs is None else Linear(inputs, first, bias=False)
        self.position, self.pool = Linear(3, first), EdgeMax(level.widths, 0.0, bias=True)

    def forward(self, values: Tensor, points: ops.Points) -> tuple[Tensor, ops.Points]:
        centres = ops.farthest(points, torch.full_like(points.offsets[1:], self.centres))
        graph = ops.neighbours(centres, points, NEIGHBOURS, self.radius).filled()
        position = ops.link_offsets(centres, points, graph) / self.radius, self.position.weight.T.contiguous()
        return self.pool(
            ops.Edges(graph, self.features(values), None, *position, self.position.bias)
        ), centres


class PointNet2(Backbone):
    width, encoder_width = 128, LEVELS[-1].widths[-1]
    encoder: nn.ModuleList
    decoder: nn.ModuleDict

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.stem = ByFeature(varying_widths(spec), LEVELS[0].widths[0])
        inputs = [None, *(level.widths[-1] for level in LEVELS[:-1])]
        self.encoder = nn.ModuleList(
            _Abstraction(*pair, spec.crop) for pair in zip(inputs, LEVELS, strict=True)
        )
        steps = nn.ModuleList(
            nn.Sequential(*(Dense(a, b, 0.0, bias=True) for a, b in pairwise(widths)))
            for widths in PROPAGATION
        )
        hidden = nn.Sequential(Dense(self.width, self.width, 0.0, bias=True), nn.Dropout(DROPOUT))
        self.decoder = nn.ModuleDict({"levels": steps, "hidden": hidden})

    def encode(self, inputs: Inputs) -> Encoding:
        encoding = Encoding(points=[inputs.cells], features=[self.stem(varying(inputs, self.spec))])
        for stage in self.encoder:
            values, points = stage(encoding.features[-1], encoding.points[-1])
            encoding.features.append(values)
            encoding.points.append(points)
        return encoding

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        values, steps = encoding.features[-1], cast(nn.ModuleList, self.decoder["levels"])
        for level, step in zip(reversed(range(len(LEVELS))), steps, strict=True):
            values = ops.interpolate(values, encoding.points[level + 1], encoding.points[level], 2)
            values = step(torch.cat([encoding.features[level], values], 1) if level else values)
        return ops.gather(self.decoder["hidden"](values), inputs.parents).squeeze(1)
