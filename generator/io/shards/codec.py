"""Points to chunks of byte planes, and back.

A point is a record: three int32 steps from the scene's origin, its code, then its columns. Records are sorted
along a Hilbert curve in plan and cut into chunks, so each chunk covers a compact patch however the density
varies. In a chunk, coordinates become zigzag differences, and byte ``b`` of every record forms plane ``b``.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import COLUMNS, Box, Scene
from fractalgen.generator.io.shards.manifest import CHUNK_POINTS, MAX_SCENE_POINTS
from fractalgen.generator.support.errors import FractalgenError

_MAX_STEPS = 2**31 - 1
_ORIGIN_SAMPLE = 64


class PackedScene(NamedTuple):
    """A scene's points as (n, words) int32 rows, and the scene itself without points."""

    rows: NDArray[np.int32]
    origin: NDArray[np.float64]
    header: Scene


class Chunk(NamedTuple):
    """(planes, ``CHUNK_POINTS``) bytes, the lowest then highest steps on each axis, and the (n,) codes."""

    planes: NDArray[np.uint8]
    bounds: list[int]
    codes: NDArray[np.integer]


def plane_count(columns: tuple[str, ...]) -> int:
    return _packed(columns).itemsize


@cache
def _packed(columns: tuple[str, ...]) -> np.dtype:
    return np.dtype(
        [("xyz", np.int32, 3), ("codes", np.uint16), *((name, COLUMNS[name]) for name in columns)]
    )


@cache
def _padded(columns: tuple[str, ...]) -> np.dtype:
    """The record, filled up to whole 32-bit words."""
    packed = _packed(columns)
    return np.dtype([*packed.descr, ("padding", np.uint8, (-packed.itemsize % 4,))])


