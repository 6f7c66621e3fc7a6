"""The network stage of the pipeline: class probabilities for any number of points, a block at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.batch import Batch, Crop
from fractalgen.trainer.data.min_height_grid import REACH, MinHeightGrid
from fractalgen.trainer.data.spec import MIN_HEIGHT_CELLS
from fractalgen.trainer.features import columns_read, columns_required, crop_relative, needs_heights
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.inference.threads import threaded_map
from fractalgen.trainer.models import backbone
from fractalgen.trainer.models.device import (
    Precision,
    choose_device,
    choose_dtype,
    computing_on,
    crops_that_fit,
)
from fractalgen.trainer.models.layers import Linear
from fractalgen.trainer.objectives.supervised import logit_probabilities
from fractalgen.trainer.weights.format import Weights, load_strictly

_WIDEST_CELLS = 1536
"""A block of a local model is this wide, and is quartered until it holds few enough points."""
_MARGIN_SHARE = 1 / 16
_LEAST_MARGIN_CELLS = 8
_CPU_BATCH_POINTS = 50_000
"""Blocks go through the network together until they hold this many points, or on a GPU what fits."""


class _Block(NamedTuple):
    scene: Scene
    inside: NDArray[np.int64]
    crop: Crop


class Classifier:
    """A model that gives each point a probability for each of ``classes``.

    Attributes:
        columns: Those that the model reads; ``required`` are those that it cannot do without.
        grid_cell: The side of a cell of ``MinHeightGrid``, in metres.
        margin: The most metres of points that are read around a block.
        reach: The metres of ``MinHeightGrid`` that are looked at around a block.
    """

    def __init__(self, weights: Weights, device: torch.device, precision: Precision = "auto") -> None:
        assert weights.classes is not None
        self.weights, self.spec, self.device = weights, weights.spec, device
        self.classes, self.trusted, self.digest = weights.classes, weights.trusted, weights.digest
        self.columns, self.required = columns_read(self.spec.features), columns_required(self.spec.features)
        self._dtype = choose_dtype(device, precision)
        with torch.random.fork_rng([]):  # new layers draw their first weights from the caller's generator
            self._backbone = backbone(self.spec)
            self._head = Linear(self._backbone.width, len(weights.rows))
        for name, module in (("backbone", self._backbone), ("head", self._head)):
            load_strictly(module, weights.under(f"{name}."), f"the {name} of {self.spec.name}")
            module.to(device).eval()
        self.grid_cell = MIN_HEIGHT_CELLS * self.spec.cell
        fitting = crops_that_fit(self.spec, device) * self.spec.points
        self._batch_points = fitting if device.type == "cuda" else _CPU_BATCH_POINTS
        if self._backbone.local and not crop_relative(self.spec.features):
            self._side = _WIDEST_CELLS // MIN_HEIGHT_CELLS
            self._capacity = self._backbone.block_points
        else:  # it sees its whole input, so a block with its margin must look like a training crop
            self._side = max(int(self.spec.crop / self.grid_cell / (1 + 2 * _MARGIN_SHARE)), 1)
            self._capacity = self.spec.points
        self.margin = self._margin(self._side * self.grid_cell)
        self.reach = REACH * self.grid_cell + self.margin

    @classmethod
    def load(cls, weights: str | Path = "shipped", device: str | None = None) -> Self:
        loaded = Weights.load(weights)
        if loaded.classes is None:
            raise FractalgenError(
                f"{weights} was not trained to classify points; run finetune with it as --init"
            )
        return cls(loaded, choose_device(device, loaded.spec))

    def blocks(
        self,
        read: Callable[[Box], Scene],
        cells: MinHeightGrid,
        context: MinHeightGrid,
        density: float,
    ) -> Iterator[tuple[Scene, NDArray[np.float32]]]:
        """Each block's points, with the columns that ``read`` gave, and their (n, classes) probabilities.

        The blocks lie on a grid from (0, 0), and the result does not depend on the order of the points.

        Args:
            read: Gives the points in a box.
            cells: The grid of the points to classify, whose cells the blocks cover.
            context: That grid merged with its neighbours'.
            density: The points a square metre of the whole survey.
        """

        def classify(boxes: list[Box]) -> list[tuple[Scene, NDArray[np.float32]]]:
            blocks = [block for box in boxes if (block := self._block(read, box, context, density))]
            with computing_on(self.device):  # the current GPU is a setting of each thread
                return list(self._classify(blocks)) if blocks else []

        groups = list(_groups(self._boxes(*cells.footprint()), self._batch_points))
        with computing_on(self.device):
            for classified in threaded_map(classify, groups, self.device):
                yield from classified

    def _margin(self, side: float) -> float:
        least = _LEAST_MARGIN_CELLS if self._backbone.local else 2
        return max(side * _MARGIN_SHARE, least * self.spec.cell)

    def _boxes(self, cells: NDArray[np.int64], counts: NDArray[np.int64]) -> Iterator[tuple[Box, int]]:
        """Squares that cover the (m, 2) cells of the minimum-height grid, and the points in each."""
        squares = cells // self._side
        order = np.lexsort(squares.T[::-1])
        for rows in np.split(order, np.flatnonzero(np.diff(squares[order], axis=0).any(1)) + 1):
            if len(rows):
                corner = squares[rows[0]] * self._side
                yield from self._quartered(cells[rows], counts[rows], Box(*corner, *corner + self._side))

    def _quartered(
        self, cells: NDArray[np.int64], counts: NDArray[np.int64], box: Box
    ) -> Iterator[tuple[Box, int]]:
        """A box of grid cells in metres, or its quarters if it holds too many points."""
        if counts.sum() <= self._capacity or len(cells) == 1:
            yield Box(*(float(edge * self.grid_cell) for edge in box)), int(counts.sum())
            return
        x, y = (box.west + box.east) // 2, (box.south + box.north) // 2
        for (west, east), (south, north) in product(
            ((box.west, x), (x, box.east)), ((box.south, y), (y, box.north))
        ):
            quarter = Box(west, south, east, north)
            if (held := quarter.holds(cells)).any():
                yield from self._quartered(cells[held], counts[held], quarter)

    def _block(
        self, read: Callable[[Box], Scene], box: Box, grid: MinHeightGrid, density: float
    ) -> _Block | None:
        scene = read(box.grown(self._margin(box.east - box.west)))
        inside = np.flatnonzero(box.holds(scene.xyz))
        if not len(inside):
            return None
        step = self._backbone.period * self.spec.cell
        origin = np.array(
            [math.floor(low / step) * step for low in (box.west, box.south, scene.xyz[:, 2].min())]
        )
        columns = {name: scene.columns.get(name, np.zeros(len(scene), np.uint8)) for name in self.columns}
        unlabelled = Scene(xyz=scene.xyz, codes=np.zeros(len(scene), np.uint16), columns=columns)
        crop = Crop.of(unlabelled, origin, grid, heights=needs_heights(self.spec.features))
        return _Block(scene, inside, crop._replace(density=density))

    @torch.inference_mode()
    def _probabilities(self, batch: Batch) -> NDArray[np.float32]:
        features, _ = self._backbone(Inputs(batch.to(self.device), self.spec, self._dtype))
        by_row = logit_probabilities(self._head, features)
        by_class = by_row.new_zeros(len(self.classes), len(features))
        for row, index in enumerate(self.weights.rows):
            by_class[index] += by_row[row]
        return by_class.cpu().numpy()

    def _classify(self, group: list[_Block]) -> Iterator[tuple[Scene, NDArray[np.float32]]]:
        probabilities, start = self._probabilities(Batch.of([block.crop for block in group])), 0
        for scene, inside, _ in group:
            yield scene.take(inside), probabilities.take(start + inside, axis=1).T
            start += len(scene)


def _groups(boxes: Iterable[tuple[Box, int]], points: int) -> Iterator[list[Box]]:
    group, held = [], 0
    for box, count in boxes:
        group.append(box)
        held += count
        if held >= points:
            yield group
            group, held = [], 0
    if group:
        yield group
