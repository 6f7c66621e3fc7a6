"""Compiled loops over the rasters of a ``Land``: float32, square, indexed [y, x] and centred on the origin.

A rectangle is given as the five numbers of a ``Footprint``. The loops that take one state their signature,
so that a whole number among the five does not compile a second copy.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fractalgen.generator.support.interpolation import bilinear

Raster = NDArray[np.float32]

LONGEST_BANK = 30.0
"""Metres in plan."""


@njit(cache=True, fastmath=True)
def height_at(height: Raster, cell: float, x: float, y: float) -> float:
    """Bilinear height; level beyond the raster's edge."""
    middle = (len(height) - 1) / 2
    return bilinear(height, x / cell + middle, y / cell + middle)


@njit(cache=True)
def heights_at(height: Raster, cell: float, x: NDArray, y: NDArray, out: NDArray) -> None:
    for index in range(len(x)):
        out[index] = height_at(height, cell, x[index], y[index])


@njit(cache=True, fastmath=True)
def stretch(source: Raster, out: Raster) -> None:
    """Fill the rows of ``out`` with the cubic B-spline through the rows of ``source``."""
    for row in range(len(out)):
        place = row * (len(source) - 3) / len(out)
        knot = int(place)
        t = place - knot
        a, b, d = np.float32((1 - t) ** 3 / 6), np.float32(t * t * (t / 2 - 1) + 2 / 3), np.float32(t**3 / 6)
        c = np.float32(1 - a - b - d)
        for j in range(out.shape[1]):
            out[row, j] = (
                a * source[knot, j]
                + b * source[knot + 1, j]
                + c * source[knot + 2, j]
                + d * source[knot + 3, j]
            )


@njit("UniTuple(f8, 3)(f4[:, ::1], f8, f8, f8, f8, f8, f8)", cache=True)
def plane(
    height: Raster, cell: float, x: float, y: float, yaw: float, length: float, width: float
) -> tuple[float, float, float]:
    """The mean height and the gradients along and across, from the middles of the four sides."""
    cos, sin = math.cos(yaw) / 2, math.sin(yaw) / 2
    ahead = height_at(height, cell, x + length * cos, y + length * sin)
    behind = height_at(height, cell, x - length * cos, y - length * sin)
    left = height_at(height, cell, x - width * sin, y + width * cos)
    right = height_at(height, cell, x + width * sin, y - width * cos)
    return (ahead + behind + left + right) / 4, (ahead - behind) / length, (left - right) / width


@njit(cache=True)
def _span(size: int, cell: float, centre: float, reach: float) -> tuple[int, int]:
    """The cells of one axis within ``reach`` of ``centre``, as a start and a stop."""
    middle = (size - 1) / 2
    return max(int((centre - reach) / cell + middle), 0), min(int((centre + reach) / cell + middle) + 1, size)


@njit("f8(f4[:, ::1], f8, f8, f8, f8, f8, f8)", cache=True, fastmath=True)
def highest(
    raster: Raster, cell: float, x: float, y: float, yaw: float, length: float, width: float
) -> float:
    """The largest value in the rectangle, looked for about every metre; 0 outside the raster."""
    cos, sin, size = math.cos(yaw), math.sin(yaw), len(raster)
    steps_along, steps_across = int(length) + 1, int(width) + 1
    found = 0.0
    for i in range(steps_along + 1):
        along = (i / steps_along - 0.5) * length
        for j in range(steps_across + 1):
            across = (j / steps_across - 0.5) * width
            column = (x + along * cos - across * sin) / cell + size / 2
            row = (y + along * sin + across * cos) / cell + size / 2
            if 0 <= column < size and 0 <= row < size:
                found = max(found, raster[int(row), int(column)])
    return found


@njit("void(f4[:, ::1], f4[:, ::1], f8, f8, f8, f8, f8, f8, f8, f8)", cache=True, fastmath=True)
def claim(
    uses: Raster, grass: Raster, cell: float,
    x: float, y: float, yaw: float, length: float, width: float,
    use: float, grass_height: float,
) -> None:  # fmt: skip
    cos, sin, size = math.cos(yaw), math.sin(yaw), len(uses)
    west, east = _span(size, cell, x, (abs(cos) * length + abs(sin) * width) / 2)
    south, north = _span(size, cell, y, (abs(sin) * length + abs(cos) * width) / 2)
    for row in range(south, north):
        dy = (row - (size - 1) / 2) * cell - y
        for column in range(west, east):
            dx = (column - (size - 1) / 2) * cell - x
            inside = abs(dx * cos + dy * sin) <= length / 2 and abs(dy * cos - dx * sin) <= width / 2
            if inside and uses[row, column] <= use:
                uses[row, column], grass[row, column] = use, grass_height


@njit("void(f4[:, ::1], f4[:, ::1], f8, f8, f8, f8, f8, f8, f8, f8, f8, f8, f8)", cache=True, fastmath=True)
def grade(
    height: Raster, uses: Raster, cell: float,
    x: float, y: float, yaw: float, length: float, width: float,
    level: float, rise_along: float, rise_across: float, bank: float, over: float,
) -> None:  # fmt: skip
    """Keep each cell within ``bank`` times its distance from the rectangle of the plane's height."""
    cos, sin, size = math.cos(yaw), math.sin(yaw), len(height)
    mean, along, across = plane(height, cell, x, y, yaw, length, width)
    depth = abs(level - mean) + (abs(along - rise_along) * length + abs(across - rise_across) * width) / 2
    reach = min((depth + 1) / max(bank - math.hypot(along, across), bank / 4), LONGEST_BANK)
    west, east = _span(size, cell, x, (abs(cos) * length + abs(sin) * width) / 2 + reach)
    south, north = _span(size, cell, y, (abs(sin) * length + abs(cos) * width) / 2 + reach)
    for row in range(south, north):
        dy = (row - (size - 1) / 2) * cell - y
        for column in range(west, east):
            if uses[row, column] <= over:
                dx = (column - (size - 1) / 2) * cell - x
                a, b = dx * cos + dy * sin, dy * cos - dx * sin
                slack = bank * math.sqrt(
                    max(abs(a) - length / 2, 0.0) ** 2 + max(abs(b) - width / 2, 0.0) ** 2
                )
                target = level + rise_along * a + rise_across * b
                height[row, column] = min(max(height[row, column], target - slack), target + slack)
