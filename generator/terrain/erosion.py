"""Erosion of a height grid by running water and by gravity. Heights and cells are in metres."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

_LEVELS = 1024
"""Steps of height in the queue that routes the water."""

_UNSEEN, _QUEUED, _ROUTED = 0, 1, 2


def hydraulic_erosion(
    height: NDArray[np.floating], cell: float, *, strength: float = 0.1, settling: float = 0.5, steps: int = 3
) -> NDArray[np.float32]:
    """The (rows, columns) heights after rain has cut valleys and carried the spoil downstream.

    Each step routes the rain to the border, which stays as it is, and lowers every cell by
    ``strength * sqrt(catchment area) * slope``: the stream power law, solved implicitly so that any
    strength is stable. The load fills hollows, settles on the way, or leaves over the border.

    Args:
        height: Metres.
        cell: The grid's spacing, metres.
        strength: 0.02 scratches gullies, and 0.5 leaves little but ridges between the valleys.
        settling: From 0 to 1. A cell that drains ``n`` cells keeps ``settling / n`` of the load that enters.
        steps: Rounds of routing and cutting.
    """
    eroded = np.array(height, np.float32, order="C")
    if not np.isfinite(eroded).all():
        raise ValueError("water cannot be routed over heights that are not finite")
    flat, columns = eroded.reshape(-1), eroded.shape[1]
    border = np.ones(eroded.shape, np.bool_)
    border[1:-1, 1:-1] = False
    order, receiver = np.empty((2, flat.size), np.int32)
    run = np.empty(flat.size, np.float32)
    for _ in range(steps):
        level = ((flat - flat.min()) * ((_LEVELS - 1) / max(float(np.ptp(flat)), cell / _LEVELS))).astype(
            np.int32
        )
        _route(flat, level, border.reshape(-1), columns, order, receiver, run)
        _cut_and_carry(flat, order, receiver, run, float(strength), float(settling))
    return eroded


def thermal_erosion(
    height: NDArray[np.floating], cell: float, *, talus: float = 35.0, steps: int = 10
) -> NDArray[np.float32]:
    """The (rows, columns) heights after slopes above ``talus`` degrees have slumped, with no loss of mass.

    Each step levels every pair of neighbours to that angle. A cliff needs more steps the more cells its
    scree covers.
    """
    slumped = np.array(height, np.float32, order="C")
    _slump(slumped, cell * math.tan(math.radians(talus)), steps)
    return slumped


@njit(cache=True, nogil=True, error_model="numpy")
def _route(
    height: NDArray,
    level: NDArray,
    border: NDArray,
    columns: int,
    order: NDArray,
    receiver: NDArray,
    run: NDArray,
) -> None:
    """Flood inwards from the border, lowest cell first, so that every hollow drains over its lowest pass.

    Fills ``order`` (each cell after the one it drains to), ``receiver`` (itself on the border) and ``run``
    (the distance to the receiver, in cells).
    """
    cells = len(height)
    offsets = (-1, 1, -columns, columns, -columns - 1, -columns + 1, columns - 1, columns + 1)
    state, below, top = np.empty(cells, np.uint8), np.empty(cells, np.int32), np.empty(_LEVELS, np.int32)
    for lowest in range(_LEVELS):  # each level is a stack, linked from ``top`` through ``below``
        top[lowest] = -1
    for here in range(cells):
        state[here] = _QUEUED if border[here] else _UNSEEN
        if border[here]:
            below[here], top[level[here]] = top[level[here]], here
    lowest = 0
    for place in range(cells):
        while top[lowest] < 0:
            lowest += 1
        here = top[lowest]
        top[lowest] = below[here]
        steepest, way = -np.inf, 0
        for side in range(8):
            there = here + offsets[side]
            if there < 0 or there >= cells:
                continue
            slope = (height[here] - height[there]) * (1.0 if side < 4 else 0.5**0.5)
            if (state[there] == _ROUTED) & (slope > steepest):
                steepest, way = slope, side
            if state[there] == _UNSEEN:
                state[there] = _QUEUED
                below[there], top[level[there]] = top[level[there]], there
                if level[there] < lowest:
                    lowest = level[there]
        state[here], order[place] = _ROUTED, here
        receiver[here] = here if border[here] else here + offsets[way]
        run[here] = 1.0 if way < 4 else 2**0.5


@njit(cache=True, nogil=True, error_model="numpy")
def _cut_and_carry(
    height: NDArray, order: NDArray, receiver: NDArray, run: NDArray, strength: float, settling: float
) -> None:
    cells = len(height)
    catchment, cut, load, depth = np.empty(cells), np.empty(cells), np.empty(cells), np.empty(cells)
    outlet = np.empty(cells, np.int32)  # of the hollow that a cell lies in, or else the cell itself
    room, filled = np.empty(cells), np.empty(cells)  # of the hollow behind an outlet: volume, and share
    for here in range(cells):
        catchment[here], load[here], room[here], outlet[here] = 1.0, 0.0, 0.0, here
    for place in range(cells - 1, -1, -1):
        catchment[receiver[order[place]]] += catchment[order[place]]
    for here in order:
        power = strength * math.sqrt(catchment[here]) / run[here]
        drop = height[here] - height[receiver[here]]
        cut[here] = (drop if drop > 0 else 0.0) * power / (1 + power)
        height[here] -= cut[here]
        if height[here] < height[outlet[receiver[here]]]:
            outlet[here] = outlet[receiver[here]]
        depth[here] = height[outlet[here]] - height[here]
        room[outlet[here]] += depth[here]
    for place in range(cells - 1, -1, -1):
        here = order[place]
        trapped = load[here] if load[here] < room[here] else room[here]
        filled[here] = trapped / room[here] if trapped > 0 else 0.0
        if receiver[here] != here:
            settled = (load[here] - trapped) * settling / catchment[here]
            height[here] += settled
            load[receiver[here]] += load[here] - trapped - settled + cut[here]
    for here in range(cells):
        height[here] += depth[here] * filled[outlet[here]]


@njit(cache=True, nogil=True)
def _slump(height: NDArray, rise: float, steps: int) -> None:
    rows, columns = height.shape
    for _ in range(steps):
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
            limit = rise * math.sqrt(down * down + across * across)
            for row in range(rows - down):
                for column in range(across < 0, columns - (across > 0)):
                    step = height[row, column] - height[row + down, column + across]
                    if abs(step) > limit:
                        moved = (step - math.copysign(limit, step)) / 2
                        height[row, column] -= moved
                        height[row + down, column + across] += moved
