"""Compiled loops that find what one sweep of parallel pulses hits.

A pulse is the line (u + lean_x * z, v + lean_y * z, z). Pulses are sorted into square bins by (u, v), so each
block and each foliage point meets only the few pulses that can reach it and the cost is linear in the points.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.terrain.earthworks import Raster, height_at
from fractalgen.generator.terrain.land import Use

SLOTS = 8
"""Hits kept for a pulse. Slot 0 is where it ends; the others are what it passed through, highest first."""
SILENT = -1
"""The tag of an end that gives no return."""
CEILING_CELLS = 8
"""The side, in cells of the land, of a cell of the raster that pulses skip empty air with."""

_GROUND, _VEGETATION, _WATER, _WET = (
    int(SurveyClass.GROUND),
    int(SurveyClass.VEGETATION),
    int(SurveyClass.WATER),
    float(Use.WATER),
)
_FAR = 1e9


class Sweep(NamedTuple):
    """The direction of the pulses, and the grid of their bins."""

    lean_x: float
    lean_y: float
    west: float
    south: float
    cell: float
    columns: int
    rows: int


@njit(cache=True)
def sort_into_bins(sweep: Sweep, pulses: NDArray, starts: NDArray, bins: NDArray, out: NDArray) -> None:
    """Copy those of the (2, n) pulses that lie on the grid to the (n, 2) ``out``, bin by bin.

    ``starts`` holds two more zeros than there are bins, and becomes each bin's first row.
    """
    for index in range(len(bins)):
        column, row = (
            (pulses[0, index] - sweep.west) / sweep.cell,
            (pulses[1, index] - sweep.south) / sweep.cell,
        )
        bins[index] = -1
        if 0 <= column < sweep.columns and 0 <= row < sweep.rows:
            bins[index] = int(row) * sweep.columns + int(column)
            starts[bins[index] + 2] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    for index in range(len(bins)):
        if bins[index] >= 0:
            place = starts[bins[index] + 1]
            starts[bins[index] + 1] += 1
            out[place, 0], out[place, 1] = pulses[0, index], pulses[1, index]


@njit(cache=True)
def _record(heights: NDArray, tags: NDArray, pulse: int, z: float, tag: int, ends: bool) -> None:
    """Note a hit above the pulse's end. A slot lower than the end is empty."""
    slot = 0
    if not ends:
        slot = SLOTS - 1
        if tag == SILENT or z < heights[pulse, slot]:
            return
        while slot > 1 and heights[pulse, slot - 1] < z:
            heights[pulse, slot], tags[pulse, slot] = heights[pulse, slot - 1], tags[pulse, slot - 1]
            slot -= 1
    heights[pulse, slot], tags[pulse, slot] = z, tag


