"""``fractalgen predict``: classify a delivery of point files."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fractalgen.generator.io.formats.files import highest_code
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.cluster import cluster
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import progress, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked
from fractalgen.trainer.delivery.cluster_processor import ClusterProcessor, WorkerJob
from fractalgen.trainer.delivery.inputs import InputFile, list_inputs
from fractalgen.trainer.delivery.mosaics import mosaics
from fractalgen.trainer.delivery.output_folder import STATE, CompletionRecord, FileInfo, OutputFolder
from fractalgen.trainer.delivery.processor import Failure, FileTask, Options, TileProcessor
from fractalgen.trainer.delivery.summary import Report, code_names
from fractalgen.trainer.evaluation.task import default_classes
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.model import Model
from fractalgen.trainer.inference.output_codes import Codes, Heights, Keep, OutputCodes
from fractalgen.trainer.inference.pipeline import Pipeline, plan
from fractalgen.trainer.inference.sources import warn_of_assumed_units

Processor = TileProcessor | ClusterProcessor


def predict(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    weights: str | Path = "shipped",
    keep: Keep = None,
    codes: Codes = None,
    vegetation_heights: Heights = None,
    all_classes: bool = False,
    units: str | None = None,
    confidence: bool = False,
    hag: bool = False,
    dtm: float | None = None,
    dsm: float | None = None,
    chm: float | None = None,
    scheduler: str | None = None,
    device: str | None = None,
) -> Report:
    """Write a classified copy of each file, or of each point file in a folder, into the folder ``out``.

    A file that cannot be classified is named in the report's failures, and the others go on.

    Args:
        keep: Input codes that stay, beside the usual ones, as in [2, 6]; "none" lifts the usual ones.
        codes: Codes to write, as in {"vegetation": 5, "water": 9}, or "usgs".
        vegetation_heights: The metres above ground at which medium and high vegetation start.
        all_classes: Also write the classes that the model is not trusted with.
        units: "m", "ft", "us-ft" or "HORIZONTAL,VERTICAL", in place of those of each file's CRS.
        confidence, hag: Add the class's probability, or the height above ground, as an extra dimension.
        dtm, dsm, chm: Also write the ground, the highest points or the vegetation's height as GeoTIFFs and a
            mosaic, with cells of this size in each file's own units.
        scheduler: The address of a Dask cluster whose workers see the same paths.
    """
    Units.parse(units)
    cells = {
        name: float(cell) for name, cell in {"dtm": dtm, "dsm": dsm, "chm": chm}.items() if cell is not None
    }
    for product, cell in cells.items():
        require(0 < cell < math.inf, f"--{product}", cell, "a cell size above 0")
    paths = [Path(path).expanduser() for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    out = Path(out).expanduser()
    if scheduler:  # the workers have folders of their own to start from
        out, paths = out.absolute(), [path.absolute() for path in paths]
        weights = weights if weights == "shipped" else Path(weights).expanduser().absolute()
    files = list_inputs(paths, out, products=list(cells), units=units)
    classifier = Classifier.load(weights, "cpu" if scheduler else device)
    output_codes = OutputCodes.for_weights(
        classifier.weights,
        keep=keep,
        codes=codes,
        all_classes=all_classes,
        vegetation_heights=vegetation_heights,
    )
    _require_room(files, output_codes)
    options = Options(
        model=classifier.digest,
        output_codes=output_codes,
        classes=None if codes else default_classes(classifier.weights, output_codes),
        units=units,
        confidence=confidence,
        hag=hag,
        cells=cells,
        high_noise=output_codes.asks_for_high_noise(codes),
    )
    folder, report = OutputFolder(out), Report(names=code_names(output_codes))
    with ExitStack() as stack:
        client = stack.enter_context(cluster(scheduler=scheduler)) if scheduler else None
        stack.enter_context(_holding(folder))
        processor: Processor
        if client:
            job = WorkerJob(weights=weights, device=device, options=options, out=folder)
            processor = ClusterProcessor(client, job)
        else:
            pipeline = stack.enter_context(Pipeline[InputFile](classifier, output_codes, folder.scratch))
            processor = TileProcessor(pipeline, options, folder)
        infos, records = _scan(processor, files, report)
        tasks = [
            FileTask(task, infos[task.source], sorted(infos[file].digest for file in task.adjacent))
            for task in plan({file: info.extent for file, info in infos.items()}, classifier)
        ]
        _write(processor, tasks, records, cells, out, report)
        _write_mosaics(folder, list(cells), report)
    report.failures.sort()
    return report


def classify(
    xyz: ArrayLike, *, weights: str | Path = "shipped", device: str | None = None, **columns: Any
) -> NDArray[np.uint8]:
    """The codes of (n, 3) points in metres. ``Model.classify`` loads the weights once for many calls."""
    return Model.load(weights, device=device).classify(xyz, **columns).codes


def _require_room(files: Sequence[InputFile], output_codes: OutputCodes) -> None:
    for file in files:
        try:
            highest = highest_code(file.path)
        except (FractalgenError, OSError):
            continue  # its scan names the fault
        output_codes.require_room(highest, f"the point format of {file.path}")


@contextmanager
def _holding(out: OutputFolder) -> Iterator[None]:
    """Lock the output folder, and empty its folder of temporary files, where a killed run leaves some."""
    with locked(Folder(out.path / STATE)):
        shutil.rmtree(out.scratch, ignore_errors=True)
        out.scratch.mkdir(exist_ok=True)
        try:
            yield
        finally:
            shutil.rmtree(out.scratch, ignore_errors=True)


def _scan(
    processor: Processor, files: Sequence[InputFile], report: Report
) -> tuple[dict[InputFile, FileInfo], dict[InputFile, CompletionRecord]]:
    """Where each readable file lies, in the order of ``files``, and the records of the finished ones."""
    found = {}
    with progress("reading files", len(files)) as advance:
        for file, result in processor.scan(files):
            found[file] = result
            advance(note=file.name)
    infos, records = {}, {}
    for file in files:
        match found[file]:
            case Failure(message):
                report.failures.append(message)
            case CompletionRecord() as record:
                infos[file], records[file] = record.info, record
            case FileInfo() as info:
                infos[file] = info
    warn_of_assumed_units([file.path for file, info in infos.items() if info.assumed])
    for file in (file for file, info in infos.items() if not info.points):
        warn(f"{file.path} has no points; it is copied as it is")
    return infos, records


def _write(
    processor: Processor,
    tasks: Sequence[FileTask],
    records: Mapping[InputFile, CompletionRecord],
    cells: Mapping[str, float],
    out: Path,
    report: Report,
) -> None:
    """Skip the files whose records still hold, and classify the rest."""
    unfinished = []
    for due in tasks:
        if (record := records.get(due.task.source)) and _still_holds(record, due, cells):
            report.skipped.append(out / due.task.source.name)
            report.add(record)
        else:
            unfinished.append(due)
    groups = {due.task.group for due in unfinished}
    points = sum(due.info.points for due in tasks if due.task.group in groups)
    with progress("classifying points", points) as advance:
        for file, result in processor.write(unfinished, advance):
            if isinstance(result, Failure):
                report.failures.append(result.message)
            else:
                report.written.append(out / file.name)
                report.add(result)


def _still_holds(record: CompletionRecord, due: FileTask, cells: Mapping[str, float]) -> bool:
    """It does unless an adjacent file is new or changed, or a new tile further off has moved a seam."""
    now, then = set(due.adjacent), set(record.adjacent)
    made = {product: raster.pixels for product, raster in record.rasters.items() if product in cells}
    return now < then or (now == then and due.pixels(cells) == made)


def _write_mosaics(out: OutputFolder, products: Sequence[str], report: Report) -> None:
    rasters = list(out.rasters()) if products else []
    for product in products:
        contents = mosaics(product, (raster for kind, raster in rasters if kind == product))
        try:
            out.write_mosaics(product, contents)
            report.mosaics += [out.path / name for name in contents]
        except (FractalgenError, OSError) as error:
            report.failures.append(str(error))
