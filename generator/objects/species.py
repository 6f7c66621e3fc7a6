"""The crowns of trees and shrubs, as attractors of iterated function systems."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from fractalgen.generator.shapes.ifs import chaos_game
from fractalgen.generator.support.rng import Rng

VARIETIES = 12
"""Species of each habit."""
POINTS = 8192
CLUMP_TEXELS = 16
"""The width of a clump of leaves in the texture of a closed crown."""

System = tuple[list[NDArray[np.float64]], list[float]]
"""(3, 4) affine maps, and their weights."""


def _limb(
    scale: float | tuple[float, ...], tilt: float, yaw: float, shift: tuple[float, ...]
) -> NDArray[np.float64]:
    """The map that makes the whole plant into one of its parts."""
    turn = Rotation.from_euler("zyz", (2.4 * yaw, tilt, yaw)).as_matrix()
    return np.column_stack([turn * np.asarray(scale), shift])


def _dome(rng: Rng) -> System:
    """Clumps of leaves on the outside of a crown, each a small crown."""
    clumps, skirt, maps = rng.count(7, 13), rng.uniform(1.2, 1.95), []
    for clump in range(clumps):
        tilt, yaw = (
            math.acos(1 - skirt * (clump + 0.3) / clumps),
            2.4 * clump + rng.around(0.4),
        )
        reach = rng.uniform(0.45, 0.7)
        shift = (
            reach * math.sin(tilt) * math.cos(yaw),
            reach * math.sin(tilt) * math.sin(yaw),
            reach * math.cos(tilt),
        )
        maps.append(_limb(rng.uniform(0.28, 0.5), tilt * rng.uniform(0.2, 0.8), yaw, shift))
    return maps, [rng.uniform(0.6, 1) for _ in maps]


def _forked(rng: Rng, wood_share: float) -> System:
    """A stem that forks into limbs, each a small tree."""
    stem, limbs = rng.uniform(0.25, 0.4), rng.count(3, 5)
    maps = [_limb((0.015, 0.015, stem), 0, 0, (0, 0, 0))]
    maps.append(_limb(rng.uniform(0.58, 0.7), rng.uniform(0, 0.25), rng.angle(), (0, 0, stem)))
    for limb in range(limbs):
        yaw, foot = math.tau * limb / limbs + rng.around(0.5), stem * rng.uniform(0.4, 1)
        maps.append(_limb(rng.uniform(0.52, 0.68), rng.uniform(0.5, 1.0), yaw, (0, 0, foot)))
    return maps, [wood_share * (limbs + 1)] + [1.0] * (limbs + 1)


def _leafy(rng: Rng) -> System:
    return _forked(rng, rng.uniform(0.01, 0.04))


def _bare(rng: Rng) -> System:
    return _forked(rng, rng.uniform(0.1, 0.25))


def _whorled(rng: Rng) -> System:
    """A whorl of boughs under a smaller copy of the tree."""
    leader, boughs = rng.uniform(0.84, 0.92), rng.count(4, 6)
    maps = [_limb(leader, 0, rng.uniform(0.2, 0.6), (0, 0, 1 - leader))]
    for bough in range(boughs):
        droop, yaw = rng.uniform(1.35, 1.95), math.tau * bough / boughs + rng.around(0.3)
        maps.append(
            _limb((-0.3, 0.4, -0.3 * rng.uniform(0.8, 1.1)), math.pi - droop, yaw + math.pi, (0, 0, 0))
        )
    return maps, [boughs * leader**2 / (1 - leader**2)] + [1.0] * boughs


def _palm(rng: Rng) -> System:
    """A rosette of fronds, each the whole rosette drawn out into a narrow blade."""
    fronds, maps = rng.count(12, 22), []
    for frond in range(fronds):
        tilt, yaw = 0.35 + 1.7 * frond / fronds, 2.4 * frond
        turn = Rotation.from_euler("yz", (tilt - math.pi / 2, yaw)).as_matrix()
        maps.append(np.column_stack([turn * (0.5, 0.1, 0.06), turn[:, 0] * 0.6]))
    return maps, [1.0] * fronds


HABITS: tuple[Callable[[Rng], System], ...] = (_dome, _leafy, _bare, _whorled, _palm)
DOME, LEAFY, BARE, WHORLED, PALM = range(len(HABITS))
CLOSED = -1
"""In place of a species: a crown so dense that a pulse meets only its skin."""


def breed(rng: Rng) -> NDArray[np.float32]:
    """(len(HABITS) * VARIETIES, POINTS, 3) crowns by habit, about 1 in radius and 0 to 1 in height."""
    crowns = []
    for habit in HABITS:
        for _ in range(VARIETIES):
            points = chaos_game(*habit(rng), 4 * POINTS, rng.seed())
            points = rng.arrays.permutation(points[POINTS:])[:POINTS]
            points[:, :2] /= np.quantile(np.hypot(points[:, 0], points[:, 1]), 0.95)
            points[:, 2] = (points[:, 2] - points[:, 2].min()) / np.ptp(points[:, 2])
            crowns.append(points)
    return np.array(crowns, np.float32)


@cache
def clumps() -> NDArray[np.float32]:
    """The skin of a closed crown: a square texture, which wraps round, of depths from 0 to about 1.5.

    Each clump of leaves is a small dome at its own height. The deepest creases between them are gaps.
    """
    size, arrays = 16 * CLUMP_TEXELS, np.random.default_rng(0)
    centres = arrays.uniform(0, size, (400, 2))
    distance, nearest = KDTree(centres, boxsize=size).query(np.indices((size, size)).reshape(2, -1).T, 3)
    depth = 0.7 * (distance / (0.6 * CLUMP_TEXELS)) ** 2 + arrays.uniform(0, 0.6, len(centres))[nearest]
    return depth.min(axis=1).clip(0, 1.5).reshape(size, size).astype(np.float32)