@njit(cache=True, fastmath=True, error_model="numpy")
def hit_land(
    sweep: Sweep, pulses: NDArray, heights: NDArray, tags: NDArray,
    height: Raster, ceiling: Raster, use: Raster, sward: Raster, cell: float, summit: float,
    sward_echo: float, water_echo: float, seed: int,
) -> None:  # fmt: skip
    """End every pulse on the land, after the sward on it. Seeds the sweep's other loops too.

    ``ceiling`` holds the highest land within one of its own cells, and ``summit`` the highest of all.
    """
    np.random.seed(seed)
    lean_x, lean_y, last = sweep.lean_x, sweep.lean_y, len(height) - 1
    step = cell / max(math.hypot(lean_x, lean_y), 0.02)
    for pulse in range(len(pulses)):
        u, v, z = pulses[pulse, 0], pulses[pulse, 1], summit
        while True:
            column = int(min(max((u + lean_x * z) / cell + last / 2, 0.0), last))
            row = int(min(max((v + lean_y * z) / cell + last / 2, 0.0), last))
            clear = ceiling[row // CEILING_CELLS, column // CEILING_CELLS]
            if z - CEILING_CELLS * step <= clear:
                z = min(z, clear) + 1e-3
                break
            z -= CEILING_CELLS * step
        above = z - height_at(height, cell, u + lean_x * z, v + lean_y * z)
        while True:
            low = z - min(step, above + 0.05)
            below = low - height_at(height, cell, u + lean_x * low, v + lean_y * low)
            if below <= 0:
                break
            z, above = low, below
        z = low + (z - low) * below / min(below - above, -1e-9)

        column = int(min(max((u + lean_x * z) / cell + last / 2, 0.0), last - 1))
        row = int(min(max((v + lean_y * z) / cell + last / 2, 0.0), last - 1))
        heights[pulse, 0], tags[pulse, 0] = z, _GROUND
        if (
            min(use[row, column], use[row + 1, column], use[row, column + 1], use[row + 1, column + 1])
            == _WET
        ):
            tags[pulse, 0] = _WATER if np.random.random() < water_echo else SILENT
        elif sward[row, column] > 0 and np.random.random() < sward_echo:
            z += sward[row, column] * (1 - np.random.random() ** (1 + 2 * sward_echo))
            _record(heights, tags, pulse, z, _VEGETATION, np.random.random() < sward_echo)


@njit(cache=True, fastmath=True, error_model="numpy")
def _clip(low: float, high: float, offset: float, gradient: float) -> tuple[float, float]:
    """The part of a range of z where offset + gradient * z <= 0."""
    if gradient > 1e-9:
        return low, min(high, -offset / gradient)
    if gradient < -1e-9:
        return max(low, -offset / gradient), high
    return (low, high) if offset <= 0 else (_FAR, -_FAR)


@njit(cache=True, fastmath=True, error_model="numpy")
def _clip_to_walls(
    low: float,
    high: float,
    a: float,
    da: float,
    b: float,
    db: float,
    length: float,
    width: float,
    rounded: bool,
) -> tuple[float, float]:
    """The part of a range of z where (a + da * z, b + db * z) is in a centred rectangle, or its ellipse."""
    a, da, b, db = 2 * a / length, 2 * da / length, 2 * b / width, 2 * db / width
    if rounded:
        square, mixed = da * da + db * db + 1e-12, a * da + b * db
        spread = mixed * mixed - square * (a * a + b * b - 1)
        if spread < 0:
            return _FAR, -_FAR
        return max(low, (-mixed - math.sqrt(spread)) / square), min(
            high, (math.sqrt(spread) - mixed) / square
        )
    for sign in (-1.0, 1.0):
        low, high = _clip(low, high, sign * a - 1, sign * da)
        low, high = _clip(low, high, sign * b - 1, sign * db)
    return low, high


@njit(cache=True, fastmath=True, error_model="numpy")
def hit_blocks(
    sweep: Sweep,
    pulses: NDArray,
    starts: NDArray,
    heights: NDArray,
    tags: NDArray,
    blocks: NDArray,
    beam: float,
) -> None:
    """Clip the pulses against rows of ``BLOCK_FIELDS``.

    A pulse that passes within half of ``beam`` metres of a block may return from it and goes on, which gives
    roof edges their double returns and makes wires visible.
    """
    for i in range(len(blocks)):
        x, y, yaw, length, width = blocks[i, 0], blocks[i, 1], blocks[i, 2], blocks[i, 3], blocks[i, 4]
        base, eave, top, side_pitch, end_pitch = (
            blocks[i, 5],
            blocks[i, 6],
            blocks[i, 7],
            blocks[i, 8],
            blocks[i, 9],
        )
        rise_along, rise_across, rounded = blocks[i, 10], blocks[i, 11], blocks[i, 12] > 0
        opacity, echo, give, tag = blocks[i, 13], blocks[i, 14], blocks[i, 15], int(blocks[i, 17])

        cos, sin = math.cos(yaw), math.sin(yaw)
        middle, tall = (top + base) / 2, top - base + abs(rise_along) * length + abs(rise_across) * width
        reach_u = (abs(cos) * length + abs(sin) * width + abs(sweep.lean_x) * tall) / 2 + beam
        reach_v = (abs(sin) * length + abs(cos) * width + abs(sweep.lean_y) * tall) / 2 + beam
        u, v = x - sweep.lean_x * middle - sweep.west, y - sweep.lean_y * middle - sweep.south
        west, east = (
            max(int((u - reach_u) / sweep.cell), 0),
            min(int((u + reach_u) / sweep.cell) + 1, sweep.columns),
        )
        south, north = (
            max(int((v - reach_v) / sweep.cell), 0),
            min(int((v + reach_v) / sweep.cell) + 1, sweep.rows),
        )
        if west >= east:
            continue
        # The pulse in the block's axes is (a, b, c) + (da, db, dc) * z.
        da, db = sweep.lean_x * cos + sweep.lean_y * sin, sweep.lean_y * cos - sweep.lean_x * sin
        dc = 1 - rise_along * da - rise_across * db
        for row in range(south, north):
            for pulse in range(starts[row * sweep.columns + west], starts[row * sweep.columns + east]):
                dx, dy = pulses[pulse, 0] - x, pulses[pulse, 1] - y
                a, b = dx * cos + dy * sin, dy * cos - dx * sin
                c = -rise_along * a - rise_across * b
                low, high = _clip(np.float64(heights[pulse, 0]), _FAR, c - top, dc)
                low, high = _clip(low, high, base - c, -dc)
                low, high = _clip_to_walls(low, high, a, da, b, db, length + beam, width + beam, rounded)
                if low >= high:
                    continue
                for sign in (-1.0, 1.0):
                    if side_pitch > 0:
                        offset = c - eave + side_pitch * (sign * b - width / 2)
                        low, high = _clip(low, high, offset, dc + side_pitch * sign * db)
                    if end_pitch > 0:
                        offset = c - eave + end_pitch * (sign * a - length / 2)
                        low, high = _clip(low, high, offset, dc + end_pitch * sign * da)
                if low >= high:
                    continue
                leaves, enters = _clip_to_walls(low, high, a, da, b, db, length, width, rounded)
                square_on = leaves < enters
                z = enters if square_on else high
                if give > 0:
                    z += give * math.log(1 - np.random.random())
                if z > low:
                    heard = echo == 1 or np.random.random() < echo
                    ends = square_on and (opacity == 1 or np.random.random() < opacity)
                    _record(heights, tags, pulse, z, tag if heard else SILENT, ends)


@njit(cache=True, fastmath=True, error_model="numpy")
def hit_plants(
    sweep: Sweep, starts: NDArray, heights: NDArray, tags: NDArray, plants: NDArray, species: NDArray
) -> None:
    """Drop the points of rows of ``CROWN_FIELDS`` into the pulses of the bins that they lie in."""
    points = species.shape[1]
    for i in range(len(plants)):
        x, y, yaw, length, width = plants[i, 0], plants[i, 1], plants[i, 2], plants[i, 3], plants[i, 4]
        base, tall, kind = plants[i, 5], plants[i, 6] - plants[i, 5], int(plants[i, 7])
        layers, opacity, tag = plants[i, 8], plants[i, 9], int(plants[i, 10])
        cos, sin = math.cos(yaw) / 2, math.sin(yaw) / 2
        point = int(np.random.random() * points)
        for _ in range(int(layers * math.pi / 4 * length * width / sweep.cell**2 + np.random.random())):
            point = point + 1 if point + 1 < points else 0
            a, b = species[kind, point, 0] * length, species[kind, point, 1] * width
            z = base + species[kind, point, 2] * tall
            column = (x + a * cos - b * sin - sweep.lean_x * z - sweep.west) / sweep.cell
            row = (y + a * sin + b * cos - sweep.lean_y * z - sweep.south) / sweep.cell
            if 0 <= column < sweep.columns and 0 <= row < sweep.rows:
                place = int(row) * sweep.columns + int(column)
                for pulse in range(starts[place], starts[place + 1]):
                    if z > heights[pulse, 0]:
                        _record(heights, tags, pulse, z, tag, np.random.random() < opacity)
                    z -= 0.03 * tall  # so that the pulses of one bin do not return from one height


@njit(cache=True, fastmath=True)
def collect_returns(
    sweep: Sweep, pulses: NDArray, heights: NDArray, tags: NDArray, dead_zone: float, most: int, half: float,
    xyz: NDArray, found: NDArray,
) -> int:  # fmt: skip
    """Write the returns that lie within ``half`` of the centre, and count them.

    The receiver is deaf for ``dead_zone`` metres after a return. Past ``most`` returns, each replaces the one
    before it. ``found`` is (3, n): tag, return number and number of returns.
    """
    count = 0
    for pulse in range(len(pulses)):
        returns, previous = 0, _FAR
        for turn in range(1, SLOTS + 1):
            slot = turn % SLOTS
            z = heights[pulse, slot]
            if heights[pulse, 0] <= z < previous - dead_zone and tags[pulse, slot] != SILENT:
                returns, previous = min(returns + 1, most), z
                xyz[count + returns - 1, 2], found[0, count + returns - 1] = z, tags[pulse, slot]
        first = count
        for number in range(returns):
            z = xyz[first + number, 2]
            x, y = pulses[pulse, 0] + sweep.lean_x * z, pulses[pulse, 1] + sweep.lean_y * z
            if abs(x) < half and abs(y) < half:
                xyz[count, 0], xyz[count, 1], xyz[count, 2] = x, y, z
                found[0, count], found[1, count], found[2, count] = (
                    found[0, first + number],
                    number + 1,
                    returns,
                )
                count += 1
    return count
