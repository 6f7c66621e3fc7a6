"""The one way from points to classes, for ``predict``, ``evaluate``, validation and ``Model.classify``.

1. ``scan`` stages a source on disk, hides its outliers and measures where it lies.
2. ``plan`` finds the sites, whose tiles share one origin and one density, and groups their small tiles.
3. ``classify`` adds the group's buffer, runs the network block by block, maps its classes to output codes,
   and lets the terrain settle the codes that depend on it.

A staged tile is kept while temporary disk allows. Before the first group that needs it is classified, a group
writes its margins for all its neighbours at once. So a source is read once in a small survey and at most
four times in a large one, and only the margins along the edge of the finished area wait on disk.
"""

import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Generic, Self

import torch

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.support.console import Advance
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.buffers import Margins
from fractalgen.trainer.inference.neighbours import SourceT, Task, TileGroup, plan_tasks
from fractalgen.trainer.inference.output_codes import OutputCodes, Prediction
from fractalgen.trainer.inference.repeats import Blocks, Read, once_each
from fractalgen.trainer.inference.terrain import TerrainBlock, label_tile
from fractalgen.trainer.inference.tile import CLASSIFIED_BUFFER, Extent, Tile

KEPT_BYTES = 2**33
"""The most temporary disk for tiles that wait their turn."""

_MARGIN_SHARE = 1 / 3  # of the widest block's margin; more costs time and hardly changes a class


def plan(extents: Mapping[SourceT, Extent | None], classifier: Classifier) -> list[Task[SourceT]]:
    return plan_tasks(extents, buffer=_buffer_width(classifier), reach=classifier.reach)


