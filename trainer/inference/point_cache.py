"""Points on disk, in pages with bounds, so that any box of a file of any size is read in little memory."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from pathlib import Path

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.outliers import Outliers, bin_points
from fractalgen.generator.io.scene import COLUMNS, Box, Scene

PackedPoints = NDArray[np.void]
"""(n,) points with the fields "xyz", "row" (the place in their file), "code" and a model's columns."""

EVERYWHERE = Box(-inf, -inf, inf, inf)
NO_SHIFT = np.zeros(3)

_PAGE = 256
_PAGES_AT_ONCE = 256  # 2 MB, which stays in the cache through the passes over it


def record_type(columns: Sequence[str]) -> np.dtype:
    fields = [("xyz", np.float64, 3), ("row", np.uint32), ("code", np.uint16)]
    return np.dtype([*fields, *((name, COLUMNS[name]) for name in columns)], align=True)


def pack(scene: Scene, first_row: int, record: np.dtype) -> PackedPoints:
    """A column that the scene lacks is 0."""
    points = np.zeros(len(scene), record)
    for axis in range(3):
        words(points)[:, axis] = scene.xyz[:, axis]
    points["row"], points["code"] = (
        np.arange(first_row, first_row + len(scene), dtype=np.uint32),
        scene.codes,
    )
    for name in scene.columns.keys() & (record.names or ()):
        points[name] = scene.columns[name]
    return points


