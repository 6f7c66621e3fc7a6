"""The terrain stage of the pipeline: a tile's DTM, heights above it, and the codes that depend on them."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.support.console import Advance
from fractalgen.trainer.inference.neighbours import Survey
from fractalgen.trainer.inference.output_codes import CERTAIN, Prediction
from fractalgen.trainer.inference.point_cache import PackedPoints, words
from fractalgen.trainer.inference.prefetch import prefetch
from fractalgen.trainer.inference.surface import Surface
from fractalgen.trainer.inference.tile import Tile

SURE_GROUND = 0.7
"""The probability from which a ground point shapes the terrain."""

RIM = 16.0
"""Metres around a block in which its points are given too."""

_FINEST_CELL = 0.5
_POINTS_A_CELL = 0.5
_BLOCK_CELLS, _OVERLAP_CELLS = 1280, 128


class TerrainBlock(NamedTuple):
    """A part of a tile whose codes are final. Coordinates are metres from the survey's origin.

    Attributes:
        box: The boxes of a tile do not overlap. Together they cover its points and its classified buffer.
        surface: The terrain, which reaches beyond the box.
        points: Gives the points in the box and up to ``RIM`` around it, but for the hidden ones, in parts:
            (n, 3 or more) rows that start with x, y and z, and their (n,) codes. Call it in the callback.
    """

    box: Box
    surface: Surface
    points: Callable[[], Iterator[tuple[NDArray[np.float64], NDArray[np.uint16]]]]


def label_tile(
    tile: Tile,
    survey: Survey,
    blocks: Iterable[tuple[Scene, NDArray[np.float32]]],
    *,
    confidence: bool = False,
    heights: bool = False,
    on_block: Callable[[TerrainBlock], None] | None = None,
    advance: Advance | None = None,
) -> Prediction:
    """The final codes of a tile's own points, from the network's ``blocks`` of points and probabilities."""
    prediction = Prediction.empty(tile.rows, confidence=confidence, heights=heights)
    for points in tile.hidden.parts():
        prediction.codes[points["row"]] = points["code"]
    for scene, probabilities in blocks:
        rows = scene.columns["row"]
        prediction.put(rows, tile.output_codes.decide(probabilities, scene.codes))
        if advance:
            advance(int(np.count_nonzero(rows < tile.count)))
    if tile.extent and (tile.output_codes.needs_heights or heights or on_block):
        for block in _dtm_blocks(tile, survey, prediction):
            _measure_heights(tile, survey.origin, block, prediction)
            if on_block:
                on_block(block)
    return prediction.first(tile.count)


def _measure_heights(
    tile: Tile, origin: NDArray[np.float64], block: TerrainBlock, prediction: Prediction
) -> None:
    for points in prefetch(tile.parts(block.box, origin)):
        rows = points["row"].astype(np.intp)
        heights = (words(points)[:, 2] - block.surface.at(words(points))).astype(np.float32)
        codes = prediction.codes.take(rows)
        tile.output_codes.split_by_height(codes, heights)
        prediction.codes.put(rows, codes)
        if prediction.heights is not None:
            prediction.heights.put(rows, heights)


def _dtm_blocks(tile: Tile, survey: Survey, prediction: Prediction) -> Iterator[TerrainBlock]:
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

    def coded(box: Box) -> Iterator[tuple[NDArray[np.float64], NDArray[np.uint16]]]:
        return ((words(p), prediction.codes.take(p["row"])) for p in tile.visible.parts(box, origin))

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
        surface = Surface.fit(marked, around[0] * cell, (rows, columns), cell)
        yield TerrainBlock(box_of(cells), surface, partial(coded, box_of(cells).grown(RIM)))
