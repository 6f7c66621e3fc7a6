"""The lowest points of a survey, and each point's height above them over wide windows.

A network sees tens of metres, and the middle of a hall's roof looks like a field at that range. The
morphological opening of the lowest points removes whatever is narrower than its window and leaves slopes as
they are, so heights above it show a roof, at the cost of a small raster. They show a hilltop too. What tells
the two apart is the way up: every path onto a roof climbs a wall.
"""

import threading
from collections.abc import Iterator
from itertools import product

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fractalgen.trainer.data.patches import PATCH_FIELDS, patch_fields

WINDOWS = (5, 11, 23, 47, 95)
"""The sides of the openings, in cells of the grid."""
REACH = WINDOWS[-1] + 3
"""Cells around a point that its heights depend on."""
HEIGHTS = 1 + len(WINDOWS)
FIELDS = HEIGHTS + 1 + PATCH_FIELDS

_TILE_BITS = 6
_TILE = 1 << _TILE_BITS
_REGION = 512
"""The side, in cells, of the fixed squares whose levels are computed at once. Paths can be of any length, so
only a fixed window gives a point the same wall in every crop and block. One region is centred on the origin,
as generated scenes are."""
_CACHED_REGIONS = 12
_CACHE_LOCK = threading.Lock()  # blocks are prepared on several threads
_COVERING_POINTS = 8
"""With this many points in the mean occupied cell, hardly any cell is empty by chance."""
_LEVEL = 0.25
"""Ways up start from the cells that lie within this many cell widths of the widest opening."""
_GENTLE = 0.15
"""The gradient that is no step, so that a slope that runs on across a gap in the data has no wall."""
_SWEEPS = 6
_PIT_REACH = 3
"""A cell is a pit, and stays out of the openings, if it lies a cell's width below nearly all this near."""