def words(points: PackedPoints) -> NDArray[np.float64]:
    """The same memory as (n, 4 or more) rows that start with x, y and z, which is how kernels take it."""
    return points.view(np.float64).reshape(len(points), points.itemsize // 8)


def concatenated(parts: Sequence[PackedPoints]) -> PackedPoints:
    """``np.concatenate`` itself would copy field by field, and drop the padding."""
    return np.concatenate([words(part) for part in parts]).view(parts[0].dtype)[:, 0]


class PointCache:
    """Points in a file. Each batch is sorted by voxel and cut into pages; an empty place has an x of NaN.

    Any number of threads may read at once.
    """

    def __init__(self, path: Path, record: np.dtype) -> None:
        self.path, self.record = path, record
        self._bounds = np.empty((2, 3, 0))  # lowest and highest, by axis, by page
        self._keys = np.empty((2, 0), np.int64)  # first and last voxel, by page

    def add(self, points: PackedPoints) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Append points, and return the sorted keys of their voxels with the points in each."""
        voxels, keys, counts = bin_points(words(points))
        order = np.argsort(keys)
        ends, starts = counts[order].cumsum(), np.empty_like(counts)
        starts[order] = ends - counts[order]
        pages = np.empty(-(-len(points) // _PAGE) * _PAGE, self.record)
        words(pages)[len(points) :] = np.nan
        _scatter(words(points), voxels, starts, words(pages))
        with self.path.open("ab" if self._keys.size else "wb") as file:
            file.write(words(pages).data)
        firsts = np.arange(0, len(points), _PAGE)
        edges = np.array([firsts, np.minimum(firsts + _PAGE, len(points)) - 1])
        self._keys = np.hstack([self._keys, keys[order][np.searchsorted(ends, edges, side="right")]])
        self._bounds = np.dstack([self._bounds, _page_bounds(pages)])
        return keys[order], counts[order]

    def parts(self, box: Box = EVERYWHERE, origin: NDArray[np.float64] = NO_SHIFT) -> Iterator[PackedPoints]:
        """The points in a box, in parts that are not empty. Box and points are relative to ``origin``."""
        low, high = self._bounds[:, :2] - origin[:2, None]
        near = (high[0] >= box.west) & (low[0] < box.east) & (high[1] >= box.south) & (low[1] < box.north)
        for _, points in self._read(np.flatnonzero(near)):
            if inside := _keep_inside(words(points), np.array(box, np.float64), origin):
                yield points[:inside]

    def remove(self, outliers: Outliers) -> Iterator[tuple[PackedPoints, NDArray[np.int64]]]:
        """Take out the points in these voxels, and yield them with the side that each lies on."""
        if not len(outliers.keys):
            return
        first, last = (
            np.searchsorted(outliers.keys, self._keys[0]),
            np.searchsorted(outliers.keys, self._keys[1] + 1),
        )
        for pages, points in self._read(np.flatnonzero((first < last) | (outliers.level > 0))):
            found, sides = outliers.locate(words(points))
            yield points[found], sides
            words(points)[found] = np.nan
            self._bounds[:, :, pages] = _page_bounds(points)
            with self.path.open("r+b") as file:
                for page, content in zip(pages, words(points).reshape(len(pages), -1), strict=True):
                    file.seek(int(page) * content.nbytes)
                    file.write(content.data)

    def outermost(self, count: int) -> NDArray[np.float64]:
        """(n, 3) points, among which are the first ``count`` along each axis. The cache must not be empty."""
        pages = np.unique(np.argsort(self._bounds[0], axis=1)[:, :count])
        xyz = np.concatenate([words(points)[:, :3] for _, points in self._read(pages)])
        return xyz.compress(~np.isnan(xyz[:, 0]), axis=0)

    def bounds(self) -> Box:
        """The least and greatest x and y. The cache must not be empty."""
        return Box(*self._bounds[0, :2].min(axis=1).tolist(), *self._bounds[1, :2].max(axis=1).tolist())

    def farthest(self) -> float:
        """The greatest size of any coordinate."""
        return max(-self._bounds[0].min(), self._bounds[1].max())

    def _read(self, wanted: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], PackedPoints]]:
        if not len(wanted):
            return
        with self.path.open("rb", buffering=0) as file:
            for at in range(0, len(wanted), _PAGES_AT_ONCE):
                pages = wanted[at : at + _PAGES_AT_ONCE]
                points = np.empty(len(pages) * _PAGE, self.record)
                edges = [0, *(np.flatnonzero(np.diff(pages) > 1) + 1).tolist(), len(pages)]
                for start, end in pairwise(edges):
                    file.seek(int(pages[start]) * _PAGE * self.record.itemsize)
                    run = words(points)[start * _PAGE : end * _PAGE]
                    if file.readinto(run.data) != run.nbytes:
                        raise OSError(f"{self.path} became shorter while it was in use")
                yield pages, points


def _page_bounds(points: PackedPoints) -> NDArray[np.float64]:
    bounds = np.empty((2, 3, len(points) // _PAGE))
    _bound_pages(words(points), bounds)
    return bounds


@numba.njit(cache=True, nogil=True)
def _bound_pages(words: NDArray, bounds: NDArray) -> None:
    for page in range(bounds.shape[2]):
        for axis in range(3):
            low, high = np.inf, -np.inf
            for i in range(page * _PAGE, (page + 1) * _PAGE):
                value = words[i, axis]
                low, high = value if value < low else low, value if value > high else high
            bounds[0, axis, page], bounds[1, axis, page] = low, high


@numba.njit(cache=True, nogil=True)
def _scatter(words: NDArray, voxels: NDArray, starts: NDArray, out: NDArray) -> None:
    for i in range(len(words)):
        place = starts[voxels[i]]
        starts[voxels[i]] = place + 1
        for word in range(words.shape[1]):
            out[place, word] = words[i, word]


@numba.njit(cache=True, nogil=True)
def _keep_inside(words: NDArray, box: NDArray, origin: NDArray) -> int:
    """Move the rows in the box to the front, less the origin, and count them."""
    kept = 0
    for i in range(len(words)):
        x, y = words[i, 0] - origin[0], words[i, 1] - origin[1]
        if box[0] <= x < box[2] and box[1] <= y < box[3]:
            words[kept, 0], words[kept, 1], words[kept, 2] = x, y, words[i, 2] - origin[2]
            for word in range(3, words.shape[1]):
                words[kept, word] = words[i, word]
            kept += 1
    return kept
