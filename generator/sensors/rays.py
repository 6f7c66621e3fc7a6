"""Compiled loops that find what one sweep of parallel pulses hits.

A pulse is the line (u + lean_x * z, v + lean_y * z, z). Pulses are sorted into square bins by (u, v), so each
block and each foliage point meets only the few pulses that can reach it and the cost is linear in the points.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fractalgen.generator.objects.site import CLASS_BITS, SurveyClass
from fractalgen.generator.objects.species import CLUMP_TEXELS
from fractalgen.generator.support.interpolation import bilinear
from fractalgen.generator.support.randomness import uniform
from fractalgen.generator.terrain.earthworks import Raster, height_at
from fractalgen.generator.terrain.land import Use

SLOTS = 8
"""Hits kept for a pulse. Slot 0 is where it ends; the others are what it passed through, highest first."""
SILENT = -1
"""The tag of an end that gives no return."""
CEILING_CELLS = 8
"""The side, in cells of the land, of a cell of the raster that pulses skip empty air with."""

STRENGTH_SHIFT = 32
"""A hit's tag holds the strength of its echo, in thousandths, above this many bits."""
CROP_HEIGHT = 0.5
"""Metres above which what grows on a field is a crop."""

_GROUND, _VEGETATION, _WATER = int(SurveyClass.GROUND), int(SurveyClass.VEGETATION), int(SurveyClass.WATER)
_WET, _FIELD = float(Use.WATER), float(Use.FIELD)
_FAR = 1e9


class Terrain(NamedTuple):
    """The rasters of a ``Land``, and how they answer a pulse."""

    height: Raster
    use: Raster
    grass_height: Raster
    ceiling: Raster  # the highest land within one of its own cells
    mottle: Raster  # noise that varies the reflectance
    water_echo: Raster  # the chance of a return from water
    reflectance: NDArray[np.float64]  # by ``Use``
    cell: float
    contrast: float  # how much the mottle changes the reflectance
    grass_echo: float  # the chance of a return from grass
    crop_echo: float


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


@njit(cache=True, forceinline=True)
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


@njit(cache=True, fastmath=True)
def _echo(tag: int, strength: float) -> int:
    """The tag of a hit that returns this share of the light."""
    return tag | (int(1000 * max(strength, 0.0)) << STRENGTH_SHIFT)


