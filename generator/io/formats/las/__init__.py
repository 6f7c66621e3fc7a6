"""LAS and LAZ files: their points as scenes, and scenes as new files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats.las.copy import copy_with_classes
from fractalgen.generator.io.formats.las.crs import Crs, read_crs
from fractalgen.generator.io.formats.las.file import LasFile, layout
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.io.units import degrees_error, look_like_degrees
from fractalgen.generator.support.errors import FractalgenError

__all__ = ["copy_with_classes", "read_parts", "unpack", "write_scene"]

_COLOURS = ("red", "green", "blue")
_COLOUR_AT = {2: 20, 3: 28, 5: 28, 7: 30, 8: 30, 10: 30}  # by point format
_EXTRA_COLUMNS = ("instance", "nx", "ny", "nz")
_OVERLAP_CODE = 12
_FINEST_STEP, _WIDEST_INTEGER = 0.001, 2**31 - 1
_EIGHT_TO_SIXTEEN_BITS = 257


def read_parts(path: str | Path, *, units: str | None = None) -> Iterator[Scene]:
    """All points in file order, in metres, a million or fewer at a time.

    Beside the ``COLUMNS`` that the point format has, each part has the bool columns "withheld" and "overlap".

    Args:
        units: As for ``Units.parse``, in place of those of the file's CRS.
    """
    las = LasFile(path)
    return unpack(las, las.records(), units)


def unpack(las: LasFile, parts: Iterable[NDArray[np.uint8]], units: str | None) -> Iterator[Scene]:
    """Scenes from the file's (n, record_size) point records."""
    crs = read_crs(las)
    scale, offset = (las.header[name] * crs.units(units).factors for name in ("scale", "offset"))
    if not (np.isfinite([scale, offset]).all() and scale.all()):
        raise las.damaged(f"has the scales {las.header['scale']} and the offsets {las.header['offset']}")
    record, colour_shift = _point_layout(las), 0
    for index, part in enumerate(parts):
        points = part.view(record)[:, 0]
        xyz = np.empty((len(points), 3))
        for axis, name in enumerate("xyz"):
            np.add(points[name] * scale[axis], offset[axis], out=xyz[:, axis])
        if index == 0:
            _require_a_map(las.path, crs, xyz, overridden=units is not None)
        codes, columns = _codes_and_flags(points, las.wide)
        columns |= {name: points[name].copy() for name in record.names or () if name in COLUMNS}
        if "red" in columns:  # the standard has 16 bits, and many files have 8
            colour_shift = colour_shift or 8 * any(columns[name].max() > 255 for name in _COLOURS)
            columns |= {name: columns[name] >> colour_shift for name in _COLOURS}
        columns = {name: c.astype(COLUMNS.get(name, np.bool_), copy=False) for name, c in columns.items()}
        yield Scene(xyz=xyz, codes=codes.astype(np.uint16), columns=columns, name=las.path.stem)


def _point_layout(las: LasFile) -> np.dtype:
    fields = {"x": ("<i4", 0), "y": ("<i4", 4), "z": ("<i4", 8), "intensity": ("<u2", 12)}
    fields |= {"returns": ("u1", 14), "flags": ("u1", 15), "code": ("u1", 16)}
    if las.format in _COLOUR_AT:
        fields |= {name: ("<u2", _COLOUR_AT[las.format] + 2 * i) for i, name in enumerate(_COLOURS)}
    for extra in las.extras():
        if extra.name in _EXTRA_COLUMNS and extra.kind and extra.offset + extra.size <= las.record_size:
            fields[extra.name] = (extra.kind, extra.offset)
    return layout(fields, las.record_size)


def _codes_and_flags(points: NDArray[np.void], wide: bool) -> tuple[NDArray[np.uint8], dict[str, NDArray]]:
    returns, flags = points["returns"].copy(), points["flags"].copy()
    codes, bits = (points["code"].copy(), 4) if wide else (flags & 0b11111, 3)
    return codes, {
        "return_number": returns & (2**bits - 1),
        "number_of_returns": returns >> bits & (2**bits - 1),
        "withheld": flags & (0b100 if wide else 0b10000000) > 0,
        "overlap": flags & 0b1000 > 0 if wide else codes == _OVERLAP_CODE,
    }


def _require_a_map(path: Path, crs: Crs, xyz: NDArray[np.float64], *, overridden: bool) -> None:
    """Refuse coordinates that are not lengths with z up. Units that the user gives are trusted."""
    signs = (crs.degrees, look_like_degrees(xyz))
    if all(signs) if overridden else any(signs):
        raise degrees_error(path, xyz, declared=crs.degrees)
    if crs.geocentric and not overridden:
        raise FractalgenError(
            f"{path}: the CRS is geocentric, so z is not up; reproject it with: "
            "pdal translate INPUT projected.laz reprojection --filters.reprojection.out_srs=EPSG:CODE"
        )


def write_scene(path: str | Path, scene: Scene, classes: ClassMap) -> None:
    """Write LAS 1.4, compressed if the name ends in .laz, with each class as its ASPRS code.

    The raw code goes to the extra dimension "code"; instances and normals go to extra dimensions too.
    """
    import laspy  # slow to import, and only writing needs it

    header = laspy.LasHeader(version="1.4", point_format=7 if "red" in scene.columns else 6)
    header.generating_software = "fractalgen"
    header.global_encoding.wkt = True  # required of these point formats, even with no CRS
    header.offsets = np.floor(scene.xyz.min(axis=0)) if len(scene) else np.zeros(3)
    extent = (scene.xyz - header.offsets).max(initial=1.0)
    header.scales = np.full(3, max(_FINEST_STEP, 10 ** np.ceil(np.log10(extent / _WIDEST_INTEGER))))
    extras = {"code": scene.codes} | {n: scene.columns[n] for n in _EXTRA_COLUMNS if n in scene.columns}
    header.add_extra_dims([laspy.ExtraBytesParams(name, column.dtype) for name, column in extras.items()])

    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(scene), header=header))
    las.x, las.y, las.z = scene.xyz.T
    asprs = classes.to_asprs(scene.codes)
    if asprs.max(initial=0) > 255:
        raise FractalgenError(f"{path}: LAS holds class codes up to 255, not {asprs.max()}; write PLY")
    las.classification = asprs
    for name in ("return_number", "number_of_returns"):
        las[name] = np.minimum(scene.columns.get(name, np.ones(len(scene), np.uint8)), 15)
    for name in scene.columns.keys() & {"intensity", *_COLOURS}:
        las[name] = scene.columns[name] * np.uint16(1 if name == "intensity" else _EIGHT_TO_SIXTEEN_BITS)
    for name, column in extras.items():
        las[name] = column
    las.write(path)
