"""One tile's points, staged on disk so that any box of them can be read, with the outliers set aside."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.outliers import BELOW, VoxelCounts
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.data.scenes import RETURN_COUNT, returns_vary
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.point_cache import (
    EVERYWHERE,
    NO_SHIFT,
    PackedPoints,
    PointCache,
    concatenated,
    pack,
    record_type,
    words,
)
from fractalgen.trainer.inference.prefetch import prefetch
from fractalgen.trainer.inference.relief import Relief
from fractalgen.trainer.inference.repeats import repeated_share, sample_places

MOST_POINTS, MOST_SQUARE_KILOMETRES, FARTHEST = 2**31, 2_000, 1e8
CLASSIFIED_BUFFER = 16.0
"""Metres around a tile in which its neighbours' points are classified too, so that their terrains meet."""

_FEW_POINTS = 10_000  # these fit however they are spread
_JOINED_POINTS = 2**19  # of small tiles are sorted and stored at once
_ORIGIN_RANK, _MOST_REPEATS, _ORIGIN_DECIMALS = 100, 8, 5
_OFF_LATTICE = 0.0043  # metres; keeps cell borders off coordinates that are whole millimetres or centimetres


@dataclass(frozen=True, kw_only=True, eq=False)
class Extent:
    """Where the points of a tile that the network sees lie, in metres.

    Attributes:
        lowest: For each axis, the (100 or fewer, 3) distinct points that come first along it.
        area: The square metres that the points cover.
        crs: The name of the CRS; empty if there is none.
        repeated: The share of the points that lie exactly on another.
    """

    bounds: Box
    lowest: Sequence[NDArray[np.float64]]
    points: int
    area: float
    crs: str
    relief: Relief
    repeated: float = 0.0


def origin_of(lowest: Sequence[Sequence[NDArray[np.float64]]]) -> NDArray[np.float64]:
    """The (3,) point where the grids of some tiles start, from the ``Extent.lowest`` of each.

    It moves with the survey, whatever the tiling, order or repeats of the points, and a few more points move
    it by millimetres.
    """
    joined = (np.concatenate(axis) for axis in zip(*lowest, strict=True))
    return _corner([_first(xyz, axis) for axis, xyz in enumerate(joined)])


