"""The coordinate reference system of a LAS file, from its WKT or its GeoTIFF keys."""

import hashlib
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.units import METRES_PER, Units

_PROJECTION = b"LASF_Projection"
_WKT, _KEYS, _DOUBLES, _TEXTS = 2112, 34735, 34736, 34737
_WKT_RULES = 0x10  # the bit of the global encoding

_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _UNIT_SIZE = 1024, 2048, 3072, 3076, 3077
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
_MODEL_PROJECTED, _MODEL_GEOGRAPHIC, _MODEL_GEOCENTRIC = 1, 2, 3
_USER_DEFINED = 32767
_COMMON_UNITS = {9001: METRES_PER["m"], 9002: METRES_PER["ft"], 9003: METRES_PER["us-ft"]}


class GeoKeys(NamedTuple):
    """The three GeoTIFF tags that describe a CRS, as stored."""

    directory: bytes
    doubles: bytes
    texts: bytes


@dataclass(frozen=True, kw_only=True)
class Crs:
    """What a file declares about its coordinates. The default declares nothing.

    Attributes:
        name: The same for files whose x and y mean the same.
        horizontal, vertical: Metres per unit.
        definition: WKT or GeoTIFF keys, to georeference a raster with.
    """

    name: str = ""
    horizontal: float | None = None
    vertical: float | None = None
    degrees: bool = False
    geocentric: bool = False
    definition: str | GeoKeys | None = None

    @property
    def readable(self) -> bool:
        return self.horizontal is not None or self.degrees or self.geocentric

    def units(self, override: str | None = None) -> Units:
        """The units to read with. Heights with no unit follow x and y, and those default to metres."""
        if override is not None:
            return Units.parse(override)
        horizontal = self.horizontal or 1.0
        return Units(horizontal=horizontal, vertical=self.vertical or horizontal)


def read_crs(las: LasFile) -> Crs:
    """The CRS from the WKT or the GeoTIFF keys, as the header says. The other form fills any gaps."""
    keys = _from_keys(GeoKeys(*(las.data((_PROJECTION, tag)) for tag in (_KEYS, _DOUBLES, _TEXTS))))
    text = las.data((_PROJECTION, _WKT)).split(b"\0")[0].decode(errors="replace").strip()
    wkt = _from_text(text) if text else Crs()
    forms = (wkt, keys) if las.wide or las.header["encoding"] & _WKT_RULES else (keys, wkt)
    first, second = sorted(forms, key=lambda form: not form.readable)
    return Crs(
        name=first.name or second.name,
        horizontal=first.horizontal,
        vertical=first.vertical or second.vertical,
        degrees=first.degrees,
        geocentric=first.geocentric,
        definition=first.definition or second.definition,
    )


@lru_cache
def _from_text(text: str) -> Crs:
    import pyproj  # slow to import, and a file with no CRS does not need it

    try:
        crs = pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        return Crs()
    axes = {axis.direction == "up": axis for axis in crs.axis_info}
    sizes = {up: _unit_size(axis.unit_name, axis.unit_conversion_factor) for up, axis in axes.items()}
    plan = crs.sub_crs_list[0] if crs.is_compound else crs
    plan = plan.source_crs if plan.is_bound and plan.source_crs else plan
    return Crs(
        name=":".join(plan.to_authority() or [_digest(plan.to_wkt().encode())]),
        horizontal=None if crs.is_geographic else sizes.get(False),
        vertical=sizes.get(True),
        degrees=crs.is_geographic,
        geocentric=crs.is_geocentric,
        definition=crs.to_wkt(),
    )


def _unit_size(name: str, size: float) -> float:
    """Metres per unit. Some writers name a foot and give it the size 1."""
    if size == 1.0 and "foot" in name.lower():
        return METRES_PER["us-ft" if "us" in name.lower() else "ft"]
    return size


def _from_keys(keys: GeoKeys) -> Crs:
    values = _values(keys)
    projected, vertical = (_from_code(values.get(key)) for key in (_PROJECTED, _VERTICAL))
    model = values.get(_MODEL)
    on_a_map = model == _MODEL_PROJECTED or bool(values.get(_PROJECTED) and model != _MODEL_GEOGRAPHIC)
    on_a_map = on_a_map or projected.horizontal is not None
    degrees = projected.degrees or (not on_a_map and (model == _MODEL_GEOGRAPHIC or _only_geographic(values)))
    unit = values.get(_UNIT_SIZE) if values.get(_UNIT) == _USER_DEFINED else _unit(values.get(_UNIT))
    defined = projected.readable or bool(values.get(_PROJECTED))
    return Crs(
        name=projected.name or (_digest(keys.directory + keys.doubles) if defined else ""),
        horizontal=None if degrees else unit or projected.horizontal,
        vertical=_unit(values.get(_VERTICAL_UNIT)) or vertical.vertical or projected.vertical,
        degrees=degrees,
        geocentric=model == _MODEL_GEOCENTRIC and not on_a_map,
        definition=keys if defined else None,
    )


def _only_geographic(values: dict[int, float]) -> bool:
    return bool(values.get(_GEOGRAPHIC)) and _UNIT not in values and values.get(_MODEL) != _MODEL_GEOCENTRIC


def _values(keys: GeoKeys) -> dict[int, float]:
    """The keys that hold one number."""
    values = {}
    for key, place, _, value in struct.iter_unpack("<4H", keys.directory[8 : len(keys.directory) // 8 * 8]):
        if place == 0:
            values[key] = value
        elif place == _DOUBLES and 8 * value < len(keys.doubles) - 7:
            values[key] = struct.unpack_from("<d", keys.doubles, 8 * value)[0]
    return values


def _from_code(code: float | None) -> Crs:
    return _from_text(f"EPSG:{code}") if code and code != _USER_DEFINED else Crs()


def _unit(code: float | None) -> float | None:
    """Metres in the EPSG unit of length with this code."""
    if not code or code in _COMMON_UNITS:
        return _COMMON_UNITS.get(int(code or 0))
    from pyproj.database import get_units_map

    units = get_units_map(auth_name="EPSG", category="linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
