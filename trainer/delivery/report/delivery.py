"""A whole delivery: examining its tiles side by side, and what only shows between them."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats.crs import Crs
from fractalgen.generator.io.formats.files import crs_of
from fractalgen.generator.io.units import METRES_PER
from fractalgen.generator.support.cluster import local_workers
from fractalgen.generator.support.console import progress
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.report.accuracy import Residual, residual
from fractalgen.trainer.delivery.report.checkpoints import Checkpoint, readable
from fractalgen.trainer.delivery.report.pictures import Palette
from fractalgen.trainer.delivery.report.places import Place
from fractalgen.trainer.delivery.report.reference import Comparison
from fractalgen.trainer.delivery.report.seams import Outline, steps
from fractalgen.trainer.delivery.report.store import ReportFolder
from fractalgen.trainer.delivery.report.tile import TileFigures, examine

PROGRAM = f"fractalgen {version('fractalgen')}"

_REVISION = 1  # raise it when a tile's record would change, so that stored ones are made again
_MOST_THREADS = 4  # each holds a tile's cells, and LAZ is decoded on every core anyway
_RIMS_IN_MEMORY = 128


@dataclass(frozen=True, kw_only=True)
class ReportedTile:
    """A file of the delivery. ``figures`` is None if it cannot be read, and ``failure`` then says why.

    A file that can be read has a ``failure`` if it cannot be compared with its reference.
    """

    name: str
    crs: Crs
    figures: TileFigures | None
    failure: str | None = None
    reused: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Delivery:
    """The files by name, the reference of each that has one, and the classes that they are scored on."""

    files: Mapping[str, Path]
    references: Mapping[Path, Path]
    task: ClassMap
    checkpoints: Sequence[Checkpoint]
    units: str | None
    palette: Palette
    folder: ReportFolder

    def examine(self) -> list[ReportedTile]:
        """Read each file that has no current record."""
        tiles, pool = [], ThreadPoolExecutor(min(local_workers(None), _MOST_THREADS))
        try:
            with progress("reading", len(self.files)) as advance:
                for tile in pool.map(self._examine, self.files):
                    tiles.append(tile)
                    advance()
        finally:
            pool.shutdown(cancel_futures=True)
        return tiles

    def steps(self, tiles: Sequence[ReportedTile]) -> dict[str, list[Place]]:
        """The steps between tiles, by the name of the higher one."""
        found = defaultdict(list)
        rims = lru_cache(_RIMS_IN_MEMORY)(partial(self.folder.array, key="rim"))
        for name, place in steps(outlines(tiles), rims):
            found[name].append(place)
        return dict(found)

    def residuals(self, tiles: Sequence[ReportedTile]) -> list[Residual]:
        """Each check point against the ground of its tile and of the tiles beside it."""
        near = defaultdict(list)
        for tile in tiles if self.checkpoints else ():
            if tile.figures:
                samples = self.folder.array(tile.name, "samples")
                places, which = np.unique(samples["at"], axis=0, return_inverse=True)
                groups = np.split(samples[np.argsort(which, kind="stable")], np.bincount(which).cumsum()[:-1])
                for place, own in zip(places.tolist(), groups, strict=False):
                    nearest = np.hypot(*own["xyz"][:, :2].T).min()
                    near[tuple(place)].append((nearest, tile, tile.figures.units, own))
        residuals = []
        for point in self.checkpoints:
            if not (found := near.get((point.x, point.y))):
                residuals.append(Residual(checkpoint=point, cover=point.cover))
                continue
            _, tile, units, _ = min(found, key=lambda entry: entry[0])
            if point.feet is not None and point.feet != math.isclose(
                units.vertical, METRES_PER["ft"], rel_tol=1e-3
            ):
                raise FractalgenError(
                    f"the check points' heights are in {'feet' if point.feet else 'metres'}, and those of "
                    f"{tile.name} are not; convert the check points, or give the tiles' unit with --units"
                )
            joined = np.concatenate([own for _, other, _, own in found if other.crs.name == tile.crs.name])
            residuals.append(residual(point, tile.name, joined, units))
        return residuals

    @cached_property
    def _places(self) -> NDArray[np.float64]:
        return np.array(sorted({(point.x, point.y) for point in self.checkpoints})).reshape(-1, 2)

    def _examine(self, name: str) -> ReportedTile:
        path, failure = self.files[name], None
        for reference in dict.fromkeys([self.references.get(path), None]):  # without it, if the two differ
            try:
                source = self._source(path, reference, crs := crs_of(path))
                if figures := self.folder.stored(name, source, self._places):
                    return ReportedTile(name=name, crs=crs, figures=figures, failure=failure, reused=True)
                comparison = Comparison(reference, self.task) if reference else None
                figures, details = examine(path, self.units, self._places, comparison, self.palette)
            except (FractalgenError, OSError) as error:
                failure = readable(str(error))
                continue
            self.folder.store(name, source, self._places, figures, details)
            return ReportedTile(name=name, crs=crs, figures=figures, failure=failure)
        return ReportedTile(name=name, crs=Crs(), figures=None, failure=failure)

    def _source(self, path: Path, reference: Path | None, crs: Crs) -> str:
        """All that a tile's record depends on. Any change to a file changes one of its times."""
        found = [file.stat() for file in (path, reference) if file]
        states = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in found]
        return json.dumps(
            [
                PROGRAM,
                _REVISION,
                states,
                self.units,
                repr(crs.units(self.units)),
                reference and str(self.task),
            ]
        )


def outlines(tiles: Sequence[ReportedTile]) -> list[Outline]:
    return [Outline(t.name, t.crs.name, t.figures.bounds) for t in tiles if t.figures and t.figures.bounds]
