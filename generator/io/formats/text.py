"""Points in delimited text: TXT, CSV, XYZ and the like."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats import fields
from fractalgen.generator.io.formats.crs import Crs, from_prj
from fractalgen.generator.io.formats.table import RowFormat, appended, is_row, open_text
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.errors import FractalgenError

_SEPARATORS = (";", "|", ",", "\t", None)
_HEAD_LINES = 1000  # searched for the header and the first row
_JUDGED_ROWS = 20
_LINE_CHARACTERS = 10_000
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_OTHER_UNIT = re.compile(r"[(\[](?:.*(ft|feet|foot)| *([cm]m)\b)", re.IGNORECASE)
_GRID = re.compile(r"\s*n(cols|rows)\s+\d", re.IGNORECASE)
_BOUNDS = re.compile(r"x[ _]?min|min[ _]?x", re.IGNORECASE)


@dataclass(frozen=True)
class _Head:
    """The lines above the rows, and which of them, if any, names the columns."""

    lines: list[str]
    header: int | None
    table: RowFormat
    gap: str


def read_parts(
    path: str | Path,
    *,
    units: str | None = None,
    labelled: bool = False,
    names: Sequence[str] = (),
    dropped: list[int] | None = None,
) -> Iterator[Scene]:
    """All the points in file order, in metres, in parts of bounded size.

    Without a header, the first three columns are x, y and z, and the others are not read.

    Args:
        labelled: The file is a reference, so a fourth unnamed column is its class, and more are refused.
        names: The columns of a file without a header, where a data set fixes them.
        dropped: Takes the line numbers of a few bad rows, which are otherwise an error.
    """
    path = Path(path)
    table = _head(path, labelled, names).table
    if units is None and from_prj(path).units() == Units():
        for name in (table.names[table.places[axis]] for axis in fields.AXES):
            if unit := _OTHER_UNIT.search(name):
                choice = "ft or us-ft" if unit[1] else unit[2].lower()
                raise FractalgenError(f"{path} has a column {name!r}; give --units {choice}")
    yield from fields.scenes(partial(_parts, table, dropped), path, units=units, labelled=labelled)


def crs_of(path: Path) -> Crs:
    return fields.crs_of(path, lambda: _parts(_head(path, labelled=False, names=()).table, None))


def _parts(table: RowFormat, dropped: list[int] | None) -> Iterator[dict[str, NDArray]]:
    with open_text(table.path) as file:
        _skip_mark(file)
        yield from table.parts(islice(file, table.first_line - 1, None), dropped)


def read_cells(path: Path) -> tuple[tuple[str, ...] | None, list[list[str]]]:
    """The header's names, if there is one, and the text in each row that ``read_parts`` makes a point of."""
    head = _head(path, labelled=False, names=())
    with open_text(path) as file:
        _skip_mark(file)
        rows = [
            _cells(row, head.table.separator) for row in islice(file, len(head.lines), None) if is_row(row)
        ]
    return None if head.header is None else head.table.names, rows


def copy_with_classes(
    source: str | Path,
    target: str | Path,
    codes: NDArray[np.integer],
    extras: Mapping[str, NDArray[np.float32]],
) -> None:
    """Copy a file with (n,) ``codes`` and ``extras`` in the columns of their names, or in new last ones.

    A column without a name is never overwritten, and every other byte stays.
    """
    head = _head(Path(source), labelled=False, names=())
    table, lines, values = head.table, list(head.lines), {fields.CLASS: codes, **extras}
    added = [name for name in values if table.place_of(name) is None]
    if added and head.header is not None:
        header = lines[head.header]
        unnamed = len(table.names) - len(
            _header_cells(header, table.separator)
        )  # below 0 after a last separator
        if header.startswith('"'):  # PDAL reads a header that is quoted throughout, or not at all
            added = [f'"{name}"' for name in added]
        lines[head.header] = appended([header], [head.gap.join(added)], head.gap * (1 + unnamed))[0]
    with open_text(Path(source)) as file, open_text(Path(target), "w") as copy:
        copy.write(_skip_mark(file))
        copy.writelines(lines)
        copy.writelines(table.edited(islice(file, len(lines), None), values, head.gap))


def other_content(path: Path) -> str | None:
    """What a file is if it does not start like a table of points, good or bad."""
    lines = _first_lines(path)
    if any("\0" in line for line in lines):
        return None  # points in UTF-16, perhaps, which must not be passed over
    if lines and _GRID.match(lines[0]):
        return "is an ESRI grid"
    for mark in _SEPARATORS:
        rows: list[bool] = []
        header: list[str] = []
        bounds = False
        for line in lines:
            cells = _cells(line, mark) if is_row(line) else []
            numeric = _numbers(cells if abs(len(cells) - len(header)) <= 1 else cells[:3]) >= 3
            if numeric or (rows and cells):
                rows.append(numeric)
            elif not _numbers(names := _header_cells(line, mark)):
                header = names if fields.has_axes(names) else header
                bounds = bounds or any(map(_BOUNDS.fullmatch, names))
            if len(rows) == _JUDGED_ROWS:
                break
        if bounds and not header:
            return "is an index of tiles"
        if rows and 2 * sum(rows) >= len(rows):
            return None
    return "has no rows of coordinates"


