"""Random changes to a batch, on its device."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fractalgen.generator.support.config import require
from fractalgen.trainer.data.batch import Batch

_COLOUR = ("red", "green", "blue")
_SHIFT_CELLS = 32
"""Crops are moved by up to the coarsest cell of any model, so that every grid falls differently."""


@dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    rotate: bool = True
    """Turn each crop about the vertical, and mirror half of them."""
    scale: float = 0.15
    """The most that a crop grows or shrinks, in plan and in height apart."""
    drop_returns: float = 0.3
    """The share of crops whose return numbers are hidden, so that files without them work."""
    drop_colour: float = 0.1

    def __post_init__(self) -> None:
        for name in ("scale", "drop_returns", "drop_colour"):
            require(0 <= getattr(self, name) < 1, f"augment.{name}", getattr(self, name), "from 0 to below 1")


def augment(batch: Batch, config: AugmentConfig, cell: float, rng: np.random.Generator) -> Batch:
    """The same points in the same order, each crop turned, scaled and shifted in its own way."""
    crops, device = len(batch.sizes), batch.points.xyz.device
    angle = rng.uniform(0, 2 * np.pi, crops) * config.rotate
    mirror = np.where(config.rotate & (rng.random(crops) < 0.5), -1, 1)
    plan, height = 1 + rng.uniform(-config.scale, config.scale, (2, crops))
    shift = rng.uniform(0, _SHIFT_CELLS * cell, (3, crops))
    shown = rng.random((2, crops)) >= [[config.drop_returns], [config.drop_colour]]
    draws = np.vstack([np.cos(angle), np.sin(angle), mirror, plan, height, shift, shown]).astype(np.float32)
    owners = batch.points.owners()
    by_point = (row.index_select(0, owners) for row in torch.from_numpy(draws).to(device, non_blocking=True))
    cos, sin, flip, wide, tall, dx, dy, dz, returns, colour = by_point

    def turned(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (cos * x - sin * y) * flip, sin * x + cos * y

    x, y, z = batch.points.xyz.T
    x, y = turned(x, y)
    xyz = torch.stack([x * wide + dx, y * wide + dy, z * tall + dz], 1)
    columns = dict(batch.columns)
    if "floor" in columns:
        columns["floor"] = columns["floor"] * tall[:, None]
    if "nx" in columns:
        columns["nx"], columns["ny"] = turned(columns["nx"], columns["ny"])
    for names, visible in ((("number_of_returns",), returns), (_COLOUR, colour)):
        columns.update({name: columns[name] * visible for name in names if name in columns})
    return replace(batch, points=batch.points._replace(xyz=xyz), columns=columns)
