"""One reading of one classified file: its figures, places and pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import GROUND, NOISE, OWN_CODES
from fractalgen.generator.io.formats import files, las
from fractalgen.generator.io.formats.las.file import LasFile, layout
from fractalgen.generator.io.formats.pairs import paired_parts
from fractalgen.generator.io.outliers import BESIDE, VoxelCounts, bin_points
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.units import Units
from fractalgen.trainer.delivery.report import pictures
from fractalgen.trainer.delivery.report.accuracy import SAMPLE, samples_near
from fractalgen.trainer.delivery.report.cells import Cells
from fractalgen.trainer.delivery.report.frame import Coverage
from fractalgen.trainer.delivery.report.places import MOST_IN_A_TILE, Place, merged, ranked
from fractalgen.trainer.delivery.report.reference import Comparison
from fractalgen.trainer.delivery.report.regions import LOW_CONFIDENCE, regions
from fractalgen.trainer.delivery.report.seams import rim_of
from fractalgen.trainer.delivery.report.spikes import spikes_and_pits
from fractalgen.trainer.delivery.report.tin import GroundTin

_CONFIDENCE = "confidence"
_DENSITY_SQUARE = 8.0  # metres; the usual density is the median over such squares


@dataclass(frozen=True, kw_only=True)
class TileFigures:
    """What the report keeps in memory of each tile. Lengths are metres.

    Attributes:
        counts: The number of points of each class code.
        bounds: Of the points, without noise and outliers; None if there are no others.
        frame: The box of the pictures.
        pulses, ground: The numbers of first returns and of ground points, without withheld points and noise.
        found: The number of places, of which ``places`` holds the worst.
        confusion: Against the reference, as ``Comparison.counts``.
    """

    units: Units
    counts: dict[int, int]
    withheld: int
    bounds: Box | None = None
    frame: Box | None = None
    heights: tuple[float, float] | None = None
    cell: float = 0.0
    area: float = 0.0
    void_area: float = 0.0
    pulses: int = 0
    ground: int = 0
    rated: int = 0
    unsure: int = 0
    found: int = 0
    places: Sequence[Place] = ()
    confusion: Sequence[Sequence[int]] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class TileDetails:
    """What stays on the disk until it is needed.

    Attributes:
        sections: One for each of the tile's places.
        rim: As ``rim_of`` gives it.
        samples: The points near check points.
    """

    pictures: dict[str, bytes] = field(default_factory=dict)
    sections: Sequence[list[int]] = ()
    rim: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 5)))
    samples: NDArray[np.void] = field(default_factory=lambda: np.empty(0, SAMPLE))


def examine(
    path: Path,
    units: str | None,
    checkpoints: NDArray[np.float64],
    comparison: Comparison | None,
    palette: pictures.Palette,
) -> tuple[TileFigures, TileDetails]:
    """Read a file once. ``checkpoints`` are (k, 2) in the file's own units."""
    own_units = files.crs_of(path).units(units)
    cells, voxels, samples = Cells(), VoxelCounts(), [np.empty(0, SAMPLE)]
    counts, withheld = np.zeros(2**16, np.int64), 0
    parts = _parts(path, units)
    pairs = paired_parts(path, comparison.reference, units, parts) if comparison else ((p, p) for p in parts)
    for part, truth in pairs:
        counts += np.bincount(part.codes, minlength=len(counts))
        marks = _marks(part) | (comparison.add(part, truth) if comparison else {})
        withheld += int(np.count_nonzero(part.columns.get("withheld", 0)))
        cells.add(part.xyz, part.codes, marks)
        if not marks["points"].all():
            part = replace(part, columns={}).take(marks["points"])
        if len(part):
            voxels.add(*bin_points(part.xyz)[1:])
            samples.append(samples_near(checkpoints, part, own_units))
    figures = TileFigures(
        units=own_units,
        counts={code: int(counts[code]) for code in np.flatnonzero(counts).tolist()},
        withheld=withheld,
        confusion=comparison.counts() if comparison else None,
    )
    if not len(cells.table):
        return figures, TileDetails()
    figures, details = _judged(cells, voxels, figures, palette)
    return figures, replace(details, samples=np.concatenate(samples))


def _parts(path: Path, units: str | None) -> Iterator[Scene]:
    """The file's points, with a column of confidences if it has that dimension."""
    if files.format_of(path) is las:
        opened = LasFile(path)
        for name, kind, offset, size in opened.extras():
            if name.lower() == _CONFIDENCE and kind in ("<f4", "<f8") and offset + size <= opened.record_size:
                return _with_confidence(
                    opened, layout({_CONFIDENCE: (kind, offset)}, opened.record_size), units
                )
    return files.read_parts(path, units=units, labelled=True)


def _with_confidence(opened: LasFile, record: np.dtype, units: str | None) -> Iterator[Scene]:
    latest = {}

    def records() -> Iterator[NDArray[np.uint8]]:
        for part in opened.records():
            latest[_CONFIDENCE] = part.view(record)[_CONFIDENCE][:, 0].copy()
            yield part

    for part in las.unpack(opened, records(), units):
        yield replace(part, columns={**part.columns, **latest})


