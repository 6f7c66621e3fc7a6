"""The top of a survey: its highest returns (the DSM), and the height of its vegetation (the CHM)."""

import math
from collections.abc import Callable, Iterable

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import Pixels

NOISE, SOLID, PLANT = range(3)
"""The kinds of point."""

_PIT_DEPTH = 1.0  # metres below the crown around it
_PIT_RADIUS = 0.5  # metres
_SURE_POINTS, _SURE_CELL = 16, 1.0  # a cell with more points and a longer side shows a real gap, not a pit
_FILLING_PASSES = 8
_OFF_EDGE = 1e-6  # metres; a point on an edge goes east or south, as in GDAL, whatever the rounding


def highest(
    parts: Iterable[tuple[NDArray[np.float64], NDArray[np.uint8]]],
    terrain: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    pixels: Pixels,
    step: float,
    origin: NDArray[np.float64],
    density: float,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The DSM and the CHM in metres, in rows from the north. All but ``pixels`` is relative to ``origin``.

    Where pixels are finer than the points, both are made on cells of several pixels and interpolated.

    Args:
        parts: (n, 3 or more) rows that start with x, y and z, with the (n,) kind of each.
        terrain: Gives the heights of the ground under such rows.
        step: The side of a pixel, in metres.
    """
    factor = max(1, round(density**-0.5 / step))
    cell = factor * step
    has_pits = cell <= _SURE_CELL or density * cell**2 <= _SURE_POINTS
    radius = max(1, round(_PIT_RADIUS / cell)) if has_pits else 0
    rim = 2 * radius + _FILLING_PASSES + 2
    cells = Pixels(
        *(edge // factor - rim for edge in pixels[:2]), *(edge // factor + rim for edge in pixels[2:])
    )
    west, north = cells.west * cell - origin[0], cells.north * cell - origin[1]
    top, canopy = np.full((2, *cells.shape), -np.inf, np.float32)
    for points, kinds in parts:
        _raise(points, kinds, terrain(points), west - _OFF_EDGE, north + _OFF_EDGE, 1 / cell, top, canopy)
    _fill_gaps(top, canopy)
    pits = _fill_pits(canopy, radius)
    rows, columns = np.nonzero(pits | (top == -np.inf))
    ground = terrain(np.column_stack([west + (columns + 0.5) * cell, north - (rows + 0.5) * cell]))
    top[rows, columns] = np.fmax(top[rows, columns], ground + canopy[rows, columns])
    top[top == -np.inf] = np.nan
    inside = pixels.slices(Pixels(*(edge * factor for edge in cells)))
    return _refined(top, inside, factor), _refined(canopy, inside, factor)


def _fill_gaps(top: NDArray[np.float32], canopy: NDArray[np.float32]) -> None:
    """Fill the cells that no pulse hit from their neighbours. Wide gaps, such as water, stay bare."""
    gaps = np.argwhere(top[1:-1, 1:-1] == -np.inf) + 1
    for least in [2] + [4] * (_FILLING_PASSES - 1):  # with four neighbours, a straight edge does not advance
        gaps = gaps[: _fill(top, canopy, gaps, least)]
    np.maximum(canopy, 0, out=canopy)


def _fill_pits(canopy: NDArray[np.float32], radius: int) -> NDArray[np.bool_]:
    """Raise the cells whose pulses passed into a crown, and return which they are.

    A morphological closing finds them, and leaves the tops of trees and the outlines of crowns as they are.
    """
    closed = canopy
    for extreme in (np.maximum, np.minimum):
        for _ in range(radius):
            for _ in "xy":
                rows, closed = closed, closed.copy(order="K")
                extreme(closed[1:], rows[:-1], out=closed[1:])
                extreme(closed[:-1], rows[1:], out=closed[:-1])
                closed = closed.T
    pits = closed - canopy > _PIT_DEPTH
    np.copyto(canopy, closed, where=pits)
    return pits


def _refined(values: NDArray[np.float32], inside: tuple[slice, slice], factor: int) -> NDArray[np.float32]:
    """Some pixels of a raster whose cells are each split into ``factor`` by ``factor``, bilinearly."""
    if factor == 1:
        return values[inside]
    for span in inside:
        share, before = np.modf((np.arange(span.start, span.stop) + 0.5) / factor - 0.5)
        low, high = values[before.astype(np.intp)], values[before.astype(np.intp) + 1]
        values = (low + (high - low) * share[:, None].astype(np.float32)).T
    return values


@numba.njit(cache=True, nogil=True)
def _raise(
    points: NDArray,
    kinds: NDArray,
    ground: NDArray,
    west: float,
    north: float,
    per_metre: float,
    top: NDArray,
    canopy: NDArray,
) -> None:
    for i in range(len(points)):
        row, column = (
            math.floor((north - points[i, 1]) * per_metre),
            math.floor((points[i, 0] - west) * per_metre),
        )
        if kinds[i] != NOISE and 0 <= row < top.shape[0] and 0 <= column < top.shape[1]:
            top[row, column] = max(top[row, column], points[i, 2])
            height = points[i, 2] - ground[i] if kinds[i] == PLANT else 0.0
            canopy[row, column] = max(canopy[row, column], height if height > 0 else 0.0)


@numba.njit(cache=True, nogil=True)
def _fill(top: NDArray, canopy: NDArray, gaps: NDArray, least: int) -> int:
    """Give each gap with enough neighbours their mean. Move the other gaps to the front, and count them."""
    means = np.full((len(gaps), 2), np.nan, np.float32)
    for gap in range(len(gaps)):
        count, tops, canopies = 0, 0.0, 0.0
        for row in range(gaps[gap, 0] - 1, gaps[gap, 0] + 2):
            for column in range(gaps[gap, 1] - 1, gaps[gap, 1] + 2):
                if top[row, column] > -np.inf:
                    count, tops, canopies = count + 1, tops + top[row, column], canopies + canopy[row, column]
        if count >= least:
            means[gap, 0], means[gap, 1] = tops / count, canopies / count
    left = 0
    for gap in range(len(gaps)):
        row, column = gaps[gap, 0], gaps[gap, 1]
        if math.isnan(means[gap, 0]):
            gaps[left, 0], gaps[left, 1] = row, column
            left += 1
        else:
            top[row, column], canopy[row, column] = means[gap, 0], means[gap, 1]
    return left
