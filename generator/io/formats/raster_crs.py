"""The CRS of a raster: that of its point file, with the unit that the heights really have."""

import hashlib
import math
import struct
import warnings
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fractalgen.generator.io.formats.crs import GeoKeys
from fractalgen.generator.io.units import METRES_PER

if TYPE_CHECKING:
    from pyproj import CRS

_UNITS = {
    "metre": (METRES_PER["m"], ""),
    "foot": (METRES_PER["ft"], " (ft)"),
    "US survey foot": (METRES_PER["us-ft"], " (ftUS)"),
}
"""By GDAL's name, a unit's metres and what EPSG adds to the name of a vertical CRS in that unit."""
_SAME_UNIT = 1e-7  # the two feet differ by 2e-6
_ASCII, _SHORT, _DOUBLE = 2, 3, 12  # TIFF's types


class RasterCrs(NamedTuple):
    """What a raster says of its coordinates and values.

    Attributes:
        wkt: Empty if there is no CRS.
        label: The same for equal systems, and fit for a file's name, as in "EPSG-2264+6360".
        unit: The name of the unit of the values.
    """

    wkt: str
    label: str
    unit: str


@lru_cache
def raster_crs(definition: str | GeoKeys | None, vertical: float, *, datum: bool = True) -> RasterCrs:
    """A GeoTIFF gives the unit of a vertical CRS by its code, whatever its unit key says.

    So a vertical CRS in another unit is replaced by its twin in the right one, or else left out.

    Args:
        vertical: Metres per unit of the values.
        datum: False for heights above the ground, which have no vertical CRS.
    """
    unit = next((name for name, (size, _) in _UNITS.items() if _same(size, vertical)), f"{vertical:g} m")
    wkt = _wkt_of(definition) if isinstance(definition, GeoKeys) else definition
    if not wkt:
        return RasterCrs("", "local", unit)
    import pyproj

    crs = pyproj.CRS(wkt)
    plan, *heights = crs.sub_crs_list or [crs]
    parts = [plan.to_2d() if len(plan.axis_info) > 2 else plan]
    parts += filter(None, [_in_unit(height, unit, vertical) for height in heights if datum])
    whole = pyproj.crs.CompoundCRS(" + ".join(part.name for part in parts), parts) if parts[1:] else parts[0]
    codes = [part.to_epsg() for part in parts]
    known = "EPSG-" + "+".join(map(str, codes))
    label = known if all(codes) else hashlib.sha256(whole.to_wkt().encode()).hexdigest()[:8]
    return RasterCrs(whole.to_wkt(), label, unit)


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_SAME_UNIT)


def _in_unit(height: "CRS", unit: str, size: float) -> "CRS | None":
    import pyproj

    height = height.source_crs if height.is_bound and height.source_crs else height
    code = height.to_epsg()
    if code and _same((listed := pyproj.CRS(code)).axis_info[0].unit_conversion_factor, size):
        return listed
    if unit not in _UNITS:
        return None
    name = (pyproj.CRS(code) if code else height).name.partition(" (")[0] + _UNITS[unit][1]
    systems = pyproj.database.query_crs_info("EPSG", pyproj.enums.PJType.VERTICAL_CRS)
    twins = (pyproj.CRS.from_epsg(system.code) for system in systems if system.name == name)
    fitting = (twin for twin in twins if _same(twin.axis_info[0].unit_conversion_factor, size))
    return next(
        fitting, height if not code and size == height.axis_info[0].unit_conversion_factor == 1 else None
    )


def _wkt_of(keys: GeoKeys) -> str:
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(GTIFF_REPORT_COMPD_CS=True):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.MemoryFile(_tiff_with(keys)) as memory, memory.open() as keyed:
            return keyed.crs.to_wkt(version="WKT2_2019") if keyed.crs else ""


def _tiff_with(keys: GeoKeys) -> bytes:
    """A TIFF of one pixel with these keys, from which GDAL reads even a user's own projection."""
    entries = np.frombuffer(keys.directory, "<u2", len(keys.directory) // 8 * 4).reshape(-1, 4)[1:]
    entries = entries[entries[:, 0] > 0]  # some writers pad the directory with zeros
    directory = np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    image = {256: 1, 257: 1, 258: 8, 262: 1, 273: 1, 279: 1}  # size, depth, grey, and where its byte is
    arrays = {
        34735: (_SHORT, 2, directory),
        34736: (_DOUBLE, 8, keys.doubles.ljust(8, b"\0")),
        34737: (_ASCII, 1, keys.texts.rstrip(b"\0").replace(b"\0", b"|").ljust(8, b"|") + b"\0"),
    }
    tags = [struct.pack("<2H2I", tag, _SHORT, 1, value) for tag, value in image.items()]
    place = 8 + 2 + 12 * (len(image) + len(arrays)) + 4
    for tag, (kind, size, data) in arrays.items():
        tags.append(struct.pack("<2H2I", tag, kind, len(data) // size, place))
        place += len(data)
    head = struct.pack("<2sHIH", b"II", 42, 8, len(tags))
    return b"".join([head, *tags, bytes(4), *(data for _, _, data in arrays.values())])
