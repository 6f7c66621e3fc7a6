"""The geometry of a KPConv network: its kernel points, and the pyramid of grids that they are laid on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fractalgen.trainer import ops

KERNEL_POINTS = 15
RADIUS = 2.5
"""Of a neighbourhood, in cells."""
SIGMA = 1.2
"""Of a kernel point's influence, in cells."""
_SHELL = 0.66
"""The mean distance of the outer kernel points, in radii."""


def kernel_points() -> Tensor:
    """(15, 3) in cells: the centre, one above, one below, and twelve that repel each other on the shell."""
    points = np.random.default_rng(0).normal(size=(KERNEL_POINTS - 1, 3))
    for _ in range(200):
        points[:2] = (0, 0, 1), (0, 0, -1)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        apart = points[:, None] - points
        points[2:] += 0.1 * (apart / ((apart**2).sum(2, keepdims=True) + 1e-3) ** 1.5).sum(1)[2:]
    points *= _SHELL * RADIUS / np.linalg.norm(points, axis=1, keepdims=True)
    return torch.tensor(np.vstack([np.zeros(3), points]), dtype=torch.float32)


class Level(NamedTuple):
    """One grid of the pyramid, and its links to the next coarser, which the last level lacks.

    Attributes:
        within: The kernel on this level's points.
        down: The kernel on the coarser points, gathering from this level's.
        up: Each point's nearest coarser point.
    """

    points: ops.Points
    cell: float
    within: ops.Stencil
    down: ops.Stencil | None
    up: ops.Graph | None


def pyramid(points: ops.Points, cell: float, limits: Sequence[int], kernel: Tensor) -> list[Level]:
    """Levels from points that already lie on ``cell``; the cell doubles and ``limits`` cut the neighbours."""

    def stencil(centres: ops.Points, limit: int) -> ops.Stencil:
        graph = ops.neighbours(centres, points, limit, RADIUS * cell)
        return ops.Stencil(centres.xyz, points.xyz, graph, in_metres, SIGMA * cell)

    levels, in_metres = [], kernel * cell
    for limit in limits[:-1]:
        coarser, _ = ops.subsample(points, 2 * cell)
        up = ops.neighbours(points, coarser, 1, 2 * RADIUS * cell)
        levels.append(Level(points, cell, stencil(points, limit), stencil(coarser, limit), up))
        points, cell, in_metres = coarser, 2 * cell, 2 * in_metres
    return [*levels, Level(points, cell, stencil(points, limits[-1]), None, None)]
