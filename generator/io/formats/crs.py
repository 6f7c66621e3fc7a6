"""What a coordinate reference system says about a file's coordinates, from WKT or a ``.prj`` beside it."""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io import frames
from fractalgen.generator.io.formats.projection import MOST_STRETCH, distorts, projection_of
from fractalgen.generator.io.units import METRES_PER, Units
from fractalgen.generator.support.errors import FractalgenError

if TYPE_CHECKING:
    import pyproj

LOCATING_POINTS = 101
"""The median of a file's first points is the place where its projection's scale is measured."""

_LONGEST_PRJ = 2**16
_NESTED_VERTICAL = re.compile(r'VERT_?CS\s*\[.*?UNIT\s*\[\s*"([^"]*)"\s*,\s*(\d{1,9}\.?\d*)', re.DOTALL)
_NESTED_DEPTH = re.compile(r'"Direction"\s*,\s*-1|,\s*DOWN\s*\]', re.IGNORECASE)


class GeoKeys(NamedTuple):
    """The three GeoTIFF tags that describe a CRS, as stored."""

    directory: bytes
    doubles: bytes
    texts: bytes


@dataclass(frozen=True, kw_only=True)
class Crs:
    """What a file declares about its coordinates. The default declares nothing.

    Attributes:
        name: The same for files whose x and y mean the same, in the file and in metres.
        horizontal, vertical: Metres per unit, as declared.
        depth: Whether z points down.
        definition: WKT or GeoTIFF keys, to georeference a raster with.
        distorting: The WKT of a projection that is not true to scale everywhere, as Web Mercator is not.
        scale, stretch: Once ``located``, the metres on the ground in a metre of the map, and the ratio
            between their greatest and least value over all directions.
    """

    name: str = ""
    horizontal: float | None = None
    vertical: float | None = None
    depth: bool = False
    degrees: bool = False
    geocentric: bool = False
    definition: str | GeoKeys | None = None
    distorting: str = ""
    scale: float = 1.0
    stretch: float = field(default=1.0, compare=False)

    @property
    def readable(self) -> bool:
        return self.horizontal is not None or self.degrees or self.geocentric

    def units(self, override: str | None = None) -> Units:
        """True metres per unit. Heights with no unit follow x and y, and those default to metres."""
        horizontal = self.horizontal or 1.0
        units = Units(horizontal=horizontal, vertical=self.vertical or horizontal, depth=self.depth)
        if override is not None:
            units = Units.parse(override)
        agreed = math.isclose(units.horizontal, horizontal, rel_tol=1e-3)
        return replace(units, horizontal=units.horizontal * self.scale) if agreed else units

    def located(self, first_points: Callable[[], NDArray[np.float64]]) -> Self:
        """With the scale at a file's (n, 3) first points, which are read only if it can matter."""
        if not (self.distorting and len(xyz := first_points()[:LOCATING_POINTS])):
            return self
        projection = projection_of(self.distorting)
        place = projection.place(*np.median(xyz[:, :2], axis=0) * (self.horizontal or 1.0))
        if not projection.covers(*place):  # the CRS is then not that of the points
            return self
        scale, stretch = projection.distortion(*place)
        return replace(self, name=self.name + f" x{scale:.3f}" * (scale != 1), scale=scale, stretch=stretch)

    def require_a_map(self, path: Path, xyz: NDArray[np.float64], override: str | None) -> None:
        """Refuse a file whose (n, 3) coordinates, in its own units, cannot become metres with z up.

        Units that the user gives are trusted, unless both the CRS and the points say degrees.
        """
        if self.degrees and (override is None or frames.look_like_degrees(xyz)):
            raise frames.degrees_error(path, xyz, declared=True)
        if override is not None:
            return
        if self.geocentric:
            raise frames.geocentric_error(path, xyz, declared=True)
        if not self.readable:
            frames.require_metres(path, xyz)
        elif frames.look_like_degrees(xyz):
            raise frames.degrees_error(path, xyz)
        elif self.stretch > MOST_STRETCH:
            place = projection_of(self.distorting).place(
                *np.median(xyz[:, :2], axis=0) * (self.horizontal or 1)
            )
            raise FractalgenError(
                f"{path}: the projection stretches one direction {self.stretch:.2f} times as much as another "
                f"here; reproject the points with: {frames.to_utm(*place)}"
            )


def prj_of(path: Path) -> Path | None:
    """The ``.prj`` file beside a point file, if there is one."""
    return next(filter(Path.is_file, map(path.with_suffix, (".prj", ".PRJ"))), None)


def from_prj(path: Path) -> Crs:
    """The CRS in the ``.prj`` file beside a point file."""
    if (prj := prj_of(path)) is None:
        return Crs()
    with prj.open(encoding="utf-8-sig", errors="replace") as file:
        return from_text(file.read(_LONGEST_PRJ))


@lru_cache
def from_text(text: str) -> Crs:
    """The CRS of WKT, a code such as "EPSG:2154" or a PROJ string. Any other text declares nothing."""
    if not re.search(r"[\[:+]", text):  # PROJ would search its names for the nearest match
        return Crs()
    import pyproj  # slow to import, and a file with no CRS does not need it

    try:
        return _from_pyproj(pyproj.CRS(text.strip()), text)
    except pyproj.exceptions.ProjError:
        return Crs()


def _from_pyproj(crs: "pyproj.CRS", text: str) -> Crs:
    plan = crs.sub_crs_list[0] if crs.is_compound else crs
    plan = plan.source_crs if plan.is_bound and plan.source_crs else plan
    axes = {axis.direction in ("up", "down"): axis for axis in crs.axis_info}
    sizes = {upright: _size(axis.unit_name, axis.unit_conversion_factor) for upright, axis in axes.items()}
    depth = True in axes and axes[True].direction == "down"
    if True not in axes and (nested := _NESTED_VERTICAL.search(text)):  # PROJ skips one inside PROJCS
        sizes[True] = _size(nested[1], float(nested[2]))
        depth = bool(_NESTED_DEPTH.search(text, nested.start()))
    authority = plan.to_authority()
    known = type(plan).from_authority(*authority) if authority else plan
    return Crs(
        name=":".join(authority or [digest(plan.to_wkt().encode())]),
        horizontal=None if crs.is_geographic else sizes.get(False),
        vertical=sizes.get(True),
        depth=depth,
        degrees=crs.is_geographic,
        geocentric=crs.is_geocentric,
        definition=crs.to_wkt(),
        distorting=known.to_wkt() if plan.is_projected and distorts(known.to_wkt()) else "",
    )


def _size(name: str, size: float) -> float | None:
    """Metres per unit. Some writers name a foot and give it the size 1."""
    if size == 1.0 and "foot" in name.lower():
        return METRES_PER["us-ft" if "us" in name.lower() else "ft"]
    return plausible_unit(size)


def plausible_unit(size: float | None) -> float | None:
    return size if size is not None and 1e-6 <= size <= 1e4 else None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