def _buffer_width(classifier: Classifier) -> float:
    return CLASSIFIED_BUFFER + _MARGIN_SHARE * classifier.margin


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
        self._tiles: dict[SourceT | TileGroup[SourceT], Tile] = {}  # by source, or by a group of several
        self._sizes: dict[SourceT | TileGroup[SourceT], int] = {}
        self._bytes = 0
        self._margins: dict[TileGroup[SourceT], Margins] = {}
        self._needed_by: dict[TileGroup[SourceT], dict[TileGroup[SourceT], Task[SourceT]]] = defaultdict(dict)
        self._waiting: dict[TileGroup[SourceT], set[SourceT]] = defaultdict(set)
        self._rows: dict[SourceT, slice] = {}  # of each source among its group's points
        self._outcome: Prediction | Exception | None = None  # of the group whose turn it is

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def scan(self, source: SourceT, *, check_columns: bool = True) -> Tile:
        """Stage a source. The tile's attributes last, but its points can be read only during its ``turn``."""
        with _memory_errors(source.name):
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
        """Announce the tasks that will each take a ``turn``, in the order of ``plan``, and return them."""
        for task in tasks:
            self._waiting[task.group].add(task.source)
            for group in (*task.neighbours, task.group):
                self._needed_by[group][task.group] = task
        return tasks

    @contextmanager
    def turn(self, task: Task[SourceT]) -> Iterator[Tile]:
        """A task's staged tile. Afterwards, whatever no later task needs is deleted."""
        try:
            with _memory_errors(task.source.name):
                if isinstance(self._outcome, Exception):
                    raise self._outcome  # each tile of a group fails with it, and it is not tried again
                if self._outcome is None:
                    with self._failing_together():
                        self._write_margins(task)
                        self._joined(task.group)  # now, since it may give up the tiles that it joins
                yield self._staged(task.source)
        finally:
            self._drop(task.source)
            self._waiting[task.group].remove(task.source)
            if not self._waiting[task.group]:
                self._finish(task)

    def classify(
        self,
        task: Task[SourceT],
        *,
        confidence: bool = False,
        heights: bool = False,
        on_block: Callable[[TerrainBlock], None] | None = None,
        advance: Advance | None = None,
    ) -> Prediction:
        """Classify a tile during its ``turn``.

        The first call in a group does the work of all its tiles, so the options of that call count, and
        its ``on_block`` gets the terrain of the whole group.
        """
        if self._outcome is None:
            with self._failing_together():
                tile, survey = self._joined(task.group), task.survey
                cells, context = self._add_buffer(task, tile)
                read = partial(tile.read, origin=survey.origin)

                def network(read: Read) -> Blocks:
                    return self.classifier.blocks(read, cells, context, survey.density)

                blocks = once_each(network, read) if survey.repeats else network(read)
                self._outcome = label_tile(
                    tile,
                    survey,
                    blocks,
                    confidence=confidence,
                    heights=heights,
                    on_block=on_block,
                    advance=advance,
                )
        assert isinstance(self._outcome, Prediction)
        rows = self._rows.get(task.source, slice(None))
        return Prediction._make(None if values is None else values[rows] for values in self._outcome)

    @contextmanager
    def _failing_together(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._outcome = error
            raise

    def _staged(self, source: SourceT) -> Tile:
        if source not in self._tiles:
            with self._new_folder(source) as folder:
                self._tiles[source] = self._new_tile(source.parts(folder), folder, source.crs.name)
        return self._tiles[source]

    def _joined(self, group: TileGroup[SourceT]) -> Tile:
        """All the points of a group as one tile."""
        if len(group.sources) == 1:
            return self._staged(group.first)
        if group not in self._tiles:
            with self._new_folder(group) as folder:
                self._tiles[group] = self._new_tile([], folder)
                self._tiles[group].join(self._in_turn(group.sources))
        return self._tiles[group]

    def _in_turn(self, sources: Iterable[SourceT]) -> Iterator[Tile]:
        start = 0
        for source in sources:
            yield (tile := self._staged(source))
            self._rows[source] = slice(start, start := start + tile.count)
            self._make_room(source)

    def _new_tile(self, parts: Iterable[Scene], folder: Path, crs: str = "") -> Tile:
        model = self.classifier
        return Tile(parts, folder, self.output_codes, cell=model.grid_cell, columns=model.columns, crs=crs)

    @contextmanager
    def _new_folder(self, key: SourceT | TileGroup[SourceT]) -> Iterator[Path]:
        """A folder in which to stage a tile, which then counts against the room on disk."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            yield folder
        except BaseException:
            self._tiles.pop(key, None)
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._sizes[key] = sum(path.stat().st_size for path in folder.iterdir())
        self._bytes += self._sizes[key]

    def _make_room(self, latest: SourceT | TileGroup[SourceT]) -> None:
        """Give up the latest tile if it is one too many. A tile on its own is kept whatever its size."""
        if len(self._sizes) > 1 and self._bytes > min(KEPT_BYTES, shutil.disk_usage(self._scratch).free // 2):
            self._drop(latest)

    def _drop(self, key: SourceT | TileGroup[SourceT]) -> None:
        if tile := self._tiles.pop(key, None):
            self._bytes -= self._sizes.pop(key)
            shutil.rmtree(tile.folder, ignore_errors=True)

    def _write_margins(self, current: Task[SourceT]) -> None:
        """Have each group that a task needs write what it and all later tasks will take from it."""
        for group in (*current.neighbours, current.group):
            if group in self._margins:
                continue
            tasks = self._needed_by[group]
            boxes = [self._buffered(task) for task in tasks.values() if group in task.buffers]
            path = self._scratch / uuid.uuid4().hex
            self._margins[group] = Margins(self._joined(group), current.survey.origin, boxes, path)
            if group not in tasks:  # it is only a neighbour
                self._drop_group(group)
            elif group != current.group:
                self._make_room(group if len(group.sources) > 1 else group.first)

    def _finish(self, last: Task[SourceT]) -> None:
        self._outcome = None
        self._drop_group(last.group)
        for group in (*last.neighbours, last.group):
            del self._needed_by[group][last.group]
            if not self._needed_by[group] and (margins := self._margins.pop(group, None)):
                margins.path.unlink(missing_ok=True)

    def _drop_group(self, group: TileGroup[SourceT]) -> None:
        self._drop(group)
        for source in group.sources:
            self._drop(source)

    def _add_buffer(self, task: Task[SourceT], tile: Tile) -> tuple[MinHeightGrid, MinHeightGrid]:
        """Add the neighbours' points. Return the grid of the points to classify, and of all those near."""
        cells, context = MinHeightGrid(self.classifier.grid_cell), MinHeightGrid(self.classifier.grid_cell)
        cells.merge(self._margins[task.group].min_heights)
        for group in (task.group, *task.neighbours):
            context.merge(self._margins[group].min_heights)
        for group in task.buffers:
            for points in self._margins[group].parts(self._buffered(task)):
                tile.add_buffer(points, cells, task.survey.origin)
        return cells, context

    def _buffered(self, task: Task[SourceT]) -> Box:
        assert task.group.bounds
        return task.group.bounds.grown(_buffer_width(self.classifier))


@contextmanager
def _memory_errors(name: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FractalgenError(
            f"the GPU ran out of memory on {name}; stop other programs that use it, or give --device cpu"
        ) from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise FractalgenError(
            f"memory ran out on {name}; stop other programs, or split the points into smaller tiles"
        ) from error
