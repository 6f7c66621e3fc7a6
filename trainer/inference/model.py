"""``Model``: the pipeline on points in memory."""

import copy
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fractalgen.generator.io.classes import HIGH_NOISE, LOW_NOISE, ClassMap
from fractalgen.generator.io.formats import files
from fractalgen.generator.io.formats.las.file import PART_POINTS
from fractalgen.generator.io.frames import require_metres
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.config import require
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.output_codes import Codes, Heights, Keep, OutputCodes
from fractalgen.trainer.inference.pipeline import Pipeline, plan
from fractalgen.trainer.inference.sources import SingleTile

if TYPE_CHECKING:
    from laspy import LasData

_FIRST_WIDE_FORMAT = 6  # earlier point formats reserve the code of high noise


@dataclass(frozen=True, kw_only=True, eq=False)
class Classification:
    """(n,) arrays in the order of the points.

    Attributes:
        codes: The class codes that ``predict`` would write.
        confidence: The probability of each code; 0 where the model did not choose it.
        height_above_ground: In the input's vertical unit; NaN where there is no terrain.
    """

    codes: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    height_above_ground: NDArray[np.float32]


class Model:
    """A trained model that classifies points in memory. ``Model.load`` makes one."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier

    @classmethod
    def load(cls, weights: str | Path = "shipped", *, device: str | None = None) -> Self:
        """Load a run's folder, a weights file or "shipped", by default onto a GPU if there is one."""
        return cls(Classifier.load(weights, device))

    @property
    def classes(self) -> ClassMap:
        return self._classifier.classes

    def classify(
        self,
        points: "LasData | Scene | ArrayLike",
        *,
        units: str | None = None,
        keep: Keep = None,
        codes: Codes = None,
        all_classes: bool = False,
        vegetation_heights: Heights = None,
        **columns: ArrayLike,
    ) -> Classification:
        """Classify points as ``predict`` classifies a file, with the same options. The input is not changed.

        Args:
            points: A laspy ``LasData``, whose CRS, flags and classes count as a file's do; a ``Scene``, whose
                codes are ignored; or an (n, 3) array. The last two are in metres unless ``units`` is given.
            columns: (n,) values for an array, such as ``return_number``, named as in ``COLUMNS``.
        """
        from laspy import LasData

        model = self._classifier
        output_codes = OutputCodes.for_weights(
            model.weights,
            keep=keep,
            codes=codes,
            all_classes=all_classes,
            vegetation_heights=vegetation_heights,
        )
        output_codes.require_room(np.iinfo(np.uint8).max, "the result")
        if isinstance(points, LasData):
            require(not columns, "columns", list(columns), "left out, since a LasData has its own")
            with tempfile.TemporaryDirectory() as folder:
                path = _write_las(points, Path(folder, "points.las"))
                vertical = files.crs_of(path).units(units).vertical
                result = self._classify(files.read_parts(path, units=units), output_codes, vertical)
            if points.point_format.id < _FIRST_WIDE_FORMAT and not output_codes.asks_for_high_noise(codes):
                result.codes[(result.codes == HIGH_NOISE) & (points.classification != HIGH_NOISE)] = LOW_NOISE
            return result
        if isinstance(points, Scene):
            own = {name: column for name, column in points.columns.items() if name in COLUMNS}
            points, columns = points.xyz, own | columns
        return self._classify(_parts(points, columns, units), output_codes, Units.parse(units).vertical)

    def _classify(self, parts: Iterator[Scene], output_codes: OutputCodes, vertical: float) -> Classification:
        source = SingleTile(parts)
        with Pipeline[SingleTile](self._classifier, output_codes) as pipeline:
            [task] = pipeline.schedule(plan({source: pipeline.scan(source).extent}, self._classifier))
            with pipeline.turn(task):
                found = pipeline.classify(task, confidence=True, heights=True)
        assert found.confidence is not None and found.heights is not None  # noqa: PT018
        return Classification(
            codes=found.codes.astype(np.uint8),
            confidence=found.confidence.astype(np.float32),
            height_above_ground=found.heights / np.float32(vertical),
        )


def _write_las(las: "LasData", path: Path) -> Path:
    """Write the points and the CRS alone, so that the file reader is the only one that interprets them."""
    import laspy

    header = laspy.LasHeader(version=las.header.version, point_format=copy.deepcopy(las.point_format))
    header.scales, header.offsets = las.header.scales, las.header.offsets
    header.global_encoding.wkt = las.header.global_encoding.wkt
    records = [*las.header.vlrs, *(las.header.evlrs or ())]
    header.vlrs.extend(record for record in records if record.user_id in ("LASF_Projection", "liblas"))
    with laspy.open(path, "w", header=header) as writer:
        writer.write_points(las.points)
    return path


def _parts(points: ArrayLike, columns: Mapping[str, ArrayLike], units: str | None) -> Iterator[Scene]:
    xyz, factors = np.asarray(points, np.float64), Units.parse(units).factors
    require(xyz.shape[1:] == (3,), "the shape of xyz", xyz.shape, "(n, 3)")
    if not np.isfinite(xyz).all():
        raise FractalgenError(f"point {np.isfinite(xyz).all(axis=1).argmin()} is not finite; leave it out")
    if units is None:
        require_metres("the points", xyz[:PART_POINTS])
    values = {name: _column(name, column, len(xyz)) for name, column in columns.items()}
    for rows in (slice(at, at + PART_POINTS) for at in range(0, len(xyz), PART_POINTS)):
        part = {name: column[rows] for name, column in values.items()}
        yield Scene(xyz=xyz[rows] * factors, codes=np.zeros(len(xyz[rows]), np.uint16), columns=part)


def _column(name: str, values: ArrayLike, count: int) -> NDArray:
    require(name in COLUMNS, "a column's name", name, f"one of {', '.join(COLUMNS)}")
    column = np.asarray(values)
    require(column.shape == (count,), f"the shape of {name}", column.shape, f"({count},)")
    if issubclass(kind := COLUMNS[name], np.integer) and count:
        most = np.iinfo(kind).max
        for value in (column.min().item(), column.max().item()):
            require(0 <= value <= most, f"a value of {name}", value, f"0 to {most}")
    return column.astype(kind, copy=False)