@njit(cache=True, fastmath=True, error_model="numpy")
def hit_land(
    sweep: Sweep, pulses: NDArray, heights: NDArray, tags: NDArray, terrain: Terrain,
    water_share: float, seed: int,
) -> None:  # fmt: skip
    """End every pulse on the land, after the grass on it. Water gives ``water_share`` of its returns."""
    height, use, grass_height, ceiling, mottle, water_echo, reflectance, cell, contrast = terrain[:9]
    grass_echo, crop_echo = terrain.grass_echo, terrain.crop_echo
    lean_x, lean_y, last, summit = sweep.lean_x, sweep.lean_y, len(height) - 1, np.float64(ceiling.max())
    per_cell, middle = 1 / cell, last / 2
    step = cell / max(math.hypot(lean_x, lean_y), 0.02)
    for pulse in range(len(pulses)):
        u, v, z = pulses[pulse, 0], pulses[pulse, 1], summit
        while True:
            column = int(min(max((u + lean_x * z) * per_cell + middle, 0.0), last))
            row = int(min(max((v + lean_y * z) * per_cell + middle, 0.0), last))
            clear = ceiling[row // CEILING_CELLS, column // CEILING_CELLS]
            if z - CEILING_CELLS * step <= clear:
                z = min(z, clear) + 1e-3
                break
            z -= CEILING_CELLS * step
        east, north = u * per_cell + middle, v * per_cell + middle
        above = z - bilinear(height, east + lean_x * per_cell * z, north + lean_y * per_cell * z)
        while True:
            low = z - min(step, above + 0.05)
            below = low - bilinear(height, east + lean_x * per_cell * low, north + lean_y * per_cell * low)
            if below <= 0:
                break
            z, above = low, below
        z = low + (z - low) * below / min(below - above, -1e-9)

        column = int(min(max((u + lean_x * z) * per_cell + middle, 0.0), last - 1))
        row = int(min(max((v + lean_y * z) * per_cell + middle, 0.0), last - 1))
        here, grass, luck = use[row, column], grass_height[row, column], uniform(seed, 3 * pulse)
        heights[pulse, 0] = z
        if here == use[row + 1, column] == use[row, column + 1] == use[row + 1, column + 1] == _WET:
            heard = luck < water_echo[row, column] * water_share
            glint = 0.4 + 4 * uniform(seed, 3 * pulse + 1) ** 6
            tags[pulse, 0] = _echo(_WATER, reflectance[int(here)] * glint) if heard else SILENT
            continue
        rise_x = (height[row, column + 1] - height[row, column]) * per_cell
        rise_y = (height[row + 1, column] - height[row, column]) * per_cell
        incidence = abs(1 - rise_x * lean_x - rise_y * lean_y) / math.sqrt(1 + rise_x**2 + rise_y**2)
        shade = max(1 + contrast * mottle[row, column], 0.2)
        tags[pulse, 0] = _echo(_GROUND, reflectance[int(here)] * shade * (0.3 + 0.7 * incidence))
        echo = crop_echo if here == _FIELD and grass > CROP_HEIGHT else grass_echo
        if grass > 0 and luck < echo:
            # The denser the plants, the nearer to their tops they return.
            z += grass * (1 - uniform(seed, 3 * pulse + 1) ** (0.7 + 1.5 * echo + 5 * echo**20))
            tag = _echo(_VEGETATION, reflectance[int(_FIELD)] * shade)
            _record(heights, tags, pulse, z, tag, uniform(seed, 3 * pulse + 2) < echo)


@njit(cache=True, fastmath=True, error_model="numpy")
def _bins_under(
    sweep: Sweep, x: float, y: float, z: float, reach_x: float, reach_y: float, tall: float
) -> tuple[int, int, int, int]:
    """The columns (west, east) and rows (south, north) of the bins whose pulses may meet an upright box."""
    u, v = x - sweep.lean_x * z - sweep.west, y - sweep.lean_y * z - sweep.south
    reach_u, reach_v = reach_x + abs(sweep.lean_x) * tall / 2, reach_y + abs(sweep.lean_y) * tall / 2
    return (
        max(int((u - reach_u) / sweep.cell), 0),
        min(int((u + reach_u) / sweep.cell) + 1, sweep.columns),
        max(int((v - reach_v) / sweep.cell), 0),
        min(int((v + reach_v) / sweep.cell) + 1, sweep.rows),
    )


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
def _clip(low: float, high: float, offset: float, gradient: float) -> tuple[float, float]:
    """The part of a range of z where offset + gradient * z <= 0."""
    if gradient > 1e-9:
        return low, min(high, -offset / gradient)
    if gradient < -1e-9:
        return max(low, -offset / gradient), high
    return (low, high) if offset <= 0 else (_FAR, -_FAR)


@njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)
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
    seed: int,
) -> None:
    """Clip the pulses against rows of ``BLOCK_FIELDS``.

    A pulse that passes within half of ``beam`` metres of a block may return from it and goes on, which gives
    roof edges their double returns and makes wires visible.
    """
    draws, slant = 0, math.hypot(sweep.lean_x, sweep.lean_y)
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
        opacity, echo, give, reflectance = blocks[i, 13], blocks[i, 14], blocks[i, 15], blocks[i, 16]
        tag = int(blocks[i, 17])

        cos, sin = math.cos(yaw), math.sin(yaw)
        middle, tall = (top + base) / 2, top - base + abs(rise_along) * length + abs(rise_across) * width
        reach_x = (abs(cos) * length + abs(sin) * width) / 2 + beam
        reach_y = (abs(sin) * length + abs(cos) * width) / 2 + beam
        west, east, south, north = _bins_under(sweep, x, y, middle, reach_x, reach_y, tall)
        if west >= east:
            continue
        # The pulse in the block's axes is (a, b, c) + (da, db, dc) * z.
        da, db = sweep.lean_x * cos + sweep.lean_y * sin, sweep.lean_y * cos - sweep.lean_x * sin
        dc = 1 - rise_along * da - rise_across * db
        along, across = (length + beam + abs(da) * tall) / 2, (width + beam + abs(db) * tall) / 2
        for row in range(south, north):
            for pulse in range(starts[row * sweep.columns + west], starts[row * sweep.columns + east]):
                dx, dy = pulses[pulse, 0] - x, pulses[pulse, 1] - y
                a, b = dx * cos + dy * sin, dy * cos - dx * sin
                if abs(b + db * middle) > across or abs(a + da * middle) > along:
                    continue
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
                draws += 3
                if c + dc * z > top - 1e-3:
                    incidence = 1.0
                elif side_pitch > 0 and c + dc * z > eave:
                    facing = math.copysign(side_pitch, b + db * z) * db
                    incidence = abs(1 + facing) / math.sqrt(1 + side_pitch * side_pitch)
                else:
                    incidence = slant
                if give > 0:
                    z += give * math.log(1 - uniform(seed, draws))
                if z > low:
                    heard = uniform(seed, draws + 1) < echo
                    ends = square_on and uniform(seed, draws + 2) < opacity
                    hit = _echo(tag, reflectance * (0.3 + 0.7 * incidence))
                    _record(heights, tags, pulse, z, hit if heard else SILENT, ends)


