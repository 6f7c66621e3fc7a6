"""PointNet++ with single-scale grouping (Qi et al. 2017): small PointNets in balls around sampled centres.

A level is ``out[i] = max over j in the ball of i of h(x[j] - x[i], f[j])``, with features f of (n, c).
"""

from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models.base import Backbone, Encoding
from fractalgen.trainer.models.cells import BLOCK_DEFAULTS, varying, varying_widths
from fractalgen.trainer.models.layers import ByFeature, Dense, Dropout, EdgeMax, Linear, Norm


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
PROPAGATION = ((128, 128, 128, 128), (256, 256, 128), (256, 256, 256), (512, 256, 256))
"""The widths of the step back to each level, finest first, from the coarser level's on."""
NEIGHBOURS = 32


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


class _Propagation(nn.Module):
    """Layers over the interpolated coarser feature and, except on the cells, the level's own.

    The coarser part of the first layer runs before the interpolation, on fewer rows.
    """

    def __init__(self, level: int, coarse: int, *widths: int) -> None:
        super().__init__()
        self.level, self.coarse, self.norm = level, Linear(coarse, widths[0]), Norm(widths[0], 0.0)
        self.skip = Linear(LEVELS[level - 1].widths[-1], widths[0], bias=False) if level else None
        self.rest = nn.Sequential(*(Dense(a, b, 0.0, bias=True) for a, b in pairwise(widths)))

    def forward(self, coarse: Tensor, encoding: Encoding) -> Tensor:
        wanted, known = encoding.points[self.level : self.level + 2]
        values = ops.interpolate(self.coarse(coarse), known, wanted, 2)
        if self.skip is not None:
            values = values + self.skip(encoding.features[self.level])
        return self.rest(self.norm(values))


class PointNet2(Backbone):
    defaults = BLOCK_DEFAULTS
    training_bytes = 12_000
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
        steps = nn.ModuleList(_Propagation(level, *PROPAGATION[level]) for level in range(len(LEVELS)))
        hidden = nn.Sequential(Dense(self.width, self.width, 0.0, bias=True), Dropout())
        self.decoder = nn.ModuleDict({"levels": steps, "hidden": hidden})

    def encode(self, inputs: Inputs) -> Encoding:
        encoding = Encoding(points=[inputs.cells], features=[self.stem(varying(inputs, self.spec))])
        for stage in self.encoder:
            values, points = stage(encoding.features[-1], encoding.points[-1])
            encoding.features.append(values)
            encoding.points.append(points)
        return encoding

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        values = encoding.features[-1]
        for step in reversed(cast(nn.ModuleList, self.decoder["levels"])):
            values = step(values, encoding)
        return ops.gather(self.decoder["hidden"](values), inputs.parents).squeeze(1)


BACKBONE = PointNet2