class MinHeightGrid:
    """A sparse raster from (0, 0) of each cell's lowest height and its number of points."""

    def __init__(self, cell: float) -> None:
        self.cell = cell
        self._tiles: dict[tuple[int, int], tuple[NDArray[np.float32], NDArray[np.int32]]] = {}
        self._regions: dict[tuple[int, ...], tuple[NDArray[np.int64], NDArray[np.float32]]] = {}
        self._density: float | None = None

    @property
    def bytes(self) -> int:
        return len(self._tiles) * _TILE**2 * 8 + sum(levels.nbytes for _, levels in self._regions.values())

    def add(self, xyz: NDArray[np.float64]) -> None:
        xyz = np.ascontiguousarray(xyz)
        if len(xyz):
            keys, lows, counts = _rasterise(xyz, 1 / self.cell)
            for (i, j), low, count in zip(keys.tolist(), lows, counts, strict=True):
                self._join((i, j), low, count)

    def merge(self, other: "MinHeightGrid") -> None:
        for key, tile in other._tiles.items():
            self._join(key, *tile)

    def footprint(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The (m, 2) numbers along x and y of the occupied cells, and their point counts."""
        cells, counts = [np.empty((0, 2), np.int64)], [np.empty(0, np.int64)]
        for key, (_, count) in sorted(self._tiles.items()):
            cells.append(np.argwhere(count) + np.multiply(key, _TILE))
            counts.append(count[count > 0].astype(np.int64))
        return np.concatenate(cells), np.concatenate(counts)

    @property
    def density(self) -> float:
        """Points per square metre of the area that they cover; 0 without points.

        A sparse survey leaves most cells empty, so cells are merged until an empty one means a real gap.
        """
        if self._density is None:
            counts = np.array([count for _, count in self._tiles.values()]).reshape(-1, _TILE, _TILE)
            points, side = int(counts.sum()), self.cell
            while points < _COVERING_POINTS * np.count_nonzero(counts) and counts.shape[1] > 1:
                counts = counts[:, ::2] + counts[:, 1::2]
                counts, side = counts[:, :, ::2] + counts[:, :, 1::2], 2 * side
            self._density = points / (max(int(np.count_nonzero(counts)), 1) * side**2)
        return self._density

    def heights(self, xyz: NDArray[np.float64]) -> NDArray[np.float32]:
        """(n, FIELDS) metres, for a compact patch. A point's values do not depend on the patch.

        A point's height above its cell's lowest point and above each opening, the highest step on the
        easiest way up to its cell, and its cell's ``patch_fields``.
        """
        xyz, heights = np.ascontiguousarray(xyz), np.zeros((len(xyz), FIELDS), np.float32)
        extent = np.array([[xyz[:, axis].min(), xyz[:, axis].max()] for axis in (0, 1)])
        regions = (np.floor(extent * (1 / self.cell)).astype(int) + _REGION // 2) // _REGION
        for key in product(*(range(first, last + 1) for first, last in regions.tolist())):
            with _CACHE_LOCK:
                region = self._regions.pop(key, None) or self._region(key)
                self._regions[key] = region
                for stale in list(self._regions)[:-_CACHED_REGIONS]:
                    del self._regions[stale]
            _above(xyz, 1 / self.cell, *region, heights)
        return heights

    def _region(self, key: tuple[int, ...]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The first cell of a region's occupied part, and that part's (rows, columns, FIELDS) levels."""
        first = np.array(key) * _REGION - _REGION // 2
        low, corner = self._window(first - REACH, first + _REGION + REACH)
        solid = _without_pits(low, self.cell)
        levels = [low]
        for window in WINDOWS:
            eroded = ndimage.minimum_filter(solid, window, mode="nearest")
            eroded[solid == np.inf] = -np.inf
            levels.append(ndimage.maximum_filter(eroded, window, mode="nearest"))
        levels.append(_walls(solid, solid - _LEVEL * self.cell < levels[-1], _GENTLE * self.cell))
        levels += patch_fields(solid, self.cell)
        start, stop = np.maximum(first - corner, 0), np.maximum(first + _REGION - corner, 0)
        return corner + start, np.stack([a[start[0] : stop[0], start[1] : stop[1]] for a in levels], 2)

    def _join(self, key: tuple[int, int], low: NDArray[np.float32], count: NDArray[np.int32]) -> None:
        self._regions, self._density = {}, None
        known = self._tiles.get(key)
        self._tiles[key] = (low, count) if known is None else (np.minimum(known[0], low), known[1] + count)

    def _within(self, first: NDArray, stop: NDArray) -> Iterator[tuple[int, int]]:
        for i in range(first[0] // _TILE, (stop[0] - 1) // _TILE + 1):
            for j in range(first[1] // _TILE, (stop[1] - 1) // _TILE + 1):
                if (i, j) in self._tiles:
                    yield i, j

    def _window(self, first: NDArray, stop: NDArray) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The occupied part of a range of cells, with infinity where there is no point, and its corner."""
        keys = np.array(list(self._within(first, stop))).reshape(-1, 2)
        if not len(keys):
            return np.full((1, 1), np.inf, np.float32), first
        corner = keys.min(0) * _TILE
        low = np.full((keys.max(0) + 1) * _TILE - corner, np.inf, np.float32)
        for key, (i, j) in zip(keys.tolist(), keys * _TILE - corner, strict=True):
            low[i : i + _TILE, j : j + _TILE] = self._tiles[tuple(key)][0]
        occupied = [np.flatnonzero((low < np.inf).any(axis)) for axis in (1, 0)]
        i, j = np.maximum([cells[0] for cells in occupied], first - corner)
        i_stop, j_stop = np.minimum([cells[-1] + 1 for cells in occupied], stop - corner)
        if i >= i_stop or j >= j_stop:
            return np.full((1, 1), np.inf, np.float32), first
        return low[i:i_stop, j:j_stop].copy(), corner + np.array([i, j])


@numba.njit(cache=True, nogil=True)
def _rasterise(xyz: NDArray, per_metre: float) -> tuple[NDArray, NDArray, NDArray]:
    """The tiles that the points touch: (t, 2) keys, and (t, TILE, TILE) lows and counts."""
    slots = np.empty(len(xyz), np.int32)
    last, slot = (0, 0), -1
    known = {last: slot}
    known.clear()
    for point in range(len(xyz)):
        i, j = int(np.floor(xyz[point, 0] * per_metre)), int(np.floor(xyz[point, 1] * per_metre))
        key = (i >> _TILE_BITS, j >> _TILE_BITS)
        if slot < 0 or key != last:
            if key not in known:
                known[key] = len(known)
            last, slot = key, known[key]
        slots[point] = slot
    keys = np.empty((len(known), 2), np.int64)
    for key, slot in known.items():
        keys[slot, 0], keys[slot, 1] = key
    lows = np.full((len(known), _TILE, _TILE), np.inf, np.float32)
    counts = np.zeros((len(known), _TILE, _TILE), np.int32)
    for point in range(len(xyz)):
        i, j = int(np.floor(xyz[point, 0] * per_metre)), int(np.floor(xyz[point, 1] * per_metre))
        at = (slots[point], i & (_TILE - 1), j & (_TILE - 1))
        lows[at] = min(lows[at], xyz[point, 2])
        counts[at] += 1
    return keys, lows, counts


@numba.njit(cache=True, nogil=True)
def _without_pits(low: NDArray, depth: float) -> NDArray:
    """One false return below the ground would pull down every window that holds it."""
    solid = low.copy()
    for i in range(low.shape[0]):
        for j in range(low.shape[1]):
            alike = higher = 0
            for u in range(max(i - _PIT_REACH, 0), min(i + _PIT_REACH + 1, low.shape[0])):
                for v in range(max(j - _PIT_REACH, 0), min(j + _PIT_REACH + 1, low.shape[1])):
                    alike += low[u, v] <= low[i, j] + depth
                    higher += low[i, j] + depth < low[u, v] < np.inf
                if alike > 2:
                    break
            if alike <= 2 and higher > 4:
                solid[i, j] = np.inf
    return solid


def _walls(low: NDArray, starts: NDArray, rise: float) -> NDArray:
    """Over paths from a start, the least of their highest steps. Paths follow rows and columns, over gaps."""
    walls = np.where(starts, np.float32(0), np.float32(np.inf))
    for _ in range(_SWEEPS):
        if not sum(
            _sweep(a[::way], b[::way], rise) for a, b in ((low, walls), (low.T, walls.T)) for way in (1, -1)
        ):
            break
    return walls


@numba.njit(cache=True, nogil=True)
def _sweep(low: NDArray, walls: NDArray, rise: float) -> int:
    """Extend the paths from each row to the next, and count the cells that gain."""
    last_low, last_wall, gains = low[0].copy(), walls[0].copy(), 0
    for i in range(1, low.shape[0]):
        for j in range(low.shape[1]):
            last_low[j] += rise
            if low[i, j] < np.inf:
                wall = max(last_wall[j], low[i, j] - last_low[j])
                gains += wall < walls[i, j]
                walls[i, j] = min(wall, walls[i, j])
                last_low[j], last_wall[j] = low[i, j], walls[i, j]
    return gains


@numba.njit(cache=True, nogil=True)
def _above(xyz: NDArray, per_metre: float, corner: NDArray, levels: NDArray, heights: NDArray) -> None:
    """Fill in the heights of the points that lie over ``levels``."""
    for point in range(len(xyz)):
        i = int(np.floor(xyz[point, 0] * per_metre)) - corner[0]
        j = int(np.floor(xyz[point, 1] * per_metre)) - corner[1]
        if 0 <= i < levels.shape[0] and 0 <= j < levels.shape[1]:
            for level in range(HEIGHTS):
                if abs(levels[i, j, level]) < np.inf:
                    heights[point, level] = xyz[point, 2] - levels[i, j, level]
            for field in range(HEIGHTS, FIELDS):
                if levels[i, j, field] < np.inf:
                    heights[point, field] = levels[i, j, field]
