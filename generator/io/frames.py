"""What points with no CRS give away about their frame: degrees, geocentric, y up, or small units."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.errors import FractalgenError

_KEEP_FIELDS = "--writers.las.forward=dataformat_id,minor_version --writers.las.extra_dims=all"

_FEWEST_SAMPLES, _MOST_SAMPLES = 10, 10_000
_LONGITUDES, _LATITUDES = 360.0, 90.0
_WIDEST_SURVEY_DEGREES = 2.0
_TALLEST_SHAPE = 20.0  # nothing that is scanned in one unit is this many times as tall as it is wide

_EARTH_RADII = (6.34e6, 6.39e6)
_HIGHEST_LAND = 30_000.0  # even in feet

_FEWEST_POINTS = 2_000  # fewer do not show a shape or a spacing
_TALLEST_ROOM = 20.0
_STEEPEST_LAND, _WALL = 1.5, 4.0  # heights over widths
_CELLS, _MORE_EVEN, _AS_EVEN = 16, 1.15, 0.95

_NEIGHBOURS, _PROBES, _SEARCHED = 16, 1000, 250_000
_WIDEST_SPACING = 11.0  # a grid of 10 m passes
_SPARSE_SPACING, _TALLEST_COVER = 4.0, 200.0


def require_metres(name: str | Path, xyz: NDArray[np.float64]) -> None:
    """Refuse (n, 3) points that are plainly not metres or feet with z up."""
    sample = _sample(xyz)
    if len(sample) < _FEWEST_SAMPLES:
        return
    if look_like_degrees(sample):
        raise degrees_error(name, sample)
    middle = np.median(sample, axis=0)
    if _EARTH_RADII[0] < np.linalg.norm(middle) < _EARTH_RADII[1] and abs(middle[2]) > _HIGHEST_LAND:
        raise geocentric_error(name, sample)
    if len(sample) < _FEWEST_POINTS:
        return
    if spacing := _implausible_spacing(xyz, sample):
        raise FractalgenError(
            f"{name}: the points lie {spacing:.0f} units apart, as in centimetres or millimetres; "
            "give --units cm or mm, or --units m if they are that sparse"
        )
    if _y_is_up(sample):
        raise FractalgenError(
            f"{name}: y seems to point up, not z; give --units m if z does, or turn the points with: "
            "pdal translate INPUT upright.laz transformation "
            f'--filters.transformation.matrix="1 0 0 0 0 0 -1 0 0 1 0 0 0 0 0 1" {_KEEP_FIELDS}'
        )


def look_like_degrees(xyz: NDArray[np.float64]) -> bool:
    """Whether (n, 3) points can only be longitude, latitude and height, apart from a few outliers."""
    sample = _sample(xyz)
    if len(sample) < _FEWEST_SAMPLES:
        return False
    low, high = _bounds(sample)
    reach = np.maximum(np.abs(low), np.abs(high))[:2]
    width, height = (high - low)[:2].max(), high[2] - low[2]
    on_the_globe = reach.max() <= _LONGITUDES and reach.min() <= _LATITUDES
    return bool(on_the_globe and 0 < width < min(_WIDEST_SURVEY_DEGREES, height / _TALLEST_SHAPE))


def degrees_error(name: str | Path, xyz: NDArray[np.float64], *, declared: bool = False) -> FractalgenError:
    """The refusal of (n, 3) points in degrees. Unless a CRS is ``declared``, WGS 84 is assumed."""
    longitude, latitude = np.nanmedian(xyz[:, :2], axis=0)
    if not (abs(longitude) <= _LONGITUDES and abs(latitude) <= _LATITUDES):
        return FractalgenError(
            f"{name}: x and y should be degrees, but lie near {longitude:.0f}, {latitude:.0f}; "
            "give their real unit with --units"
        )
    command = to_utm(longitude, latitude, None if declared else 4326)
    return FractalgenError(f"{name}: x and y are in degrees; reproject them with: {command}")


def geocentric_error(
    name: str | Path, xyz: NDArray[np.float64], *, declared: bool = False
) -> FractalgenError:
    x, y, z = np.median(xyz, axis=0)
    longitude, latitude = np.degrees(np.arctan2([y, z], [x, np.hypot(x, y)]))
    return FractalgenError(
        f"{name}: the coordinates are geocentric (ECEF), so z is not up; give --units m if it is, or "
        f"reproject them with: {to_utm(longitude, latitude, None if declared else 4978)}"
    )


def to_utm(longitude: float, latitude: float, source: int | None = None) -> str:
    """The command that takes a file to the UTM zone of a place, from its own CRS or an EPSG ``source``."""
    zone = (32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)
    given = f"--filters.reprojection.in_srs=EPSG:{source} " if source else ""
    return (
        f"pdal translate INPUT projected.laz reprojection {given}--filters.reprojection.out_srs=EPSG:{zone} "
        f"{_KEEP_FIELDS}"
    )


def _sample(xyz: NDArray[np.float64]) -> NDArray[np.float64]:
    sample = xyz[:: max(1, len(xyz) // _MOST_SAMPLES)]
    return sample[np.isfinite(sample).all(axis=1)]


def _bounds(sample: NDArray[np.float64]) -> NDArray[np.float64]:
    """(2, 3) corners of the middle nine tenths along each axis."""
    return np.sort(sample, axis=0)[[len(sample) // 20, -1 - len(sample) // 20]]


def _y_is_up(sample: NDArray[np.float64]) -> bool:
    """A survey is wide and low, and its points lie most evenly when seen from above."""
    low, high = _bounds(sample)
    x, y, z = high - low
    if z < max(_TALLEST_ROOM, _STEEPEST_LAND * y) or not (x and y):
        return False

    def evenness(axes: list[int]) -> float:
        """1 if the occupied cells of this view all hold as many points, and less the more they differ."""
        counts = np.histogramdd(sample[:, axes], _CELLS, np.c_[low, high][axes])[0]
        return float(counts.sum() ** 2 / max((counts**2).sum() * np.count_nonzero(counts), 1))

    return evenness([0, 2]) > evenness([0, 1]) * (_AS_EVEN if min(x, z) > _WALL * y else _MORE_EVEN)


def _implausible_spacing(xyz: NDArray[np.float64], sample: NDArray[np.float64]) -> float | None:
    """The spacing in plan, if no survey is that sparse, or if it is sparse and nothing stands that tall."""
    low, high = _bounds(sample)
    if (high - low)[:2].prod() < _SPARSE_SPACING**2 * len(xyz) / 2:  # nearly every file ends here
        return None
    from scipy.spatial import KDTree

    points = xyz[np.isfinite(xyz).all(axis=1)][:_SEARCHED]
    tree = KDTree(points[:, :2], leafsize=64, balanced_tree=False, compact_nodes=False)
    distances, rows = tree.query(points[:: len(points) // _PROBES + 1, :2], _NEIGHBOURS)
    spacing = float(np.median(distances[:, -1]) * np.sqrt(np.pi / _NEIGHBOURS))
    cover = np.quantile(np.ptp(points[rows, 2], axis=1), 0.9)
    return (
        spacing
        if spacing > _WIDEST_SPACING or (spacing > _SPARSE_SPACING and cover > _TALLEST_COVER)
        else None
    )
