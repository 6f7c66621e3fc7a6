"""Points in PLY, ASCII or binary. The header is read here, so that the points can be streamed."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import fields
from fractalgen.generator.io.formats.crs import Crs
from fractalgen.generator.io.formats.table import RowFormat, is_row, open_text
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError

_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"},
    **{f"{sign}int{bits}": f"{sign or 'i'}{bits // 8}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_HEADER_LINES = 10_000
_PLAIN_NAMES = ("red", "green", "blue", "nx", "ny", "nz")  # CloudCompare loads the others if named scalar_*


@dataclass
class _Element:
    count: int
    properties: list[tuple[str, str]] = field(default_factory=list)  # name and NumPy type
    has_lists: bool = False
    end: int = 0  # header lines up to and with its last property


@dataclass(frozen=True)
class _Header:
    path: Path
    lines: list[str]
    order: str  # empty for ASCII
    before: list[_Element]
    points: _Element

    @property
    def table(self) -> RowFormat:
        first_line = len(self.lines) + sum(element.count for element in self.before) + 1
        return RowFormat(
            path=self.path, names=tuple(name for name, _ in self.points.properties), first_line=first_line
        )

    def dtype(self, properties: list[tuple[str, str]]) -> np.dtype:
        return np.dtype([(str(at), self.order + kind) for at, (_, kind) in enumerate(properties)])

    @property
    def bytes_before(self) -> int:
        """The bytes between the header and the points of a binary file."""
        return sum(element.count * self.dtype(element.properties).itemsize for element in self.before)


def read_parts(path: str | Path, *, units: str | None = None, labelled: bool = False) -> Iterator[Scene]:
    """All the points in file order, in metres, in parts of bounded size."""
    header = _header(Path(path))
    read = 0
    for part in fields.scenes(partial(_parts, header), header.path, units=units, labelled=labelled):
        read += len(part)
        yield part
    if read < header.points.count:
        raise FractalgenError(f"{path} ends after {read:,} of {header.points.count:,} points; copy it again")


def crs_of(path: Path) -> Crs:
    return fields.crs_of(path, lambda: _parts(_header(path)))


def highest_code(path: str | Path) -> int:
    """The highest class code that a copy of this file can hold."""
    header = _header(Path(path))
    place = header.table.places.get(fields.CLASS)
    kind = np.dtype("u2" if place is None else header.points.properties[place][1])
    return 2**16 - 1 if kind.kind == "f" else min(np.iinfo(kind).max, 2**16 - 1)


def copy_with_classes(
    source: str | Path,
    target: str | Path,
    codes: NDArray[np.integer],
    extras: Mapping[str, NDArray[np.float32]],
) -> None:
    """Copy a file with (n,) ``codes`` and ``extras`` in the properties of those names, or in new ones."""
    header, values = _header(Path(source)), {fields.CLASS: codes, **extras}
    if len(codes) != header.points.count:
        raise FractalgenError(f"{source} no longer has the {len(codes):,} points that were read; run again")
    if (top := codes.max(initial=0)) > highest_code(source):
        raise FractalgenError(f"the class property of {source} cannot hold code {top}; choose lower --codes")
    added = {
        name: "float" if name in extras else "uchar" if top < 256 else "ushort"
        for name in values
        if header.table.place_of(name) is None
    }
    lines, end = list(header.lines), header.points.end
    line_end = lines[0].removeprefix(lines[0].rstrip("\r\n"))
    lines[end:end] = [f"property {kind} {name}{line_end}" for name, kind in added.items()]
    if header.order:
        _copy_binary(header, Path(target), lines, values, added)
        return
    with open_text(header.path) as file, open_text(Path(target), "w") as copy:
        copy.writelines(lines)
        copy.writelines(islice(file, len(header.lines), header.table.first_line - 1))
        copy.writelines(header.table.edited(_point_lines(file, header.points.count), values))
        shutil.copyfileobj(file, copy)


def write_scene(path: str | Path, scene: Scene, classes: ClassMap) -> None:
    """Write binary PLY with ASPRS classes, the raw codes as ``code``, and the scene's columns."""
    scalars = {fields.CLASS: classes.to_asprs(scene.codes), "code": scene.codes, **scene.columns}
    values = dict(zip(fields.AXES, scene.xyz.T, strict=True)) | {
        name if name in _PLAIN_NAMES else f"scalar_{name}": column for name, column in scalars.items()
    }
    kinds = {name: column.dtype.str[1:] for name, column in values.items()}
    words = {kind: word for word, kind in reversed(_TYPES.items())}
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(scene)}"]
    lines += [*(f"property {words[kind]} {name}" for name, kind in kinds.items()), "end_header", ""]
    points = np.rec.fromarrays(
        list(values.values()), dtype=[(name, f"<{kind}") for name, kind in kinds.items()]
    )
    with Path(path).open("wb") as file:
        file.writelines(["\n".join(lines).encode(), points.data])