def _marks(part: Scene) -> dict[str, NDArray[np.bool_]]:
    """Noise and withheld points are left out of everything but the counts, as a client leaves them out."""
    used = (part.codes != NOISE[0]) & (part.codes != NOISE[1])
    if "withheld" in part.columns:
        used &= ~part.columns["withheld"]
    marks = {"points": used, "pulses": used, "ground": part.codes == GROUND}
    if "return_number" in part.columns:
        marks["pulses"] = part.columns["return_number"] <= 1
    if _CONFIDENCE in part.columns:  # 0 is written for a point that kept its class
        marks["rated"] = part.columns[_CONFIDENCE] > 0
        marks["unsure"] = marks["rated"] & (part.columns[_CONFIDENCE] < LOW_CONFIDENCE)
    return marks


def _judged(
    grid: Cells, voxels: VoxelCounts, figures: TileFigures, palette: pictures.Palette
) -> tuple[TileFigures, TileDetails]:
    if not grid.table["pulses"].any():  # a file of last returns alone
        grid.table["pulses"] = grid.table["points"]
    density = _usual_density(grid)
    grid.suit(density)
    cells, side = grid.table, grid.side
    centres = (np.column_stack([cells["column"], cells["row"]]) + 0.5) * side
    places, apart = _outliers(cells, centres, voxels)
    if apart.any() and not apart.all():
        cells, centres = cells[~apart], centres[~apart]
    coverage = Coverage.of(cells, centres, side, density)
    tin, tops = (
        GroundTin.of(cells, coverage),
        _tops(cells["top"], coverage.picture.index(centres), coverage.picture.shape),
    )
    terrain = tin.heights(coverage.picture)
    places = ranked([*places, *spikes_and_pits(tin), *regions(cells, coverage, tops, terrain)])
    totals = {name: int(cells[name].sum()) for name in ("pulses", "ground", "rated", "unsure")}
    (west, east), (south, north) = ((float(axis.min()), float(axis.max())) for axis in centres.T)
    figures = replace(
        figures,
        bounds=Box(west, south, east, north).grown(side / 2),
        frame=coverage.frame.box,
        heights=(float(tin.xyz[:, 2].min()), float(tin.xyz[:, 2].max())) if len(tin.xyz) else None,
        cell=side,
        area=coverage.area,
        void_area=float(coverage.voids.sum()) * coverage.frame.pixel**2,
        found=len(places),
        places=places[:MOST_IN_A_TILE],
        **totals,  # type: ignore[arg-type]
    )
    columns, rows = cells["column"].copy(), cells["row"].copy()
    return figures, TileDetails(
        pictures=pictures.draw(cells, centres, coverage, tops, tin, terrain, palette),
        sections=[pictures.section(place, cells, columns, rows, side) for place in figures.places],
        rim=rim_of(tin, coverage),
    )


def _usual_density(cells: Cells) -> float:
    """Pulses per square metre where there are points."""
    across = max(1, round(_DENSITY_SQUARE / cells.side))
    squares = (cells.table["column"] // across).astype(np.int64) * 2**32 + cells.table["row"] // across
    pulses = np.bincount(np.unique(squares, return_inverse=True)[1], cells.table["pulses"])
    return max(float(np.median(pulses)), 1.0) / (across * cells.side) ** 2


def _outliers(cells: NDArray, centres: NDArray, voxels: VoxelCounts) -> tuple[list[Place], NDArray[np.bool_]]:
    """The places of outliers above or below the survey, and which cells hold nothing else.

    A vendor's own codes, from 64 up, often mean noise. Ground stays in the terrain unless it is far aside.
    """
    xyz = np.vstack([np.column_stack([centres, cells[end]]) for end in ("top", "bottom")])
    located, sides = voxels.outliers([xyz]).locate(xyz)
    if located.all() or not located.any():
        return [], np.zeros(len(cells), np.bool_)
    codes, found, body = np.append(cells["top_code"], cells["bottom_code"]), xyz[located], xyz[~located]
    low, high = (np.array([of(axis) for axis in body.T]) for of in (np.min, np.max))
    away = np.abs(found - found.clip(low, high))
    distances = np.linalg.norm(away, axis=1)
    chosen = (sides != BESIDE) & (codes[located] < OWN_CODES) & (distances > 0)
    places = merged("outlier", found[chosen], distances[chosen], np.zeros(chosen.sum()))
    aside = np.zeros(len(xyz), np.bool_)
    aside[located] = away[:, :2].any(axis=1)
    return places, aside[: len(cells)] & aside[len(cells) :]


def _tops(heights: NDArray, index: NDArray[np.intp], shape: tuple[int, int]) -> NDArray[np.intp]:
    """The highest cell in each pixel. An empty pixel takes that of a neighbour, or else -1."""
    from scipy import ndimage

    highest, tops = np.full(shape[0] * shape[1], -np.inf, np.float32), np.full(shape, -1)
    np.maximum.at(highest, index, heights)
    chosen = np.flatnonzero(heights == highest[index])
    tops.put(index[chosen], chosen)
    pinholes = ndimage.minimum_filter(ndimage.maximum_filter(tops >= 0, 3), 3) & (tops < 0)
    return np.where(pinholes, ndimage.maximum_filter(tops, 3), tops)
