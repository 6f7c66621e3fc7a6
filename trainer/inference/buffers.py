"""Tile buffers: what a tile leaves behind for its neighbours, so that it need not stay staged."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.point_cache import PackedPoints, words
from fractalgen.trainer.inference.tile import Tile

_PART_POINTS = 2**20


class Margins:
    """A tile's minimum-height grid, and in one file its points in each of some boxes."""

    def __init__(self, tile: Tile, origin: NDArray[np.float64], boxes: Iterable[Box], path: Path) -> None:
        self.min_heights, self.path, self._record = tile.min_heights(origin), path, tile.visible.record
        self._spans: dict[Box, range] = {}
        with path.open("wb") as file:
            stop = 0
            for box in boxes:
                start = stop
                for points in tile.visible.parts(box):
                    file.write(words(points).data)
                    stop += len(points)
                self._spans[box] = range(start, stop)

    def parts(self, box: Box) -> Iterator[PackedPoints]:
        span = self._spans[box]
        for start in span[::_PART_POINTS]:
            count = min(_PART_POINTS, span.stop - start)
            yield np.fromfile(self.path, self._record, count, offset=start * self._record.itemsize)
