"""One process's share of a delivery.

A file is staged once to learn where it lies, and that stage is kept while temporary disk allows. Before the
first file that needs it is classified, it lends its floor and its margins to all its neighbours at once. So a
file is decoded once in a small delivery and at most three times in a large one, and only the loans along the
edge of the finished area wait on disk.
"""

import hashlib
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import Grid, Raster, new_raster
from fractalgen.generator.support.console import Advance, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.delivery.output_folder import STATE, CompletionRecord, OutputFolder, digest_of
from fractalgen.trainer.delivery.plan import Item, Survey, Task
from fractalgen.trainer.delivery.source import Source
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.terrain import follow_terrain
from fractalgen.trainer.inference.tile import APRON, Tile, missing_columns

if TYPE_CHECKING:
    from fractalgen.trainer.inference.blocks import Classifier

CONFIDENCE, HEIGHT = "confidence", "HeightAboveGround"
KEPT_BYTES = 2**33
"""The most temporary disk for files that wait their turn."""

_PART_POINTS = 2**20
_MARGIN_SHARE = 1 / 3  # of the widest block's margin; more costs time and hardly changes a class


@dataclass(frozen=True, kw_only=True)
class Options:
    """What an output depends on, beside its input and its neighbours. ``model`` is the weights' digest."""

    model: str
    output_codes: OutputCodes
    units: str | None
    confidence: bool
    hag: bool
    dtm: float | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @property
    def extras(self) -> list[str]:
        return [CONFIDENCE] * self.confidence + [HEIGHT] * self.hag


class Failure(NamedTuple):
    message: str


class _Stage(NamedTuple):
    source: Source
    tile: Tile
    folder: Path
    size: int


def scratch_of(out: Path) -> Path:
    """Temporary files lie beside the outputs: there is room, and a rename puts them in place."""
    return out / STATE / "scratch"


