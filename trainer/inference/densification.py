"""Progressive TIN densification (Axelsson 2000), with limits of its own for each candidate."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.cells import LowPoints
from fractalgen.trainer.inference.tin import SPAN, Tin, plane, walk

_MOST_ROUNDS = 100


class Limits(NamedTuple):
    """How far a candidate may lie from the surface so far. Distances are to the nearest vertex, in metres.

    Attributes:
        rise: (n,) metres above it for each metre of distance.
        gap_rise: (n,) the same, for the distance beyond ``gap``.
        most: (n,) metres above it at any distance.
        fall: (n,) metres below it for each metre of distance.
        bend: (n,) the change of gradient with which it may continue the level or the slope at a vertex
            within ``reach``, whatever the triangle beneath it does, so that a terrace grows to its edge.
        roughness: The metres that are added to each limit but ``most``.
    """

    rise: NDArray[np.float32]
    gap_rise: NDArray[np.float32]
    most: NDArray[np.float32]
    fall: NDArray[np.float32]
    bend: NDArray[np.float32]
    roughness: float
    gap: float
    reach: float


def densify(low: LowPoints, chosen: NDArray[np.bool_], candidates: NDArray[np.bool_], limits: Limits) -> Tin:
    """Triangulate the chosen points, and add candidates to both until no more fit.

    In a round, each triangle takes its lowest fitting candidate, so no side of a block comes first.
    """
    tin, step = Tin.empty(low.places), low.grid.side / low.grid.steps
    tin.insert(np.flatnonzero(chosen))
    pending = np.flatnonzero(candidates & ~chosen)
    refused, depths = np.full((len(chosen), 2), -1), np.full(len(tin.corners), np.inf)
    takers = np.full(len(tin.corners), -1, np.int32)
    for _ in range(_MOST_ROUNDS if chosen.any() else 0):
        _choose(tin.places, tin.corners, tin.across, low.z, step, limits, pending, refused, takers, depths)
        taken = np.flatnonzero(takers[: tin.used[0]] >= 0)
        if not len(taken):
            break
        added = np.sort(takers[taken])
        takers[taken], depths[taken], chosen[added] = -1, np.inf, True
        tin.insert(added)
        pending = pending[~chosen[pending]]
    return tin


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _choose(
    places: NDArray,
    corners: NDArray,
    across: NDArray,
    z: NDArray,
    step: float,
    limits: Limits,
    pending: NDArray,
    refused: NDArray,
    takers: NDArray,
    depths: NDArray,
) -> None:
    """Find each triangle's candidate. One that a triangle refused is tried again once that has changed."""
    rise, gap_rise, most, fall, bend, roughness, gap, reach = limits
    at = 0
    for i in pending:
        if refused[i, 0] >= 0:
            at = refused[i, 0]
            if refused[i, 1] == corners[at, 0] + corners[at, 1] + corners[at, 2]:
                continue
        x, y = np.int64(places[i, 0]), np.int64(places[i, 1])
        at = walk(places, corners, across, at, x, y)
        height, steepness, near = plane(
            places, z, corners[at, 0], corners[at, 1], corners[at, 2], float(x), float(y)
        )
        east, north = x - places[near, 0], y - places[near, 1]
        distance = step * math.sqrt(east * east + north * north)
        above = (z[i] - height) / math.sqrt(1 + min(steepness / step**2, 1.0))
        allowed = roughness + max(rise[i] * distance, gap_rise[i] * (distance - gap))
        fits = -roughness - fall[i] * distance < above < min(allowed, most[i])
        if not fits and distance < reach and bend[i] > 0:
            x = np.minimum(np.maximum(x - 2 * east, 1), SPAN - 1)
            y = np.minimum(np.maximum(y - 2 * north, 1), SPAN - 1)
            back = walk(places, corners, across, at, x, y)
            height, steepness, _ = plane(
                places, z, corners[back, 0], corners[back, 1], corners[back, 2], float(x), float(y)
            )
            slack, climb = roughness + bend[i] * distance, z[i] - z[near]
            off_slope = (climb - z[near] + height) / math.sqrt(1 + min(steepness / step**2, 1.0))
            fits = min(abs(climb), abs(off_slope)) < slack
        refused[i, 0], refused[i, 1] = at, -1 if fits else corners[at, 0] + corners[at, 1] + corners[at, 2]
        if fits and above < depths[at]:
            takers[at], depths[at] = i, above
