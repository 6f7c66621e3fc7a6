"""What is kept of a file's points: counts and extremes in each occupied cell of a square grid.

The extremes are real points, so a single spike in class 2 survives. Only occupied cells take memory, so
neither a corridor nor a distant outlier needs a large raster.
"""

import math
from collections.abc import Mapping

import numba
import numpy as np
from numpy.typing import NDArray

COUNTS = ("points", "pulses", "ground", "rated", "unsure", "missed", "added", "confused")
"""All points, first returns and class 2; points with a confidence, and with a low one; and against a
reference, ground that was missed, ground that was added, and other errors."""

CELL = np.dtype(
    [
        *((name, "f8") for name in ("low_x", "low_y", "high_x", "high_y")),  # of the extreme ground points
        *((name, "f4") for name in ("low", "high", "bottom", "top")),  # heights of those, and of all points
        *((name, "i4") for name in ("column", "row", *COUNTS)),
        *((name, "u2") for name in ("bottom_code", "top_code")),
    ],
    align=True,
)

_FINEST, _COARSEST = 0.5, 2.0  # metres; only a very large file has coarser cells
_POINTS_A_CELL = 3.0
_MOST_CELLS = 1_500_000
_FARTHEST_CELL = 2.0**30


class Cells:
    """The occupied cells in no order, and their ``side`` in metres, which doubles to bound the memory."""

    def __init__(self) -> None:
        self.side = _FINEST
        self._cells, self._slots, self._count = np.empty(0, CELL), np.empty(0, np.int32), 0

    @property
    def table(self) -> NDArray[np.void]:
        return self._cells[: self._count]

    def add(self, xyz: NDArray[np.float64], codes: NDArray[np.uint16], marks: Mapping[str, NDArray]) -> None:
        """Add (n, 3) points. ``marks`` says, by name, which of them each of the ``COUNTS`` includes."""
        flags = np.zeros(len(xyz), np.uint8)
        for name, marked in marks.items():
            flags |= marked * np.uint8(1 << COUNTS.index(name))
        if self._count + len(xyz) > len(self._cells):
            self._rebuild(min(8 * (self._count + len(xyz)), _MOST_CELLS) + len(xyz), 0)
        self._count = _add(xyz, codes, flags, self.side, self._cells, self._slots, self._count)
        while self._count > _MOST_CELLS:
            self._rebuild(len(self._cells), 1)

    def suit(self, density: float) -> None:
        """Enlarge the cells until each holds a few points, at this many points per square metre."""
        wanted = min(math.sqrt(_POINTS_A_CELL / density), _COARSEST)
        if (doublings := math.ceil(math.log2(wanted / self.side))) > 0:
            self._rebuild(self._count, doublings)

    def _rebuild(self, room: int, doublings: int) -> None:
        cells, slots = np.empty(room, CELL), np.zeros(2 << room.bit_length(), np.int32)
        self._count = _regroup(self.table, doublings, cells, slots)
        self._cells, self._slots, self.side = cells, slots, self.side * 2**doublings


@numba.njit(cache=True, nogil=True)
def _add(
    xyz: NDArray, codes: NDArray, flags: NDArray, side: float, cells: NDArray, slots: NDArray, count: int
) -> int:
    one = np.empty(1, CELL)[0]
    for i in range(len(xyz)):
        x, y, z, flag = xyz[i, 0], xyz[i, 1], xyz[i, 2], flags[i]
        if not flag & 1:
            continue
        one.column = math.floor(min(max(x / side, -_FARTHEST_CELL), _FARTHEST_CELL))
        one.row = math.floor(min(max(y / side, -_FARTHEST_CELL), _FARTHEST_CELL))
        one.points, one.pulses, one.ground, one.rated = 1, flag >> 1 & 1, flag >> 2 & 1, flag >> 3 & 1
        one.unsure, one.missed, one.added, one.confused = (
            flag >> 4 & 1,
            flag >> 5 & 1,
            flag >> 6 & 1,
            flag >> 7,
        )
        one.low_x, one.low_y, one.high_x, one.high_y = x, y, x, y
        one.low, one.high = (z, z) if one.ground else (np.inf, -np.inf)
        one.bottom, one.top, one.bottom_code, one.top_code = z, z, codes[i], codes[i]
        count = _merge(one, cells, slots, count)
    return count


@numba.njit(cache=True, nogil=True)
def _regroup(old: NDArray, doublings: int, cells: NDArray, slots: NDArray) -> int:
    count = 0
    for one in old:
        one.column >>= doublings
        one.row >>= doublings
        count = _merge(one, cells, slots, count)
    return count


@numba.njit(cache=True, nogil=True, inline="always")
def _merge(one: np.record, cells: NDArray, slots: NDArray, count: int) -> int:
    """Join ``one`` to the cell at its place. ``slots`` is a hash table that keeps 4 by 4 cells together."""
    patch = ((one.column >> 2) * 0x9E3779B1 + (one.row >> 2) * 0x85EBCA77) * 0x2545F491 >> 32
    slot = (patch << 4 | (one.row & 3) << 2 | one.column & 3) & (len(slots) - 1)
    while slots[slot] and (
        cells[slots[slot] - 1].column != one.column or cells[slots[slot] - 1].row != one.row
    ):
        slot = (slot + 17) & (len(slots) - 1)
    if not slots[slot]:
        cells[count] = one
        slots[slot] = count + 1
        return count + 1
    cell = cells[slots[slot] - 1]
    cell.points += one.points
    cell.pulses += one.pulses
    cell.ground += one.ground
    cell.rated += one.rated
    cell.unsure += one.unsure
    cell.missed += one.missed
    cell.added += one.added
    cell.confused += one.confused
    if one.low < cell.low:
        cell.low_x, cell.low_y, cell.low = one.low_x, one.low_y, one.low
    if one.high > cell.high:
        cell.high_x, cell.high_y, cell.high = one.high_x, one.high_y, one.high
    if one.bottom < cell.bottom:
        cell.bottom, cell.bottom_code = one.bottom, one.bottom_code
    if one.top > cell.top:
        cell.top, cell.top_code = one.top, one.top_code
    return count