@njit(cache=True, fastmath=True, error_model="numpy")
def hit_open_crowns(
    sweep: Sweep, starts: NDArray, heights: NDArray, tags: NDArray, crowns: NDArray, species: NDArray,
    seed: int,
) -> None:  # fmt: skip
    """Drop the points of rows of ``CROWN_FIELDS`` into the pulses of the bins that they lie in.

    In a scan so dense that a species runs out of points, each grows a spray: a small copy of the crown.
    """
    points, draws, per_metre = species.shape[1], 0, 1 / sweep.cell
    for i in range(len(crowns)):
        x, y, yaw, length, width = crowns[i, 0], crowns[i, 1], crowns[i, 2], crowns[i, 3], crowns[i, 4]
        base, tall, kind = crowns[i, 5], crowns[i, 6] - crowns[i, 5], int(crowns[i, 7])
        layers, opacity, tag = crowns[i, 8], crowns[i, 9], _echo(int(crowns[i, 11]), crowns[i, 10])
        cos, sin = math.cos(yaw) / 2, math.sin(yaw) / 2
        draws += 2
        point = int(uniform(seed, draws - 1) * points)
        for turn in range(int(layers * math.pi / 4 * length * width * per_metre**2 + uniform(seed, draws))):
            point = point + 1 if point + 1 < points else 0
            a, b, c = species[kind, point, 0], species[kind, point, 1], species[kind, point, 2]
            if turn >= points:
                draws += 1
                twig = int(uniform(seed, draws) * points)
                a += np.float32(0.06) * species[kind, twig, 0]
                b += np.float32(0.06) * species[kind, twig, 1]
                c += np.float32(0.04 * (species[kind, twig, 2] - 0.5))
            z = base + c * tall
            column = (x + a * length * cos - b * width * sin - sweep.lean_x * z - sweep.west) * per_metre
            row = (y + a * length * sin + b * width * cos - sweep.lean_y * z - sweep.south) * per_metre
            if 0 <= column < sweep.columns and 0 <= row < sweep.rows:
                place = int(row) * sweep.columns + int(column)
                for pulse in range(starts[place], starts[place + 1]):
                    if z > heights[pulse, 0]:
                        draws += 1
                        _record(heights, tags, pulse, z, tag, uniform(seed, draws) < opacity)
                    z -= 0.03 * tall  # so that the pulses of one bin do not return from one height


