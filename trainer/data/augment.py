"""Random changes to a batch, on its device."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fractalgen.generator.support.config import require
from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch

_SHIFT_CELLS = 32
"""Crops are moved by up to the coarsest cell of any model, so that every grid falls differently."""


@dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    rotate: bool = True
    """Rotate each crop about the vertical, and mirror half of them."""
    scale: float = 0.15
    """The most that a crop grows or shrinks, drawn separately in plan and in height."""
    drop_returns: float = 0.3
    """The share of crops whose return numbers are hidden, so that files without them work."""
    drop_colour: float = 0.1

    def __post_init__(self) -> None:
        for name in ("scale", "drop_returns", "drop_colour"):
            require(0 <= getattr(self, name) < 1, f"augment.{name}", getattr(self, name), "from 0 to below 1")


class Draws(NamedTuple):
    """The random values of each point's crop, each (n,) float32. The last two are 0 or 1."""

    cos: Tensor
    sin: Tensor
    mirror: Tensor
    plan_scale: Tensor
    height_scale: Tensor
    dx: Tensor
    dy: Tensor
    dz: Tensor
    keeps_returns: Tensor
    keeps_colour: Tensor

    def rotated(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (self.cos * x - self.sin * y) * self.mirror, self.sin * x + self.cos * y


ColumnChange = Callable[[Mapping[str, Tensor], Draws], Mapping[str, Tensor]]


def augment(
    batch: Batch,
    config: AugmentConfig,
    cell: float,
    rng: np.random.Generator,
    changes: Iterable[ColumnChange] = (),
) -> Batch:
    """The same points in the same order, each crop rotated, scaled and shifted in its own way.

    Args:
        changes: What the model's features do to their columns.
    """
    crops, device = len(batch.sizes), batch.points.xyz.device
    angle = rng.uniform(0, 2 * np.pi, crops) * config.rotate
    mirror = np.where(config.rotate & (rng.random(crops) < 0.5), -1, 1)
    plan, height = 1 + rng.uniform(-config.scale, config.scale, (2, crops))
    shift = rng.uniform(0, _SHIFT_CELLS * cell, (3, crops))
    shown = rng.random((2, crops)) >= [[config.drop_returns], [config.drop_colour]]
    by_crop = np.vstack([np.cos(angle), np.sin(angle), mirror, plan, height, shift, shown]).astype(np.float32)
    rows, owners = torch.from_numpy(by_crop).to(device, non_blocking=True), batch.points.owners()
    draws = Draws(*(row.index_select(0, owners) for row in rows))

    x, y, z = batch.points.xyz.T
    x, y = draws.rotated(x, y)
    xyz = torch.stack(
        [x * draws.plan_scale + draws.dx, y * draws.plan_scale + draws.dy, z * draws.height_scale + draws.dz],
        1,
    )
    columns = dict(batch.columns)
    if GRID_HEIGHTS in columns:
        columns[GRID_HEIGHTS] = columns[GRID_HEIGHTS] * draws.height_scale[:, None]
    for change in changes:
        columns.update(change(batch.columns, draws))
    densities = tuple((np.array(batch.densities) / plan**2).tolist())
    return replace(batch, points=batch.points._replace(xyz=xyz), columns=columns, densities=densities)