def quantise(parts: Iterable[Scene], columns: tuple[str, ...], resolution: float) -> PackedScene:
    """Turn each part into records as it comes. The header lists the columns that every part had."""
    record = _padded(columns)
    header = Scene(xyz=np.empty((0, 3)), codes=np.empty(0, np.uint16))
    origin, filled, count = np.zeros(3), set(columns), 0
    content = bytearray()  # grows in place, so that a tile is never held twice
    for part in parts:
        header = replace(header, name=part.name, label=part.label) if count == 0 else header
        if len(part) == 0:
            continue
        if count == 0:  # a median, so that outliers do not move it
            sample = np.sort(part.xyz[:: len(part) // _ORIGIN_SAMPLE + 1], axis=0)
            origin = np.floor(sample[len(sample) // 2], dtype=np.float64)
        if (count := count + len(part)) > MAX_SCENE_POINTS:
            raise FractalgenError(f"{part.name} has over {MAX_SCENE_POINTS:,} points; cut it into tiles")
        filled &= part.columns.keys()
        content += _rows(part, record, filled, origin, resolution).data
    kept = {name: np.empty(0, COLUMNS[name]) for name in columns if name in filled}
    rows = np.frombuffer(content, np.int32).reshape(count, record.itemsize // 4)
    return PackedScene(rows, origin, replace(header, columns=kept))


def _rows(part: Scene, record: np.dtype, columns: set[str], origin: NDArray, resolution: float) -> NDArray:
    records = np.zeros(len(part), record)
    rows = records.view(np.int32).reshape(len(part), -1)
    stray = _round_to_steps(np.ascontiguousarray(part.xyz, np.float64), origin, resolution, rows)
    if stray >= 0:
        raise FractalgenError(
            f"{part.name or 'a scene'} has a point at {part.xyz[stray].tolist()}, which is not within "
            f"{_MAX_STEPS * resolution / 1000:,.0f} km of the others; remove it"
        )
    records["codes"] = part.codes
    for name in columns:
        records[name] = part.columns[name]
    return rows


def encode(rows: NDArray[np.int32], planes: int) -> Iterator[Chunk]:
    """A scene's chunks. Their arrays are reused, so each must be consumed before the next is asked for."""
    if len(rows) == 0:
        return
    row_bits = len(rows).bit_length()
    order = np.empty(len(rows), np.int64)
    _hilbert_keys(rows, row_bits, _hilbert_table(), order)
    order.sort()
    order &= (1 << row_bits) - 1
    words = np.empty((rows.shape[1], CHUNK_POINTS), np.uint32)
    out, bounds = np.empty((planes, CHUNK_POINTS), np.uint8), np.empty(6, np.int64)
    for start in range(0, len(rows), CHUNK_POINTS):
        members = order[start : start + CHUNK_POINTS]
        _split_planes(rows, members, words, out, bounds)
        yield Chunk(out, bounds.tolist(), words[3, : len(members)] & 0xFFFF)


class Decoder:
    """Collects the points that lie in a box, from chunks that are put in ``planes`` and added in turn."""

    def __init__(
        self, columns: tuple[str, ...], origin: NDArray, resolution: float, box: Box | None, capacity: int
    ) -> None:
        self._record = _padded(columns)
        words = self._record.itemsize // 4
        self.planes = np.empty((plane_count(columns), CHUNK_POINTS), np.uint8)
        self._words = np.empty((words, CHUNK_POINTS), np.uint32)
        self._frame = np.array(
            [*origin, resolution, *(box or (-np.inf, -np.inf, np.inf, np.inf))], np.float64
        )
        self._xyz, self._rest = np.empty((capacity, 3)), np.empty((capacity, words - 3), np.uint32)
        self._count = 0

    def add(self, points: int) -> None:
        self._count = _join_planes(
            self.planes, points, self._frame, self._words, self._xyz, self._rest, self._count
        )

    def scene(self, columns: Sequence[str], name: str, label: int | None) -> Scene:
        rest = self._rest[: self._count].view(_after_xyz(self._record))[:, 0]
        values = {column: rest[column].copy() for column in columns}
        xyz = self._xyz[: self._count]
        return Scene(xyz=xyz, codes=rest["codes"].copy(), columns=values, name=name, label=label)


@cache
def _after_xyz(record: np.dtype) -> np.dtype:
    return np.dtype(record.descr[1:])


@cache
def _hilbert_table() -> NDArray[np.uint16]:
    """From (orientation, 4 bits of x, 4 bits of y) to (next orientation, 8 bits along the curve)."""
    entry = np.arange(4 * 256)
    swapped, mirrored, distance = entry >> 8 & 1, entry >> 9, np.zeros_like(entry)
    for bit in (3, 2, 1, 0):
        x, y = (entry >> (4 + bit) & 1) ^ mirrored, (entry >> bit & 1) ^ mirrored
        x, y = np.where(swapped, y, x), np.where(swapped, x, y)
        distance = distance << 2 | (3 * x) ^ y
        swapped, mirrored = swapped ^ (1 - y), mirrored ^ (x & (1 - y))
    return (mirrored << 9 | swapped << 8 | distance).astype(np.uint16)


@numba.njit(cache=True, nogil=True)
def _round_to_steps(xyz: NDArray, origin: NDArray, resolution: float, rows: NDArray) -> int:
    """Fill each row's first three words. Returns a point that does not fit, or -1."""
    per_metre = 1.0 / resolution
    for point in range(len(xyz)):
        for axis in range(3):
            steps = np.rint((xyz[point, axis] - origin[axis]) * per_metre)
            if not abs(steps) <= _MAX_STEPS:
                return point
            rows[point, axis] = np.int32(steps)
    return -1


@numba.njit(cache=True, nogil=True)
def _hilbert_keys(rows: NDArray, row_bits: int, table: NDArray, keys: NDArray) -> None:
    """Sort keys of 63 bits: each row's place on the curve in the high bits, and its index in the low."""
    west, south, east, north = _MAX_STEPS, _MAX_STEPS, -_MAX_STEPS, -_MAX_STEPS
    for row in range(len(rows)):
        west, east = min(west, rows[row, 0]), max(east, rows[row, 0])
        south, north = min(south, rows[row, 1]), max(north, rows[row, 1])
    bits = 1
    while max(east - west, north - south) >> bits:
        bits += 1
    kept = min(bits, (63 - row_bits) // 2)
    for row in range(len(rows)):
        x, y = (rows[row, 0] - west) >> (bits - kept), (rows[row, 1] - south) >> (bits - kept)
        key, orientation = 0, 0
        for shift in range((kept - 1) // 4 * 4, -1, -4):
            entry = table[np.uint32(orientation | (x >> shift & 15) << 4 | y >> shift & 15)]
            key, orientation = key << 8 | entry & 255, entry & 768
        keys[row] = key << row_bits | row


@numba.njit(cache=True, nogil=True)
def _split_planes(rows: NDArray, members: NDArray, words: NDArray, planes: NDArray, bounds: NDArray) -> None:
    count = len(members)
    for word in range(len(words)):
        for point in range(count):
            words[word, point] = rows[np.uint64(members[point]), word]
        for point in range(count, CHUNK_POINTS):
            words[word, point] = 0
    for axis in range(3):
        low, high, previous = _MAX_STEPS, -_MAX_STEPS, 0
        for point in range(count):
            steps = int(np.int32(words[axis, point]))
            low, high = min(low, steps), max(high, steps)
            difference = np.int32(steps - previous)
            words[axis, point], previous = difference << 1 ^ difference >> 31, steps
        bounds[axis], bounds[3 + axis] = low, high
    for plane in range(len(planes)):
        source, target, shift = words[plane // 4], planes[plane], plane % 4 * 8
        for point in range(CHUNK_POINTS):
            target[point] = source[point] >> shift


@numba.njit(cache=True, nogil=True)
def _join_planes(
    planes: NDArray, count: int, frame: NDArray, words: NDArray, xyz: NDArray, rest: NDArray, filled: int
) -> int:
    """Append a chunk's points that lie in the box. ``frame`` is the origin, the resolution and the box."""
    last = len(planes) - 1
    for word in range(len(words)):  # a last word's spare bytes repeat the last plane, and nothing reads them
        a, b = planes[4 * word], planes[min(4 * word + 1, last)]
        c, d = planes[min(4 * word + 2, last)], planes[min(4 * word + 3, last)]
        target = words[word]
        for point in range(count):
            target[point] = a[point] | b[point] << 8 | c[point] << 16 | d[point] << 24
    x0, y0, z0, resolution = frame[0], frame[1], frame[2], frame[3]
    west, south, east, north = frame[4], frame[5], frame[6], frame[7]
    i = j = k = np.int32(0)
    for point in range(count):
        di, dj, dk = np.int64(words[0, point]), np.int64(words[1, point]), np.int64(words[2, point])
        i = np.int32(i + (di >> 1 ^ -(di & 1)))
        j = np.int32(j + (dj >> 1 ^ -(dj & 1)))
        k = np.int32(k + (dk >> 1 ^ -(dk & 1)))
        x, y = x0 + i * resolution, y0 + j * resolution
        if west <= x < east and south <= y < north:
            row = np.uint64(filled)
            xyz[row, 0], xyz[row, 1], xyz[row, 2] = x, y, z0 + k * resolution
            for word in range(rest.shape[1]):
                rest[row, word] = words[3 + word, point]
            filled += 1
    return filled
