"""The stage after the network: one surface decides the ground, the heights, and the codes that follow."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.support.console import Advance
from fractalgen.trainer.inference.cells import CellGrid, Part
from fractalgen.trainer.inference.evidence import Role
from fractalgen.trainer.inference.ground import FINE_TUNED, GroundRules
from fractalgen.trainer.inference.neighbours import Survey
from fractalgen.trainer.inference.outline import Outline
from fractalgen.trainer.inference.output_codes import Prediction
from fractalgen.trainer.inference.point_cache import words
from fractalgen.trainer.inference.settle import SettledBlock
from fractalgen.trainer.inference.surface import Surface
from fractalgen.trainer.inference.tile import Tile

RIM = 16.0
"""Metres around a block in which its points are given too."""

_FINEST_CELL, _FINEST_VERTEX_CELL = 0.5, 1.0  # metres
_POINTS_A_CELL = 0.5
_BLOCK_CELLS, _OVERLAP_CELLS = 768, 64

LabelledPart = tuple[NDArray[np.float64], NDArray[np.uint16], NDArray[np.bool_]]
"""(n, 3 or more) rows that start with x, y and z, their codes, and which are vegetation whatever its code."""


class TerrainBlock(NamedTuple):
    """A part of a tile whose codes are final. Coordinates are metres from the survey's origin.

    Attributes:
        box: The boxes of a tile do not overlap. Together they cover its points and its classified buffer.
        surface: The terrain, which reaches beyond the box.
        points: Gives the points in the box and up to ``RIM`` around it, but for the hidden ones, during the
            callback.
    """

    box: Box
    surface: Surface
    points: Callable[[], Iterator[LabelledPart]]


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
    prediction, rules = Prediction.empty(tile.rows, confidence=confidence, heights=heights), tile.output_codes
    for points in tile.hidden.parts():
        prediction.codes[points["row"]] = points["code"]
    if not tile.extent:
        return prediction.first(tile.count)
    cell = max(_FINEST_CELL, 2.0 ** math.ceil(math.log2(_POINTS_A_CELL / survey.density) / 2))
    side = max(cell, _FINEST_VERTEX_CELL)
    outline = Outline(tile.classified_box(survey.origin), side) if on_block else None
    for scene, probabilities in blocks:
        rows = scene.columns["row"]
        prediction.put(rows, rules.decide(probabilities, scene))
        if outline:
            outline.add(scene.xyz)
        if advance:
            advance(int(np.count_nonzero(rows < tile.count)))
    if rules.needs_terrain or heights or on_block:
        placed = np.zeros(tile.rows, np.uint8)
        growth = (FINE_TUNED if rules.fine_tuned else GroundRules()) if rules.grows_ground else None
        for box, around, grid in _blocks(tile, survey.origin, side):
            parts = partial(_parts, tile, survey.origin, around)
            block = SettledBlock.of(
                parts,
                prediction.evidence,
                placed,
                grid,
                split=round(side / cell),
                rules=growth,
                outline=outline,
            )
            _finish(tile, survey.origin, box, block, prediction)
            if on_block:
                rim = Box(*np.clip(box.grown(RIM), np.tile(around[:2], 2), np.tile(around[2:], 2)).tolist())
                labelled = partial(_labelled, tile, survey.origin, rim, block, prediction)
                on_block(TerrainBlock(box, block.surface, labelled))
    return prediction.first(tile.count)


def _parts(tile: Tile, origin: NDArray[np.float64], box: Box) -> Iterator[Part]:
    return ((words(points), points["row"].copy()) for points in tile.visible.parts(box, origin))


def _settled(
    tile: Tile, block: SettledBlock, part: Part, prediction: Prediction
) -> tuple[Prediction, NDArray[np.uint8]]:
    """The final values and the roles of some points."""
    points, rows = part
    heights = (points[:, 2] - block.surface.at(points)).astype(np.float32)
    found, roles = prediction.take(rows)._replace(heights=heights), block.roles(points, rows)
    tile.output_codes.settle(found, roles)
    return found, roles


def _finish(
    tile: Tile, origin: NDArray[np.float64], box: Box, block: SettledBlock, prediction: Prediction
) -> None:
    for part in _parts(tile, origin, box):
        prediction.put(part[1], _settled(tile, block, part, prediction)[0])
    if prediction.heights is not None:
        for points in tile.hidden.parts(box, origin):
            prediction.heights[points["row"]] = words(points)[:, 2] - block.surface.at(words(points))


def _labelled(
    tile: Tile, origin: NDArray[np.float64], box: Box, block: SettledBlock, prediction: Prediction
) -> Iterator[LabelledPart]:
    for part in _parts(tile, origin, box):
        found, roles = _settled(tile, block, part, prediction)
        yield part[0], found.codes, roles == Role.VEGETATION.value


def _blocks(tile: Tile, origin: NDArray[np.float64], side: float) -> Iterator[tuple[Box, Box, CellGrid]]:
    """Each block's box, the wider box whose points shape its terrain, and a grid over that."""
    bounds = np.reshape(tile.classified_box(origin), (2, 2))
    whole = np.floor(bounds / side).astype(np.int64) + np.array([[-1], [2]])

    def box_of(cells: NDArray[np.int64]) -> Box:
        return Box(*(cells * side).clip(bounds[0], bounds[1]).ravel().tolist())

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
        (west, south), (columns, rows) = (around[0] * side).tolist(), (around[1] - around[0]).tolist()
        yield box_of(cells), box_of(around), CellGrid(west, south, side, rows, columns)