def _corner(lowest: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    return np.array([xyz[-1, axis] for axis, xyz in enumerate(lowest)]) - _OFF_LATTICE


def _first(xyz: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    """The first of (n, 3) points along an axis, each taken once, since overlapping tiles repeat them."""
    along, count = xyz[:, axis].round(_ORIGIN_DECIMALS), _ORIGIN_RANK + _ORIGIN_RANK // 4
    while True:
        last = min(count, len(xyz)) - 1
        few = xyz.compress(along <= np.partition(along, last)[last], axis=0).round(_ORIGIN_DECIMALS)
        few = few[np.lexsort([*few.T[::-1], few[:, axis]])]
        distinct = few[np.append(True, (few[1:] != few[:-1]).any(axis=1))]
        if len(distinct) >= _ORIGIN_RANK or count >= len(xyz):
            return distinct[:_ORIGIN_RANK].copy()
        count *= _MOST_REPEATS


def _read_ahead(parts: Iterable[Scene]) -> Iterator[Scene]:
    """A small tile is read in less time than a thread takes to start."""
    rest = iter(parts)
    first = list(islice(rest, 1))
    large = bool(first) and len(first[0]) > _FEW_POINTS
    scenes = chain(iter(first), rest)
    return prefetch(scenes) if large else scenes


class Tile:
    """A tile's points in two caches in ``folder``.

    Attributes:
        visible: The points that the network sees.
        hidden: Outliers, and noise and withheld points that keep their class. Their codes are final.
        count: The number of the tile's own points.
        rows: That number plus the points of the buffer, which take the rows after them.
        kept: The number of points that keep their input class, by the reason.
        columns: The model's columns that the tile has values in.
        extent: None if the network has nothing to see.
    """

    def __init__(
        self,
        parts: Iterable[Scene],
        folder: Path,
        output_codes: OutputCodes,
        *,
        cell: float,
        columns: Sequence[str] = (),
        crs: str = "",
    ) -> None:
        self.folder, self.output_codes, self._cell, record = folder, output_codes, cell, record_type(columns)
        self.visible = PointCache(folder / "visible", record)
        self.hidden = PointCache(folder / "hidden", record)
        self.count, self.columns, self.kept = 0, set[str](), Counter[str]()
        self._grid: tuple[NDArray[np.float64], MinHeightGrid] | None = None
        voxels, visible, return_counts = VoxelCounts(), 0, []
        for part in _read_ahead(parts):
            if self.count + len(part) > MOST_POINTS:
                raise FractalgenError(f"there are over {MOST_POINTS:,} points; split them into tiles")
            self.columns |= {name for name in columns if name in part.columns and part.columns[name].any()}
            if RETURN_COUNT in self.columns and RETURN_COUNT in part.columns:
                return_counts.append(np.flatnonzero(np.bincount(part.columns[RETURN_COUNT])))
            self.kept += output_codes.count_kept(part)
            points, hidden = pack(part, self.count, record), output_codes.hides(part)
            if hidden.any():
                self.hidden.add(points.compress(hidden))
                points = points.compress(~hidden)
            voxels.add(*self.visible.add(points))
            self.count, visible = self.count + len(part), visible + len(points)
        if not returns_vary(return_counts):
            self.columns.discard(RETURN_COUNT)
        self.rows = self.count
        self.extent = self._measure(voxels, visible, crs) if visible else None

    def join(self, tiles: Iterable["Tile"]) -> None:
        """Make this empty tile hold the points of some others, which take their rows one after another."""
        extents: list[Extent] = []
        waiting, held = list[PackedPoints](), 0
        for tile in tiles:
            for points in tile.hidden.parts():
                points["row"] += self.count
                self.hidden.add(points)
            for points in tile.visible.parts():
                if held >= _JOINED_POINTS:
                    self.visible.add(concatenated(waiting))
                    waiting, held = [], 0
                points["row"] += self.count
                waiting.append(points)
                held += len(points)
            self.count, self.columns = self.count + tile.count, self.columns | tile.columns
            extents += [tile.extent] if tile.extent else []
        self.rows = self.count
        if extents:
            self.visible.add(concatenated(waiting))
            visible, area = sum(extent.points for extent in extents), sum(extent.area for extent in extents)
            bounds = self.visible.bounds()
            relief = Relief.empty(bounds, visible / area)  # only planning reads it, and that is done
            self.extent = Extent(
                bounds=bounds,
                lowest=self._lowest(),
                points=visible,
                area=area,
                crs=extents[0].crs,
                relief=relief,
            )

    def min_heights(self, origin: NDArray[np.float64]) -> MinHeightGrid:
        """The grid of the visible points, relative to an origin. Call it before a buffer is added."""
        if self._grid is None or not np.array_equal(self._grid[0], origin):
            self._grid = origin, MinHeightGrid(self._cell)
            for points in self.visible.parts(origin=origin):
                self._grid[1].add(points["xyz"])
        return self._grid[1]

    def classified_box(self, origin: NDArray[np.float64]) -> Box:
        """The tile and the classified part of its buffer, relative to the origin."""
        assert self.extent
        return Box(*(self.extent.bounds - np.tile(origin[:2], 2)).tolist()).grown(CLASSIFIED_BUFFER)

    def add_buffer(self, points: PackedPoints, cells: MinHeightGrid, origin: NDArray[np.float64]) -> None:
        """Take in a neighbour's points, and add those that are to be classified to ``cells``."""
        points["row"] = np.arange(self.rows, self.rows + len(points))
        self.rows += len(points)
        self.visible.add(points)
        xyz = points["xyz"] - origin
        cells.add(xyz[self.classified_box(origin).holds(xyz)])

    def read(self, box: Box, origin: NDArray[np.float64]) -> Scene:
        """The visible points in a box, with the column "row". Both are relative to the origin."""
        parts = [np.empty(0, self.visible.record), *self.visible.parts(box, origin)]

        def column(name: str) -> NDArray:
            return np.concatenate([part[name] for part in parts])

        columns = {name: column(name) for name in ("row", *sorted(self.columns))}
        return Scene(xyz=column("xyz"), codes=column("code"), columns=columns)

    def parts(self, box: Box = EVERYWHERE, origin: NDArray[np.float64] = NO_SHIFT) -> Iterator[PackedPoints]:
        """The visible and the hidden points in a box."""
        return chain(self.visible.parts(box, origin), self.hidden.parts(box, origin))

    def _measure(self, voxels: VoxelCounts, visible: int, crs: str) -> Extent:
        """Hide the outliers, and refuse points that cannot be metres or whose rasters would not fit."""
        outliers, codes = voxels.outliers(map(words, self.visible.parts())), self.output_codes
        for points, sides in self.visible.remove(outliers):
            found = np.take(codes.outliers, sides - BELOW)
            points["code"] = np.where(codes.keeps(points["code"]), points["code"], found)
            self.hidden.add(points)
            visible -= len(points)
        if (farthest := self.visible.farthest()) > FARTHEST:
            raise FractalgenError(f"a coordinate is {farthest:g} m, beyond {FARTHEST:g}; check the units")
        if visible > _FEW_POINTS and (area := visible / outliers.density / 1e6) > MOST_SQUARE_KILOMETRES:
            raise FractalgenError(
                f"the points cover {area:,.0f} km2, over {MOST_SQUARE_KILOMETRES:,}; "
                "check the units, or split them into tiles"
            )
        lowest, bounds = self._lowest(), self.visible.bounds()
        origin, grid = _corner(lowest), MinHeightGrid(self._cell)
        relief, places = Relief.empty(bounds, outliers.density), []
        for points in self.visible.parts(origin=origin):
            grid.add(points["xyz"])
            relief.add(words(points), origin)
            places.append(sample_places(points["xyz"]))
        self._grid = origin, grid
        return Extent(
            bounds=bounds,
            lowest=lowest,
            points=visible,
            area=visible / grid.density,
            crs=crs,
            relief=relief,
            repeated=repeated_share(places),
        )

    def _lowest(self) -> list[NDArray[np.float64]]:
        xyz = self.visible.outermost(_ORIGIN_RANK * _MOST_REPEATS)
        return [_first(xyz, axis) for axis in range(3)]
