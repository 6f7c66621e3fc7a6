"""One process's share of a delivery: the inference pipeline, and the files that are written from it."""

import hashlib
import shutil
import tempfile
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import Pixels
from fractalgen.generator.io.formats.raster_crs import raster_crs
from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.atomic import write_error
from fractalgen.generator.support.console import Advance, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.delivery.output_folder import CompletionRecord, FileInfo, OutputFolder, digest_of
from fractalgen.trainer.delivery.rasters import GroupRasters, Raster, point_kinds, require_fit
from fractalgen.trainer.inference.neighbours import Task
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.pipeline import Pipeline
from fractalgen.trainer.inference.tile import Tile

CONFIDENCE, HEIGHT = "confidence", "HeightAboveGround"

_PART_POINTS = 2**20
_DELIVERIES = 8  # files that wait side by side for the disk to flush them, while the next is classified


@dataclass(frozen=True, kw_only=True)
class Options:
    """What an output depends on, beside its input and its neighbours.

    Attributes:
        model: The digest of the weights.
        classes: As in ``CompletionRecord``.
        cells: The side of a pixel, in each file's own unit, by product.
        high_noise: Whether code 18 is written as it is, even to a point format that reserves it.
    """

    model: str
    output_codes: OutputCodes
    classes: str | None
    units: str | None
    confidence: bool
    hag: bool
    cells: Mapping[str, float]
    high_noise: bool
    program: str = version("fractalgen")

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @property
    def extras(self) -> list[str]:
        return [CONFIDENCE] * self.confidence + [HEIGHT] * self.hag


class FileTask(NamedTuple):
    """A task of the pipeline, what the scan of its file found, and the digests of the adjacent files."""

    task: Task[InputFile]
    info: FileInfo
    adjacent: list[str]

    def pixels(self, cells: Mapping[str, float]) -> dict[str, Pixels]:
        """Those of the file's rasters, by product."""
        if not self.info.extent:
            return {}
        metres = self.info.units.horizontal
        bounds, seams = (
            Box(*(edge / metres for edge in box)) for box in (self.info.extent.bounds, self.task.seams)
        )
        found = {product: Pixels.over(bounds, cell, seams) for product, cell in cells.items()}
        return {product: pixels for product, pixels in found.items() if all(pixels.shape)}


class Failure(NamedTuple):
    message: str


Scanned = tuple[InputFile, FileInfo | CompletionRecord | Failure]
Written = tuple[InputFile, CompletionRecord | Failure]


