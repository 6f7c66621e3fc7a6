"""The coordinate reference system of a LAS file, from its WKT or its GeoTIFF keys."""

import struct
from dataclasses import replace
from functools import lru_cache

from fractalgen.generator.io.formats.crs import (
    LOCATING_POINTS,
    Crs,
    GeoKeys,
    digest,
    from_prj,
    from_text,
    plausible_unit,
)
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.units import METRES_PER

_PROJECTION = b"LASF_Projection"
_WKT, _KEYS, _DOUBLES, _TEXTS = 2112, 34735, 34736, 34737
_WKT_RULES = 0x10  # the bit of the global encoding

_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _UNIT_SIZE = 1024, 2048, 3072, 3076, 3077
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
_MODEL_PROJECTED, _MODEL_GEOGRAPHIC, _MODEL_GEOCENTRIC = 1, 2, 3
_USER_DEFINED = 32767
_COMMON_UNITS = {9001: METRES_PER["m"], 9002: METRES_PER["ft"], 9003: METRES_PER["us-ft"]}


def read_crs(las: LasFile) -> Crs:
    """The CRS from the WKT or the GeoTIFF keys, as the header says, or else from a ``.prj``.

    The other forms fill in a missing vertical unit.
    """
    keys = _from_keys(GeoKeys(*(las.data((_PROJECTION, tag)) for tag in (_KEYS, _DOUBLES, _TEXTS))))
    wkt = from_text(las.data((_PROJECTION, _WKT)).split(b"\0")[0].decode(errors="replace"))
    forms = [wkt, keys] if las.wide or las.header["encoding"] & _WKT_RULES else [keys, wkt]
    if not (wkt.readable or keys.readable):
        forms.append(from_prj(las.path))
    first, *_ = forms = sorted(forms, key=lambda form: not form.readable)
    upright = next((form for form in forms if form.vertical), first)
    return replace(
        first,
        name=next((form.name for form in forms if form.name), ""),
        definition=next((form.definition for form in forms if form.definition), None),
        distorting=next((form.distorting for form in forms if form.distorting), ""),
        vertical=upright.vertical,
        depth=upright.depth,
    ).located(lambda: las.first_points(LOCATING_POINTS))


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
        name=projected.name or (digest(keys.directory + keys.doubles) if defined else ""),
        horizontal=None if degrees else plausible_unit(unit) or projected.horizontal,
        vertical=_unit(values.get(_VERTICAL_UNIT)) or vertical.vertical or projected.vertical,
        depth=vertical.depth,
        distorting=projected.distorting,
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
    return from_text(f"EPSG:{code}") if code and code != _USER_DEFINED else Crs()


@lru_cache
def _unit(code: float | None) -> float | None:
    """Metres in the EPSG unit of length with this code."""
    if not code or code in _COMMON_UNITS:
        return _COMMON_UNITS.get(int(code or 0))
    from pyproj.database import get_units_map

    units = get_units_map(auth_name="EPSG", category="linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)
