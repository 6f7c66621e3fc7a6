"""Deformable KP-FCNN (Thomas et al. 2019): in the last five blocks, each centre moves its kernel points.

A rigid convolution predicts the (15, 3) shifts. A penalty holds each kernel point near the cloud and away
from the others, since one that reaches no neighbour gets no gradient to bring it back.
"""

from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor, nn

from fractalgen.trainer import ops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models.base import Encoding
from fractalgen.trainer.models.kernel_points import KERNEL_POINTS, Level
from fractalgen.trainer.models.kpconv import Block, Convolution, KPConv, Pyramid

LEVELS = 2
"""The deepest levels deform, and so does the strided block between them."""
RADIUS = 5.0
"""Of a deformable neighbourhood, in cells."""
NEIGHBOURS = 128
FITTING = 2.0
"""The weight of the fitting loss, beside a repulsion of weight 1."""
REPULSION_REACH = 1.2
"""In sigmas."""


@dataclass(eq=False)
class _Deformable(ops.Stencil):
    """A rigid stencil that predicts the shifts, with what the moved kernel needs.

    Attributes:
        wide: The same, with the neighbours that a moved kernel may reach.
        support: The clouds of ``xyz``.
        offsets: Those of the clouds of ``centres``.
        penalties: One for each convolution that has run on it.
    """

    wide: ops.Stencil
    support: ops.Points
    offsets: Tensor
    penalties: list[Tensor] = field(default_factory=list)

    @classmethod
    def around(cls, rigid: ops.Stencil, centres: ops.Points, level: Level) -> "_Deformable":
        graph = ops.neighbours(centres, level.points, NEIGHBOURS, RADIUS * level.cell)
        wide = ops.Stencil(rigid.centres, rigid.xyz, graph, rigid.kernel, rigid.sigma)
        return cls(**vars(rigid), wide=wide, support=level.points, offsets=centres.offsets)

    def penalise(self, shifts: Tensor) -> None:
        moved = self.kernel + shifts
        placed = (moved + self.centres[:, None]).flatten(0, 1)
        nearest = ops.neighbours(
            ops.Points(placed.detach().nan_to_num(), self.offsets * KERNEL_POINTS), self.support, 1
        )
        fitting = ((placed - ops.gather(self.xyz, nearest).squeeze(1)) / self.sigma).square().sum(1).mean()
        apart = (moved[:, :, None] - moved.detach()[:, None]).norm(dim=3) / self.sigma
        others = 1 - torch.eye(KERNEL_POINTS, device=moved.device)
        repulsion = ((REPULSION_REACH - apart).relu().square() * others).sum(2).mean()
        self.penalties.append(FITTING * fitting + repulsion)


class _Offsets(nn.Module):
    """Each centre's (15, 3) float32 shifts in metres. They start at zero, as the rigid kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(KERNEL_POINTS * width, KERNEL_POINTS * 3))
        self.bias = nn.Parameter(torch.zeros(KERNEL_POINTS * 3))

    def forward(self, values: Tensor, stencil: ops.Stencil) -> Tensor:
        shifts = ops.kpconv(values, self.weight.unflatten(0, (KERNEL_POINTS, -1)), stencil) + self.bias
        return shifts.unflatten(1, (KERNEL_POINTS, 3)) * stencil.sigma


class _DeformableConvolution(Convolution):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.offsets = _Offsets(width)

    def forward(self, values: Tensor, stencil: ops.Stencil) -> Tensor:
        assert isinstance(stencil, _Deformable)
        shifts = self.offsets(values, stencil)
        if torch.is_grad_enabled():
            stencil.penalise(shifts)
        weight = self.weight.unflatten(0, (KERNEL_POINTS, -1))
        return ops.deformable_kpconv(values, weight, shifts, stencil.wide)


class KPConvDeform(KPConv):
    """It has every parameter of ``KPConv`` under the same name."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        _, *blocks = (module for module in self.encoder[-LEVELS:].modules() if isinstance(module, Block))
        for block in blocks:
            block.convolution = _DeformableConvolution(block.norm.num_features)

    def geometry(self, cells: ops.Points) -> list[Level]:
        levels = super().geometry(cells)
        for i in range(len(levels) - LEVELS, len(levels)):
            level = levels[i]
            down = level.down and _Deformable.around(level.down, levels[i + 1].points, level)
            levels[i] = level._replace(
                within=_Deformable.around(level.within, level.points, level), down=down
            )
        return levels

    def encode(self, inputs: Inputs) -> Encoding:
        encoding = cast(Pyramid, super().encode(inputs))
        stencils = [stencil for level in encoding.levels for stencil in (level.within, level.down)]
        encoding.penalty = sum(sum(s.penalties) for s in stencils if isinstance(s, _Deformable))
        return encoding


BACKBONE = KPConvDeform