class TileProcessor:
    """Use it in a ``with`` block, which removes its temporary files."""

    def __init__(self, classifier: "Classifier", options: Options, out: Path) -> None:
        self._classifier, self._options, self._outbox = classifier, options, OutputFolder(out)
        self._stages: dict[Item, _Stage] = {}
        self._floors: dict[Item, MinHeightGrid] = {}
        self._loans: dict[Item, dict[Item, Path]] = defaultdict(dict)  # by borrower, by lender

    def __enter__(self) -> "TileProcessor":
        self._scratch = Path(tempfile.mkdtemp(dir=scratch_of(self._outbox.folder)))
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def survey(self, item: Item) -> Survey | CompletionRecord | Failure:
        """Find where a file's points lie, or the receipt of its finished outputs, which says so too."""
        try:
            digest = digest_of(item.path)
            if receipt := self._outbox.finished(item, self._options.digest, digest):
                return receipt
            source, tile, *_ = self._stage(item)
            source.require_room(self._options.extras)
            if tile.extent and (missing := missing_columns(self._classifier.required, tile.columns)):
                raise FractalgenError(f"{item.path} has {missing}")
            assumed = not source.crs.readable and self._options.units is None and tile.count > 0
            self._make_room(item)
            return Survey(
                digest=digest, points=tile.count, crs=source.crs.name, assumed=assumed, extent=tile.extent
            )
        except (FractalgenError, OSError) as error:
            self._drop(item)
            return _failure(item, error)

    def fulfil(
        self, orders: Sequence[Task], advance: Advance | None = None
    ) -> Iterator[tuple[Item, CompletionRecord | Failure]]:
        """Write the outputs of each order in turn."""
        borrowers: dict[Item, list[Task]] = defaultdict(list)
        for order in orders:
            for lender in (*order.neighbours, order.item):
                borrowers[lender].append(order)
        waiting = {order.item for order in orders}
        for order in orders:
            try:
                for lender in (*order.neighbours, order.item):
                    if lender not in self._floors:
                        self._lend(lender, order.origin, borrowers[lender])
                        if lender not in waiting:
                            self._drop(lender)
                        elif lender != order.item:
                            self._make_room(lender)
                outcome: CompletionRecord | Failure = self._classify(order, advance)
            except (FractalgenError, OSError) as error:
                outcome = _failure(order.item, error)
            waiting.remove(order.item)
            self._drop(order.item)
            for loan in self._loans.pop(order.item, {}).values():
                loan.unlink(missing_ok=True)
            for lender in (*order.neighbours, order.item):
                borrowers[lender].remove(order)
                if not borrowers[lender]:
                    self._floors.pop(lender, None)
            yield order.item, outcome

    def _stage(self, item: Item) -> _Stage:
        if item not in self._stages:
            source, folder = Source(item.path, self._options.units), Path(tempfile.mkdtemp(dir=self._scratch))
            try:
                tile = Tile(
                    source.parts(folder), folder, self._classifier.columns, self._options.output_codes
                )
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            self._stages[item] = _Stage(source, tile, folder, sum(p.stat().st_size for p in folder.iterdir()))
        return self._stages[item]

    def _make_room(self, latest: Item) -> None:
        """Give up the latest stage if it is one too many. A file on its own is kept whatever its size."""
        room = min(KEPT_BYTES, shutil.disk_usage(self._scratch).free // 2)
        if len(self._stages) > 1 and sum(stage.size for stage in self._stages.values()) > room:
            self._drop(latest)

    def _drop(self, item: Item) -> None:
        if stage := self._stages.pop(item, None):
            shutil.rmtree(stage.folder, ignore_errors=True)

    def _lend(self, lender: Item, origin: NDArray[np.float64], borrowers: Sequence[Task]) -> None:
        tile = self._stage(lender).tile
        for order in borrowers:
            if order.item != lender and order.survey.extent:
                with tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as file:
                    self._loans[order.item][lender] = Path(file.name)
                    for records in tile.seen.parts(
                        order.survey.extent.bounds.grown(lent_margin(self._classifier))
                    ):
                        file.write(records.tobytes())
        self._floors[lender] = tile.floor(self._classifier, origin)

    def _classify(self, order: Task, advance: Advance | None) -> CompletionRecord:
        options, item = self._options, order.item
        source, tile, folder, _ = self._stage(item)
        if tile.count != order.survey.points:
            raise FractalgenError(f"{item.path} changed while it was classified; run the command again")
        drafts = {item.name: folder / "copy"}
        raster: AbstractContextManager[Raster | None] = nullcontext()
        units = source.crs.units(options.units)
        if item.raster and options.dtm and tile.extent:
            drafts[item.raster] = folder / "raster"
            grid = Grid.over(tile.extent.bounds, options.dtm, units, item.path)
            raster = new_raster(drafts[item.raster], grid, source.crs.definition)

        floors = self._borrow(order, tile)
        labels = tile.label(
            self._classifier, order.origin, floors, confidence=options.confidence, advance=advance
        )
        heights = np.full(len(labels.codes), np.nan, np.float32) if options.hag else None
        with raster as opened:
            follow_terrain(tile, order.origin, labels.codes, heights, opened)
        if heights is not None:
            heights /= units.vertical

        extras = {CONFIDENCE: labels.confidence, HEIGHT: heights}
        codes = labels.codes[: tile.count]
        source.copy(
            drafts[item.name], codes, {n: v[: tile.count] for n, v in extras.items() if v is not None}
        )
        for index, (path, name) in enumerate(item.companions):
            drafts[name] = shutil.copyfile(path, folder / f"companion{index}")
        counts = _count(codes)
        if (options.hag or options.dtm) and counts and options.output_codes.ground not in counts:
            say(f"{item.path} has no ground points, so its terrain and heights may be empty")
        outputs = {name: digest_of(draft) for name, draft in drafts.items()}
        receipt = CompletionRecord(
            settings=options.digest,
            survey=order.survey,
            lenders=order.lenders,
            outputs=outputs,
            counts=counts,
        )
        self._outbox.deliver(item, drafts, receipt)
        return receipt

    def _borrow(self, order: Task, tile: Tile) -> tuple[MinHeightGrid, MinHeightGrid]:
        """Add the loans to a tile, and return the cells to classify and the floor around them."""
        own, context = self._classifier.floor(), self._classifier.floor()
        own.merge(self._floors[order.item])
        context.merge(own)
        for lender in order.neighbours:
            context.merge(self._floors[lender])
            with self._loans[order.item][lender].open("rb") as file:
                while len(records := np.fromfile(file, tile.seen.record, _PART_POINTS)):
                    tile.borrow(records, own, order.origin)
        return own, context


def lent_margin(classifier: "Classifier") -> float:
    """Metres around a tile within which its neighbours lend their points."""
    return APRON + _MARGIN_SHARE * classifier.margin


def _count(codes: NDArray[np.uint16]) -> dict[int, int]:
    counts: Counter[int] = Counter()
    for start in range(0, len(codes), _PART_POINTS):  # bincount widens its input to eight bytes a point
        counts.update(dict(enumerate(np.bincount(codes[start : start + _PART_POINTS]).tolist())))
    return dict(+counts)


def _failure(item: Item, error: Exception) -> Failure:
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return Failure(message if str(item.path) in message else f"{item.path}: {message}")