@dataclass(frozen=True, eq=False)
class TileProcessor:
    pipeline: Pipeline[InputFile]
    options: Options
    out: OutputFolder

    def scan(self, files: Sequence[InputFile]) -> Iterator[Scanned]:
        """Find where each file's points lie, or the record of its finished outputs, which says so too."""
        for file in files:
            try:
                yield file, self._scan(file)
            except (FractalgenError, OSError) as error:
                yield file, _failure(file, error)

    def write(self, tasks: Sequence[FileTask], advance: Advance | None = None) -> Iterator[Written]:
        """Write the outputs of each task in turn."""
        self.pipeline.schedule([due.task for due in tasks])
        pending: deque[tuple[InputFile, Future[CompletionRecord | Failure]]] = deque()
        with ThreadPoolExecutor(_DELIVERIES) as threads:
            for file, temporaries, result in self._written(tasks, advance):
                pending.append((file, threads.submit(self._deliver, file, temporaries, result)))
                while pending and (len(pending) > _DELIVERIES or pending[0][1].done()):
                    file, delivery = pending.popleft()
                    yield file, delivery.result()
            yield from ((file, delivery.result()) for file, delivery in pending)

    def _written(
        self, tasks: Sequence[FileTask], advance: Advance | None
    ) -> Iterator[tuple[InputFile, dict[str, Path], CompletionRecord | Failure]]:
        """Each file with its temporary outputs, by their names."""
        for _, members in groupby(tasks, lambda due: due.task.group):
            with self._rasters(group := list(members)) as drawn:
                for due in group:
                    temporaries: dict[str, Path] = {}
                    try:
                        with self.pipeline.turn(due.task) as tile:
                            record = self._write(due, tile, drawn, temporaries, advance)
                    except (FractalgenError, OSError) as error:
                        yield due.task.source, temporaries, _failure(due.task.source, error)
                    else:
                        yield due.task.source, temporaries, record

    def _deliver(
        self, file: InputFile, temporaries: Mapping[str, Path], result: CompletionRecord | Failure
    ) -> CompletionRecord | Failure:
        try:
            if isinstance(result, CompletionRecord):
                self.out.deliver(file, temporaries, result)
                return result
        except (FractalgenError, OSError) as error:
            result = _failure(file, error)
        for temporary in temporaries.values():
            temporary.unlink(missing_ok=True)
        return result

    def _settings(self, file: InputFile) -> str:
        return self.options.digest + (digest_of(file.prj) if file.prj else "")

    def _scan(self, file: InputFile) -> FileInfo | CompletionRecord:
        digest = digest_of(file.path)
        if record := self.out.finished(file, self._settings(file), digest):
            return record
        file.require_room(self.options.extras)
        tile, crs = self.pipeline.scan(file), file.crs
        assumed = not crs.readable and file.units is None and tile.count > 0
        units = crs.units(file.units)
        info = FileInfo(digest=digest, points=tile.count, assumed=assumed, units=units, extent=tile.extent)
        self.out.require_same_site(file, info)
        if tile.extent:
            require_fit(tile.extent, self.options.cells, units)
        return info

    @contextmanager
    def _rasters(self, group: Sequence[FileTask]) -> Iterator[GroupRasters | None]:
        cells = self.options.cells
        if not cells:
            yield None
            return
        wanted = (
            (product, cells[product] * due.info.units.horizontal, pixels)
            for due in group
            for product, pixels in due.pixels(cells).items()
        )
        kinds = point_kinds(self.pipeline.classifier.classes, self.options.output_codes)
        with tempfile.TemporaryDirectory(dir=self.out.scratch) as folder:
            yield GroupRasters(wanted, group[0].task.survey, kinds, Path(folder))

    def _write(
        self,
        due: FileTask,
        tile: Tile,
        drawn: GroupRasters | None,
        temporaries: dict[str, Path],
        advance: Advance | None,
    ) -> CompletionRecord:
        options, file, units = self.options, due.task.source, due.info.units
        found = self.pipeline.classify(
            due.task,
            confidence=options.confidence,
            heights=options.hag,
            on_block=drawn.add if drawn else None,
            advance=advance,
        )
        codes, heights, rasters = found.codes, found.heights, {}
        if not options.high_noise:
            file.fit_noise(tile.folder, codes)
        if heights is not None:
            heights /= units.vertical
        extras = {
            name: v for name, v in {CONFIDENCE: found.confidence, HEIGHT: heights}.items() if v is not None
        }
        with self._temporary(file.name, temporaries) as temporary:
            file.copy(tile.folder, temporary, codes, extras)
        for path, name in file.companions:
            with self._temporary(name, temporaries) as temporary:
                shutil.copyfile(path, temporary)
        for product, pixels in due.pixels(options.cells).items():
            assert drawn
            crs = raster_crs(file.crs.definition, units.vertical, datum=product != "chm")
            rasters[product] = Raster(file.raster_name(product), pixels, options.cells[product], crs)
            with self._temporary(rasters[product].name, temporaries) as temporary:
                drawn.write(product, rasters[product], units, temporary)
        if digest_of(file.path) != due.info.digest:
            raise FractalgenError(f"{file.path} changed while it was classified; run the command again")
        counts, alone = _count(codes), not due.task.adjacent
        if (options.hag or options.cells) and alone and counts and options.output_codes.ground not in counts:
            warn(f"{file.path} has no ground points, so it has no terrain and no heights above it")
        return CompletionRecord(
            settings=self._settings(file),
            source=self.out.source_of(file),
            info=due.info,
            adjacent=due.adjacent,
            outputs={name: digest_of(temporary) for name, temporary in temporaries.items()},
            rasters=rasters,
            classes=options.classes,
            counts=counts,
            kept=dict(tile.kept),
        )

    @contextmanager
    def _temporary(self, name: str, temporaries: dict[str, Path]) -> Iterator[Path]:
        """Add a temporary file for an output. An error in writing it names the output."""
        temporary = temporaries[name] = self.out.scratch / uuid.uuid4().hex
        try:
            yield temporary
        except OSError as error:
            if error.filename not in (None, str(temporary)) and error.filename2 is None:
                raise
            raise write_error(self.out.path / name, error) from error
        except FractalgenError as error:
            raise FractalgenError(str(error).replace(str(temporary), str(self.out.path / name))) from error


def _count(codes: NDArray[np.uint16]) -> dict[int, int]:
    counts: Counter[int] = Counter()
    for start in range(0, len(codes), _PART_POINTS):  # bincount widens its input to eight bytes a point
        counts.update(dict(enumerate(np.bincount(codes[start : start + _PART_POINTS]).tolist())))
    return dict(+counts)


def _failure(file: InputFile, error: Exception) -> Failure:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return Failure(message if str(file.path) in message else f"{file.path}: {message}")
