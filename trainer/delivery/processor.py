"""One process's share of a delivery: the inference pipeline, and the files that are written from it."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import Grid, RasterWriter, new_raster
from fractalgen.generator.support.console import Advance, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.delivery.output_folder import CompletionRecord, FileInfo, OutputFolder, digest_of
from fractalgen.trainer.inference.neighbours import Task
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.pipeline import Pipeline
from fractalgen.trainer.inference.tile import Tile

CONFIDENCE, HEIGHT = "confidence", "HeightAboveGround"

_PART_POINTS = 2**20


@dataclass(frozen=True, kw_only=True)
class Options:
    """What an output depends on, beside its input and its neighbours.

    Attributes:
        model: The digest of the weights.
        classes: As in ``CompletionRecord``.
    """

    model: str
    output_codes: OutputCodes
    classes: str | None
    units: str | None
    confidence: bool
    hag: bool
    dtm: float | None
    program: str = version("fractalgen")

    @property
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
        for due in tasks:
            try:
                with self.pipeline.turn(due.task) as tile:
                    result: CompletionRecord | Failure = self._write(due, tile, advance)
            except (FractalgenError, OSError) as error:
                result = _failure(due.task.source, error)
            yield due.task.source, result

    def _scan(self, file: InputFile) -> FileInfo | CompletionRecord:
        digest = digest_of(file.path)
        if record := self.out.finished(file, self.options.digest, digest):
            return record
        file.require_room(self.options.extras)
        tile = self.pipeline.scan(file)
        assumed = not file.crs.readable and file.units is None and tile.count > 0
        info = FileInfo(digest=digest, points=tile.count, assumed=assumed, extent=tile.extent)
        self.out.require_same_site(file, info)
        return info

    def _write(self, due: FileTask, tile: Tile, advance: Advance | None) -> CompletionRecord:
        options, file, crs = self.options, due.task.source, due.task.source.crs
        temporaries, units = {file.name: tile.folder / "copy"}, crs.units(file.units)
        raster: AbstractContextManager[RasterWriter | None] = nullcontext()
        if file.raster and options.dtm and tile.extent:
            temporaries[file.raster] = tile.folder / "raster"
            grid = Grid.over(tile.extent.bounds, options.dtm, units, file.path)
            raster = new_raster(temporaries[file.raster], grid, crs.definition)
        with raster as opened:
            codes, _, confidence, heights = self.pipeline.classify(
                due.task, confidence=options.confidence, heights=options.hag, raster=opened, advance=advance
            )
        if heights is not None:
            heights /= units.vertical
        extras = {name: v for name, v in {CONFIDENCE: confidence, HEIGHT: heights}.items() if v is not None}
        file.copy(tile.folder, temporaries[file.name], codes, extras)
        for index, (path, name) in enumerate(file.companions):
            temporaries[name] = shutil.copyfile(path, tile.folder / f"companion{index}")
        if digest_of(file.path) != due.info.digest:
            raise FractalgenError(f"{file.path} changed while it was classified; run the command again")
        counts = _count(codes)
        if (options.hag or options.dtm) and counts and options.output_codes.ground not in counts:
            warn(f"{file.path} has no ground points, so its terrain and heights may be empty")
        record = CompletionRecord(
            settings=options.digest,
            source=self.out.source_of(file),
            info=due.info,
            adjacent=due.adjacent,
            outputs={name: digest_of(temporary) for name, temporary in temporaries.items()},
            classes=options.classes,
            counts=counts,
            kept=dict(tile.kept),
        )
        self.out.deliver(file, temporaries, record)
        return record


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
