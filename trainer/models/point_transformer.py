"""Point Transformer (Zhao et al. 2021): a U-Net of vector attention over farthest-point samples.

Attention is ``out[i] = sum over neighbours j of softmax(g(k[j] - q[i] + p[i, j])) * (v[j] + p[i, j])``, with
q, k and v of (n, c), a code p of the offset from i to j, and c / 8 weights from the small network g.
"""

from dataclasses import dataclass
from typing import ClassVar, cast

from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models.base import Backbone, Encoding
from fractalgen.trainer.models.cells import varying, varying_widths
from fractalgen.trainer.models.kpconv import KPConv
from fractalgen.trainer.models.layers import ByFeature, Dense, DenseWithCloud, EdgeMax, Linear, Norm

WIDTHS = (32, 64, 128, 256, 512)
NEIGHBOURS = (8, 16, 16, 16, 16)
STRIDE = 4
"""Points of a level for each point of the next."""
SHARING = 8
"""Channels that share one attention weight."""
SEG26, SEG38, SEG50 = (1, 1, 1, 1, 1), (1, 2, 2, 2, 2), (1, 2, 3, 5, 2)
"""The encoder's blocks at each level."""


def _neighbourhoods(centres: ops.Points, support: ops.Points, k: int, unit: float) -> ops.Neighbourhoods:
    graph = ops.neighbours(centres, support, k).filled()
    return ops.Neighbourhoods(graph, ops.link_offsets(centres, support, graph) / unit)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        groups = width // SHARING
        self.query, self.key, self.value = (Linear(width, width) for _ in range(3))
        self.code, self.code_norm, self.position = Linear(3, 3), Norm(3, 0.0), Linear(3, width)
        self.relation_norm, self.narrow = Norm(width, 0.0), Linear(width, groups)
        self.narrow_norm, self.logits = Norm(groups, 0.0), Linear(groups, groups)

    def forward(self, values: Tensor, near: ops.Neighbourhoods) -> Tensor:
        """The biases of the keys, queries and positions are added once a channel, and not once a link."""
        position = ops.position_code(near, self.code, self.code_norm), self.position.weight.T.contiguous()
        keys, queries = ops.linear(values, self.key.weight), ops.linear(values, -self.query.weight)
        bias = self.key.bias - self.query.bias + self.position.bias
        carried = ops.linear(values, self.value.weight, self.value.bias + self.position.bias)
        return ops.vector_attention(
            ops.Edges(near.graph, keys, queries, *position, bias),
            ops.Edges(near.graph, carried, None, *position),
            (self.relation_norm, self.narrow_norm),
            (self.narrow, self.logits),
        )


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before, self.attention = Dense(width, width, 0.0), Attention(width)
        self.norm, self.after = Norm(width, 0.0), Dense(width, width, 0.0)

    def forward(self, values: Tensor, near: ops.Neighbourhoods) -> Tensor:
        return self.after(self.norm(self.attention(self.before(values), near)), values)


class _Down(nn.Module):
    """A level of the encoder: the maximum over each sample's finer neighbours, if any, then blocks."""

    def __init__(self, level: int, blocks: int) -> None:
        super().__init__()
        if level:
            self.linear = Linear(3 + WIDTHS[level - 1], WIDTHS[level], bias=False)
            self.pool = EdgeMax([WIDTHS[level]], 0.0)
        self.blocks = nn.ModuleList(Block(WIDTHS[level]) for _ in range(blocks))

    def forward(self, values: Tensor, finer: ops.Neighbourhoods | None, near: ops.Neighbourhoods) -> Tensor:
        if finer is not None:
            source, projection = ops.linear(values, self.linear.weight[:, 3:]), self.linear.weight[:, :3].T
            values = self.pool(ops.Edges(finer.graph, source, None, finer.offsets, projection.contiguous()))
        for block in self.blocks:
            values = block(values, near)
        return values


class _Deepest(nn.Module):
    """Joins each point to its cloud's mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cloud, self.join = Linear(width, width), DenseWithCloud(2 * width, width, 0.0, bias=True)
        self.block = Block(width)

    def forward(self, values: Tensor, offsets: Tensor, near: ops.Neighbourhoods) -> Tensor:
        clouds = self.cloud(ops.segment(values, offsets, "mean")).relu()
        return self.block(self.join(values, clouds, offsets), near)


class _Up(nn.Module):
    def __init__(self, level: int) -> None:
        super().__init__()
        self.level, width = level, WIDTHS[level]
        self.coarse = Dense(WIDTHS[level + 1], width, 0.0, bias=True)
        self.skip, self.block = Dense(width, width, 0.0, bias=True), Block(width)

    def forward(self, coarse: Tensor, encoding: "_Levels") -> Tensor:
        wanted, known = encoding.points[self.level : self.level + 2]
        spread = ops.interpolate(self.coarse(coarse), known, wanted, 1)
        return self.block(self.skip(encoding.features[self.level]) + spread, encoding.near[self.level])


@dataclass(kw_only=True, eq=False)
class _Levels(Encoding):
    near: list[ops.Neighbourhoods]


class PointTransformer(Backbone):
    """Seg50, the paper's layout, unless given other ``blocks``."""

    defaults: ClassVar = {scale: crops._replace(points=8192) for scale, crops in KPConv.defaults.items()}
    training_bytes = 12_000
    width, encoder_width = WIDTHS[0], WIDTHS[-1]
    encoder: nn.ModuleList
    decoder: nn.ModuleDict

    def __init__(self, spec: ModelSpec, blocks: tuple[int, ...] = SEG50) -> None:
        super().__init__(spec)
        self.stem = nn.Sequential(ByFeature(varying_widths(spec), WIDTHS[0]), Norm(WIDTHS[0], 0.0))
        self.encoder = nn.ModuleList(_Down(level, count) for level, count in enumerate(blocks))
        self.decoder = nn.ModuleDict(
            {
                "deepest": _Deepest(WIDTHS[-1]),
                "levels": nn.ModuleList(_Up(level) for level in range(len(WIDTHS) - 1)),
                "hidden": Dense(self.width, self.width, 0.0, bias=True),
            }
        )

    def encode(self, inputs: Inputs) -> Encoding:
        levels = _Levels(points=[], features=[], near=[])
        values, points, finer = self.stem(varying(inputs, self.spec)), inputs.cells, None
        for level, (stage, k) in enumerate(zip(self.encoder, NEIGHBOURS, strict=True)):
            unit = self.spec.cell * STRIDE ** (level / 2)  # the spacing of this level on a surface
            if level:
                points = ops.farthest(points, -(-points.offsets.diff() // STRIDE))
                finer = _neighbourhoods(points, levels.points[-1], k, unit)
            levels.near.append(_neighbourhoods(points, points, k, unit))
            values = stage(values, finer, levels.near[-1])
            levels.points.append(points)
            levels.features.append(values)
        return levels

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        levels = cast(_Levels, encoding)
        values = self.decoder["deepest"](levels.features[-1], levels.points[-1].offsets, levels.near[-1])
        for stage in reversed(cast(nn.ModuleList, self.decoder["levels"])):
            values = stage(values, levels)
        return ops.gather(self.decoder["hidden"](values), inputs.parents).squeeze(1)


BACKBONE = PointTransformer
