"""Classify a delivery of point files, or an array of points."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fractalgen.generator.io.formats.files import highest_code
from fractalgen.generator.io.formats.las.file import PART_POINTS
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.io.units import Units, look_like_degrees
from fractalgen.generator.support.cluster import cluster
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import progress, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked
from fractalgen.trainer.delivery.executors import ClusterExecutor, Executor, Job, LocalExecutor
from fractalgen.trainer.delivery.output_folder import STATE, CompletionRecord
from fractalgen.trainer.delivery.plan import Item, Survey, Task, list_items, make_orders
from fractalgen.trainer.delivery.processor import Failure, Options, TileProcessor, lent_margin, scratch_of
from fractalgen.trainer.delivery.summary import Report, code_names
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.terrain import follow_terrain
from fractalgen.trainer.inference.tile import Tile, missing_columns, origin_of


def predict(
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    weights: str | Path = "shipped",
    keep: str | None = None,
    codes: str | None = None,
    all_classes: bool = False,
    units: str | None = None,
    confidence: bool = False,
    hag: bool = False,
    dtm: float | None = None,
    scheduler: str | None = None,
    device: str | None = None,
) -> Report:
    """Write a classified copy of each file, or of each point file in a folder, into the folder ``out``.

    A file that cannot be classified is named in the report's failures, and the others go on.

    Args:
        keep: Input codes that stay, beside the usual ones, as in "2,6"; "none" lifts the usual ones.
        codes: Codes to write, as in "vegetation=5 water=9".
        all_classes: Also write the classes that the model is not trusted with.
        units: "m", "ft", "us-ft" or "HORIZONTAL,VERTICAL", in place of those of each file's CRS.
        confidence, hag: Add the class's probability, or the height above ground, as an extra dimension.
        dtm: Also write the ground as a GeoTIFF with cells of this size, in each file's own units.
        scheduler: The address of a Dask cluster whose workers see the same paths.
    """
    Units.parse(units)
    require(dtm is None or 0 < dtm < math.inf, "--dtm", dtm, "a cell size above 0")
    out, paths = Path(out), [Path(path) for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    if scheduler:  # the workers have folders of their own to start from
        out, paths = out.absolute(), [path.absolute() for path in paths]
        weights = weights if weights == "shipped" else Path(weights).absolute()
    items = list_items(paths, out, rasters=dtm is not None)
    classifier = Classifier.load(weights, "cpu" if scheduler else device)
    output_codes = OutputCodes.of(
        classifier.classes, classifier.trusted, keep=keep, codes=codes, all_classes=all_classes
    )
    _require_room(items, output_codes)
    options = Options(
        model=classifier.digest,
        output_codes=output_codes,
        units=units,
        confidence=confidence,
        hag=hag,
        dtm=dtm,
    )
    report = Report(names=code_names(output_codes))
    with ExitStack() as stack:
        client = stack.enter_context(cluster(scheduler=scheduler)) if scheduler else None
        stack.enter_context(_holding(out))
        executor: Executor
        if client:
            executor = ClusterExecutor(client, Job(weights=weights, device=device, options=options, out=out))
        else:
            executor = LocalExecutor(stack.enter_context(TileProcessor(classifier, options, out)))
        surveys, receipts = _survey(executor, items, report)
        orders = make_orders(surveys, margin=lent_margin(classifier), reach=classifier.reach)
        _fulfil(executor, orders, receipts, out, report)
    report.failures.sort()
    return report


def classify(
    xyz: ArrayLike, *, weights: str | Path = "shipped", device: str | None = None, **columns: ArrayLike
) -> NDArray[np.uint8]:
    """The (n,) ASPRS codes of (n, 3) points in metres, as ``predict`` would write them.

    Args:
        columns: (n,) values such as ``return_number`` and ``number_of_returns``, named as in ``COLUMNS``.
    """
    points = np.asarray(xyz, np.float64)
    require(points.shape[1:] == (3,), "the shape of xyz", points.shape, "(n, 3)")
    if not np.isfinite(points).all():
        raise FractalgenError(f"point {np.isfinite(points).all(axis=1).argmin()} is not finite; leave it out")
    if look_like_degrees(points):
        raise FractalgenError("x and y are in degrees; project them to metres, as pyproj.Transformer does")
    values = {name: _column(name, column, len(points)) for name, column in columns.items()}
    classifier = Classifier.load(weights, device)
    output_codes = OutputCodes.of(classifier.classes, classifier.trusted)
    output_codes.require_room(np.iinfo(np.uint8).max, "the result")
    scene = Scene(xyz=points, codes=np.zeros(len(points), np.uint16), columns=values, name="xyz")
    spans = (np.arange(at, min(at + PART_POINTS, len(scene))) for at in range(0, len(scene), PART_POINTS))
    with tempfile.TemporaryDirectory() as folder:
        tile = Tile(map(scene.take, spans), Path(folder), classifier.columns, output_codes)
        if tile.extent is None:
            return np.empty(0, np.uint8)
        if missing := missing_columns(classifier.required, tile.columns):
            raise FractalgenError(f"the points have {missing}")
        origin = origin_of([tile.extent])
        floor = tile.floor(classifier, origin)
        labels = tile.label(classifier, origin, (floor, floor))
        follow_terrain(tile, origin, labels.codes)
    return labels.codes.astype(np.uint8)


def _column(name: str, values: ArrayLike, count: int) -> NDArray:
    require(name in COLUMNS, "a column's name", name, f"one of {', '.join(COLUMNS)}")
    column = np.asarray(values)
    require(column.shape == (count,), f"the shape of {name}", column.shape, f"({count},)")
    if issubclass(kind := COLUMNS[name], np.integer) and count:
        for value in (column.min().item(), column.max().item()):
            require(
                0 <= value <= np.iinfo(kind).max, f"a value of {name}", value, f"0 to {np.iinfo(kind).max}"
            )
    return column.astype(kind)


def _require_room(items: Sequence[Item], output_codes: OutputCodes) -> None:
    for item in items:
        try:
            highest = highest_code(item.path)
        except (FractalgenError, OSError):
            continue  # its survey names the fault
        output_codes.require_room(highest, f"the point format of {item.path}")


@contextmanager
def _holding(out: Path) -> Iterator[None]:
    """Lock the output folder, with an empty place for temporary files: a killed run leaves some."""
    with locked(Folder(out / STATE)):
        shutil.rmtree(scratch_of(out), ignore_errors=True)
        scratch_of(out).mkdir(exist_ok=True)
        try:
            yield
        finally:
            shutil.rmtree(scratch_of(out), ignore_errors=True)


def _survey(
    executor: Executor, items: Sequence[Item], report: Report
) -> tuple[dict[Item, Survey], dict[Item, CompletionRecord]]:
    """Where each readable file lies, in the order of ``items``, and the receipts of the finished ones."""
    found = {}
    with progress("reading files", len(items)) as advance:
        for item, finding in executor.survey(items):
            found[item] = finding
            advance(note=item.name)
    surveys, receipts = {}, {}
    for item in items:
        match found[item]:
            case Failure(message):
                report.failures.append(message)
            case CompletionRecord() as receipt:
                surveys[item], receipts[item] = receipt.survey, receipt
            case Survey() as survey:
                surveys[item] = survey
    if assumed := [item.path for item, survey in surveys.items() if survey.assumed]:
        others = f" and {len(assumed) - 1:,} more" if len(assumed) > 1 else ""
        say(f"no readable CRS in {assumed[0]}{others}: metres are assumed; --units says otherwise")
    return surveys, receipts


def _fulfil(
    executor: Executor,
    orders: Sequence[Task],
    receipts: Mapping[Item, CompletionRecord],
    out: Path,
    report: Report,
) -> None:
    """Skip a finished file unless it has a neighbour that is new or changed, and classify the rest."""
    due = []
    for order in orders:
        if (receipt := receipts.get(order.item)) and set(order.lenders) <= set(receipt.lenders):
            report.skipped.append(out / order.item.name)
            report.counts.update(receipt.counts)
        else:
            due.append(order)
    with progress("classifying points", sum(order.survey.points for order in due)) as advance:
        for item, outcome in executor.fulfil(due, advance):
            if isinstance(outcome, Failure):
                report.failures.append(outcome.message)
            else:
                report.written.append(out / item.name)
                report.counts.update(outcome.counts)
