"""A U-Net of depthwise convolutions over sparse voxels, whose cell follows the survey's density.

A block is ``x + W2 relu(norm(W1 depthwise(x)))``. Each voxel links to the voxel nearest in height in each of
the eight columns around it, and to the next one below and above; a link's weight depends on its direction and
its step in height. Every level also reads 48 numbers about the shape of its points, such as heights above
local planes and covariances, which a narrow network in bfloat16 could not work out to the centimetre.
"""

from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs, feature_widths
from fractalgen.trainer.models.base import Backbone, Defaults, Encoding
from fractalgen.trainer.models.layers import ByFeature, Dense, Linear, Norm
from fractalgen.trainer.ops.cpu.voxels import POINT_SHAPE, VOXEL_SHAPE
from fractalgen.trainer.ops.voxels import OWN_STEP, STEP_KINDS

WIDTHS = (32, 64, 96, 128, 160)
ENCODER_BLOCKS = (1, 2, 3, 3, 3)
DECODER_BLOCKS = (1, 2, 2, 2)
EXPANSION = 2

CELLS = (1, 4 / 3, 2, 8 / 3, 4, 16 / 3)
"""The sides that the finest voxels may have, in the model's cells."""
_FINEST_DENSITY, _DENSITY_POWER = 8.5, -0.3
"""Voxels are one cell wide from this many points a square cell, and widen by this power of the density."""
_DENSITY_JITTER = 2.5
"""In training, the cell is chosen for a density that is wrong by up to this factor."""


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # The leading axis marks it as a table, which Muon must not orthogonalise.
        self.depthwise = nn.Parameter(0.2 * torch.randn(1, STEP_KINDS, width))
        self.widen = Dense(width, EXPANSION * width, 0.0)
        self.narrow = Linear(EXPANSION * width, width, bias=False)
        with torch.no_grad():
            self.depthwise[0, OWN_STEP] += 0.5

    def forward(self, values: Tensor, voxels: ops.Voxels) -> Tensor:
        return self.narrow(self.widen(ops.depthwise(values, self.depthwise[0], voxels))).add_(values)


class _Level(nn.Module):
    """Joins two sources that are each projected to the level's width, then runs its blocks."""

    def __init__(self, other: int, own: int, width: int, blocks: int) -> None:
        super().__init__()
        self.other, self.own = Linear(other, width, bias=False), Linear(own, width, bias=False)
        self.norm = Norm(width, 0.1)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(blocks))

    def forward(self, projected: Tensor, own: Tensor, voxels: ops.Voxels) -> Tensor:
        values = self.norm(self.own(own).add_(projected))
        for block in self.blocks:
            values = block(values, voxels)
        return values


@dataclass(kw_only=True, eq=False)
class _Pyramid(Encoding):
    grids: list[ops.Voxels]
    point_shape: Tensor


class VoxelUNet(Backbone):
    defaults: ClassVar = {
        "airborne": Defaults(
            cell=0.5, crop=400.0, points=24_000, features=("openings", "walls", "patches", "returns")
        ),
        "indoor": Defaults(cell=0.04, crop=6.0, points=24_000, features=("openings", "colour")),
        "objects": Defaults(cell=0.04, crop=64.0, points=24_000, features=("openings",)),
    }
    local = True
    block_points = 300_000
    frozen_share = 0.9  # a batch mixes forests, towns and densities, so its statistics are mostly noise
    period = 256
    training_bytes = 4_000
    width, encoder_width = 32, WIDTHS[-1]
    stem: nn.ModuleDict
    encoder: nn.ModuleList
    decoder: nn.ModuleDict

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        features = feature_widths(spec)
        self.stem = nn.ModuleDict(
            {"voxels": ByFeature(features, WIDTHS[0]), "points": ByFeature(features, self.width)}
        )
        finer = (WIDTHS[0], *WIDTHS)
        self.encoder = nn.ModuleList(
            _Level(finer[i], VOXEL_SHAPE, width, ENCODER_BLOCKS[i]) for i, width in enumerate(WIDTHS)
        )
        self.encoder[0].other = nn.Identity()
        levels = (_Level(WIDTHS[i + 1], WIDTHS[i], WIDTHS[i], n) for i, n in enumerate(DECODER_BLOCKS))
        self.decoder = nn.ModuleDict(
            {
                "levels": nn.ModuleList(levels),
                "points": _Level(WIDTHS[0], POINT_SHAPE, self.width, 0),
                "hidden": Dense(self.width, self.width, 0.1),
            }
        )

    def encode(self, inputs: Inputs) -> Encoding:
        cells, densities = self._cells(inputs)
        per_metre = (1 / (cells * self.spec.cell)).to(inputs.points.xyz.device)
        xyz = inputs.points.xyz * (per_metre if len(cells) == 1 else per_metre[inputs.points.owners(), None])
        scales, features = torch.stack([cells, densities], 1), inputs.point_features
        grids, shape = ops.voxel_pyramid(inputs.points._replace(xyz=xyz), len(WIDTHS), scales, features.dtype)
        values = self.stem["voxels"](ops.pool(features, grids[0].members, "mean"))
        skips: list[Tensor] = []
        for level, voxels in zip(cast(list[_Level], self.encoder), grids, strict=True):
            if skips:
                values = level.other(ops.pool(values, voxels.members, "max"))
            values = level(values, voxels.shape, voxels)
            skips.append(values)
        return _Pyramid(points=[v.centres for v in grids], features=skips, grids=grids, point_shape=shape)

    def decode(self, inputs: Inputs, encoding: Encoding) -> Tensor:
        pyramid, values = cast(_Pyramid, encoding), encoding.features[-1]
        for i, level in reversed(list(enumerate(cast(list[_Level], self.decoder["levels"])))):
            coarse = ops.gather(level.other(values), pyramid.grids[i + 1].members).squeeze(1)
            values = level(coarse, encoding.features[i], pyramid.grids[i])
        last, finest = cast(_Level, self.decoder["points"]), pyramid.grids[0]
        given = self.stem["points"](inputs.point_features).add_(
            ops.gather(last.other(values), finest.members).squeeze(1)
        )
        return self.decoder["hidden"](last(given, pyramid.point_shape, finest))

    def decoding(self) -> list[nn.Module]:
        return [self.decoder, self.stem["points"]]

    def _cells(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """By crop, the side of its finest voxels in the model's cells, and the points in such a square."""
        densities, choices = torch.tensor(inputs.densities) * self.spec.cell**2, torch.tensor(CELLS)
        wanted = (densities / _FINEST_DENSITY) ** _DENSITY_POWER
        if self.training:  # drawn on the device, whose generator the training loop seeds
            draws = torch.rand(len(densities), device=inputs.points.xyz.device).cpu()
            wanted *= _DENSITY_JITTER ** (_DENSITY_POWER * (2 * draws - 1))
        cells = choices[(wanted[:, None] / choices).log().abs().argmin(1)]
        return cells, densities * cells**2


BACKBONE = VoxelUNet