def _skip_mark(file: IO[str]) -> str:
    """Move past a byte-order mark, and return it."""
    if (mark := file.read(1)) == "\ufeff":
        return mark
    file.seek(0)
    return ""


def _first_lines(path: Path) -> list[str]:
    with open_text(path) as file:
        _skip_mark(file)
        return list(islice(iter(lambda: file.readline(_LINE_CHARACTERS), ""), _HEAD_LINES))


def _head(path: Path, labelled: bool, names: Sequence[str]) -> _Head:
    lines = _first_lines(path)
    if not lines:
        raise FractalgenError(f"{path} is empty; copy it again, or remove it")
    if "\0" in lines[0]:
        raise FractalgenError(f"{path} is not text in UTF-8; save it as UTF-8")
    if _GRID.match(lines[0]):
        raise FractalgenError(f"{path} is an ESRI grid, not points; name the point files")
    if any(len(line) == _LINE_CHARACTERS for line in lines):
        raise FractalgenError(f"{path} has a line of {_LINE_CHARACTERS:,} characters; write one point a line")
    header, start, separator = _find_rows(lines, path)
    if header is None and names:
        start = 0
    elif header is None:
        _refuse_strange_header(lines[:start], len(_cells(lines[start], separator)), separator, path)
    sample = list(filter(is_row, lines[start:]))
    first = _cells(sample[0], separator) if sample else []
    if header is not None:
        names = _header_cells(lines[header], separator)
        if not any(first[len(names) :]):  # a separator may end the header, the rows or both
            names = [*names, *first[len(names) :]]
        if first and names[len(first) :] == [""]:
            names = names[:-1]
    elif not names:
        names = _unnamed_columns(first, labelled, path)
    places = fields.meanings(names, path).values()
    used = "".join(cell for row in sample for at, cell in enumerate(_cells(row, separator)) if at in places)
    table = RowFormat(
        path=path,
        names=tuple(names),
        first_line=start + 1,
        separator=separator,
        decimal_comma=separator != "," and "," in used and "." not in used,
    )
    return _Head(lines[:start], header, table, separator or ("\t" if sample and "\t" in sample[0] else " "))


def _find_rows(lines: list[str], path: Path) -> tuple[int | None, int, str | None]:
    """The index of the header, that of the line where the rows start, and their separator."""
    header = None
    for index, line in enumerate(lines):
        if any(fields.has_axes(_header_cells(line, mark)) for mark in _SEPARATORS):
            header = index
        elif is_row(line) and header is not None:
            break
        elif is_row(line):
            for mark in _SEPARATORS:
                if _numbers(_cells(line, mark)[:3]) == 3:
                    return None, index, mark
    if header is None:
        raise FractalgenError(f"{path} has no columns x, y and z; name them in a header, or put them first")
    row = next(filter(is_row, lines[header + 1 :]), lines[header])
    fitting = [mark for mark in _SEPARATORS if fields.has_axes(_header_cells(lines[header], mark))]
    even = [mark for mark in fitting if len(_header_cells(lines[header], mark)) == len(_cells(row, mark))]
    return header, header + 1, (even or fitting)[0]


def _refuse_strange_header(above: list[str], width: int, separator: str | None, path: Path) -> None:
    """Accept the lines above the first row as a title, unless one may be a header or a bad row."""
    for number, line in enumerate(above, 1):
        cells = [cell for cell in _cells(line, separator) if cell]
        if is_row(line) and (len(cells) == width or (_numbers(cells[:1]) and len(cells) > 1)):
            raise FractalgenError(
                f"{path}, line {number}: {line.strip()[:80]!r} is neither a row of numbers nor a header "
                "that names x, y and z; correct or delete the line"
            )


def _unnamed_columns(first: list[str], labelled: bool, path: Path) -> list[str]:
    names = [*fields.AXES, *[""] * (len(first) - len(fields.AXES))]
    if labelled and any(first[4:]):
        raise FractalgenError(
            f"{path} has {len(first)} columns and no header, so the class could be in any; "
            'add a first line that names them all, as in "x y z intensity class"'
        )
    if labelled and any(first[3:]):
        names[3] = fields.CLASS
    return names


def _cells(line: str, separator: str | None) -> list[str]:
    cell = r'"[^"]*"|\S+' if separator is None else rf'(?:^|[{separator}])( *(?:"[^"]*")*[^{separator}]*)'
    return [text.strip().strip('"').strip() for text in re.findall(cell, line.rstrip("\r\n"))]


def _header_cells(line: str, separator: str | None) -> list[str]:
    """The names in a header, which may be a comment; between spaces, a unit in brackets joins its name."""
    return _cells(re.sub(r"^ *(#.*:|[#/]+) *| +(?=[(\[])", "", line), separator)


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
