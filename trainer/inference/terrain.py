"""A classified tile's terrain, sheet by sheet: heights above it, and its raster."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import Raster
from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.output_codes import DOUBTFUL_GROUND
from fractalgen.trainer.inference.point_cache import words
from fractalgen.trainer.inference.prefetch import prefetch
from fractalgen.trainer.inference.surface import Surface
from fractalgen.trainer.inference.tile import Tile

_FINEST_CELL = 0.5
_POINTS_A_CELL = 0.5
_SHEET_CELLS, _OVERLAP_CELLS = 1280, 128


class DtmBlock(NamedTuple):
    """A part of a tile, relative to the origin, with a surface that reaches beyond it."""

    box: Box
    surface: Surface


def follow_terrain(
    tile: Tile,
    origin: NDArray[np.float64],
    codes: NDArray[np.uint16],
    heights: NDArray[np.float32] | None = None,
    raster: Raster | None = None,
) -> None:
    """Replace the stand-ins among the (n,) ``codes``, and fill ``heights`` and ``raster``.

    ``heights`` is in metres, and is left as it was for points outside the tile's reach.
    """
    ground = tile.output_codes.ground
    if np.count_nonzero(codes == DOUBTFUL_GROUND) > np.count_nonzero(codes == ground):
        np.putmask(codes, codes == DOUBTFUL_GROUND, ground)  # too little is sure to make a terrain from
    if tile.extent and (tile.output_codes.needs_heights or heights is not None or raster):
        for sheet in _sheets(tile, origin, codes):
            _measure(tile, origin, sheet, codes, heights)
            if raster:
                _draw(raster, origin, sheet)
    np.putmask(codes, codes == DOUBTFUL_GROUND, ground)


def _measure(
    tile: Tile,
    origin: NDArray[np.float64],
    sheet: DtmBlock,
    codes: NDArray[np.uint16],
    heights: NDArray[np.float32] | None,
) -> None:
    for records in prefetch(chain(tile.seen.parts(sheet.box, origin), tile.aside.parts(sheet.box, origin))):
        rows = records["row"].astype(np.intp)
        above = (words(records)[:, 2] - sheet.surface.at(words(records))).astype(np.float32)
        settled = codes.take(rows)
        tile.output_codes.settle(settled, above)
        codes.put(rows, settled)
        if heights is not None:
            heights.put(rows, above)


def _draw(raster: Raster, origin: NDArray[np.float64], sheet: DtmBlock) -> None:
    box, surface = sheet
    for window, centres in raster.windows(Box(*(box + np.tile(origin[:2], 2)))):
        places = centres - origin[:2]
        raster.write(window, np.where(surface.covers(places), surface.at(places) + origin[2], np.nan))


def _sheets(tile: Tile, origin: NDArray[np.float64], codes: NDArray[np.uint16]) -> Iterator[DtmBlock]:
    """Cells are as fine as the density allows, in powers of two so that neighbouring tiles agree."""
    cell = max(_FINEST_CELL, 2.0 ** math.ceil(math.log2(_POINTS_A_CELL / tile.density) / 2))
    reach = np.reshape(tile.reach(origin), (2, 2))
    whole = np.floor(reach / cell).astype(np.int64) + np.array([[-1], [2]])

    def box_of(cells: NDArray[np.int64]) -> Box:
        return Box(*(cells * cell).clip(reach[0], reach[1]).ravel().tolist())

    pending = [whole]
    while pending:
        cells = pending.pop()
        around = np.array([cells[0] - _OVERLAP_CELLS, cells[1] + _OVERLAP_CELLS]).clip(whole[0], whole[1])
        if next(tile.seen.parts(box_of(around), origin), None) is None:
            continue
        if (sides := cells[1] - cells[0]).max() > _SHEET_CELLS:
            first, second, axis = cells.copy(), cells.copy(), sides.argmax()
            first[1, axis] = second[0, axis] = cells[:, axis].sum() // 2
            pending += [second, first]
            continue
        parts = prefetch(tile.seen.parts(box_of(around), origin))
        marked = ((words(part), codes.take(part["row"]) == tile.output_codes.ground) for part in parts)
        columns, rows = (around[1] - around[0]).tolist()
        yield DtmBlock(box_of(cells), Surface.fit(marked, around[0] * cell, (rows, columns), cell))