def _header(path: Path) -> _Header:
    lines: list[str] = []
    order, elements = None, []
    with open_text(path) as file:
        if file.read(4).lstrip("\ufeff")[:3].lower() != "ply":
            raise FractalgenError(f"{path} does not start with 'ply', so it is not PLY; check its suffix")
        file.seek(0)
        for line in islice(file, _HEADER_LINES):
            lines.append(line)
            match line.split():
                case ["end_header"] if order is not None:
                    return _with_points(path, lines, order, elements)
                case ["format", name, _] if name in _ORDERS:
                    order = _ORDERS[name]
                case ["element", _, count] if count.isdecimal():
                    if float(count) > path.stat().st_size:
                        raise FractalgenError(
                            f"{path} is too short for the {count[:20]} items that it claims; copy it again"
                        )
                    elements.append(_Element(int(float(count))))
                case ["property", "list", _, _, _] if elements:
                    elements[-1].has_lists = True
                case ["property", kind, name] if elements and kind in _TYPES:
                    elements[-1].properties.append((name, _TYPES[kind]))
                    elements[-1].end = len(lines)
                case [word, *_] if len(lines) > 1 and word not in ("comment", "obj_info"):
                    shown = line.strip()[:80]
                    raise FractalgenError(
                        f"{path}, line {len(lines)}: {shown!r} is not PLY; correct the header"
                    )
    raise FractalgenError(f"{path} ends inside its header; copy it again")


def _with_points(path: Path, lines: list[str], order: str, elements: list[_Element]) -> _Header:
    """The points are the first element with coordinates, whatever its name."""
    for at, element in enumerate(elements):
        if fields.has_axes([name for name, _ in element.properties]):
            if element.has_lists or (
                order and any(other.has_lists and other.count for other in elements[:at])
            ):
                raise FractalgenError(
                    f"{path} has list properties in or before its points; save it without them"
                )
            return _Header(path, lines, order, elements[:at], element)
    raise FractalgenError(f"{path} has no element with properties x, y and z; save it as a point cloud")


def _point_lines(lines: Iterator[str], count: int) -> Iterator[str]:
    """The lines up to the last of ``count`` rows."""
    while count and (batch := list(islice(lines, min(count, fields.PART_POINTS)))):
        count -= len(list(filter(is_row, batch)))
        yield from batch


def _parts(header: _Header) -> Iterator[dict[str, NDArray]]:
    return _binary_parts(header) if header.order else _ascii_parts(header)


def _ascii_parts(header: _Header) -> Iterator[dict[str, NDArray]]:
    table = header.table
    with open_text(header.path) as file:
        yield from table.parts(_point_lines(islice(file, table.first_line - 1, None), header.points.count))


def _encoded(lines: list[str]) -> bytes:
    return "".join(lines).encode(errors="surrogateescape")


def _records(header: _Header) -> Iterator[tuple[int, NDArray]]:
    """The points of a binary file in parts, each with the index of its first."""
    dtype = header.dtype(header.points.properties)
    with header.path.open("rb") as file:
        file.seek(len(_encoded(header.lines)) + header.bytes_before)
        for start in range(0, header.points.count, fields.PART_POINTS):
            records = np.fromfile(file, dtype, min(fields.PART_POINTS, header.points.count - start))
            if not len(records):
                return
            yield start, records


def _binary_parts(header: _Header) -> Iterator[dict[str, NDArray]]:
    places = header.table.places
    for start, records in _records(header):
        part = {meaning: records[str(place)] for meaning, place in places.items()}
        if fault := fields.fault(part):
            raise FractalgenError(
                f"{header.path}, point {start + fault[0] + 1:,}: {fault[1]}; correct or delete it"
            )
        yield part


def _copy_binary(
    header: _Header, target: Path, lines: list[str], values: Mapping[str, NDArray], added: Mapping[str, str]
) -> None:
    table, kept = header.table, header.points.properties
    dtype = header.dtype([*kept, *((name, _TYPES[kind]) for name, kind in added.items())])
    places = {name: table.place_of(name) for name in values} | {
        n: at for at, n in enumerate(added, len(kept))
    }
    with header.path.open("rb") as file, target.open("wb") as copy:
        file.seek(len(_encoded(header.lines)))
        copy.write(_encoded(lines) + file.read(header.bytes_before))
        for start, records in _records(header):
            wider = np.empty(len(records), dtype)
            wider[list(records.dtype.names or ())] = records
            for name, column in values.items():
                wider[str(places[name])] = column[start : start + len(records)]
            copy.write(wider.data)
            file.seek(records.nbytes, 1)
        shutil.copyfileobj(file, copy)
