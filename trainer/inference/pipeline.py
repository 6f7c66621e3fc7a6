"""The one way from points to classes, for ``predict``, ``evaluate``, validation and ``Model.classify``.

1. ``scan`` stages a source on disk, hides its outliers and measures where it lies.
2. ``plan`` finds the neighbours, which share one origin and one density.
3. ``classify`` adds the tile's buffer, runs the network block by block, maps its classes to output codes, and
   lets the terrain settle the codes that depend on it.

A staged tile is kept while temporary disk allows. Before the first tile that needs it is classified, it
writes its margins for all its neighbours at once. So a source is read once in a small survey and at most
three times in a large one, and only the margins along the edge of the finished area wait on disk.
"""

import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Generic, Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import RasterWriter
from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.console import Advance
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.buffers import Margins
from fractalgen.trainer.inference.neighbours import SourceT, Task, plan_tasks
from fractalgen.trainer.inference.output_codes import OutputCodes, Prediction
from fractalgen.trainer.inference.terrain import TerrainBlock, label_tile
from fractalgen.trainer.inference.tile import CLASSIFIED_BUFFER, Extent, Tile

KEPT_BYTES = 2**33
"""The most temporary disk for tiles that wait their turn."""

_MARGIN_SHARE = 1 / 3  # of the widest block's margin; more costs time and hardly changes a class


def plan(extents: Mapping[SourceT, Extent | None], classifier: Classifier) -> list[Task[SourceT]]:
    return plan_tasks(extents, buffer=_buffer_width(classifier), reach=classifier.reach)


def _buffer_width(classifier: Classifier) -> float:
    return CLASSIFIED_BUFFER + _MARGIN_SHARE * classifier.margin


def _write_raster(raster: RasterWriter, origin: NDArray[np.float64], block: TerrainBlock) -> None:
    box, surface, _ = block
    for window, centres in raster.windows(Box(*(box + np.tile(origin[:2], 2)))):
        places = centres - origin[:2]
        raster.write(window, np.where(surface.covers(places), surface.at(places) + origin[2], np.nan))


class Pipeline(Generic[SourceT]):
    """Use it in a ``with`` block, which removes its temporary files.

    Args:
        scratch: The folder for those files; by default the system's.
    """

    def __init__(
        self, classifier: Classifier, output_codes: OutputCodes, scratch: Path | None = None
    ) -> None:
        self.classifier, self.output_codes = classifier, output_codes
        self._scratch = Path(tempfile.mkdtemp(prefix="fractalgen-", dir=scratch))
        self._tiles: dict[SourceT, Tile] = {}
        self._sizes: dict[SourceT, int] = {}
        self._margins: dict[SourceT, Margins] = {}
        self._needed_by: dict[SourceT, dict[SourceT, Task[SourceT]]] = defaultdict(dict)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def scan(self, source: SourceT, *, check_columns: bool = True) -> Tile:
        """Stage a source. The tile's attributes last, but its points can be read only during its ``turn``."""
        tile = self._staged(source)
        missing = sorted(set(self.classifier.required) - tile.columns)
        if check_columns and tile.extent and missing:
            self._drop(source)
            raise FractalgenError(
                f"{source.name} has no values for {', '.join(missing)}, which the model needs; "
                "choose weights that do without"
            )
        self._make_room(source)
        return tile

    def schedule(self, tasks: Sequence[Task[SourceT]]) -> Sequence[Task[SourceT]]:
        """Announce the tasks that will each take a ``turn``, and return them."""
        for task in tasks:
            for source in (*task.neighbours, task.source):
                self._needed_by[source][task.source] = task
        return tasks

    @contextmanager
    def turn(self, task: Task[SourceT]) -> Iterator[Tile]:
        """A task's staged tile. Afterwards, whatever no later task needs is deleted."""
        try:
            for source in (*task.neighbours, task.source):
                if source not in self._margins:
                    self._write_margins(source, task)
            yield self._staged(task.source)
        finally:
            self._drop(task.source)
            for source in (*task.neighbours, task.source):
                del self._needed_by[source][task.source]
                if not self._needed_by[source] and (margins := self._margins.pop(source, None)):
                    margins.path.unlink(missing_ok=True)

    def classify(
        self,
        task: Task[SourceT],
        *,
        confidence: bool = False,
        heights: bool = False,
        raster: RasterWriter | None = None,
        advance: Advance | None = None,
    ) -> Prediction:
        """Classify a tile during its ``turn``. The terrain is also written to ``raster``."""
        tile, survey = self._tiles[task.source], task.survey
        cells, context = self._add_buffer(task, tile)
        blocks = self.classifier.blocks(
            partial(tile.read, origin=survey.origin), cells, context, survey.density
        )
        on_block = partial(_write_raster, raster, survey.origin) if raster else None
        return label_tile(
            tile, survey, blocks, confidence=confidence, heights=heights, on_block=on_block, advance=advance
        )

    def _staged(self, source: SourceT) -> Tile:
        if source not in self._tiles:
            folder, model = Path(tempfile.mkdtemp(dir=self._scratch)), self.classifier
            try:
                self._tiles[source] = Tile(
                    source.parts(folder),
                    folder,
                    self.output_codes,
                    cell=model.grid_cell,
                    columns=model.columns,
                    crs=source.crs.name,
                )
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            self._sizes[source] = sum(path.stat().st_size for path in folder.iterdir())
        return self._tiles[source]

    def _make_room(self, latest: SourceT) -> None:
        """Give up the latest tile if it is one too many. A tile on its own is kept whatever its size."""
        room = min(KEPT_BYTES, shutil.disk_usage(self._scratch).free // 2)
        if len(self._sizes) > 1 and sum(self._sizes.values()) > room:
            self._drop(latest)

    def _drop(self, source: SourceT) -> None:
        if tile := self._tiles.pop(source, None):
            del self._sizes[source]
            shutil.rmtree(tile.folder, ignore_errors=True)

    def _write_margins(self, source: SourceT, current: Task[SourceT]) -> None:
        tasks = self._needed_by[source]
        boxes = [self._buffered(task) for task in tasks.values() if source in task.adjacent]
        path = self._scratch / uuid.uuid4().hex
        self._margins[source] = Margins(self._staged(source), current.survey.origin, boxes, path)
        if source not in tasks:  # it is only a neighbour
            self._drop(source)
        elif source != current.source:
            self._make_room(source)

    def _add_buffer(self, task: Task[SourceT], tile: Tile) -> tuple[MinHeightGrid, MinHeightGrid]:
        """Add the neighbours' points. Return the grid of the points to classify, and of all those near."""
        cells, context = MinHeightGrid(self.classifier.grid_cell), MinHeightGrid(self.classifier.grid_cell)
        cells.merge(self._margins[task.source].min_heights)
        for source in (task.source, *task.neighbours):
            context.merge(self._margins[source].min_heights)
        for source in task.adjacent:
            for points in self._margins[source].parts(self._buffered(task)):
                tile.add_buffer(points, cells, task.survey.origin)
        return cells, context

    def _buffered(self, task: Task[SourceT]) -> Box:
        assert task.extent
        return task.extent.bounds.grown(_buffer_width(self.classifier))
