"""One file's points, staged on disk, and their way through the network."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import UNCLASSIFIED
from fractalgen.generator.io.outliers import ABOVE, BELOW, VoxelCounts
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.support.console import Advance
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.point_cache import PackedPoints, PointCache, pack, record_type
from fractalgen.trainer.inference.prefetch import prefetch

if TYPE_CHECKING:
    from fractalgen.trainer.inference.blocks import Classifier

MOST_POINTS, MOST_SQUARE_KILOMETRES, FARTHEST = 2**31, 2_000, 1e8
APRON = 16.0
"""Metres around a tile in which its neighbours' points are classified too, so that their terrains meet."""

_FEW_POINTS = 10_000  # these fit however they are spread
_ORIGIN_RANK, _MOST_REPEATS, _ORIGIN_DECIMALS = 100, 8, 5
_OFF_LATTICE = 0.0043  # metres; keeps cell borders off coordinates that are whole millimetres or centimetres


@dataclass(frozen=True, kw_only=True, eq=False)
class Extent:
    """Where a tile's points lie, strays and hidden points aside. Metres.

    Attributes:
        lowest: For each axis, the (100 or fewer, 3) distinct points that come first along it.
    """

    bounds: Box
    lowest: Sequence[NDArray[np.float64]]


def origin_of(extents: Sequence[Extent]) -> NDArray[np.float64]:
    """(3,) where the grids of these tiles start.

    It moves with the survey, whatever the tiling, order or repeats of the points, and a few more points move
    it by millimetres.
    """
    lowest = (np.concatenate([extent.lowest[axis] for extent in extents]) for axis in range(3))
    return np.array([_first(xyz, axis)[-1, axis] for axis, xyz in enumerate(lowest)]) - _OFF_LATTICE


def _first(xyz: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    """The first of (n, 3) points along an axis, each once: overlapping tiles repeat them."""
    distinct = np.unique(xyz.round(_ORIGIN_DECIMALS), axis=0)
    return distinct[np.argsort(distinct[:, axis], kind="stable")[:_ORIGIN_RANK]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Labels:
    """(n,) arrays by row, with the borrowed points last."""

    codes: NDArray[np.uint16]
    confidence: NDArray[np.float16] | None


class Tile:
    """The points that the network sees in one spool, and in another those that it does not, with final codes.

    Attributes:
        count: The file's points. Those borrowed from neighbours take the rows after them.
        columns: The model's columns that the file has values in.
        extent: None if the network has nothing to see.
    """

    def __init__(
        self, parts: Iterable[Scene], folder: Path, columns: Sequence[str], output_codes: OutputCodes
    ) -> None:
        self.output_codes, record = output_codes, record_type(columns)
        self.seen, self.aside = PointCache(folder / "seen", record), PointCache(folder / "aside", record)
        self.count, self.columns, self.extent, self.density = 0, set[str](), None, 0.0
        census, seen = VoxelCounts(), 0
        for part in prefetch(parts):
            if self.count + len(part) > MOST_POINTS:
                raise FractalgenError(f"there are over {MOST_POINTS:,} points; split them into tiles")
            self.columns |= {name for name in columns if name in part.columns and part.columns[name].any()}
            records, hidden = pack(part, self.count, record), output_codes.hides(part)
            if hidden.any():
                self.aside.add(records.compress(hidden))
                records = records.compress(~hidden)
            census.add(*self.seen.add(records))
            self.count, seen = self.count + len(part), seen + len(records)
        self._rows = self.count
        if seen:
            self._set_strays_aside(census)
            self._require_a_survey(seen)
            lowest = (self.seen.lowest(axis, _ORIGIN_RANK * _MOST_REPEATS) for axis in range(3))
            firsts = [_first(xyz, axis) for axis, xyz in enumerate(lowest)]
            self.extent = Extent(bounds=self.seen.bounds(), lowest=firsts)

    def floor(self, classifier: "Classifier", origin: NDArray[np.float64]) -> MinHeightGrid:
        floor = classifier.floor()
        for records in prefetch(self.seen.parts(origin=origin)):
            floor.add(records["xyz"])
        return floor

    def reach(self, origin: NDArray[np.float64]) -> Box:
        """The tile with its apron, relative to the origin."""
        assert self.extent
        return Box(*(self.extent.bounds - np.tile(origin[:2], 2)).tolist()).grown(APRON)

    def borrow(self, records: PackedPoints, floor: MinHeightGrid, origin: NDArray[np.float64]) -> None:
        """Take in a neighbour's points, and add those in the apron to ``floor``, the cells to classify."""
        records["row"] = np.arange(self._rows, self._rows + len(records))
        self._rows += len(records)
        self.seen.add(records)
        xyz = records["xyz"] - origin
        floor.add(xyz[self.reach(origin).holds(xyz)])

    def label(
        self,
        classifier: "Classifier",
        origin: NDArray[np.float64],
        floors: tuple[MinHeightGrid, MinHeightGrid],
        *,
        confidence: bool = False,
        advance: Advance | None = None,
    ) -> Labels:
        """Run the network. Some codes are left as stand-ins, for ``follow_terrain``.

        Args:
            floors: The cells to classify, and the floor of this tile and its neighbours.
        """
        codes = np.zeros(self._rows, np.uint16)
        sure = np.zeros(self._rows, np.float16) if confidence else None
        for records in self.aside.parts():
            codes[records["row"]] = records["code"]
        for block, probabilities in classifier.blocks(lambda box: self._read(box, origin), *floors):
            rows = block.columns["row"]
            decided, probability = self.output_codes.decide(probabilities, block.codes)
            codes.put(rows, decided)
            if sure is not None:
                sure[rows] = probability
            if advance:
                advance(int(np.count_nonzero(rows < self.count)))
        return Labels(codes=codes, confidence=sure)

    def _read(self, box: Box, origin: NDArray[np.float64]) -> Scene:
        parts = [np.empty(0, self.seen.record), *self.seen.parts(box, origin)]

        def column(name: str) -> NDArray:
            return np.concatenate([part[name] for part in parts])

        columns = {name: column(name) for name in ("row", *sorted(self.columns))}
        return Scene(xyz=column("xyz"), codes=column("code"), columns=columns)

    def _require_a_survey(self, points: int) -> None:
        """Refuse points that cannot be metres, or so thinly spread that their rasters would not fit."""
        if (farthest := self.seen.farthest()) > FARTHEST:
            raise FractalgenError(f"a coordinate is {farthest:g} m, beyond {FARTHEST:g}; check the units")
        if points > _FEW_POINTS and (area := points / self.density / 1e6) > MOST_SQUARE_KILOMETRES:
            raise FractalgenError(
                f"the points cover {area:,.0f} km2, over {MOST_SQUARE_KILOMETRES:,}; "
                "check the units, or split them into tiles"
            )

    def _set_strays_aside(self, census: VoxelCounts) -> None:
        strays, noise = census.outliers(), self.output_codes.noise
        self.density = strays.density
        for records, sides in self.seen.remove(strays):
            found = np.select([sides == BELOW, sides == ABOVE], [noise[0], noise[-1]], UNCLASSIFIED)
            records["code"] = np.where(self.output_codes.keeps(records["code"]), records["code"], found)
            self.aside.add(records)


def missing_columns(required: Iterable[str], present: Iterable[str]) -> str:
    """What to tell a user whose points lack columns that the model needs; empty if they lack none."""
    missing = sorted(set(required) - set(present))
    if not missing:
        return ""
    return f"no values for {', '.join(missing)}, which the model needs; choose --weights that do without"
