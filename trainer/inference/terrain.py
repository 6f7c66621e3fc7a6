"""The terrain stage of the pipeline: a tile's DTM, heights above it, and the codes that depend on them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import RasterWriter
from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.neighbours import Survey
from fractalgen.trainer.inference.output_codes import CERTAIN, Prediction
from fractalgen.trainer.inference.point_cache import PackedPoints, words
from fractalgen.trainer.inference.prefetch import prefetch
from fractalgen.trainer.inference.surface import Surface
from fractalgen.trainer.inference.tile import Tile

SURE_GROUND = 0.7
"""The probability from which a ground point shapes the terrain."""

_FINEST_CELL = 0.5
_POINTS_A_CELL = 0.5
_BLOCK_CELLS, _OVERLAP_CELLS = 1280, 128


class DtmBlock(NamedTuple):
    """A part of a tile, relative to the origin, with a surface that reaches beyond it."""

    box: Box
    surface: Surface


def apply_terrain(
    tile: Tile, survey: Survey, prediction: Prediction, raster: RasterWriter | None = None
) -> None:
    """Replace the prediction's sentinels, and fill its heights and the raster."""
    if tile.extent and (tile.output_codes.needs_heights or prediction.heights is not None or raster):
        for block in _dtm_blocks(tile, survey, prediction):
            _measure_heights(tile, survey.origin, block, prediction)
            if raster:
                _write_raster(raster, survey.origin, block)


def _measure_heights(
    tile: Tile, origin: NDArray[np.float64], block: DtmBlock, prediction: Prediction
) -> None:
    for points in prefetch(tile.parts(block.box, origin)):
        rows = points["row"].astype(np.intp)
        heights = (words(points)[:, 2] - block.surface.at(words(points))).astype(np.float32)
        codes = prediction.codes.take(rows)
        tile.output_codes.split_by_height(codes, heights)
        prediction.codes.put(rows, codes)
        if prediction.heights is not None:
            prediction.heights.put(rows, heights)


def _write_raster(raster: RasterWriter, origin: NDArray[np.float64], block: DtmBlock) -> None:
    box, surface = block
    for window, centres in raster.windows(Box(*(box + np.tile(origin[:2], 2)))):
        places = centres - origin[:2]
        raster.write(window, np.where(surface.covers(places), surface.at(places) + origin[2], np.nan))


def _dtm_blocks(tile: Tile, survey: Survey, prediction: Prediction) -> Iterator[DtmBlock]:
    """Fit the terrain block by block, with cells as fine as the survey's density allows."""
    cell = max(_FINEST_CELL, 2.0 ** math.ceil(math.log2(_POINTS_A_CELL / survey.density) / 2))
    origin, ground, least = survey.origin, tile.output_codes.ground, SURE_GROUND * CERTAIN
    if 2 * np.count_nonzero(prediction.ground >= least) < np.count_nonzero(prediction.codes == ground):
        least = 0  # too little of the ground is sure to make a terrain from
    bounds = np.reshape(tile.classified_box(origin), (2, 2))
    whole = np.floor(bounds / cell).astype(np.int64) + np.array([[-1], [2]])

    def box_of(cells: NDArray[np.int64]) -> Box:
        return Box(*(cells * cell).clip(bounds[0], bounds[1]).ravel().tolist())

    def is_ground(points: PackedPoints) -> NDArray[np.bool_]:
        rows = points["row"]
        return prediction.ground.take(rows) >= least if least else prediction.codes.take(rows) == ground

    pending = [whole]
    while pending:
        cells = pending.pop()
        around = np.array([cells[0] - _OVERLAP_CELLS, cells[1] + _OVERLAP_CELLS]).clip(whole[0], whole[1])
        if next(tile.visible.parts(box_of(around), origin), None) is None:
            continue
        if (sides := cells[1] - cells[0]).max() > _BLOCK_CELLS:
            first, second, axis = cells.copy(), cells.copy(), sides.argmax()
            first[1, axis] = second[0, axis] = cells[:, axis].sum() // 2
            pending += [second, first]
            continue
        marked = ((words(p), is_ground(p)) for p in prefetch(tile.visible.parts(box_of(around), origin)))
        columns, rows = (around[1] - around[0]).tolist()
        yield DtmBlock(box_of(cells), Surface.fit(marked, around[0] * cell, (rows, columns), cell))