@njit(cache=True, fastmath=True, error_model="numpy")
def hit_closed_crowns(
    sweep: Sweep, pulses: NDArray, starts: NDArray, heights: NDArray, tags: NDArray, crowns: NDArray,
    clumps: NDArray, seed: int,
) -> None:  # fmt: skip
    """Meet rows of ``CROWN_FIELDS`` as ellipsoids with a skin of leaves, which is lumpy and has gaps.

    ``clumps`` is the square texture of the skin, from ``species.clumps``.
    """
    draws, wrap = 0, len(clumps) - 1
    for i in range(len(crowns)):
        x, y, yaw, length, width = crowns[i, 0], crowns[i, 1], crowns[i, 2], crowns[i, 3], crowns[i, 4]
        base, top, layers, opacity = crowns[i, 5], crowns[i, 6], crowns[i, 8], crowns[i, 9]
        tag, middle, half = _echo(int(crowns[i, 11]), crowns[i, 10]), (top + base) / 2, (top - base) / 2
        west, east, south, north = _bins_under(sweep, x, y, middle, length / 2, length / 2, half)
        if west >= east:
            continue
        draws += 3
        clump = length * (0.12 + 0.25 * uniform(seed, draws))
        texels, shift = CLUMP_TEXELS / clump, (8 + uniform(seed, draws - 1)) * 8 * len(clumps)
        lump = min(clump, half) * (0.3 + 0.9 * uniform(seed, draws - 2))
        skin = min(0.05 * length, 0.5) * (1.25 - opacity) + 0.03
        gap = 0.5 + layers / 12
        cos, sin = 2 * math.cos(yaw), 2 * math.sin(yaw)
        # The pulse, in the axes of the unit sphere, is (a, b, 0) + (da, db, 1) * t.
        da = (sweep.lean_x * cos + sweep.lean_y * sin) * half / length
        db = (sweep.lean_y * cos - sweep.lean_x * sin) * half / width
        square = 1 + da * da + db * db
        for row in range(south, north):
            for pulse in range(starts[row * sweep.columns + west], starts[row * sweep.columns + east]):
                dx = pulses[pulse, 0] + sweep.lean_x * middle - x
                dy = pulses[pulse, 1] + sweep.lean_y * middle - y
                a, b = (dx * cos + dy * sin) / length, (dy * cos - dx * sin) / width
                mixed = a * da + b * db
                spread = mixed * mixed - square * (a * a + b * b - 1)
                if spread <= 0 or heights[pulse, 0] > top:
                    continue
                rise = half * (math.sqrt(spread) - mixed) / square
                floor = max(middle + rise - 2 * half * math.sqrt(spread) / square, heights[pulse, 0])
                dx, dy = dx + sweep.lean_x * rise, dy + sweep.lean_y * rise
                depth = clumps[int(dy * texels + shift) & wrap, int(dx * texels + 3 * shift) & wrap]
                z, path = middle + rise - depth * lump, skin if depth < gap else 4 * half / layers
                while z > floor:
                    draws += 2
                    z += path * math.log(1 - uniform(seed, draws))
                    if z > floor:
                        ends = uniform(seed, draws - 1) < opacity
                        _record(heights, tags, pulse, z, tag, ends)
                        if ends:
                            break
                    path = 4 * half / layers


@njit(cache=True, fastmath=True)
def collect_returns(
    sweep: Sweep, pulses: NDArray, heights: NDArray, tags: NDArray, terrain: Terrain,
    dead_zone: float, most: int, half: float, ground_band: float, seed: int, xyz: NDArray, found: NDArray,
) -> int:  # fmt: skip
    """Write the returns that lie within ``half`` of the centre, and count them.

    The receiver is deaf for ``dead_zone`` metres after a return. Past ``most`` returns, each replaces the one
    before it. Plants below ``ground_band`` become ground. ``found`` is (4, n): tag, return number, number of
    returns and strength. The returns of a pulse share its light.
    """
    count, slots, height = 0, np.empty(SLOTS, np.int64), terrain.height
    for pulse in range(len(pulses)):
        returns, echoes, previous, end = 0, 0, _FAR, heights[pulse, 0]
        for turn in range(1, SLOTS + 1):
            slot = turn if turn < SLOTS and heights[pulse, turn] >= end else 0
            z = heights[pulse, slot]
            if z < previous - dead_zone and tags[pulse, slot] != SILENT:
                returns, echoes, previous = min(returns + 1, most), echoes + 1, z
                slots[returns - 1] = slot
            if slot == 0:
                break
        for number in range(returns):
            z, hit = heights[pulse, slots[number]], tags[pulse, slots[number]]
            x, y = pulses[pulse, 0] + sweep.lean_x * z, pulses[pulse, 1] + sweep.lean_y * z
            if abs(x) < half and abs(y) < half:
                tag, strength = hit & (2**STRENGTH_SHIFT - 1), hit >> STRENGTH_SHIFT
                plant = tag & (2**CLASS_BITS - 1) == _VEGETATION
                if plant and z - height_at(height, terrain.cell, x, y) < ground_band:
                    tag = _GROUND
                if echoes > 1:
                    strength = int(strength * (0.1 + 1.5 * uniform(seed, count)) / echoes)
                elif plant and tag != _GROUND:  # leaves fill a varying part of the beam
                    strength = int(strength * (0.45 + uniform(seed, count)))
                xyz[count, 0], xyz[count, 1], xyz[count, 2] = x, y, z
                found[0, count], found[1, count] = tag, number + 1
                found[2, count], found[3, count] = returns, strength
                count += 1
    return count
