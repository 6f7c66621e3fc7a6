"""LAS and LAZ files: their points as scenes, and scenes as new files."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import OVERLAP, ClassMap
from fractalgen.generator.io.formats.las.copy import copy_with_classes
from fractalgen.generator.io.formats.las.crs import read_crs
from fractalgen.generator.io.formats.las.file import DESCRIPTOR, EXTRA_KINDS, VLR_HEAD, LasFile, layout
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.support.errors import FractalgenError

__all__ = ["copy_with_classes", "read_parts", "unpack", "write_scene"]

_COLOURS = ("red", "green", "blue")
_COLOUR_AT = {2: 20, 3: 28, 5: 28, 7: 30, 8: 30, 10: 30}  # by point format
_EXTRA_COLUMNS = ("instance", "nx", "ny", "nz")
_HEADER_SIZE = 375  # of LAS 1.4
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
    record, factors, colour_shift = _point_layout(las), crs.units(units).factors, None
    for index, part in enumerate(parts):
        points, xyz = part.view(record)[:, 0], las.coordinates(part)
        if index == 0:
            crs.require_a_map(las.path, xyz, units)
        if (factors != 1).any():
            xyz *= factors
        codes, columns = _codes_and_flags(points, las.wide)
        columns |= {name: points[name].copy() for name in record.names or () if name in COLUMNS}
        if "red" in columns:
            if colour_shift is None and (brightest := _brightest(points)):
                colour_shift = 8 * (brightest > 255 or (len(part) < las.count and _has_deep_colours(las)))
            columns |= {name: columns[name] >> (colour_shift or 0) for name in _COLOURS}
        columns = {name: c.astype(COLUMNS.get(name, np.bool_), copy=False) for name, c in columns.items()}
        yield Scene(xyz=xyz, codes=codes.astype(np.uint16), columns=columns, name=las.path.stem)


def _brightest(points: NDArray[np.void]) -> int:
    return max(int(points[name].max()) for name in _COLOURS)


def _has_deep_colours(las: LasFile) -> bool:
    """The standard has 16 bits, and many files have 8. Only the whole file tells those from a dark part."""
    return any(_brightest(part.view(_point_layout(las))) > 255 for part in las.records())


def _point_layout(las: LasFile) -> np.dtype:
    fields = {"intensity": ("<u2", 12), "returns": ("u1", 14), "flags": ("u1", 15), "code": ("u1", 16)}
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
        "overlap": flags & 0b1000 > 0 if wide else codes == OVERLAP,
    }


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
    extras: dict[str, NDArray] = {"code": scene.codes.astype(np.uint16)}
    extras |= {
        name: scene.columns[name].astype(COLUMNS[name]) for name in _EXTRA_COLUMNS if name in scene.columns
    }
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
    image = io.BytesIO()  # lazrs hides the cause of a failed write, such as a full disk
    las.write(image, do_compress=Path(path).suffix.lower() == ".laz")
    image.seek(_HEADER_SIZE + VLR_HEAD.size)
    for name, column in extras.items():  # laspy declares ranges that are not the data's
        image.write(DESCRIPTOR.pack(EXTRA_KINDS.index(column.dtype.str), 0, name.encode()))
    Path(path).write_bytes(image.getbuffer())
