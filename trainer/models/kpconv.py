"""KP-FCNN (Thomas et al. 2019): a U-Net of kernel-point convolutions.

A convolution is ``out[i] = sum over neighbours j, kernel points k of h(x[j] - x[i] - kernel[k]) f[j] W[k]``,
with ``h(d) = max(0, 1 - |d| / sigma)``, features f of (n, c) and weights W of (15, c, d).
"""

import math
from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs, feature_widths
from fractalgen.trainer.models.base import Backbone, Defaults, Encoding
from fractalgen.trainer.models.kernel_points import KERNEL_POINTS, Level, kernel_points, pyramid
from fractalgen.trainer.models.layers import ByFeature, Dense, Linear, Norm

SLOPE = 0.1


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Each tuple has an entry a level, finest first."""

    stem: int
    widths: tuple[int, ...]
    inner: tuple[int, ...]
    """The width of a block's convolution."""
    blocks: tuple[int, ...]
    decoder_blocks: tuple[int, ...]
    limits: tuple[int, ...]
    """The most neighbours that a point keeps."""


class Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(KERNEL_POINTS * width)
        self.weight = nn.Parameter(torch.empty(KERNEL_POINTS * width, width).uniform_(-bound, bound))

    def forward(self, values: Tensor, stencil: ops.Stencil) -> Tensor:
        return ops.kpconv(values, self.weight.unflatten(0, (KERNEL_POINTS, -1)), stencil)


class Block(nn.Module):
    """A residual bottleneck. Over a stencil between two levels, its shortcut is max-pooled."""

    def __init__(self, inputs: int, inner: int, outputs: int) -> None:
        super().__init__()
        self.narrow = Dense(inputs, inner, SLOPE) if inputs != inner else nn.Identity()
        self.convolution: nn.Module = Convolution(inner)
        self.norm = Norm(inner, SLOPE)
        self.widen = Dense(inner, outputs, SLOPE)
        self.shortcut = Dense(inputs, outputs, 1.0) if inputs != outputs else nn.Identity()

    def forward(self, values: Tensor, stencil: ops.Stencil) -> Tensor:
        inner = self.norm(self.convolution(self.narrow(values), stencil))
        if stencil.centres is not stencil.xyz:
            values = ops.reduce(values, stencil.graph, "max")
        return self.widen(inner, self.shortcut(values))


class _Stem(nn.Module):
    kernel: Tensor

    def __init__(self, spec: ModelSpec, width: int) -> None:
        super().__init__()
        self.register_buffer("kernel", kernel_points())
        self.convolution = ByFeature(feature_widths(spec), width, (KERNEL_POINTS,))
        self.norm = Norm(width, SLOPE)

    def forward(self, values: Tensor, stencil: ops.Stencil) -> Tensor:
        return self.norm(ops.kpconv(values, self.convolution.weight, stencil))


class _Down(nn.Module):
    """A level of the encoder: a strided block from the finer level, if there is one, then its own blocks."""

    def __init__(self, sizes: Architecture, level: int) -> None:
        super().__init__()
        finer = sizes.widths[level - 1] if level else sizes.stem
        self.strided = Block(finer, sizes.inner[level - 1], finer) if level else None
        inner, width = sizes.inner[level], sizes.widths[level]
        self.blocks = nn.ModuleList(
            Block(width if i else finer, inner, width) for i in range(sizes.blocks[level])
        )

    def forward(self, values: Tensor, down: ops.Stencil | None, within: ops.Stencil) -> Tensor:
        if self.strided is not None:
            values = self.strided(values, down)
        for block in self.blocks:
            values = block(values, within)
        return values


class _Up(nn.Module):
    """A level of the decoder: one linear layer over the nearest coarser feature and the skip, then blocks.

    The coarser half of that layer runs before the upsampling, on a quarter of the rows.
    """

    def __init__(self, sizes: Architecture, level: int) -> None:
        super().__init__()
        inner, width = sizes.inner[level], sizes.widths[level]
        self.coarse = Linear(sizes.widths[level + 1], width, bias=False)
        self.skip = Linear(width, width, bias=False)
        self.norm = Norm(width, SLOPE)
        self.blocks = nn.ModuleList(Block(width, inner, width) for _ in range(sizes.decoder_blocks[level]))

    def forward(self, coarse: Tensor, skip: Tensor, level: Level) -> Tensor:
        assert level.up is not None
        values = self.norm(self.skip(skip) + ops.gather(self.coarse(coarse), level.up).squeeze(1))
        for block in self.blocks:
            values = block(values, level.within)
        return values


@dataclass(kw_only=True, eq=False)
class Pyramid(Encoding):
    levels: list[Level]


class UNet(Backbone):
    local = True
    frozen_share = 0.0
    stem: nn.ModuleDict
    encoder: nn.ModuleList
    decoder: nn.ModuleDict

    def __init__(self, spec: ModelSpec, sizes: Architecture) -> None:
        super().__init__(spec)
        self.limits, self.encoder_width = sizes.limits, sizes.widths[-1]
        self.stem = nn.ModuleDict({"cells": _Stem(spec, sizes.stem)})
        self.encoder = nn.ModuleList(_Down(sizes, level) for level in range(len(sizes.widths)))
        ups = nn.ModuleList(_Up(sizes, level) for level in range(len(sizes.widths) - 1))
        self.decoder = nn.ModuleDict({"levels": ups})

    def geometry(self, cells: ops.Points) -> list[Level]:
        return pyramid(cells, self.spec.cell, self.limits, cast(_Stem, self.stem["cells"]).kernel)

    def encode(self, inputs: Inputs) -> Encoding:
        levels = self.geometry(inputs.cells)
        values, down, skips = self.stem["cells"](inputs.features, levels[0].within), None, []
        for stage, level in zip(self.encoder, levels, strict=True):
            values, down = stage(values, down, level.within), level.down
            skips.append(values)
        return Pyramid(points=[level.points for level in levels], features=skips, levels=levels)

    def cell_features(self, encoding: Encoding) -> Tensor:
        stages = zip(
            cast(nn.ModuleList, self.decoder["levels"]),
            encoding.features,
            cast(Pyramid, encoding).levels,
            strict=False,
        )
        values = encoding.features[-1]
        for stage, skip, level in reversed(list(stages)):
            values = stage(values, skip, level)
        return values


class KPConv(UNet):
    """The reference architecture. Every point of a cell gets the cell's feature."""

    ARCHITECTURE = Architecture(
        stem=64,
        widths=(128, 256, 512, 1024, 2048),
        inner=(32, 64, 128, 256, 512),
        blocks=(1, 2, 2, 2, 2),
        decoder_blocks=(0, 0, 0, 0),
        limits=(26, 32, 38, 42, 44),
    )
    defaults: ClassVar = {
        "airborne": Defaults(cell=0.25, crop=40.0, points=24_000, features=("heights", "returns")),
        "indoor": Defaults(cell=0.04, crop=4.0, points=24_000, features=("heights", "colour")),
        "objects": Defaults(cell=0.08, crop=64.0, points=24_000, features=("heights",)),
    }
    width = 128

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, self.ARCHITECTURE)
        self.decoder["hidden"] = Linear(self.ARCHITECTURE.widths[0], self.width)

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        hidden = functional.leaky_relu(self.decoder["hidden"](self.cell_features(encoding)), SLOPE)
        return ops.gather(hidden, inputs.parents).squeeze(1)


BACKBONE = KPConv
